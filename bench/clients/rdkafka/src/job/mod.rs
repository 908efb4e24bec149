//! The benchmark's jobs, on librdkafka's polling APIs, which cost less than its async ones.

mod consume;
mod offer;
mod partitions;
mod produce;
mod relay;

use anyhow::Result;
use bench_shared::{Job, Work};
use rdkafka::ClientConfig;

pub(crate) fn run(job: &Job) -> Result<()> {
    match job.work {
        Work::Produce => produce::all(job),
        Work::Paced => produce::paced(job),
        Work::ManyClusters => produce::many_clusters(job),
        Work::Idle => consume::idle(job),
        Work::Flood => produce::flood(job),
        Work::Offer => offer::run(job),
        Work::ManySenders => produce::many_senders(job),
        Work::Lone => produce::lone(job),
        Work::Consume | Work::Streams => consume::all(job),
        Work::Group => consume::group(job),
        Work::SlowRead => consume::slow_read(job),
        Work::Pipeline => relay::pipeline(job),
        Work::Transactions => relay::transactions(job),
        Work::EndToEnd => relay::end_to_end(job),
        Work::MergeByTime => partitions::by_time(job),
        Work::OneLive => partitions::one_live(job),
        Work::SlowTasks => partitions::slow_tasks(job),
        work @ (Work::Keyed
        | Work::AwaitingSenders
        | Work::Share
        | Work::ShareJobs
        | Work::ShareRest) => {
            anyhow::bail!("{work:?} is not written for this client")
        }
    }
}

fn connection(job: &Job) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &job.bootstrap);
    if let Some(trust) = &job.trust {
        config.set("security.protocol", "ssl").set("ssl.ca.location", trust.to_string_lossy());
    }
    config
}
