//! Small batches unpacked as one.

use tidegate_wire::batch::*;

use crate::support::*;

const ATTRIBUTES: usize = 22;
const LOG_APPEND_TIME: u8 = 0x08;

/// A batch as a broker would store it at `offset`.
fn stored(records: &[OwnedRecord], codec: Codec, offset: i64) -> Vec<u8> {
    let mut batch = seal(records, codec).bytes().to_vec();
    batch[..8].copy_from_slice(&offset.to_be_bytes());
    batch
}

/// The records, and the offset after the last batch that was joined.
fn join(batches: &[Vec<u8>], size: usize, verify: bool) -> Option<(Vec<(i64, OwnedRecord)>, i64)> {
    let joined =
        Unpacker::default().join(&batches.concat().into(), size, verify, &mut Vec::new())?;
    assert!(joined.data().len() <= 2 * size + size / 4);
    let records = joined.records().map(Result::unwrap).map(|record| (record.offset, record.into()));
    Some((records.collect(), joined.header().next_offset()))
}

#[test]
fn joined_batches_hold_what_they_hold_apart() {
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut offset = rng.i64(0..1 << 40);
        let batches = Vec::from_iter((0..rng.usize(1..30)).map(|_| {
            let mut records = sample(rng.i64(1..6));
            let base = rng.choice([0, -1_001, 1 << 41, i64::MAX / 2]).unwrap();
            for record in &mut records {
                record.timestamp += base;
                record.key.take_if(|_| rng.bool());
                record.value.take_if(|_| rng.u8(..4) == 0);
            }
            let batch = stored(&records, rng.choice(Codec::ALL).unwrap(), offset);
            offset += records.len() as i64 + rng.choice([0, 0, 1, 100_000]).unwrap();
            batch
        }));
        let size = rng.choice([1_000, 100_000]).unwrap();
        let (records, next) = join(&batches, size, true).unwrap();
        let mut apart = read_with_offsets(&batches.concat()).unwrap();
        assert!(size == 1_000 || records.len() == apart.len(), "seed {seed}");
        apart.retain(|(offset, _)| *offset < next);
        assert_eq!(records, apart, "seed {seed}");
    }
}

#[test]
fn each_joined_batch_keeps_the_time_at_which_it_was_appended() {
    let batches = [(0, 5_000), (2, 7_000)].map(|(offset, time)| {
        let mut batch =
            stored(&[OwnedRecord::new(1, "a"), OwnedRecord::new(time, "b")], Codec::None, offset);
        batch[ATTRIBUTES] |= LOG_APPEND_TIME;
        batch
    });
    let (records, _) = join(&batches, LIMIT, false).unwrap();
    assert_eq!(
        Vec::from_iter(records.iter().map(|(_, record)| record.timestamp)),
        [5_000, 5_000, 7_000, 7_000]
    );
}

#[test]
fn joining_stops_before_a_batch_that_is_damaged_large_or_of_another_kind() {
    let good = |offset| stored(&sample(2), Codec::None, offset);
    let changed = |at: usize, bits: u8| {
        let mut batch = good(2);
        batch[at] ^= bits;
        batch
    };
    let large = [OwnedRecord::new(0, vec![0; 100_000])];
    for (what, odd, verify, may_be_first) in [
        ("a wrong checksum", changed(HEADER_SIZE + 30, 1), true, false),
        ("a record too few", changed(HEADER_SIZE - 1, 1), false, false),
        ("large", stored(&large, Codec::None, 2), true, false),
        ("large once unpacked", stored(&large, Codec::Zstd, 2), true, false),
        ("another leader's", changed(15, 1), true, true),
        ("another clock's", changed(ATTRIBUTES, LOG_APPEND_TIME), false, true),
        ("overlapping", good(1), true, true),
        ("far on", good(1 << 32), true, true),
    ] {
        let (records, next) = join(&[good(0), odd.clone(), good(1 << 33)], 10_000, verify).unwrap();
        assert_eq!((records.len(), next), (2, 2), "{what}");
        assert_eq!(join(&[odd], 10_000, verify).is_some(), may_be_first, "{what}");
    }
}

#[test]
fn a_batch_that_compaction_has_emptied_is_not_joined_to_another_leaders() {
    let mut empty = stored(&sample(2), Codec::None, 0)[..HEADER_SIZE].to_vec();
    empty[8..12].copy_from_slice(&(HEADER_SIZE as i32 - 12).to_be_bytes());
    empty[HEADER_SIZE - 4..].fill(0);
    let mut next = stored(&sample(2), Codec::None, 2);
    assert_eq!(join(&[empty.clone(), next.clone()], 10_000, false).unwrap().1, 4);
    next[15] ^= 1;
    assert_eq!(join(&[empty, next], 10_000, false), None);
}
