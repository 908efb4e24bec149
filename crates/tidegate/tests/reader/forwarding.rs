//! From a message to a record, and trace context on the way.

use tidegate::{Field, Message, Record, Start};

use crate::support::*;

const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

async fn round_trip(record: Record<'_>) -> Message {
    let (_cluster, client) = setup(1, 1).await;
    client.producer().build().await.unwrap().send(record).await.unwrap().await.unwrap();
    next_message(&mut client.reader("t", Start::Earliest).build().await.unwrap().merged()).await
}

#[deadline::test(start_paused = true)]
async fn a_record_of_a_message_has_all_of_it_but_its_partition() {
    let record = Record::to("t")
        .key("")
        .timestamp(7)
        .header("a", "1")
        .header("b", Field::NULL)
        .header("a", "");
    let message = round_trip(record.clone().partition(0)).await;
    assert_eq!(message.to_record("out"), record.redirect("out"));
}

#[deadline::test(start_paused = true)]
async fn a_record_takes_the_trace_of_its_input_and_no_other_header() {
    let own = || Record::to("out").header("tracestate", "old=1").header("own", "kept");
    let traced =
        round_trip(Record::to("t").header("traceparent", PARENT).header("other", "")).await;
    let expected = Record::to("out").header("own", "kept").header("traceparent", PARENT);
    assert_eq!(own().in_trace_of(&traced), expected);
    assert_eq!(own().in_trace_of(&round_trip(Record::to("t")).await), own());
}

#[cfg(feature = "opentelemetry-0-33")]
#[deadline::test(start_paused = true)]
async fn opentelemetrys_propagator_carries_a_context_through_two_hops() {
    use opentelemetry::Context;
    use opentelemetry::propagation::{Extractor, TextMapPropagator};
    use opentelemetry::trace::{SpanContext, TraceContextExt, TraceFlags, TraceState};
    use opentelemetry_sdk::propagation::TraceContextPropagator;

    let propagator = TraceContextPropagator::new();
    let span = |id: u64| {
        let state = TraceState::from_key_value([("vendor", "1")]).unwrap();
        SpanContext::new(7_u128.into(), id.into(), TraceFlags::SAMPLED, true, state)
    };
    let mut record = Record::to("t");
    propagator.inject_context(&Context::new().with_remote_span_context(span(1)), &mut record);
    let first = round_trip(record).await;
    assert_eq!(propagator.extract(&first).span().span_context(), &span(1));
    let copied = round_trip(Record::to("t").in_trace_of(&first)).await;
    assert_eq!(propagator.extract(&copied.view()).span().span_context(), &span(1));

    let mut forwarded = first.to_record("t");
    propagator.inject_context(&Context::new().with_remote_span_context(span(2)), &mut forwarded);
    let second = round_trip(forwarded).await;
    assert_eq!(propagator.extract(&second).span().span_context(), &span(2));
    assert_eq!(second.keys(), ["traceparent", "tracestate"]);
}
