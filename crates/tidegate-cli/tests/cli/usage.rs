use crate::support::{tidegate, without_brokers};

#[deadline::test]
async fn help_fits_80_columns_and_has_examples() {
    for command in ["produce", "consume", "mirror", "perf produce", "perf consume", "demo"] {
        let help = without_brokers(&format!("{command} --help")).run().await.text();
        assert!(help.contains("Examples:"), "{help}");
        assert!(help.lines().all(|line| line.chars().count() <= 80), "{help}");
        insta::assert_snapshot!(command.replace(' ', "_"), help);
    }
}

#[deadline::test]
async fn wrong_usage_exits_2_and_says_what_is_wrong() {
    for (arguments, phrase) in [
        ("", "Usage:"),
        ("produce -t t", "set TIDEGATE_BROKERS"),
        ("produce -b localhost:port -t t", "localhost:port"),
        ("produce -t t -J -K :", "cannot be used with"),
        (r"produce -t t -D \q", "the escapes are"),
        ("consume", "--topic"),
        ("consume -t t -f %z", "the tokens are"),
        ("consume -t t -o s@-1", "expected beginning"),
        ("consume -t t -o end --since 5m", "two starts"),
        ("consume -t t --since 5m --until 1h", "before the start"),
        ("consume -t t --since 2026-03-01T09:30:00", "with its zone"),
        ("consume -t t -G g -p 0", "cannot be used with"),
        ("mirror -b localhost -t t --to t -G g", "into itself"),
        ("mirror -t t --to u -G g --to-brokers b --exactly-once id", "cannot be used with"),
        ("perf produce -t t --records 0 --record-size 1", "--records"),
    ] {
        without_brokers(arguments).run().await.assert_exit(2, &[phrase]);
    }
}

#[deadline::test]
async fn a_cluster_that_is_down_exits_1_and_is_named() {
    let (cluster, brokers) = crate::cluster(1).await;
    cluster.stop_broker(1);
    let exited = tidegate(&brokers, "consume -t t -X socket.connection.setup.timeout.ms=1000");
    exited.run().await.assert_exit(1, &[&brokers]);
}

#[deadline::test]
async fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(
            without_brokers(&format!("completions {shell}")).run().await.text().contains("by-time")
        );
    }
}
