//! Encoding: limits, sharing and secrets.

use bytes::Bytes;
use kafka_protocol::messages as theirs;
use tidegate_wire::protocol::messages::{
    alter_configs, alter_user_scram_credentials as scram, create_topics, fetch::FetchRequest,
    heartbeat::HeartbeatRequest, incremental_alter_configs, metadata::*, produce::*,
    sasl_authenticate::*,
};
use tidegate_wire::protocol::{Request, Uuid, encode};

use crate::cases::{read_request, write_request};

fn failure(request: &impl Request, version: i16) -> String {
    encode(request, version, "client").unwrap_err().to_string()
}

fn produce(records: impl IntoIterator<Item = Bytes>) -> ProduceRequest {
    let partition = |records| PartitionProduceData { index: 0, records: Some(records) };
    let partition_data = records.into_iter().map(partition).collect();
    let topic_data = vec![TopicProduceData { partition_data, ..Default::default() }];
    ProduceRequest { topic_data, ..Default::default() }
}

fn metadata(name: Option<String>) -> MetadataRequest {
    let topics = Some(vec![MetadataRequestTopic { name, ..Default::default() }]);
    MetadataRequest { topics, ..Default::default() }
}

#[test]
fn records_of_4_kib_or_more_are_shared_and_smaller_ones_copied() {
    let batches = [4096, 4095, 70_000].map(|length| Bytes::from(vec![length as u8; length]));
    let request = produce(batches.clone());
    for version in [3, 13] {
        let chunks = encode(&request, version, "").unwrap().into_chunks(1);
        let is_shared = |batch: &Bytes| chunks.iter().any(|chunk| chunk.as_ptr() == batch.as_ptr());
        assert_eq!(batches.each_ref().map(is_shared), [true, false, true]);
        assert!(chunks.iter().all(|chunk| !chunk.is_empty()));

        let (_, read) = read_request::<theirs::ProduceRequest>(chunks.concat().into(), version);
        let partitions = &read.topic_data[0].partition_data;
        assert!(partitions.iter().map(|read| read.records.as_ref().unwrap()).eq(&batches));
    }
}

#[test]
fn a_request_too_long_for_its_length_prefix_is_an_error() {
    let mebibyte = Bytes::from(vec![0; 1 << 20]);
    let error = failure(&produce(vec![mebibyte; 2048]), 9);
    assert!(error.ends_with("over the protocol's limit of 2147483647"), "{error}");
}

#[test]
fn a_string_over_32767_bytes_is_an_error_in_either_encoding() {
    for version in [1, 12] {
        let longest = write_request(&metadata(Some("x".repeat(32_767))), version);
        let (_, read) = read_request::<theirs::MetadataRequest>(longest, version);
        assert_eq!(read.topics.unwrap()[0].name.as_ref().unwrap().len(), 32_767);
        assert_eq!(
            failure(&metadata(Some("x".repeat(32_768))), version),
            format!(
                "cannot encode Metadata v{version}: `topics.name` has a length of 32768, \
                 over the protocol's limit of 32767"
            )
        );
    }
    let error = encode(&metadata(None), 12, &"x".repeat(32_768)).unwrap_err().to_string();
    assert!(error.contains("`client_id`"), "{error}");
}

#[test]
fn null_is_written_only_in_versions_that_allow_it() {
    let everything = MetadataRequest { topics: None, ..Default::default() };
    for version in [1, 12] {
        let frame = write_request(&everything, version);
        assert_eq!(read_request::<theirs::MetadataRequest>(frame, version).1.topics, None);
    }
    assert_eq!(
        failure(&everything, 0),
        "cannot encode Metadata v0: `topics` cannot be null in this version"
    );
}

#[test]
fn a_field_that_the_version_lacks_is_not_written() {
    let plain = HeartbeatRequest::default();
    let newer = HeartbeatRequest { group_instance_id: Some("a".into()), ..plain.clone() };
    assert_eq!(write_request(&newer, 2), write_request(&plain, 2));
    assert_ne!(write_request(&newer, 3), write_request(&plain, 3));
}

#[test]
fn a_tagged_field_is_written_only_when_its_version_has_it_and_it_is_not_the_default() {
    let mut request = FetchRequest::default();
    assert!(write_request(&request, 15).ends_with(&[1, 0]), "an empty rack, then no tags");

    request.replica_state.replica_id = 7;
    assert_eq!(write_request(&request, 14), write_request(&FetchRequest::default(), 14));
    assert_ne!(write_request(&request, 15), write_request(&FetchRequest::default(), 15));
}

#[test]
fn an_unknown_version_is_an_error() {
    for version in [-1, 2, 14] {
        assert_eq!(
            failure(&ProduceRequest::default(), version),
            format!(
                "cannot encode Produce v{version}: the message is known only in versions 3 to 13"
            )
        );
    }
}

#[test]
fn debug_hides_secrets() {
    let bytes = || Bytes::from("hunter2");
    let value = || Some("hunter2".to_owned());
    let login = SaslAuthenticateRequest { auth_bytes: bytes() };
    let holders: [&dyn std::fmt::Debug; 6] = [
        &login,
        &SaslAuthenticateResponse { auth_bytes: bytes(), ..Default::default() },
        &scram::ScramCredentialUpsertion {
            salt: bytes(),
            salted_password: bytes(),
            ..Default::default()
        },
        &alter_configs::AlterableConfig { value: value(), ..Default::default() },
        &incremental_alter_configs::AlterableConfig { value: value(), ..Default::default() },
        &create_topics::CreatableTopicConfig { value: value(), ..Default::default() },
    ];
    for shown in holders.map(|holder| format!("{holder:?}")) {
        assert!(shown.contains("<secret>") && !shown.contains("hunter2"), "{shown}");
    }
    assert_eq!(format!("{:?}", encode(&login, 1, "").unwrap()), "Frame { len: 25, .. }");
}

#[test]
fn an_id_displays_as_in_kafkas_tools() {
    assert_eq!(Uuid(1_u128.to_be_bytes()).to_string(), "AAAAAAAAAAAAAAAAAAAAAQ");
    let id = Uuid(0xfbff_bf00_1083_1051_8720_928b_30d3_8fff_u128.to_be_bytes());
    assert_eq!(id.to_string(), "-_-_ABCDEFGHIJKLMNOP_w");
}
