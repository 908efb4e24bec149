use tidegate_wire::protocol::messages::metadata::{
    MetadataResponseBroker, MetadataResponsePartition,
};

use super::*;

/// Merges a reply about topic `t`, with an id and each partition's leader and epoch.
fn merge_topic(
    metadata: &mut Metadata,
    error: ErrorCode,
    id: u8,
    partitions: &[(BrokerId, i32)],
) -> MergeResult {
    let partitions =
        partitions.iter().zip(0..).map(|(&(leader_id, leader_epoch), partition_index)| {
            MetadataResponsePartition {
                partition_index,
                leader_id,
                leader_epoch,
                ..Default::default()
            }
        });
    let reply = MetadataResponse {
        brokers: vec![MetadataResponseBroker {
            node_id: 1,
            host: "a".into(),
            port: 1,
            ..Default::default()
        }],
        topics: vec![MetadataResponseTopic {
            error_code: error.get(),
            name: Some("t".into()),
            topic_id: Uuid([id; 16]),
            partitions: partitions.collect(),
            ..Default::default()
        }],
        ..Default::default()
    };
    metadata.merge(
        vec![reply],
        12,
        &RefreshScope { topics: [("t".into(), false)].into(), ..RefreshScope::default() },
    )
}

fn metadata_with(id: u8, partitions: &[(BrokerId, i32)]) -> Metadata {
    let mut metadata = Metadata::default();
    merge_topic(&mut metadata, ErrorCode::NONE, id, partitions);
    metadata
}

fn leaders(metadata: &Metadata) -> Vec<Option<BrokerId>> {
    metadata.topics["t"].partitions.iter().map(|partition| partition.leader).collect()
}

#[test]
fn a_lower_epoch_is_ignored_and_an_equal_or_absent_one_is_accepted() {
    let mut metadata = metadata_with(1, &[(1, 5), (1, 5), (1, 5)]);
    let merge = merge_topic(&mut metadata, ErrorCode::NONE, 1, &[(2, 4), (2, 5), (2, -1)]);
    assert_eq!(leaders(&metadata), [Some(1), Some(2), Some(2)]);
    assert!(merge.changed && merge.stale);
}

#[test]
fn fewer_partitions_are_ignored() {
    let mut metadata = metadata_with(1, &[(1, 0), (2, 0)]);
    let merge = merge_topic(&mut metadata, ErrorCode::NONE, 1, &[(1, 0)]);
    assert_eq!(leaders(&metadata), [Some(1), Some(2)]);
    assert!(!merge.changed && merge.stale);
}

#[test]
fn without_ids_fewer_partitions_are_believed_only_if_reply_after_reply_gives_them() {
    let mut metadata = metadata_with(0, &[(1, 0)]);
    for _ in 0..2 {
        merge_topic(&mut metadata, ErrorCode::NONE, 0, &[(1, 0), (2, 0)]);
        for _ in 0..MAX_STALE_REPLIES {
            assert!(merge_topic(&mut metadata, ErrorCode::NONE, 0, &[(3, 0)]).stale);
            assert_eq!(leaders(&metadata), [Some(3), Some(2)]);
        }
    }
    assert!(!merge_topic(&mut metadata, ErrorCode::NONE, 0, &[(3, 0)]).stale);
    assert_eq!(leaders(&metadata), [Some(3)]);
}

#[test]
fn an_error_keeps_what_was_known() {
    let mut metadata = metadata_with(1, &[(1, 3)]);
    merge_topic(&mut metadata, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, 0, &[]);
    assert_eq!(metadata.require("t").unwrap_err().kind(), ErrorKind::UnknownTopic);
    assert_eq!((metadata.topics["t"].id, leaders(&metadata)), (Uuid([1; 16]), vec![Some(1)]));
}

#[test]
fn a_new_id_starts_the_topic_afresh_and_the_old_id_is_ignored() {
    let mut metadata = metadata_with(1, &[(1, 9), (1, 9)]);
    merge_topic(&mut metadata, ErrorCode::NONE, 2, &[(2, 0)]);
    assert_eq!(leaders(&metadata), [Some(2)]);
    assert_eq!([1, 2].map(|id| metadata.topic_name(Uuid([id; 16]))), [None, Some("t".into())]);

    assert!(merge_topic(&mut metadata, ErrorCode::NONE, 1, &[(1, 9), (1, 9)]).stale);
    assert_eq!(leaders(&metadata), [Some(2)]);
}

#[test]
fn a_replaced_id_returns_only_if_reply_after_reply_names_it() {
    let mut metadata = metadata_with(2, &[(2, 0)]);
    for _ in 0..2 {
        merge_topic(&mut metadata, ErrorCode::NONE, 1, &[(1, 9)]);
        for _ in 0..MAX_STALE_REPLIES {
            assert!(merge_topic(&mut metadata, ErrorCode::NONE, 2, &[(2, 0)]).stale);
        }
    }
    merge_topic(&mut metadata, ErrorCode::NONE, 2, &[(2, 0)]);
    assert_eq!((metadata.topics["t"].id, leaders(&metadata)), (Uuid([2; 16]), vec![Some(2)]));
}

#[test]
fn without_ids_a_lower_epoch_is_accepted() {
    let mut metadata = metadata_with(0, &[(1, 9)]);
    merge_topic(&mut metadata, ErrorCode::NONE, 0, &[(2, 0)]);
    assert_eq!(leaders(&metadata), [Some(2)]);
}

#[test]
fn an_unchanged_topic_keeps_its_allocation() {
    let mut metadata = metadata_with(1, &[(1, 0)]);
    let before = Arc::clone(&metadata.topics["t"]);
    assert_eq!(merge_topic(&mut metadata, ErrorCode::NONE, 1, &[(1, 0)]), MergeResult::default());
    assert!(Arc::ptr_eq(&before, &metadata.topics["t"]));
}

#[test]
fn a_leader_named_in_a_reply_counts_only_with_a_newer_epoch() {
    let mut metadata = metadata_with(1, &[(1, 5)]);
    assert!(metadata.move_leader("t", 0, 2, 5).is_none());
    assert!(metadata.move_leader("t", -1, 2, 6).is_none());
    assert!(metadata.move_leader("t", 0, 3, 6).is_some());
    assert_eq!(leaders(&metadata), [Some(3)]);
}
