use zstd::zstd_safe::{self, CCtx, DCtx, InBuffer, OutBuffer, ResetDirective, get_error_name};

use super::{Codec, Error, Output};

const NO_CONTEXT: &str = "there is no memory for a context";

/// A first guess at how data expands when its frame does not say, as Java's do not.
const USUAL_RATIO: usize = 4;

/// A declared size is allocated up front only to this ratio; past it, the buffer grows with the data.
const TRUSTED_RATIO: usize = 256;

#[derive(Default)]
pub(super) struct Encoder(Option<CCtx<'static>>);

impl Encoder {
    pub(super) fn compress(
        &mut self,
        input: &[u8],
        level: i32,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        self.0 = self.0.take().or_else(CCtx::try_create);
        let context = self.0.as_mut().ok_or_else(|| Codec::Zstd.compress_error(NO_CONTEXT))?;
        out.reserve(zstd_safe::compress_bound(input.len()));
        context
            .compress(out, input, level)
            .map_err(|code| Codec::Zstd.compress_error(get_error_name(code)))?;
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Decoder(Option<DCtx<'static>>);

impl Decoder {
    /// Decodes frames until the input ends.
    pub(super) fn decompress(&mut self, input: &[u8], out: &mut Output<'_>) -> Result<(), Error> {
        self.0 = self.0.take().or_else(DCtx::try_create);
        let context = self.0.as_mut().ok_or_else(|| Codec::Zstd.decompress_error(NO_CONTEXT))?;
        context.reset(ResetDirective::SessionOnly).map_err(decompress_error)?;
        out.reserve_up_to(initial_capacity(input, out)?);

        let mut source = InBuffer::around(input);
        loop {
            let before = (source.pos(), out.written().len());
            let frame_ended = step(context, &mut source, out.reserve_up_to(1))?;
            out.check_limit(0)?;
            if frame_ended && source.pos() == input.len() {
                return Ok(());
            }
            if before == (source.pos(), out.written().len()) {
                // No progress: either the output is at its limit or the input has ended.
                out.check_limit(1)?;
                return Err(Codec::Zstd.decompress_error("a frame is cut short"));
            }
        }
    }
}

fn initial_capacity(input: &[u8], out: &Output<'_>) -> Result<usize, Error> {
    let Ok(Some(declared)) = zstd_safe::get_frame_content_size(input) else {
        return Ok(input.len().saturating_mul(USUAL_RATIO));
    };
    let declared = usize::try_from(declared).unwrap_or(usize::MAX);
    out.check_limit(declared)?;
    Ok(declared.min(input.len().saturating_mul(TRUSTED_RATIO)))
}

/// Decodes into the spare capacity of `buffer`, and says whether a frame has ended.
fn step(
    context: &mut DCtx<'_>,
    source: &mut InBuffer<'_>,
    buffer: &mut Vec<u8>,
) -> Result<bool, Error> {
    let len = buffer.len();
    let wanted = context.decompress_stream(&mut OutBuffer::around_pos(buffer, len), source);
    Ok(wanted.map_err(decompress_error)? == 0)
}

fn decompress_error(code: zstd_safe::ErrorCode) -> Error {
    Codec::Zstd.decompress_error(get_error_name(code))
}
