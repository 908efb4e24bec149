//! What one user of a client can do to another's requests.

use std::time::Duration;

use tidegate::admin::NewTopic;
use tidegate::{Record, Start};
use tidegate_testkit::{Api, Cluster, Fault};
use tokio::time::Instant;

use crate::connect;

#[deadline::test(start_paused = true)]
async fn admin_transactions_and_look_ups_do_not_wait_for_each_others_throttle() {
    for throttled in [Api::CreateTopics, Api::EndTxn, Api::ListOffsets] {
        let cluster = Cluster::builder().brokers(1).topic("t", 1).in_memory();
        let cluster = cluster.start().await.unwrap();
        let client = connect(&cluster).await;
        let mut output = client.transactional("id").build().await.unwrap();
        let mut run = async |api| match api {
            Api::CreateTopics => {
                client.admin().create_topics([NewTopic::new("new")]).await.single().unwrap();
            }
            Api::EndTxn => {
                let transaction = output.begin().await.unwrap();
                drop(transaction.send(Record::to("t")).await.unwrap());
                transaction.commit().await.unwrap();
            }
            _ => drop(client.reader("t", Start::Latest).build().await.unwrap()),
        };
        let fault = Fault::throttle(Duration::from_secs(27)).api(throttled).times(1);
        let fault = cluster.inject(fault);
        run(throttled).await;
        assert_eq!(fault.hits(), 1);

        let started = Instant::now();
        for api in [Api::CreateTopics, Api::EndTxn, Api::ListOffsets] {
            if api != throttled {
                run(api).await;
            }
        }
        let delay = started.elapsed();
        assert!(delay < Duration::from_secs(2), "{delay:?} behind {throttled:?}");
    }
}
