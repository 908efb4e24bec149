use harness::{Topic, scenario};

scenario! {
    async fn topics_behave_alike_on_both_clusters(cluster) {
        let topic = cluster.create_topic(Topic::unique("alike").assignment([[3, 1]])).await?;
        assert_eq!(cluster.leader(&topic, 0).await?, 3);

        cluster.move_leader(&topic, 0, 1).await?;
        assert_eq!(cluster.leader(&topic, 0).await?, 1);

        cluster.add_partitions(&topic, 3).await?;
        assert_eq!(cluster.end_offsets(&topic).await?, [0, 0, 0]);

        cluster.delete_topic(&topic).await?;
        assert!(cluster.end_offsets(&topic).await.is_err());
    }
}
