//! Malformed replies give an error, never a panic or a large allocation.

use bytes::Bytes;
use kafka_protocol::messages::{self as theirs, metadata_response};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tidegate_wire::protocol::messages::{
    api_versions::ApiVersionsRequest, find_coordinator::FindCoordinatorRequest,
    metadata::MetadataRequest, offset_fetch::OffsetFetchRequest,
};
use tidegate_wire::protocol::{Request, decode};

use crate::cases::{self, Case, write_reply};
use crate::replies::reply;
use crate::walk::Walk;

/// The error, and the most memory held on the way to it.
fn failure<R: Request>(rest: &[u8], version: i16) -> (String, usize) {
    let reply = reply(rest);
    let mut error = None;
    let memory = allocation_counter::measure(|| error = decode::<R>(reply, version).err());
    (error.expect("it decoded").to_string(), memory.bytes_max as usize)
}

fn for_all<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let rng_seed = RngSeed::Fixed(1);
    let config = Config { cases, rng_seed, failure_persistence: None, ..Config::default() };
    let test = |value| {
        test(value);
        Ok(())
    };
    TestRunner::new(config).run(&strategy, test).unwrap();
}

/// Favours the bytes that make lengths empty, null, small or huge.
fn byte() -> impl Strategy<Value = u8> {
    prop_oneof![select(&[0, 0, 0, 1, 2, 0x7f, 0x80, 0xff][..]), any::<u8>()]
}

fn assert_memory_is_bounded(case: &Case, reply: Vec<u8>, version: i16) {
    let limit = 64 * reply.len() + 1024;
    let reply = Bytes::from(reply);
    let memory = allocation_counter::measure(|| drop((case.decode)(reply, version)));
    assert!(memory.bytes_max as usize <= limit, "{} v{version}: {memory:?}", case.api.name);
}

#[test]
fn nine_bytes_that_declare_two_billion_brokers_allocate_next_to_nothing() {
    let header = [0];
    let body = [0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff, 0x07];
    let (error, memory) = failure::<MetadataRequest>(&[&header[..], &body].concat(), 12);
    assert_eq!(
        error,
        "cannot decode Metadata v12: `brokers` declares 2147483646 elements, with only 0 bytes left"
    );
    assert!(memory < 1024, "{memory}");
}

#[test]
fn a_count_that_no_element_backs_reserves_no_more_than_the_reply_holds() {
    let mut rest = 20_000_i32.to_be_bytes().to_vec();
    rest.resize(100_000, 0x80);
    let (error, memory) = failure::<MetadataRequest>(&rest, 1);
    assert!(error.contains("`brokers.host` has a length of -32640"), "{error}");
    assert!(memory <= rest.len() + 1024, "{memory}");
}

#[test]
fn large_structs_with_tiny_encodings_cannot_multiply_a_reply() {
    let one_group = [0, 0, 0, 0, 0, 2, 1];
    let topics = [&[0x81, 0x80, 0x04][..], &[1, 1, 0].repeat(65_536)].concat();
    let rest = [&one_group[..], &topics, &[0, 0, 0, 0]].concat();
    let (error, memory) = failure::<OffsetFetchRequest>(&rest, 8);
    assert!(error.contains("`groups.topics` declares 65536 elements, which would take"), "{error}");
    assert!(memory < rest.len(), "{memory}");
}

#[test]
fn the_densest_valid_replies_are_within_the_memory_limit() {
    let partitions = vec![metadata_response::MetadataResponsePartition::default(); 20_000];
    let topic = metadata_response::MetadataResponseTopic::default().with_partitions(partitions);
    let reply = write_reply(&theirs::MetadataResponse::default().with_topics(vec![topic]), 9);
    assert_eq!(decode::<MetadataRequest>(reply, 9).unwrap().topics[0].partitions.len(), 20_000);
}

#[test]
fn an_error_names_the_api_the_version_the_field_and_the_reason() {
    let host = |host: &[u8]| failure::<FindCoordinatorRequest>(&[&[0; 6], host].concat(), 0).0;
    let start = "cannot decode FindCoordinator v0: `host`";
    assert_eq!(host(&[0, 5, b'a']), format!("{start} needs 5 bytes, with only 1 left"));
    assert_eq!(host(&[0xff, 0xfe]), format!("{start} has a length of -2"));
    assert_eq!(host(&[0, 1, 0xff]), format!("{start} is not UTF-8"));
}

#[test]
fn a_varint_over_32_bits_is_an_error() {
    for varint in [[0x81, 0x80, 0x80, 0x80, 0x10], [0x80; 5]] {
        let (error, _) = failure::<MetadataRequest>(&[&[0; 5][..], &varint, &[0; 9]].concat(), 9);
        assert!(error.ends_with("`brokers` has a varint of more than 32 bits"), "{error}");
    }
}

#[test]
fn a_tagged_value_cannot_read_past_its_own_length() {
    let rest = [&[0, 0, 1, 0, 0, 0, 0][..], &[1, 1, 4], &[0; 8]].concat();
    let (error, _) = failure::<ApiVersionsRequest>(&rest, 3);
    assert!(
        error.ends_with("`finalized_features_epoch` needs 8 bytes, with only 4 left"),
        "{error}"
    );
}

#[test]
fn every_reply_cut_anywhere_is_an_error() {
    for case in cases::all() {
        for version in case.shared {
            let reply = (case.encode_their_response)(&mut Walk::filling(version), version);
            for length in 0..reply.len() {
                let read = (case.decode)(reply.slice(..length), version);
                assert!(read.is_err(), "{} v{version} cut at {length}", case.api.name);
            }
        }
    }
}

#[test]
fn garbage_neither_panics_nor_takes_much_memory() {
    let cases = cases::all();
    for_all(200, vec(byte(), 0..120), |garbage| {
        for case in &cases {
            for version in case.api.min_version..=case.api.max_version {
                assert_memory_is_bounded(case, garbage.clone(), version);
            }
        }
    });
}

#[test]
fn damaged_replies_neither_panic_nor_take_much_memory() {
    for case in cases::all() {
        for version in case.shared.clone() {
            let intact = (case.encode_their_response)(&mut Walk::filling(version), version);
            for_all(100, vec((any::<Index>(), byte()), 1..5), |damage| {
                let mut reply = intact.to_vec();
                for (index, byte) in damage {
                    *index.get_mut(&mut reply) = byte;
                }
                assert_memory_is_bounded(&case, reply, version);
            });
        }
    }
}
