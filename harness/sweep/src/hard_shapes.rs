//! Shapes that few seeds draw, each of which needs one particular decision of the client.

use anyhow::Result;

use crate::draw::draw;
use crate::tests::output_of;
use crate::verdict::Check;
use crate::{heap, rules};

fn assert_holds(check: Check, seed: u64) -> Result<()> {
    let output = output_of(|| {
        heap::start_counting();
        let verdict = rules::judge(&draw(seed), Some(check));
        for finding in verdict.findings.iter().filter(|finding| finding.check == check) {
            println!("{}: {}", if finding.holds { "held" } else { "broken" }, finding.text);
        }
    })?;
    assert!(output.contains("held: ") && !output.contains("broken: "), "{output}");
    Ok(())
}

#[test]
fn streams_that_do_not_all_fit_one_reply_take_turns_to_be_left_out() -> Result<()> {
    assert_holds(Check::StreamShares, 2587)
}

#[test]
fn a_lone_record_after_a_full_batch_is_not_evicted() -> Result<()> {
    assert_holds(Check::StreamShares, 2163)
}

#[test]
fn replies_do_not_evict_what_eager_streams_are_about_to_read() -> Result<()> {
    assert_holds(Check::StreamRate, 1157)
}

#[test]
fn a_merge_by_time_keeps_slices_that_all_fit_together() -> Result<()> {
    assert_holds(Check::Fetched, 10_437)
}

#[test]
fn a_merge_by_time_does_not_prefetch_behind_heads_that_are_being_evicted() -> Result<()> {
    assert_holds(Check::Fetched, 10_649)
}

#[test]
fn lone_records_between_batches_do_not_hide_the_need_for_slices() -> Result<()> {
    assert_holds(Check::Fetched, 3252)
}

#[test]
fn keyed_work_that_pauses_its_only_partition_keeps_the_batch_that_it_is_reading() -> Result<()> {
    assert_holds(Check::Fetched, 20_266)
}
