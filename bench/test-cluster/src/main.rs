//! Serves testkit clusters for scenarios that need more brokers than one machine can run of Kafka.
//!
//! `test-cluster CLUSTERS BROKERS HOST JOB` prints their addresses, separated by `;`, and then answers each line on
//! stdin with the number of records that they hold.

use anyhow::{Result, bail};
use bench_shared::Job;
use tidegate_testkit::{Cluster, Topic};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [clusters, brokers, host, _job] = arguments.as_slice() else {
        bail!("usage: test-cluster CLUSTERS BROKERS HOST JOB");
    };
    let job = Job::from_args()?;
    let runtime = tokio::runtime::Runtime::new()?;
    let mut running = Vec::new();
    for _ in 0..clusters.parse::<usize>()? {
        let builder = Cluster::builder().brokers(brokers.parse()?).advertise(host).request_log(0);
        running.push(runtime.block_on(
            builder.topic_with(Topic::new(&job.topic, job.partitions).replicas(1)).start(),
        )?);
    }
    println!("{}", running.iter().map(Cluster::bootstrap).collect::<Vec<_>>().join(";"));
    for _ in std::io::stdin().lines().map_while(Result::ok) {
        let stored = |cluster: &Cluster| {
            (0..job.partitions).map(|index| cluster.end_offset(&job.topic, index)).sum::<i64>()
        };
        println!("{}", running.iter().map(stored).sum::<i64>());
    }
    Ok(())
}
