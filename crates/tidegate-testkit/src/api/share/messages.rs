//! The versions that came with Kafka 4.2, which kafka-protocol lacks. Each is the one before with a field or two more.

use anyhow::{Context, Result};
use bytes::{Buf, Bytes};
use kafka_protocol::messages as earlier;
use kafka_protocol::protocol::buf::{ByteBuf, ByteBufMut};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Message, VersionRange};

use crate::api::{Throttled, decode};

/// Defines a request and its response, around those of kafka-protocol.
macro_rules! extended {
    ($request:ident $request_fields:tt $response:ident $response_fields:tt $min:literal..=$max:literal) => {
        pub(in crate::api) struct $request $request_fields
        pub(in crate::api) struct $response $response_fields

        impl Message for $request {
            const VERSIONS: VersionRange = VersionRange { min: $min, max: $max };
            const DEPRECATED_VERSIONS: Option<VersionRange> = None;
        }

        impl HeaderVersion for $response {
            fn header_version(_: i16) -> i16 {
                1
            }
        }

        impl Throttled for $response {
            fn set_throttle(&mut self, ms: i32) {
                self.earlier.throttle_time_ms = ms;
            }
        }
    };
}

extended! {
    ShareFetchRequest { pub earlier: earlier::ShareFetchRequest, pub is_record_limit: bool, pub is_renew_ack: bool }
    ShareFetchResponse { pub earlier: earlier::ShareFetchResponse }
    1..=2
}

extended! {
    ShareAcknowledgeRequest { pub earlier: earlier::ShareAcknowledgeRequest, pub is_renew_ack: bool }
    ShareAcknowledgeResponse { pub earlier: earlier::ShareAcknowledgeResponse, pub lock_duration_ms: i32 }
    1..=2
}

extended! {
    DescribeShareGroupOffsetsRequest { pub earlier: earlier::DescribeShareGroupOffsetsRequest }
    DescribeShareGroupOffsetsResponse { pub earlier: earlier::DescribeShareGroupOffsetsResponse, pub lags: Vec<i64> }
    0..=1
}

impl Decodable for ShareFetchRequest {
    fn decode<B: ByteBuf>(buf: &mut B, version: i16) -> Result<Self> {
        let (earlier, [mode, renews]) = without_new_bytes(buf, 6, version)?;
        Ok(Self { earlier, is_record_limit: mode == 1, is_renew_ack: renews != 0 })
    }
}

impl Decodable for ShareAcknowledgeRequest {
    fn decode<B: ByteBuf>(buf: &mut B, version: i16) -> Result<Self> {
        let (earlier, [renews]) = without_new_bytes(buf, 1, version)?;
        Ok(Self { earlier, is_renew_ack: renews != 0 })
    }
}

impl Decodable for DescribeShareGroupOffsetsRequest {
    fn decode<B: ByteBuf>(buf: &mut B, _: i16) -> Result<Self> {
        Ok(Self { earlier: Decodable::decode(buf, 0)? })
    }
}

/// Decodes version 1. Version 2 has `N` more bytes, after the group, the member and `numbers` 32-bit fields.
fn without_new_bytes<R: Decodable, const N: usize>(
    buf: &mut impl ByteBuf,
    numbers: usize,
    version: i16,
) -> Result<(R, [u8; N])> {
    let mut body = buf.get_bytes(buf.remaining()).to_vec();
    let mut new = [0; N];
    if version >= 2 {
        let mut rest = &body[..];
        for _ in 0..2 {
            let length = get_varint(&mut rest)?.saturating_sub(1);
            rest = rest.get(length..).context("a string is cut short")?;
        }
        let at = body.len() - rest.len() + 4 * numbers;
        new = body.get(at..at + N).context("the request is cut short")?.try_into()?;
        body.drain(at..at + N);
    }
    Ok((decode::request(&Bytes::from(body), 1, true).context("the request is malformed")?, new))
}

fn get_varint(bytes: &mut &[u8]) -> Result<usize> {
    let mut value = 0;
    for shift in (0..35).step_by(7) {
        let byte = bytes.try_get_u8()?;
        value |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            break;
        }
    }
    Ok(value)
}

impl Encodable for ShareFetchResponse {
    fn encode<B: ByteBufMut>(&self, buf: &mut B, _: i16) -> Result<()> {
        self.earlier.encode(buf, 1)
    }

    fn compute_size(&self, _: i16) -> Result<usize> {
        self.earlier.compute_size(1)
    }
}

impl Encodable for ShareAcknowledgeResponse {
    fn encode<B: ByteBufMut>(&self, buf: &mut B, version: i16) -> Result<()> {
        /// The throttle time, the error code, and the message, which is always null here.
        const BEFORE_LOCK_DURATION: usize = 4 + 2 + 1;

        let mut bytes = Vec::new();
        self.earlier.encode(&mut bytes, 1)?;
        if version >= 2 {
            bytes.splice(
                BEFORE_LOCK_DURATION..BEFORE_LOCK_DURATION,
                self.lock_duration_ms.to_be_bytes(),
            );
        }
        buf.put_slice(&bytes);
        Ok(())
    }

    fn compute_size(&self, version: i16) -> Result<usize> {
        Ok(self.earlier.compute_size(1)? + if version >= 2 { 4 } else { 0 })
    }
}

/// `lags` has one for each partition, in the order of the reply. Every error message is null.
impl Encodable for DescribeShareGroupOffsetsResponse {
    fn encode<B: ByteBufMut>(&self, buf: &mut B, version: i16) -> Result<()> {
        /// An error code, a null message, and no tagged fields. Groups and partitions both end so.
        const END: usize = 2 + 1 + 1;

        let mut bytes = Vec::new();
        self.earlier.encode(&mut bytes, 0)?;
        if version >= 1 {
            // From the back, where the sizes are known and an insertion moves nothing that is still to be found.
            let (mut lags, mut group_end) = (self.lags.iter().rev(), bytes.len() - 1);
            for group in self.earlier.groups.iter().rev() {
                let mut topic_end = group_end - END;
                for topic in group.topics.iter().rev() {
                    let mut end = topic_end - 1;
                    for (partition, lag) in topic.partitions.iter().rev().zip(&mut lags) {
                        bytes.splice(end - END..end - END, lag.to_be_bytes());
                        end -= partition.compute_size(0)?;
                    }
                    topic_end -= topic.compute_size(0)?;
                }
                group_end -= group.compute_size(0)?;
            }
        }
        buf.put_slice(&bytes);
        Ok(())
    }

    fn compute_size(&self, version: i16) -> Result<usize> {
        Ok(self.earlier.compute_size(0)? + if version >= 1 { 8 * self.lags.len() } else { 0 })
    }
}
