//! The commands that inspect and manage a cluster.

mod dev_cluster;
mod doctor;
mod fields;
mod groups;
mod lag;
mod topics;

use serde_json::Value;

use crate::support::{tidegate, without_brokers};

async fn text(brokers: &str, arguments: &str) -> String {
    tidegate(brokers, arguments).run().await.text()
}

async fn json(brokers: &str, arguments: &str) -> Value {
    serde_json::from_str(&text(brokers, &format!("{arguments} --json")).await).unwrap()
}

#[deadline::test]
async fn help_fits_80_columns_and_has_examples() {
    let topics = ["", "list", "describe", "create", "alter", "delete"]
        .map(|action| format!("topics {action}"));
    let groups =
        ["", "list", "describe", "lag", "reset", "delete"].map(|action| format!("groups {action}"));
    let others = ["", "cluster", "doctor", "dev-cluster"].map(String::from);
    let mut all = String::new();
    for command in others.iter().chain(&topics).chain(&groups) {
        let help = without_brokers(&format!("{command} --help")).run().await.text();
        assert!(help.contains("Examples:") && help.lines().all(|line| line.len() <= 80), "{help}");
        let own_flags = help.split("\nConnection:").next().unwrap();
        all += &format!("$ tidegate {command} --help\n{own_flags}\n");
    }
    insta::assert_snapshot!("help", all);
}
