use harness::Result;
use tempfile::NamedTempFile;
use tidegate_testkit::Api;

use crate::support::{tidegate, without_brokers};
use crate::{cluster, values};

fn file(text: &str) -> Result<(NamedTempFile, String)> {
    let file = NamedTempFile::new()?;
    std::fs::write(&file, text)?;
    let path = file.path().display().to_string();
    Ok((file, path))
}

#[deadline::test]
async fn a_flag_beats_a_file_and_a_file_beats_the_environment() -> Result<()> {
    let [(flag, b), (filed, f), (inherited, e)] =
        [cluster(1).await, cluster(1).await, cluster(1).await];
    let (_file, path) = file(&format!("\u{feff}bootstrap.servers = {f}\r\nclient.id: filed\r\n"))?;
    tidegate(&e, "produce -t t").feed("environment").await.text();
    tidegate(&e, &format!("produce -t t -F {path}")).feed("file").await.text();
    tidegate(&e, &format!("produce -t t -b {b} -X client.id=set -F {path}"))
        .feed("flag")
        .await
        .text();
    assert_eq!([&flag, &filed, &inherited].map(values), [["flag"], ["file"], ["environment"]]);
    assert_eq!(flag.requests_of(Api::Produce)[0].client_id(), "set");
    assert_eq!(filed.requests_of(Api::Produce)[0].client_id(), "filed");
    Ok(())
}

#[deadline::test]
async fn every_bad_property_is_reported_without_its_value() -> Result<()> {
    let (_file, path) = file("acks=all\nclient.di=hunter2\n")?;
    let misspelt =
        without_brokers(&format!("produce -t t -F {path} -X linger.ms=soon")).run().await;
    misspelt.assert_exit(2, &["line 2", "client.id", "linger.ms"]);
    let unpaired = without_brokers("consume -t t -X sasl.password:hunter2").run().await;
    unpaired.assert_exit(2, &["KEY=VALUE"]);
    assert!(![misspelt, unpaired].iter().any(|exited| exited.stderr.contains("hunter2")));
    Ok(())
}

#[deadline::test]
async fn a_group_in_the_properties_is_noted_and_not_joined() {
    let (cluster, brokers) = cluster(1).await;
    let exited = tidegate(&brokers, "consume -t t -e -X group.id=live").run().await;
    exited.assert_exit(0, &["`group.id` is not used"]);
    assert_eq!(cluster.request_count(Api::FindCoordinator), 0);
}

#[deadline::test]
async fn statistics_go_to_stderr() {
    let (_cluster, brokers) = cluster(1).await;
    let exited = tidegate(&brokers, "produce -t t --stats").feed("a").await;
    exited.assert_exit(0, &["in flight"]);
    assert_eq!(exited.text(), "");
}

#[deadline::test]
async fn the_jaas_file_of_kafkas_own_tools_is_read_when_a_login_needs_it() -> Result<()> {
    let (_cluster, brokers) = cluster(1).await;
    let (_file, path) = file("KafkaClient { PlainLoginModule required username=\"app\"; };")?;
    let run = |flags: &str| {
        let mut command = tidegate(&brokers, &format!("consume -t t -e {flags}"));
        command.0.env("KAFKA_OPTS", format!("-Xmx1g -Djava.security.auth.login.config={path}"));
        command.run()
    };
    let with_login = run("-X security.protocol=SASL_PLAINTEXT -X sasl.mechanism=PLAIN").await;
    with_login.assert_exit(2, &["`sasl.password` is missing"]);
    assert!(!with_login.stderr.contains("sasl.username"), "{}", with_login.stderr);
    let without = run("").await;
    assert_eq!((without.code, &*without.stderr), (Some(0), ""));
    Ok(())
}

/// Only the cloud's own reader knows what that key may hold. With no brokers, nothing is dialled.
#[cfg(all(feature = "aws", feature = "azure"))]
#[deadline::test]
async fn the_clouds_logins_are_read() {
    for (cloud, words) in [("aws_iam", "only region"), ("azure_imds", "only `query`")] {
        let flags = format!(
            "-X security.protocol=SASL_SSL -X sasl.mechanism=OAUTHBEARER -X sasl.oauthbearer.config=a=b \
             -X sasl.oauthbearer.metadata.authentication.type={cloud}"
        );
        without_brokers(&format!("consume -t t {flags}")).run().await.assert_exit(2, &[words]);
    }
}
