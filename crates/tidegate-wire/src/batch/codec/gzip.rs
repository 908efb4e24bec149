use std::io::Read;
use std::mem;

use bytes::buf::Reader;
use bytes::{Buf, Bytes};
use flate2::bufread::GzDecoder;
use flate2::{Compress, FlushCompress, Status};

use super::{BLOCK_SIZE, Codec, Error, Output};

/// The largest window that deflate has, and the one that every gzip writer uses.
const WINDOW_BITS: u8 = 15;

/// A context and the level that it was made for.
#[derive(Default)]
pub(super) struct Encoder(Option<(Compress, i32)>);

impl Encoder {
    pub(super) fn compress(
        &mut self,
        input: &[u8],
        level: i32,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        self.0.take_if(|(_, context_level)| *context_level != level);
        let (context, _) = self.0.get_or_insert_with(|| {
            (Compress::new_gzip(flate2::Compression::new(level as u32), WINDOW_BITS), level)
        });
        context.reset();
        loop {
            out.reserve(BLOCK_SIZE);
            let rest = &input[context.total_in() as usize..];
            let status = context.compress_vec(rest, out, FlushCompress::Finish);
            if status.map_err(|error| Codec::Gzip.compress_error(error))? == Status::StreamEnd {
                return Ok(());
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Decoder(Option<Box<GzDecoder<Reader<Bytes>>>>);

impl Decoder {
    /// Decodes gzip members until the input ends.
    pub(super) fn decompress(
        &mut self,
        mut input: Bytes,
        block: &mut [u8],
        out: &mut Output<'_>,
    ) -> Result<(), Error> {
        let context = self.0.get_or_insert_with(|| Box::new(GzDecoder::new(Bytes::new().reader())));
        while !input.is_empty() {
            context.reset(input.reader());
            let outcome = read_member(context, block, out);
            // Taken back even after an error, or the context would pin the fetched buffer.
            input = mem::take(context.get_mut().get_mut());
            outcome?;
        }
        Ok(())
    }
}

fn read_member(
    member: &mut impl Read,
    block: &mut [u8],
    out: &mut Output<'_>,
) -> Result<(), Error> {
    loop {
        match member.read(block).map_err(|error| Codec::Gzip.decompress_error(error))? {
            0 => return Ok(()),
            len => out.append(&block[..len])?,
        }
    }
}
