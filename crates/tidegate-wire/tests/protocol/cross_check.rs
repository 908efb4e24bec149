//! Every API at every shared version, against an independent codec.

use std::fs;

use kafka_protocol::messages::ApiKey;

use crate::cases::{self, CORRELATION_ID};
use crate::walk::Walk;

#[test]
fn another_codec_reads_every_request_as_written_whether_default_or_full() {
    for case in cases::all() {
        for version in case.shared {
            for mut written in [Walk::default(), Walk::filling(version)] {
                let frame = (case.encode_our_request)(&mut written, version);
                let mut read = Walk::default();
                let header = (case.decode_as_broker)(&mut read, frame, version);

                assert_eq!(read.seen, written.seen, "{} v{version}", case.api.name);
                let key = ApiKey::try_from(header.request_api_key).unwrap();
                assert_eq!(format!("{key:?}"), case.api.name);
                assert_eq!(header.request_api_version, version);
                assert_eq!(header.correlation_id, CORRELATION_ID);
                assert_eq!(header.client_id.as_deref(), Some("client"));
            }
        }
    }
}

#[test]
fn every_reply_of_another_codec_reads_as_written() {
    for case in cases::all() {
        for version in case.shared {
            let mut written = Walk::filling(version);
            let mut read = Walk::default();
            let reply = (case.encode_their_response)(&mut written, version);
            (case.decode_as_client)(&mut read, reply, version).unwrap();
            assert_eq!(read.seen, written.seen, "{} v{version}", case.api.name);
        }
    }
}

#[test]
fn every_generated_api_has_a_case() {
    let generated = concat!(env!("CARGO_MANIFEST_DIR"), "/src/protocol/generated");
    let sources = fs::read_dir(generated).unwrap().map(|file| fs::read_to_string(file?.path()));
    let apis = sources.filter(|source| source.as_ref().unwrap().contains("api! {")).count();
    assert_eq!(cases::all().iter().filter(|case| !case.shared.is_empty()).count(), apis);
}

#[test]
fn every_api_of_kafka_2_1_is_supported_at_a_version_that_it_knows() {
    /// The newest version of each API in that release, by key.
    #[rustfmt::skip]
    const NEWEST: [i16; 43] = [
        7, 10, 4, 7, 1, 0, 4, 1, 6, 5, 2, 3, 2, 2, 2, 2, 2, 1, 2, 3, 3, 1,
        1, 2, 1, 1, 1, 0, 2, 1, 1, 1, 2, 1, 1, 1, 0, 1, 1, 1, 1, 1, 1,
    ];
    // Only brokers sent WriteTxnMarkers then. An abort also needs DescribeProducers, of Kafka 2.8.
    let apis = cases::all().into_iter().map(|case| case.api);
    for api in apis.filter(|api| api.name != "WriteTxnMarkers") {
        let newest = NEWEST.get(api.key as usize);
        assert!(newest.is_none_or(|&newest| api.min_version <= newest), "{api:?}");
    }
}
