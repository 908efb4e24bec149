use anyhow::{Context, Result};
use tidegate::Record;
use tidegate::consumer::Protocol;
use tidegate_testkit::{Api, Cluster, Fault};

use crate::support::*;

under_both_protocols!(
    an_idle_member_sends_only_heartbeats_and_refreshes,
    a_coordinator_that_is_down_is_not_hammered,
);

async fn an_idle_member_sends_only_heartbeats_and_refreshes(rig: Rig) -> Result<()> {
    let (_consumer, mut partition) = rig.single().await?;
    finish::<10>(&mut partition).await?;
    assert!(waits(partition.recv()).await);
    rig.cluster.clear_requests();
    assert!(tokio::time::timeout(secs(60), partition.recv()).await.is_err());

    let others = rig.cluster.requests().into_iter().map(|request| request.api());
    let expected = [Api::Fetch, Api::Metadata, rig.heartbeat()];
    assert_eq!(Vec::from_iter(others.filter(|api| !expected.contains(api))), [Api::OffsetCommit]);
    let due = if rig.protocol == Protocol::Classic { 20 } else { 120 };
    assert!((due - 1..=due + 1).contains(&rig.cluster.request_count(rig.heartbeat())));
    Ok(())
}

async fn a_coordinator_that_is_down_is_not_hammered(rig: Rig) -> Result<()> {
    let (_consumer, mut partition) = rig.single().await?;
    for api in [rig.heartbeat(), Api::JoinGroup, Api::OffsetCommit] {
        rig.cluster.inject(refusal(api, tidegate::ErrorCode::NOT_COORDINATOR));
    }
    finish::<10>(&mut partition).await?;
    rig.cluster.clear_requests();
    pass(secs(100)).await;
    let requests = rig.cluster.requests().len();
    assert!((100..500).contains(&requests), "{requests} requests in 100 s");
    assert!(rig.membership().last_error().is_some_and(|error| error.contains("NOT_COORDINATOR")));
    Ok(())
}

/// The cluster shares the thread, so its allocations count too, as do those of joining the group.
#[test]
fn a_record_with_its_ack_and_its_delivery_costs_no_allocation() -> Result<()> {
    const RECORDS: usize = 50_000;
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build()?;
    let (_rig, output, mut input) = runtime.block_on(async {
        let rig = Rig::on(Cluster::builder(), Protocol::Consumer).await?;
        (0..10).for_each(|_| _ = rig.cluster.append(ONE, 0, records(RECORDS / 10)));
        // What the cluster allocates to store records would hide the client's figure.
        rig.cluster.inject(Fault::hold().api(Api::Produce));
        let output = rig.client.producer().build().await?;
        let input = rig.builder(ONE).ack_window(RECORDS).build().await?.merged();
        anyhow::Ok((rig, output, input))
    })?;

    let mut outcome = Ok(());
    let allocations = allocation_counter::measure(|| {
        outcome = runtime.block_on(async {
            for number in 0..RECORDS {
                let (message, mut ack) = input.recv().await?.context("ended")?;
                if number >= RECORDS / 2 {
                    ack.after(output.send(Record::to(OUT).value(message.value())).await?);
                }
                ack.done();
            }
            anyhow::Ok(())
        });
    });
    let count = allocations.count_total;
    assert!(count < RECORDS as u64 / 20, "{count} allocations for {RECORDS} records");
    outcome
}
