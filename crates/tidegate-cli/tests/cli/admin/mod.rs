//! The commands that inspect and manage a cluster.

mod access;
mod causes;
mod configs;
mod dev_cluster;
mod doctor;
mod fields;
mod groups;
mod lag;
mod offline;
mod replicas;
mod top;
mod topics;
mod transactions;

use std::fmt::Debug;
use std::time::{Duration, Instant};

use harness::{Kafka, PrivateKafka, Result};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::support::{tidegate, without_brokers};

async fn text(brokers: &str, arguments: &str) -> String {
    tidegate(brokers, arguments).run().await.text()
}

async fn json(brokers: &str, arguments: &str) -> Value {
    serde_json::from_str(&text(brokers, &format!("{arguments} --json")).await).unwrap()
}

/// The values of these fields, which are separated by spaces.
#[track_caller]
fn pick(object: &Value, fields: &str) -> Value {
    let field =
        |field| object.get(field).unwrap_or_else(|| panic!("no `{field}` in {object}")).clone();
    fields.split(' ').map(field).collect()
}

/// Those fields of each row.
#[track_caller]
fn pick_each(rows: &Value, fields: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| pick(row, fields)).collect()
}

fn minutes_ago(minutes: i64) -> i64 {
    jiff::Timestamp::now().as_millisecond() - minutes * 60_000
}

/// Looks until the value is the expected one, for what reaches brokers a moment after it is confirmed.
async fn eventually<T: PartialEq + Debug>(expected: T, look: impl AsyncFn() -> T) {
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        let seen = look().await;
        if seen == expected || Instant::now() > deadline {
            return assert_eq!(seen, expected);
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Runs one of Kafka's tools with arguments that are separated by spaces.
async fn tool(kafka: &Kafka, class: &str, arguments: &str) -> Result<String> {
    let arguments = Vec::from_iter(arguments.split(' '));
    kafka.tool(&format!("org.apache.kafka.tools.{class}"), &arguments).await
}

/// One broker with an authorizer, SCRAM logins and two log directories, which takes transactional
/// records without asking their coordinator. The first test to ask starts it.
async fn own_kafka() -> Result<&'static PrivateKafka> {
    static KAFKA: OnceCell<PrivateKafka> = OnceCell::const_new();
    const SCRAM: &str = "org.apache.kafka.common.security.scram.ScramLoginModule required;";

    let cluster = Kafka::builder()
        .listener("LOGIN", "SASL_PLAINTEXT")
        .property("sasl.enabled.mechanisms", "SCRAM-SHA-512")
        .property("listener.name.login.scram-sha-512.sasl.jaas.config", SCRAM)
        .property(
            "authorizer.class.name",
            "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        )
        .property("super.users", "User:ANONYMOUS")
        .property("log.dirs", "first,second")
        .property("transaction.partition.verification.enable", false);
    KAFKA.get_or_try_init(|| cluster.start_out_of_turn()).await
}

#[deadline::test]
async fn help_fits_80_columns_and_has_examples() {
    let families = [
        (
            "topics",
            "list describe sizes offsets create alter reassign elect truncate backup restore delete",
        ),
        ("groups", "list describe lag reset delete-offsets remove-members delete"),
        ("transactions", "list describe producers hanging abort"),
        ("configs", "describe alter"),
        ("log-dirs", "list move"),
        ("acls", "list create delete"),
        ("quotas", "list alter"),
        ("users", "list set delete"),
        ("schemas", "list show register check"),
    ];
    let actions = families.into_iter().flat_map(|(family, actions)| {
        [""].into_iter().chain(actions.split(' ')).map(move |action| format!("{family} {action}"))
    });
    let others = ["", "cluster", "top", "doctor", "dev-cluster"].map(String::from);
    let mut all = String::new();
    for command in others.into_iter().chain(actions) {
        let help = without_brokers(&format!("{command} --help")).run().await.text();
        assert!(help.contains("Examples:") && help.lines().all(|line| line.len() <= 80), "{help}");
        let own_flags = help.split("\nConnection:").next().unwrap();
        all += &format!("$ tidegate {command} --help\n{own_flags}\n");
    }
    insta::assert_snapshot!("help", all);
}
