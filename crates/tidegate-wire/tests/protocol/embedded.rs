//! Subscriptions and assignments.

use bytes::{Buf, Bytes};
use kafka_protocol::messages as theirs;
use kafka_protocol::protocol::{Decodable, Encodable};
use tidegate_wire::protocol::Embedded;
use tidegate_wire::protocol::messages::consumer_protocol::*;

use crate::walk::{Walk, walk};

macro_rules! cross_check {
    ($message:ident $fields:tt) => {
        for version in 0..=$message::MAX_VERSION {
            let mut ours = $message::default();
            let mut other = theirs::$message::default();
            let mut first = Walk::filling(version);
            let mut second = Walk::filling(version);
            walk!(first, ours, $fields);
            walk!(second, other, $fields);

            let mut written = ours.to_bytes(version).unwrap();
            assert_eq!(written.get_i16(), version);
            assert_eq!(theirs::$message::decode(&mut written, version).unwrap(), other);
            assert!(written.is_empty());

            let mut theirs = version.to_be_bytes().to_vec();
            other.encode(&mut theirs, version).unwrap();
            assert_eq!($message::from_bytes(&theirs.into()), Ok((ours, version)));
        }
    };
}

fn subscription() -> ConsumerProtocolSubscription {
    let topics = vec!["orders".into()];
    let rack_id = Some("east".into());
    ConsumerProtocolSubscription { topics, rack_id, ..Default::default() }
}

#[test]
fn both_messages_cross_both_ways_with_another_codec() {
    cross_check! { ConsumerProtocolSubscription {
        topics user_data owned_partitions(1..) [topic partitions] generation_id(2..) rack_id(3..)
    }}
    cross_check! { ConsumerProtocolAssignment { assigned_partitions [topic partitions] user_data } }
}

#[test]
fn a_newer_version_reads_as_the_newest_known() {
    let known = subscription().to_bytes(3).unwrap();
    let newer = [&[0, 9], &known[2..], b"fields to come"].concat().into();
    assert_eq!(ConsumerProtocolSubscription::from_bytes(&newer), Ok((subscription(), 3)));
}

#[test]
fn a_negative_version_or_a_short_message_is_an_error() {
    let whole = subscription().to_bytes(3).unwrap();
    let negative = Bytes::from([&[0xff, 0xff], &whole[2..]].concat());
    for bytes in (0..whole.len()).map(|length| whole.slice(..length)).chain([negative]) {
        let error = ConsumerProtocolSubscription::from_bytes(&bytes).unwrap_err().to_string();
        assert!(error.starts_with("cannot decode ConsumerProtocolSubscription v"), "{error}");
    }
}

#[test]
fn an_unknown_version_is_not_written() {
    assert!(subscription().to_bytes(4).is_err());
    assert!(subscription().to_bytes(-1).is_err());
}
