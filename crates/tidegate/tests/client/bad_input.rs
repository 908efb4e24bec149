//! One call's bad input is that call's error alone.

use std::process::Command;

use tidegate::admin::NewTopic;
use tidegate::{Client, Config, ErrorKind, Record, Start};
use tokio::runtime::Builder;

use crate::{cluster, config, connect, soon, write};

#[deadline::test(start_paused = true)]
async fn a_name_that_no_request_can_carry_fails_only_the_call_that_gave_it() {
    let cluster = cluster().await;
    let client = connect(&cluster).await;
    let producer = client.producer().build().await.unwrap();
    let long = "x".repeat(40_000);
    let (reader, consumer, good_reader, good_consumer, created, described, sent, _) = tokio::join!(
        client.reader(&long, Start::Earliest).build(),
        client.consumer("g", &long, Start::Earliest).build(),
        client.reader("t", Start::Earliest).build(),
        client.consumer("g", "t", Start::Earliest).build(),
        client.admin().create_topics([NewTopic::new(&long)]),
        client.admin().describe_topics([&long]),
        producer.send(Record::to(&long)),
        write(&producer, 0),
    );
    soon(good_reader.unwrap().merged().recv()).await.unwrap().unwrap();
    soon(good_consumer.unwrap().merged().recv()).await.unwrap().unwrap().1.done();
    for error in [reader.unwrap_err(), consumer.unwrap_err(), sent.unwrap_err()] {
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
        assert!(error.to_string().len() < 1000);
    }
    for error in [created.single().unwrap_err(), described.single().unwrap_err()] {
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
    }
}

#[deadline::test(start_paused = true)]
async fn an_empty_rack_is_none_and_one_that_no_request_can_carry_is_refused() {
    let cluster = cluster().await;
    for blank in ["", " "] {
        let config = config(&cluster).rack("a").rack(blank);
        assert!(
            format!("{config:?}").contains("client_id: \"tidegate\", rack: None"),
            "{config:?}"
        );
    }
    let error = Client::connect(config(&cluster).rack("x".repeat(40_000))).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config, "{error}");
}

#[test]
fn a_runtime_without_timers_is_a_config_error() {
    let good = Builder::new_current_thread().enable_all().build().unwrap();
    let bad = Builder::new_multi_thread().worker_threads(1).build().unwrap();
    for (callers, given) in [(&good, &bad), (&bad, &good)] {
        let config = unreachable_config().runtime(given.handle().clone());
        let error = callers.block_on(Client::connect(config)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config, "{error}");
    }
}

/// It runs itself again in a process whose threads ask for more stack than there is.
#[test]
fn io_threads_that_cannot_start_are_a_config_error() {
    const NAME: &str = "bad_input::io_threads_that_cannot_start_are_a_config_error";
    const STACK: &str = "1000000000000000";

    if std::env::var("RUST_MIN_STACK").as_deref() != Ok(STACK) {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([NAME, "--exact", "--nocapture"]).env("RUST_MIN_STACK", STACK);
        let output = command.output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
        assert!(!String::from_utf8_lossy(&output.stderr).contains("panicked"), "{output:?}");
        return;
    }
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let error = runtime.block_on(Client::connect(unreachable_config().io_threads(2))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config, "{error}");
}

fn unreachable_config() -> Config {
    Config::new("unused:1").dialer(|_, _| async { Ok(tokio::io::empty()) })
}
