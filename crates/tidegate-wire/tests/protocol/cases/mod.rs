//! Every API, paired with its counterpart in the `kafka-protocol` crate, which plays the broker.

mod admin;
mod data;
mod groups;
mod replicas;
mod share;
mod transactions;

use std::ops::RangeInclusive;

use bytes::{Buf, Bytes};
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};
use tidegate_wire::protocol::{Api, DecodeError, Request, encode};

use crate::walk::Walk;

pub(crate) const CORRELATION_ID: i32 = 0x0102_0304;

/// One API. Each function shows the message that it handles to the walk.
pub(crate) struct Case {
    pub(crate) api: Api,
    /// The versions that both crates support.
    pub(crate) shared: RangeInclusive<i16>,
    pub(crate) encode_our_request: fn(&mut Walk, i16) -> Bytes,
    pub(crate) decode_as_broker: fn(&mut Walk, Bytes, i16) -> RequestHeader,
    pub(crate) encode_their_response: fn(&mut Walk, i16) -> Bytes,
    pub(crate) decode_as_client: fn(&mut Walk, Bytes, i16) -> Result<(), DecodeError>,
    pub(crate) decode: fn(Bytes, i16) -> Result<(), DecodeError>,
}

pub(crate) fn all() -> Vec<Case> {
    [
        data::cases(),
        groups::cases(),
        share::cases(),
        admin::cases(),
        replicas::cases(),
        transactions::cases(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

macro_rules! case {
    ($module:ident::$request:ident, $response:ident: request $request_fields:tt response $response_fields:tt) => {{
        use kafka_protocol::{messages as theirs, protocol::Message};
        use tidegate_wire::protocol::{Request, decode, messages::$module::$request as Ours};
        use $crate::cases::{read_request, write_reply, write_request};
        use $crate::walk::walk;

        let api = Ours::API;
        let known = theirs::$request::VERSIONS;
        Case {
            api,
            shared: api.min_version.max(known.min)..=api.max_version.min(known.max),
            encode_our_request: |walk, version| {
                let mut request = Ours::default();
                walk!(walk, request, $request_fields);
                write_request(&request, version)
            },
            decode_as_broker: |walk, frame, version| {
                let (header, mut request) = read_request::<theirs::$request>(frame, version);
                walk!(walk, request, $request_fields);
                header
            },
            encode_their_response: |walk, version| {
                let mut response = theirs::$response::default();
                walk!(walk, response, $response_fields);
                write_reply(&response, version)
            },
            decode_as_client: |walk, reply, version| {
                let mut response = decode::<Ours>(reply, version)?;
                walk!(walk, response, $response_fields);
                Ok(())
            },
            decode: |reply, version| decode::<Ours>(reply, version).map(drop),
        }
    }};
}

use case;

pub(crate) fn write_request(request: &impl Request, version: i16) -> Bytes {
    let frame = encode(request, version, "client").unwrap();
    let length = frame.len();
    let bytes = frame.into_chunks(CORRELATION_ID).concat();
    assert_eq!(bytes.len(), length);
    bytes.into()
}

pub(crate) fn read_request<T: Decodable + HeaderVersion>(
    mut frame: Bytes,
    version: i16,
) -> (RequestHeader, T) {
    assert_eq!(frame.get_i32() as usize, frame.len());
    let header = RequestHeader::decode(&mut frame, T::header_version(version)).unwrap();
    let request = T::decode(&mut frame, version).unwrap();
    assert!(frame.is_empty(), "bytes left over after {header:?}");
    (header, request)
}

pub(crate) fn write_reply<T: Encodable + HeaderVersion>(response: &T, version: i16) -> Bytes {
    let mut reply = Vec::new();
    let header = ResponseHeader::default().with_correlation_id(CORRELATION_ID);
    header.encode(&mut reply, T::header_version(version)).unwrap();
    response.encode(&mut reply, version).unwrap();
    reply.into()
}
