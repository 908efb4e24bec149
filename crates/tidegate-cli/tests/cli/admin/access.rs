//! `acls`, `users` and `quotas`.

use std::io::{Read, Write};

use harness::{Kafka, Result, Topic, unique};
use rustix::termios::{LocalModes, tcgetattr};
use serde_json::json;

use super::{eventually, json, own_kafka, pick_each, text, tool};
use crate::support::{terminal, tidegate};

const LOGIN: &str = "-X security.protocol=sasl_plaintext -X sasl.mechanism=SCRAM-SHA-512";

async fn logs_in(listener: &str, user: &str, password: &str) -> bool {
    let login = format!("cluster {LOGIN} -X sasl.username={user} -X sasl.password={password}");
    tidegate(listener, &login).run().await.code == Some(0)
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_user_logs_in_with_a_piped_password_until_it_is_deleted() -> Result<()> {
    let kafka = own_kafka().await?;
    let (brokers, listener) = (kafka.bootstrap(), kafka.listener("LOGIN")?);
    tidegate(brokers, "users set piped").feed("").await.assert_exit(1, &["password is empty"]);
    tidegate(brokers, "users set piped")
        .feed("x".repeat(5000))
        .await
        .assert_exit(1, &["over 4096"]);
    let set = tidegate(brokers, "users set piped --iterations 5000 -vv").feed("hunter2\r\n").await;
    assert!(!set.stderr.contains("hunter2") && !set.text().contains("hunter2"));
    eventually(true, async || logs_in(&listener, "piped", "hunter2").await).await;

    let credential = json!({ "user": "piped", "mechanism": "SCRAM-SHA-512", "iterations": 5000 });
    let is_listed =
        async || json(brokers, "users list").await.as_array().unwrap().contains(&credential);
    let plan = json(brokers, "users delete piped").await;
    assert_eq!(plan, json!({ "executed": false, "credentials": [credential] }));
    let other = "users delete piped --mechanism SCRAM-SHA-256 --execute";
    tidegate(brokers, other).run().await.assert_exit(1, &["no such password"]);
    assert!(is_listed().await);
    text(brokers, "users delete piped --execute").await;
    eventually(false, is_listed).await;
    eventually(false, async || logs_in(&listener, "piped", "hunter2").await).await;
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_typed_password_is_asked_for_twice() -> Result<()> {
    let kafka = own_kafka().await?;
    for (again, status) in [("other", 1), ("hunter2", 0)] {
        let (mut user, device) = terminal();
        let mut command = tidegate(kafka.bootstrap(), "users set typed");
        command.0.stdin(device.try_clone()?).stderr(device.try_clone()?);
        let running = command.spawn();
        // What is typed before the echo is turned off is discarded, so this waits for each prompt.
        let typing = tokio::task::spawn_blocking(move || {
            for (prompt, answer) in [("typed: ", "hunter2"), ("Again: ", again)] {
                let mut shown = Vec::new();
                while !shown.ends_with(prompt.as_bytes()) {
                    let mut byte = [0];
                    user.read_exact(&mut byte)?;
                    shown.extend(byte);
                }
                assert!(!String::from_utf8_lossy(&shown).contains("hunter2"));
                while tcgetattr(&device)?.local_modes.contains(LocalModes::ECHO) {
                    std::thread::yield_now();
                }
                writeln!(user, "{answer}")?;
            }
            std::io::Result::Ok(user)
        });
        let (exited, typed) = tokio::join!(running.wait(), typing);
        typed??;
        assert_eq!(exited.code, Some(status));
    }
    let listener = kafka.listener("LOGIN")?;
    eventually(true, async || logs_in(&listener, "typed", "hunter2").await).await;
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn acls_take_effect_and_only_those_in_the_plan_are_deleted() -> Result<()> {
    let kafka = own_kafka().await?;
    let (brokers, listener) = (kafka.bootstrap(), kafka.listener("LOGIN")?);
    let topic = kafka.admin().create_topic(Topic::named("pay.in")).await?;
    tidegate(brokers, "users set app").feed("secret").await.text();
    let create = "acls create --principal User:app";
    text(brokers, &format!("{create} --operation read,describe -t pay. --prefixed")).await;
    text(brokers, &format!("{create} --operation write -t {topic} --deny --host 127.0.0.1")).await;
    text(brokers, &format!("{create} --operation read --group g")).await;
    tidegate(brokers, &format!("{create} --operation read"))
        .run()
        .await
        .assert_exit(2, &["--topic"]);

    let fields = "resource_type resource_name pattern_type permission operation principal host";
    let read = json!(["TOPIC", "pay.", "PREFIXED", "ALLOW", "READ", "User:app", "*"]);
    let describe = json!(["TOPIC", "pay.", "PREFIXED", "ALLOW", "DESCRIBE", "User:app", "*"]);
    let deny = json!(["TOPIC", topic, "LITERAL", "DENY", "WRITE", "User:app", "127.0.0.1"]);
    let covering =
        async || pick_each(&json(brokers, &format!("acls list -t {topic}")).await, fields);
    eventually(json!([read, describe, deny]), covering).await;
    let theirs = tool(kafka, "AclCommand", &format!("--list --topic {topic}")).await?;
    assert!(theirs.contains("host=127.0.0.1, operation=WRITE, permissionType=DENY"), "{theirs}");

    let as_app = format!("{LOGIN} -X sasl.username=app -X sasl.password=secret");
    assert!(text(&listener, &format!("topics list {as_app}")).await.contains(&topic));
    for command in ["acls list", "log-dirs list", "topics reassign --status"] {
        let refused = tidegate(&listener, &format!("{command} {as_app}")).run().await;
        refused.assert_exit(1, &["CLUSTER_AUTHORIZATION_FAILED"]);
    }

    tidegate(brokers, "acls delete --allow --execute").run().await.assert_exit(2, &["--principal"]);
    let plan = json(brokers, &format!("acls delete -t {topic}")).await;
    assert_eq!(pick_each(&plan["acls"], fields), json!([deny]));
    let done = json(brokers, "acls delete -t pay. --prefixed --operation read --execute").await;
    assert_eq!(pick_each(&done["acls"], fields), json!([read]));
    eventually(json!([describe, deny]), covering).await;
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn quotas_are_set_listed_and_unset() -> Result<()> {
    let kafka = Kafka::shared()?;
    let (brokers, user) = (kafka.bootstrap(), unique("limited"));
    let alter = format!("quotas alter --user {user} --default-client-id");
    let entity = json!({ "user": user, "client-id": null });
    let set = format!("{alter} -c producer_byte_rate=1000000 -c request_percentage=12.5");
    assert_eq!(json(brokers, &set).await, json!([{ "entity": entity }]));
    let list = format!("quotas list --user {user}");
    let limits = json!({ "producer_byte_rate": 1e6, "request_percentage": 12.5 });
    eventually(json!([{ "entity": entity, "limits": limits }]), async || {
        json(brokers, &list).await
    })
    .await;
    let shown = text(brokers, &list).await;
    assert!(
        shown.contains("(default)") && shown.contains("producer_byte_rate=1000000,"),
        "{shown}"
    );

    text(brokers, &format!("{alter} --unset producer_byte_rate --unset request_percentage")).await;
    eventually(json!([]), async || json(brokers, &list).await).await;
    tidegate(brokers, "quotas alter --unset x").run().await.assert_exit(2, &["--user"]);
    Ok(())
}
