//! Decoding what brokers really send.

use std::collections::BTreeMap;

use bytes::Bytes;
use kafka_protocol::messages::{self as theirs, fetch_response};
use tidegate_wire::protocol::decode;
use tidegate_wire::protocol::messages::{
    api_versions::*, consumer_group_heartbeat::ConsumerGroupHeartbeatRequest, fetch::FetchRequest,
    find_coordinator::FindCoordinatorRequest, heartbeat::HeartbeatRequest,
};

use crate::cases::write_reply;

/// Puts a correlation id in front.
pub(crate) fn reply(rest: &[u8]) -> Bytes {
    [&[0, 0, 0, 1], rest].concat().into()
}

fn fetch_reply(partitions: Vec<fetch_response::PartitionData>, version: i16) -> Bytes {
    let topic = fetch_response::FetchableTopicResponse::default().with_partitions(partitions);
    write_reply(&theirs::FetchResponse::default().with_responses(vec![topic]), version)
}

#[test]
fn records_are_a_slice_of_the_reply_and_null_differs_from_empty() {
    let records = [Some(Bytes::from("batch")), Some(Bytes::new()), None];
    let partition = |records| fetch_response::PartitionData::default().with_records(records);
    for version in [4, 12] {
        let reply = fetch_reply(records.clone().map(partition).into(), version);
        let read = decode::<FetchRequest>(reply.clone(), version).unwrap();
        let partitions = &read.responses[0].partitions;
        assert!(partitions.iter().map(|read| &read.records).eq(&records));
        assert!(reply.as_ptr_range().contains(&partitions[0].records.as_ref().unwrap().as_ptr()));
    }
}

#[test]
fn unknown_tags_are_skipped_beside_known_ones() {
    let unknown = BTreeMap::from([(9, Bytes::new()), (10_000, Bytes::from(vec![0xff; 300]))]);
    let leader = fetch_response::LeaderIdAndEpoch::default().with_leader_epoch(7);
    let plain = fetch_response::PartitionData::default().with_current_leader(leader.clone());
    let extended = plain
        .clone()
        .with_current_leader(leader.with_unknown_tagged_fields(unknown.clone()))
        .with_unknown_tagged_fields(unknown);

    let read = |partition| decode::<FetchRequest>(fetch_reply(vec![partition; 2], 12), 12).unwrap();
    let extended = read(extended);
    assert_eq!(extended.responses[0].partitions[1].current_leader.leader_epoch, 7);
    assert_eq!(extended, read(plain));
}

#[test]
fn tags_in_the_header_are_skipped() {
    let reply = reply(&[1, 5, 2, 0xaa, 0xbb, 0, 0, 0, 0, 0, 27, 0]);
    assert_eq!(decode::<HeartbeatRequest>(reply, 4).unwrap().error_code, 27);
}

#[test]
fn a_tag_from_a_later_version_is_skipped() {
    let with_tag_0 = reply(&[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 0, 1, 0xff]);
    assert_eq!(decode::<FetchRequest>(with_tag_0.clone(), 15).unwrap().node_endpoints, []);
    assert!(decode::<FetchRequest>(with_tag_0, 16).is_err());
}

#[test]
fn a_nullable_struct_can_be_null() {
    let unchanged = theirs::ConsumerGroupHeartbeatResponse::default().with_member_epoch(3);
    let read = decode::<ConsumerGroupHeartbeatRequest>(write_reply(&unchanged, 1), 1).unwrap();
    assert_eq!((read.member_epoch, read.assignment), (3, None));
}

#[test]
fn null_reads_as_empty_where_the_schema_allows_none() {
    let no_host = reply(&[0, 15, 0, 0, 0, 0, 0xff, 0xff, 0, 0, 0, 9]);
    let read = decode::<FindCoordinatorRequest>(no_host, 0).unwrap();
    assert_eq!((read.error_code, read.host.as_str(), read.port), (15, "", 9));
}

#[test]
fn a_refusal_of_api_versions_is_read_as_v0_whatever_was_asked() {
    let refusal = reply(&[0, 35, 0, 0, 0, 1, 0, 18, 0, 0, 0, 2]);
    for asked in 0..=5 {
        let read = decode::<ApiVersionsRequest>(refusal.clone(), asked).unwrap();
        assert_eq!(read.error_code, 35);
        assert_eq!(read.api_keys, [ApiVersion { api_key: 18, min_version: 0, max_version: 2 }]);
    }
}

#[test]
fn a_refusal_of_api_versions_with_an_empty_or_unreadable_list_still_decodes() {
    let lists: [&[u8]; 5] = [
        &[0, 0, 0, 0],
        &[],
        &[0xff, 0xff, 0xff, 0xff],
        &[0, 0, 0, 2, 0, 18, 0, 0, 0, 2, 0],
        &[2, 0, 18, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0],
    ];
    for list in lists {
        let read = decode::<ApiVersionsRequest>(reply(&[&[0, 35], list].concat()), 4);
        assert_eq!(read, Ok(ApiVersionsResponse { error_code: 35, ..Default::default() }));
    }
}
