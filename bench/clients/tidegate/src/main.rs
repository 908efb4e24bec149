//! Tidegate in the benchmark. Every setting is the default unless the job names it.

mod adapter;
mod group;
mod produce;
mod read;
mod share;

use anyhow::Result;
use bench_shared::{Job, Work, peer};
use tidegate::security::Tls;
use tidegate::{Client, Config};

fn main() -> Result<()> {
    let job = &Job::from_args()?;
    peer::block_on(job, async {
        match job.work {
            Work::Produce => produce::all(job).await,
            Work::Flood => produce::flood(job).await,
            Work::Offer => produce::offer(job).await,
            Work::ManySenders => produce::many_senders(job).await,
            Work::AwaitingSenders => produce::awaiting_senders(job).await,
            Work::Lone => produce::lone(job).await,
            Work::Consume if job.batch_api => read::batches(job).await,
            Work::Consume if job.stream_api => read::stream(job).await,
            Work::Consume => read::records(job).await,
            Work::SlowRead => read::slow_read(job).await,
            Work::Streams => read::streams(job).await,
            Work::OneLive => read::one_live(job).await,
            Work::SlowTasks => read::slow_tasks(job).await,
            Work::MergeByTime => read::by_time(job).await,
            Work::EndToEnd => peer::end_to_end::<adapter::Sender, adapter::Receiver>(job).await,
            Work::Paced => peer::paced::<adapter::Sender>(job).await,
            Work::ManyClusters => produce::many_clusters(job).await,
            Work::Idle => read::idle(job).await,
            Work::Group => group::consume(job).await,
            Work::Keyed => group::keyed(job).await,
            Work::Share => share::take(job).await,
            Work::ShareJobs => share::jobs(job).await,
            Work::ShareRest => share::rest(job).await,
            Work::Pipeline => group::pipeline(job).await,
            Work::Transactions => group::transactions(job).await,
        }
    })
}

async fn connect(job: &Job) -> Result<Client> {
    let mut config = Config::new(&job.bootstrap);
    if let Some(threads) = job.compression_threads {
        config = config.compression_threads(threads);
    }
    let config = match &job.trust {
        Some(authority) => config.tls(Tls::new().trust_file(authority)),
        None => config,
    };
    Ok(Client::connect(config).await?)
}
