//! Kills, and what a later run makes of them.

use std::fs::File;
use std::io::Write;

use tidegate_testkit::{Api, Cluster, Fault};

use super::{Site, assert_is_copy, kill, numbered};
use crate::support::Running;
use crate::{cluster, until};

/// A backup of `t` that has saved partition 0, and waits for partition 1, whose broker does not answer.
async fn half_a_backup() -> (Cluster, Site, Running) {
    let cluster = Cluster::builder().brokers(2).topic("t", 2).start().await.unwrap();
    for partition in [0, 1] {
        cluster.move_leader("t", partition, partition + 1);
        cluster.append("t", partition, numbered(0..100));
    }
    cluster.set_committed_offset("g", "t", 0, 150);
    cluster.inject(Fault::hold().api(Api::Fetch).broker(2));
    let site = Site::new(&cluster.bootstrap());
    let running = site.command("backup t --to DIR -G g").spawn();
    site.saved_more_than(99).await;
    (cluster, site, running)
}

#[deadline::test]
async fn a_killed_backup_goes_on_and_drops_what_it_had_half_written() {
    let (cluster, site, running) = half_a_backup().await;
    site.run("backup t --to DIR").await.assert_exit(1, &["another backup is being written"]);
    kill(running).await;
    cluster.release_faults();
    let records = File::options().append(true).open(site.directory().join("records.jsonl.zst"));
    records.unwrap().write_all(&[0x28; 100_000]).unwrap();
    cluster.append("t", 0, numbered(100..200));
    cluster.add_partitions("t", 1);
    cluster.append("t", 2, numbered(0..1));

    site.run("restore DIR --as copy").await.assert_exit(1, &["is unfinished"]);
    site.run("backup t --to DIR --all-groups").await.assert_exit(1, &["without these groups"]);
    assert_eq!(site.json("backup t --to DIR -G g").await["resumed_after"], 100);
    site.run("backup t --to DIR").await.assert_exit(1, &["holds a complete backup"]);
    site.run("restore DIR --as copy --groups").await.text();
    assert_is_copy(&cluster, "t", "copy");
    assert_eq!(cluster.committed_offset("g", "copy", 0), Some(150));
}

#[deadline::test]
async fn a_backup_does_not_go_on_past_a_gap_or_with_another_topic() {
    let (cluster, site, running) = half_a_backup().await;
    kill(running).await;
    cluster.release_faults();
    cluster.append("t", 0, numbered(100..200));
    cluster.delete_records("t", 0, 150);
    let exited = site.run("backup t --to DIR -X auto.offset.reset=earliest").await;
    exited.assert_exit(1, &["in t[0] is no longer in the log"]);

    cluster.create_topic("u", 2);
    site.run("backup u --to DIR").await.assert_exit(1, &["part of a backup of `t`"]);
    cluster.delete_topic("t");
    cluster.create_topic("t", 2);
    site.run("backup t --to DIR").await.assert_exit(1, &["an earlier topic of this name"]);
}

#[deadline::test]
async fn a_backup_does_not_go_on_with_a_topic_that_is_created_again_as_it_starts() {
    let (cluster, site, running) = half_a_backup().await;
    kill(running).await;
    cluster.release_faults();
    let held = cluster.inject(Fault::hold_reply().api(Api::DescribeConfigs).times(1));
    let running = site.command("backup t --to DIR").spawn();
    held.hit(1).await;
    cluster.delete_topic("t");
    cluster.create_topic("t", 2);
    cluster.append("t", 0, numbered(1000..1200));
    held.release();
    running.wait().await.assert_exit(1, &["created again"]);
}

#[deadline::test]
async fn a_killed_restore_repeats_nothing_even_if_its_last_write_lands_late() {
    let (cluster, brokers) = cluster(2).await;
    for partition in [0, 1] {
        cluster.append("t", partition, numbered(0..10_000));
    }
    let site = Site::new(&brokers);
    site.run("backup t --to DIR").await.text();
    let held = cluster.inject(Fault::hold().api(Api::Produce).skip(1).times(1));
    let running = site.command("restore DIR --as copy").spawn();
    held.hit(1).await;
    kill(running).await;
    let stored = |cluster: &Cluster| cluster.end_offset("copy", 0) + cluster.end_offset("copy", 1);
    let at_the_kill = stored(&cluster);

    cluster.clear_requests();
    let running = site.command("restore DIR --as copy").spawn();
    until(&cluster, |cluster| cluster.request_count(Api::ListOffsets) > 0).await;
    held.release();
    until(&cluster, |cluster| stored(cluster) > at_the_kill).await;
    assert!(running.wait().await.text().contains("from an earlier run"));
    assert_is_copy(&cluster, "t", "copy");

    assert_eq!(site.json("restore DIR --as copy").await["resumed_after"], 20_000);
    assert_is_copy(&cluster, "t", "copy");
}

#[deadline::test]
async fn a_restore_fails_if_another_writer_comes_between_its_records() {
    let (cluster, brokers) = cluster(1).await;
    cluster.append("t", 0, numbered(0..10));
    let site = Site::new(&brokers);
    site.run("backup t --to DIR").await.text();
    let held = cluster.inject(Fault::hold().api(Api::Produce).times(1));
    let running = site.command("restore DIR --as copy").spawn();
    held.hit(1).await;
    cluster.append("copy", 0, numbered(0..1));
    held.release();
    running.wait().await.assert_exit(1, &["copy[0] does not match the backup"]);
}

#[deadline::test]
#[ignore = "waits out the client's close timeout"]
async fn a_restore_ends_if_its_topic_is_deleted() {
    let (cluster, brokers) = cluster(1).await;
    cluster.append("t", 0, numbered(0..10));
    let site = Site::new(&brokers);
    site.run("backup t --to DIR").await.text();
    let held = cluster.inject(Fault::hold().api(Api::Produce).times(1));
    let running = site.command("restore DIR --as copy").spawn();
    held.hit(1).await;
    cluster.delete_topic("copy");
    held.release();
    running.wait().await.assert_exit(1, &["`copy` was deleted during the restore"]);
}
