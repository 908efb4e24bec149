//! The splitter against the decoder, which reads the same replies whole.

use std::collections::BTreeMap;

use bytes::Bytes;
use fastrand::Rng;
use kafka_protocol::messages as theirs;
use kafka_protocol::messages::fetch_response::{
    AbortedTransaction, FetchableTopicResponse, PartitionData,
};
use kafka_protocol::messages::share_fetch_response as share;
use kafka_protocol::protocol::StrBytes;
use tidegate_wire::protocol::messages::fetch::{FetchRequest, FetchResponse};
use tidegate_wire::protocol::messages::share_fetch::ShareFetchRequest;
use tidegate_wire::protocol::{FetchSplitter, Request, decode};

use crate::cases::write_reply;

fn up_to_three<T>(rng: &mut Rng, make: impl Fn(&mut Rng) -> T) -> Vec<T> {
    (0..rng.usize(..4)).map(|_| make(rng)).collect()
}

fn random_bytes(rng: &mut Rng) -> Bytes {
    (0..rng.usize(..200)).map(|_| rng.u8(..)).collect()
}

fn reply(rng: &mut Rng, version: i16) -> Bytes {
    let tags = |rng: &mut Rng| {
        let tag = (version >= 12 && rng.bool()).then(|| (300, random_bytes(rng)));
        BTreeMap::from_iter(tag)
    };
    let aborted =
        |rng: &mut Rng| AbortedTransaction::default().with_unknown_tagged_fields(tags(rng));
    let partition = |rng: &mut Rng| {
        PartitionData::default()
            .with_partition_index(rng.i32(..))
            .with_aborted_transactions(rng.bool().then(|| up_to_three(rng, aborted)))
            .with_records(rng.bool().then(|| random_bytes(rng)))
            .with_unknown_tagged_fields(tags(rng))
    };
    let name = StrBytes::from(if version < 13 { "orders" } else { "" });
    let topic = |rng: &mut Rng| {
        FetchableTopicResponse::default()
            .with_topic(name.clone().into())
            .with_partitions(up_to_three(rng, partition))
            .with_unknown_tagged_fields(tags(rng))
    };
    write_reply(&theirs::FetchResponse::default().with_responses(up_to_three(rng, topic)), version)
}

/// What is left of a reply that arrives in pieces, and the records that were split off.
fn split(reply: &Bytes, mut splitter: FetchSplitter, rng: &mut Rng) -> (Bytes, Vec<Bytes>) {
    let mut records = Vec::new();
    let mut at = 0;
    while at < reply.len() {
        let arrived = reply.len().min(at + rng.usize(1..150));
        let mut bytes = &reply[at..arrived];
        let length = splitter.split(&mut bytes);
        at = arrived - bytes.len();
        records.extend(length.map(|length| reply.slice(at..at + length)));
        at += length.unwrap_or(0);
    }
    (splitter.finish(), records)
}

fn take_records(response: &mut FetchResponse) -> Vec<Bytes> {
    let partitions = response.responses.iter_mut().flat_map(|topic| &mut topic.partitions);
    partitions.map(|data| data.records.take().unwrap_or_default()).collect()
}

#[test]
fn splitting_finds_the_records_that_decoding_does_in_every_version_and_hides_no_damage() {
    let mut found = 0;
    for version in FetchRequest::API.min_version..=FetchRequest::API.max_version {
        for seed in 0..200 {
            let rng = &mut Rng::with_seed(seed);
            let mut bytes = reply(rng, version).to_vec();
            if seed % 2 == 1 {
                let at = rng.usize(..bytes.len());
                bytes[at] = rng.choice([0, 1, 2, 0x7f, 0x80, 0xff]).unwrap();
            }
            let bytes = Bytes::from(bytes);
            let (framing, records) = split(&bytes, FetchSplitter::new(version, bytes.len()), rng);
            let [whole, stripped] =
                [bytes, framing].map(|b| decode::<FetchRequest>(b, version).ok());
            assert_eq!(whole.is_some(), stripped.is_some(), "v{version}, seed {seed}");
            let Some((mut whole, mut stripped)) = whole.zip(stripped) else { continue };
            assert_eq!(take_records(&mut whole), records, "v{version}, seed {seed}");
            assert!(take_records(&mut stripped).iter().all(Bytes::is_empty));
            assert_eq!(format!("{whole:?}"), format!("{stripped:?}"), "v{version}, seed {seed}");
            found += records.len();
        }
    }
    assert!(found > 1000, "{found}");
}

/// Going over the list again for each byte would take hours.
#[test]
fn an_endless_list_that_trickles_in_is_parsed_once() {
    let header = [0, 0, 0, 1, 0xff, 0xff, 0xff, 0x7f];
    let reply = [&header[..], &vec![0; 1 << 20]].concat();
    let mut splitter = FetchSplitter::new(12, reply.len());
    assert!(reply.chunks(1).all(|mut byte| splitter.split(&mut byte).is_none()));
    assert!(splitter.finish() == reply);
}

fn share_reply(rng: &mut Rng) -> Bytes {
    let tags = |rng: &mut Rng| BTreeMap::from_iter(rng.bool().then(|| (300, random_bytes(rng))));
    let text = |rng: &mut Rng| rng.bool().then(|| StrBytes::from("x".repeat(rng.usize(..150))));
    let acquired = |rng: &mut Rng| {
        share::AcquiredRecords::default()
            .with_last_offset(rng.i64(..))
            .with_unknown_tagged_fields(tags(rng))
    };
    let partition = |rng: &mut Rng| {
        let leader = share::LeaderIdAndEpoch::default().with_unknown_tagged_fields(tags(rng));
        share::PartitionData::default()
            .with_error_message(text(rng))
            .with_acknowledge_error_message(text(rng))
            .with_current_leader(leader)
            .with_records(Some(random_bytes(rng)))
            .with_acquired_records(up_to_three(rng, acquired))
            .with_unknown_tagged_fields(tags(rng))
    };
    let topic = |rng: &mut Rng| {
        share::ShareFetchableTopicResponse::default()
            .with_partitions(up_to_three(rng, partition))
            .with_unknown_tagged_fields(tags(rng))
    };
    let response = theirs::ShareFetchResponse::default().with_error_message(text(rng));
    write_reply(&response.with_responses(up_to_three(rng, topic)), 1)
}

#[test]
fn splitting_a_share_fetch_finds_the_records_that_decoding_does() {
    let mut found = 0;
    for seed in 0..500 {
        let rng = &mut Rng::with_seed(seed);
        let bytes = share_reply(rng);
        let (framing, records) = split(&bytes, FetchSplitter::share(bytes.len()), rng);
        let [mut whole, stripped] =
            [bytes, framing].map(|bytes| decode::<ShareFetchRequest>(bytes, 2).unwrap());
        let partitions = whole.responses.iter_mut().flat_map(|topic| &mut topic.partitions);
        let decoded = Vec::from_iter(partitions.map(|data| std::mem::take(&mut data.records)));
        assert_eq!(decoded, records, "seed {seed}");
        assert_eq!(format!("{whole:?}"), format!("{stripped:?}"), "seed {seed}");
        found += records.len();
    }
    assert!(found > 500, "{found}");
}
