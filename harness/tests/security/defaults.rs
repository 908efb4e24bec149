//! Every key of the other clients loads at its default. The lists are theirs, so that ours cannot fall behind.

use std::fs;
use std::process::Command;

use anyhow::{Context, ensure};
use harness::{Result, java_command, librdkafka_directory};
use tidegate::properties::{Origin, Properties};

/// With security off its keys are all passed over, so each list is also loaded with it on.
const SECURITY: [&str; 3] = [
    "",
    "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nsasl.username=u\nsasl.password=p",
    "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.client.id=u\n\
     sasl.oauthbearer.client.secret=p\nsasl.oauthbearer.token.endpoint.url=https://sso.test/token",
];

fn assert_loads(origin: Origin, text: &str, least: usize) {
    assert!(text.lines().count() >= least, "only {} keys", text.lines().count());
    for security in SECURITY {
        for properties in [Properties::new(), Properties::new().written_for(origin)] {
            if let Err(error) = properties.text(text).text(security).load() {
                panic!("with `{security}`, {error}");
            }
        }
    }
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{output:?}");
    Ok(String::from_utf8(output.stdout)?)
}

#[test]
#[ignore = "needs Java"]
fn every_key_of_the_java_client_loads_at_its_default() -> Result<()> {
    let output = output(&mut java_command("Defaults")?)?;
    let clients = Vec::from_iter(output.split_terminator("\n\n"));
    assert_eq!(clients.len(), 3);
    for client in clients {
        assert_loads(Origin::Java, client, 70);
    }
    Ok(())
}

/// librdkafka generates this table from the one that it dumps.
#[test]
#[ignore = "builds librdkafka"]
fn every_key_of_librdkafka_loads_at_its_default() -> Result<()> {
    let table = fs::read_to_string(librdkafka_directory()?.join("CONFIGURATION.md"))?;
    let line = |row: &str| {
        let row = row.replace(r"\|", "");
        match Vec::from_iter(row.split('|').map(str::trim))[..] {
            [key, "*" | "C" | "P", _, default, ..] => Some(format!("{key}={default}\n")),
            _ => None,
        }
    };
    assert_loads(Origin::Librdkafka, &String::from_iter(table.lines().filter_map(line)), 150);
    Ok(())
}

/// A dump also has hidden keys, and the addresses of callbacks.
#[test]
#[ignore = "needs kcat"]
fn every_key_that_kcat_dumps_loads() -> Result<()> {
    assert_loads(Origin::Librdkafka, &output(Command::new("kcat").args(["-X", "dump"]))?, 100);
    Ok(())
}
