//! The name and labels of every series. Dashboards depend on these, so they only ever grow.

use std::fmt::Display;

use super::samples::SampleWriter;
use crate::stats::{
    BrokerStats, GroupStats, InputPartitionStats, InputStats, Latency, ProducerStats, ShareStats,
    Stats,
};

pub(super) fn write(mut writer: SampleWriter<'_>, stats: &Stats, per_partition: bool) {
    for stats in stats.brokers() {
        let name = stats.id().map_or_else(|| stats.address().to_owned(), |id| id.to_string());
        broker(writer.with_label("broker", name), stats);
    }
    for stats in stats.producers() {
        producer(&mut writer, stats, per_partition);
    }
    for stats in stats.inputs() {
        input(writer.with_label("group", stats.group().unwrap_or_default()), stats, per_partition);
    }
    for stats in stats.groups() {
        group(writer.with_label("group", stats.group()), stats);
    }
    for stats in stats.shares() {
        share(writer.with_label("group", stats.group()), stats, per_partition);
    }
}

fn broker(mut writer: SampleWriter<'_>, stats: &BrokerStats) {
    writer.sum("tidegate_broker_connections", stats.connections() as f64);
    writer.with_label("state", stats.state()).sum("tidegate_broker_state", 1.0);
    writer.count_time("tidegate_broker_throttled_milliseconds_total", stats.throttled());
    for request in stats.traffic().requests() {
        let mut writer = writer.with_label("request", request.name());
        writer.count("tidegate_requests_total", request.sent());
        writer.count("tidegate_requests_unanswered_total", request.unanswered());
        writer.count("tidegate_sent_bytes_total", request.bytes_sent());
        writer.count("tidegate_received_bytes_total", request.bytes_received());
        writer.sum("tidegate_requests_in_flight", request.in_flight().now() as f64);
        writer.max("tidegate_requests_in_flight_peak", request.in_flight().peak() as f64);
        writer.count_time(
            "tidegate_requests_in_flight_milliseconds_total",
            request.in_flight().time(),
        );
        quantiles(&mut writer, "tidegate_round_trip_seconds", request.round_trip());
    }
}

fn producer(writer: &mut SampleWriter<'_>, stats: &ProducerStats, per_partition: bool) {
    writer.sum("tidegate_producer_budget_bytes", stats.buffer_limit() as f64);
    writer.sum("tidegate_producer_budget_used_bytes", stats.buffer_used() as f64);
    writer.sum("tidegate_producer_waiting_senders", stats.waiting_senders() as f64);
    let outcomes = [
        ("written", stats.written()),
        ("not_written", stats.not_written()),
        ("unknown", stats.unknown()),
    ];
    for (outcome, records) in outcomes {
        writer.with_label("outcome", outcome).count("tidegate_producer_records_total", records);
    }
    writer.count("tidegate_producer_batches_total", stats.batches());
    writer.count("tidegate_producer_batch_bytes_total", stats.wire_bytes());
    writer.count("tidegate_producer_uncompressed_bytes_total", stats.uncompressed_bytes());
    writer.count("tidegate_producer_retries_total", stats.retries());
    quantiles(writer, "tidegate_producer_queue_seconds", stats.queue_time());
    quantiles(writer, "tidegate_producer_wire_seconds", stats.wire_time());
    for output in stats.outputs() {
        let mut writer = writer.partition(output.topic(), output.partition(), per_partition);
        writer.sum("tidegate_output_buffered_bytes", output.buffered_bytes() as f64);
        if let Some(reason) = output.waiting_on() {
            with_reason(&mut writer, reason).sum("tidegate_output_waiting", 1.0);
        }
        for (reason, time) in output.waits() {
            with_reason(&mut writer, reason)
                .count_time("tidegate_output_waited_milliseconds_total", time);
        }
    }
}

fn input(mut writer: SampleWriter<'_>, stats: &InputStats, per_partition: bool) {
    writer.sum("tidegate_input_budget_bytes", stats.budget() as f64);
    writer.sum("tidegate_input_budget_used_bytes", stats.budget_used() as f64);
    writer.count("tidegate_input_evictions_total", stats.evictions());
    let is_consumer = stats.group().is_some();
    for stats in stats.partitions() {
        let partition = stats.topic_partition();
        let mut writer =
            writer.partition(partition.topic(), Some(partition.partition()), per_partition);
        input_partition(&mut writer, stats);
        // Offsets of different partitions cannot be taken together.
        if per_partition && is_consumer {
            match stats.committed() {
                Some(offset) => writer.max("tidegate_input_committed_offset", offset as f64),
                None => writer.unknown("tidegate_input_committed_offset"),
            }
        }
    }
}

