use std::time::Duration;

use anyhow::{Context, Result};
use bench_shared::{Job, Report, start};
use tidegate::share::{Ack, ShareConsumer};
use tidegate::{Client, Limit, Message};
use tokio::time::{sleep, timeout};

use crate::read::ENDED;

const JOBS_OF_A_MEMBER: usize = 40;
const JOB_TIME: Duration = Duration::from_millis(50);

pub(crate) async fn take(job: &Job) -> Result<()> {
    start()?;
    let (_client, mut jobs) = join(job).await?;
    let (mut report, mut last) = (Report::default(), None);
    while report.records < job.records {
        for (message, ack) in jobs.recv_batch(Limit::default()).await?.context(ENDED)? {
            count(&mut report, &message, &ack);
            last = Some(ack.accept());
        }
    }
    last.context(ENDED)?.await?;
    report.finish()
}

/// The stop comes during a member's last job, as a signal would.
pub(crate) async fn jobs(job: &Job) -> Result<()> {
    start()?;
    let mut report = Report::default();
    for _ in 0..job.senders {
        let ((client, mut jobs), mut done) = (join(job).await?, 0);
        while let Some((message, ack)) = jobs.recv().await? {
            done += 1;
            if done == JOBS_OF_A_MEMBER {
                client.stop(Duration::from_secs(10));
            }
            sleep(JOB_TIME).await;
            count(&mut report, &message, &ack);
            ack.accept();
        }
        client.close().await?;
    }
    report.finish()
}

pub(crate) async fn rest(job: &Job) -> Result<()> {
    start()?;
    let ((_client, mut jobs), mut report) = (join(job).await?, Report::default());
    while report.records < job.records
        && let Ok(received) = timeout(job.duration(), jobs.recv()).await
    {
        let (message, ack) = received?.context(ENDED)?;
        count(&mut report, &message, &ack);
        ack.accept();
    }
    report.finish()
}

async fn join(job: &Job) -> Result<(Client, ShareConsumer)> {
    let client = crate::connect(job).await?;
    let jobs = client.share_consumer(&job.group, &job.topic).max_in_progress(job.share_limit);
    Ok((client, jobs.build().await?))
}

#[inline]
fn count(report: &mut Report, message: &Message, ack: &Ack) {
    report.count(message.value());
    report.earlier_deliveries += u64::from(ack.delivery_count() - 1);
}
