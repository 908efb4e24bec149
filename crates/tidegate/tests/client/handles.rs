//! Handles and futures can move between threads. Losing that would break programs without changing a signature.

use std::panic::{RefUnwindSafe, UnwindSafe};

use tidegate::*;

/// Asserts at compile time that each type has these bounds.
macro_rules! pin {
    ([$($bound:tt)*] $types:tt) => {
        const _: () = {
            const fn check<T: $($bound)*>() {}
            pin!(@each $types);
        };
    };
    (@each [$($type:ty),* $(,)?]) => { $(check::<$type>();)* };
}

pin!([Clone + Send + Sync + Unpin + 'static] [
    Client, Config, Error, Producer, ProducerBuilder, TransactionalBuilder, Record<'static>,
    Field<'static>, Receipt, DeliveryError, Message, Batch, BatchIntoIter, TopicPartition,
    BatchIter<'static>, Headers<'static>,
    reader::ReaderBuilder, reader::Selection, reader::Control,
    consumer::ConsumerBuilder, consumer::Lease, consumer::Topics, consumer::Control, consumer::Chunk,
    share::ShareConsumerBuilder, admin::Admin, admin::Outcomes<String, admin::GroupLag>,
    properties::Properties, properties::Loaded, security::Sasl, security::Tls, security::Token,
    stats::Stats, stats::Event, stats::Health,
]);

pin!([UnwindSafe + RefUnwindSafe][consumer::Lease]);

pin!([Copy + Send + Sync + Unpin + 'static] [
    Position, Start, End, Limit, ErrorKind, ErrorCode, MessageRef<'static>, Header<'static>,
]);

pin!([Send + Sync + Unpin + 'static] [
    Delivery, Failures, TransactionalProducer, Transaction<'static>, stats::Events,
    reader::Reader, reader::Assigned, reader::Partition, reader::Merged, reader::ByTime,
    consumer::Consumer, consumer::Assigned, consumer::Partition, consumer::Merged, consumer::Ack,
    consumer::ByTime, consumer::ChunkAck, consumer::Keyed<Error>,
    share::ShareConsumer, share::Ack,
]);

pin!([Future + Send + Unpin + 'static] [
    Delivery, SendAll<'static>, admin::Operation<()>, share::Confirmation,
]);

pin!([futures_util::Stream] [
    Failures, reader::Partition, reader::Merged, reader::ByTime, consumer::Partition, consumer::Merged,
    consumer::ByTime,
]);

pin!([std::error::Error] [Error, DeliveryError]);

#[cfg(feature = "metrics")]
pin!([Send + Sync + Unpin + 'static] [Metrics]);

#[cfg(feature = "oidc")]
pin!([Clone + Send + Sync + Unpin + 'static] [security::Oidc]);

fn any<T>() -> T {
    unreachable!("only the types matter")
}

/// Asserts that a task which awaits each of these can be spawned.
macro_rules! spawnable {
    ($($future:expr),* $(,)?) => { $(tokio::spawn(async { _ = $future.await });)* };
}

#[expect(dead_code, reason = "compiling it is the test")]
fn every_future_can_be_spawned() {
    spawnable![
        Client::connect("broker"),
        any::<Client>().close(),
        any::<stats::Events>().recv(),
        any::<ProducerBuilder>().build(),
        any::<Producer>().send(Record::to(any::<String>().as_str())),
        any::<Producer>().send_all(any::<Vec<String>>().iter().map(|it| Record::to("t").value(it))),
        any::<Producer>().flush(),
        any::<Failures>().recv(),
        any::<admin::Admin>().describe_topics(any::<Vec<String>>().iter().map(|it| it.trim())),
        any::<TransactionalBuilder>().build(),
        any::<TransactionalProducer>().begin(),
        any::<TransactionalProducer>().verdict(),
        any::<Transaction<'_>>().send(any()),
        any::<Transaction<'_>>().commit(),
        any::<Transaction<'_>>().abort(),
        any::<reader::ReaderBuilder>().build(),
        any::<reader::Reader>().next(),
        any::<reader::Control>().add("t", Start::Earliest),
        any::<reader::Control>().remove("t"),
        any::<reader::Partition>().hold_until(std::time::Instant::now()),
        any::<consumer::Control>().subscribe("t"),
        any::<consumer::Partition>().hold_until(std::time::Instant::now()),
        any::<consumer::Merged>().recv_chunk(any()),
        any::<consumer::ByTime>().recv(),
        any::<consumer::ByTime>().commit(),
        any::<reader::Reader>().for_each_partition(|_| async { Ok(()) }),
        any::<reader::Partition>().recv(),
        any::<reader::Partition>().recv_batch(any()),
        any::<reader::Partition>().recv_backlog(),
        any::<reader::Merged>().recv(),
        any::<reader::Merged>().recv_batch(any()),
        any::<reader::Merged>().recv_backlog(),
        any::<reader::ByTime>().recv(),
        any::<consumer::ConsumerBuilder>().build(),
        any::<consumer::Consumer>().next(),
        any::<consumer::Consumer>().for_each_partition(|_| async { Ok(()) }),
        any::<consumer::Partition>().recv(),
        any::<consumer::Partition>().recv_batch(any()),
        any::<consumer::Partition>().commit(),
        any::<consumer::Partition>().for_each_keyed(1, |_, _| async { Ok::<_, Error>(()) }),
        any::<consumer::Merged>().recv(),
        any::<consumer::Merged>().recv_batch(any()),
        any::<consumer::Merged>().commit(),
        any::<consumer::Lease>().ended(),
        any::<share::ShareConsumerBuilder>().build(),
        any::<share::ShareConsumer>().recv(),
        any::<share::ShareConsumer>().recv_batch(any()),
        any::<share::ShareConsumer>().for_each(|_, _| async { Ok::<_, Error>(()) }),
    ];
    #[cfg(feature = "metrics")]
    spawnable![any::<Metrics>().publish_every(any())];
}
