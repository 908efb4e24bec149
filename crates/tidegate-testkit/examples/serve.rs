//! Serves three brokers on loopback until interrupted, for trying other clients against them.
//!
//! `cargo run -p tidegate-testkit --example serve`

use tidegate_testkit::Cluster;

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let cluster = Cluster::builder()
        .brokers(3)
        .topic("events", 6)
        .topic_default("retention.bytes", 64 << 20)
        .start()
        .await?;
    println!("{}", cluster.bootstrap());
    tokio::signal::ctrl_c().await
}
