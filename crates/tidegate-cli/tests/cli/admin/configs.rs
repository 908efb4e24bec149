use harness::{Kafka, Result, Topic, scenario, unique};
use serde_json::{Value, json};

use super::{eventually, json, own_kafka, pick, text, tool};
use crate::support::tidegate;

/// The value, source and secrecy of one config, if `describe` shows it.
async fn shown(brokers: &str, resource: &str, name: &str) -> Option<Value> {
    let configs = json(brokers, &format!("configs describe {resource}")).await;
    let found = configs.as_array().unwrap().iter().find(|config| config["name"] == name);
    found.map(|config| pick(config, "value source sensitive"))
}

scenario! {
    async fn a_topics_config_is_set_shown_and_unset(cluster) {
        let brokers = cluster.bootstrap();
        let topic = cluster.create_topic(Topic::unique("configured")).await?;
        let resource = format!("--topic {topic}");
        let altered = json(brokers, &format!("configs alter {resource} -c retention.bytes=77")).await;
        assert_eq!(altered, json!([{ "type": "topic", "name": topic }]));
        let own = async || shown(brokers, &resource, "retention.bytes").await;
        eventually(Some(json!(["77", "TOPIC", false])), own).await;

        text(brokers, &format!("configs alter {resource} --unset retention.bytes")).await;
        eventually(None, own).await;
        let all = async || shown(brokers, &format!("{resource} --all"), "retention.bytes").await;
        eventually(Some(json!(["-1", "DEFAULT", false])), all).await;
    }
}

#[deadline::test]
#[ignore = "needs Java"]
async fn brokers_configs_are_set_and_a_password_is_never_shown() -> Result<()> {
    const SECRET: &str = "listener.name.login.ssl.key.password";
    let brokers = own_kafka().await?.bootstrap();
    text(brokers, &format!("configs alter --broker 1 -c {SECRET}=hunter2")).await;
    text(brokers, "configs alter --all-brokers -c message.max.bytes=2000000").await;
    for (name, expected) in [
        (SECRET, json!([null, "BROKER", true])),
        ("message.max.bytes", json!(["2000000", "BROKER_DEFAULTS", false])),
    ] {
        eventually(Some(expected), async || shown(brokers, "--broker 1", name).await).await;
    }
    let mistyped = tidegate(brokers, "configs alter --broker 1 -c hunter2").run().await;
    mistyped.assert_exit(2, &["KEY=VALUE"]);
    assert!(!mistyped.stderr.contains("hunter2"));
    let missing = tidegate(brokers, "configs describe --broker 9").run().await;
    missing.assert_exit(1, &["broker 9 is down or does not exist"]);
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_groups_config_is_set_shown_and_unset() -> Result<()> {
    const NAME: &str = "consumer.session.timeout.ms";
    let kafka = Kafka::shared()?;
    let (brokers, group) = (kafka.bootstrap(), unique("configured"));
    let resource = format!("--group {group}");
    let inherited = shown(brokers, &resource, NAME).await;
    let altered = json(brokers, &format!("configs alter {resource} -c {NAME}=50000")).await;
    assert_eq!(altered, json!([{ "type": "group", "name": group }]));
    let own = async || shown(brokers, &resource, NAME).await;
    eventually(Some(json!(["50000", "GROUP", false])), own).await;
    let theirs = format!("--describe --entity-type groups --entity-name {group}");
    let theirs = tool(&kafka, "ConfigCommand", &theirs).await?;
    assert!(theirs.contains(&format!("{NAME}=50000")), "{theirs}");

    let unset = tidegate(brokers, &format!("configs alter {resource} --unset {NAME}")).run().await;
    assert_eq!((unset.code, &*unset.stderr), (Some(0), ""));
    eventually(inherited, own).await;
    Ok(())
}

#[deadline::test]
async fn unsetting_a_misspelt_config_is_noted_without_its_value() {
    let (_cluster, brokers) = crate::cluster(1).await;
    let exited = tidegate(&brokers, "configs alter -t t --unset pasword=hunter2").run().await;
    assert!(exited.stderr.contains("`pasword=...` changes nothing"), "{}", exited.stderr);
}
