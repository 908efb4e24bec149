use std::cell::RefCell;
use std::fmt::Debug;

use anyhow::Result;
use tidegate::ErrorCode;
use tidegate_testkit::{Api, Fault};
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::{ends, start};

#[deadline::test(start_paused = true)]
async fn a_retry_is_logged_with_its_code_and_then_its_new_broker() -> Result<()> {
    tracing::subscriber::set_global_default(AdminLog)?;
    let (cluster, admin) = start().await?;
    let held = cluster.inject(Fault::hold().api(Api::ListOffsets).broker(2).times(1));
    let moving = async {
        held.hit(1).await;
        cluster.move_leader("t", 1, 3);
        held.release();
    };
    tokio::join!(ends(&admin), moving);

    let lines = LINES.take();
    let [retry, routed] = &lines[..] else { panic!("{lines:#?}") };
    let code = ErrorCode::NOT_LEADER_OR_FOLLOWER;
    assert!(retry.contains(&format!("t[1]\" broker=2 code={code}")), "{retry}");
    assert!(retry.contains("backoff="), "{retry}");
    assert!(routed.ends_with("t[1]\" previous=2 broker=3"), "{routed}");
    Ok(())
}

thread_local! {
    static LINES: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// Keeps each thread's lines apart. A subscriber for one thread would miss the call sites that another reached first.
struct AdminLog;

impl Subscriber for AdminLog {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "tidegate::admin"
    }

    fn event(&self, event: &Event<'_>) {
        let mut fields = Vec::new();
        event.record(&mut |name: &Field, value: &dyn Debug| {
            fields.push(format!("{name}={value:?}"))
        });
        LINES.with_borrow_mut(|lines| lines.push(fields.join(" ")));
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