fn input_partition(writer: &mut SampleWriter<'_>, stats: &InputPartitionStats) {
    match stats.lag() {
        Some(lag) => writer.sum("tidegate_input_lag", lag as f64),
        None => writer.unknown("tidegate_input_lag"),
    }
    writer.sum("tidegate_input_lag_unknown", stats.lag().is_none().into());
    writer.sum("tidegate_input_failing", stats.last_error().is_some().into());
    writer.sum("tidegate_input_buffered_bytes", stats.buffered_bytes() as f64);
    writer.sum("tidegate_input_stalled", stats.is_stalled().into());
    let unfinished_for = stats.oldest_unfinished().map_or(0.0, |(_, age)| age.as_secs_f64());
    writer.max("tidegate_input_oldest_unfinished_seconds", unfinished_for);
    if let Some(reason) = stats.waiting_on() {
        with_reason(writer, reason).sum("tidegate_input_waiting", 1.0);
    }
    for (reason, time) in stats.waits() {
        with_reason(writer, reason).count_time("tidegate_input_waited_milliseconds_total", time);
    }
}

fn group(mut writer: SampleWriter<'_>, stats: &GroupStats) {
    writer.sum("tidegate_group_joined", stats.epoch().is_some().into());
    writer.sum("tidegate_group_partitions", stats.partitions() as f64);
    writer.count("tidegate_group_rebalances_total", stats.rebalances());
    writer.count("tidegate_group_losses_total", stats.losses());
    writer.count("tidegate_group_hand_overs_total", stats.hand_overs());
    writer.count_time("tidegate_group_hand_over_milliseconds_total", stats.hand_over_time());
    writer.count("tidegate_group_commits_total", stats.commits());
    writer.count("tidegate_group_failed_commits_total", stats.failed_commits());
}

fn share(mut writer: SampleWriter<'_>, stats: &ShareStats, per_partition: bool) {
    writer.sum("tidegate_share_joined", stats.epoch().is_some().into());
    writer.sum("tidegate_share_max_in_progress", stats.max_in_progress() as f64);
    writer.sum("tidegate_share_in_progress", stats.in_progress() as f64);
    writer.sum("tidegate_share_buffered", stats.buffered() as f64);
    writer.sum("tidegate_share_budget_bytes", stats.budget() as f64);
    writer.sum("tidegate_share_budget_used_bytes", stats.budget_used() as f64);
    writer.count("tidegate_share_acquired_total", stats.acquired());
    writer.count("tidegate_share_redelivered_total", stats.redelivered());
    writer.count("tidegate_share_renewed_total", stats.renewed());
    writer.count("tidegate_share_wasted_attempts_total", stats.wasted_attempts());
    writer.count("tidegate_share_failed_last_attempts_total", stats.failed_last_attempts());
    let outcomes = [
        ("accepted", stats.accepted()),
        ("released", stats.released()),
        ("rejected", stats.rejected()),
        ("failed", stats.failed_acks()),
    ];
    for (outcome, records) in outcomes {
        writer.with_label("outcome", outcome).count("tidegate_share_acks_total", records);
    }
    for stats in stats.partitions() {
        let partition = stats.topic_partition();
        let mut writer =
            writer.partition(partition.topic(), Some(partition.partition()), per_partition);
        let unfinished_for = stats.oldest_unfinished().map_or(0.0, |(_, age)| age.as_secs_f64());
        writer.max("tidegate_share_oldest_unfinished_seconds", unfinished_for);
        writer.max(
            "tidegate_share_offsets_from_oldest_unfinished",
            stats.offsets_from_oldest_unfinished() as f64,
        );
        writer.sum("tidegate_share_failing", stats.last_error().is_some().into());
    }
}

fn quantiles(writer: &mut SampleWriter<'_>, name: &'static str, latency: Latency) {
    for (quantile, time) in
        [("0.5", latency.p50()), ("0.9", latency.p90()), ("0.99", latency.p99())]
    {
        writer.with_label("quantile", quantile).max(name, time.as_secs_f64());
    }
}

fn with_reason<'a>(writer: &'a mut SampleWriter<'_>, reason: impl Display) -> SampleWriter<'a> {
    writer.with_label("reason", reason.to_string().replace([' ', '-'], "_"))
}
