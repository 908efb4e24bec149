use harness::{Kafka, Result, Topic};
use tidegate_testkit::Record;

use crate::cluster;
use crate::support::{tidegate, without_brokers};

#[deadline::test]
#[ignore = "needs Kafka"]
async fn command_lines_of_kcat_and_kafkas_scripts_work_on_kafka() -> Result<()> {
    let kafka = Kafka::shared()?;
    let (brokers, topic) =
        (kafka.bootstrap(), kafka.admin().create_topic(Topic::unique("habits")).await?);
    without_brokers(&format!("-b {brokers} -t {topic} -P -K :")).feed("k:a\nk:b\n").await.text();
    for arguments in [
        format!("-C -b {brokers} -t {topic} -o beginning -c 1"),
        format!("-b{brokers} -qv --stats -X client.id=x consume -t {topic} -c 1"),
        format!(
            "consume --bootstrap-server {brokers} --topic {topic} --from-beginning --max-messages 1"
        ),
        format!(
            "--bootstrap-server={brokers} consume --topic {topic} --partition 0 --offset earliest --max-messages=1"
        ),
    ] {
        assert_eq!(without_brokers(&arguments).run().await.text(), "a\n", "{arguments}");
    }
    let listed =
        without_brokers(&format!("--bootstrap-server {brokers} topics list")).run().await.text();
    assert!(listed.contains(&topic), "{listed}");
    Ok(())
}

#[deadline::test]
async fn flags_before_the_command_are_overridden_by_those_after_it() {
    let (_cluster, brokers) = cluster(1).await;
    let arguments = format!(
        "-X bootstrap.servers=localhost:port topics list -X bootstrap.servers={brokers} --json"
    );
    assert!(without_brokers(&arguments).run().await.text().contains(r#""t""#));
}

#[deadline::test]
async fn another_tools_flag_names_its_equivalent() {
    for (arguments, phrase) in [
        ("-L -b localhost", "tidegate cluster"),
        ("-b localhost -L", "tidegate cluster"),
        ("topics --bootstrap-server localhost --list", "tidegate topics list"),
        ("groups --reset-offsets", "tidegate groups reset"),
        ("topics describe --topic=t", "name it after the command"),
        ("consume -t t --timeout-ms 5", "use -e"),
        ("consume -t t --property print.key=true", "use -K DELIM"),
        ("consume -t t --from-beginning -o end", "two starts"),
        ("-b", "unexpected argument"),
    ] {
        without_brokers(arguments).run().await.assert_exit(2, &[phrase]);
    }
}

#[deadline::test]
async fn a_profile_stands_for_a_file_and_the_environments_never_meets_other_brokers() -> Result<()>
{
    let (cluster, brokers) = cluster(1).await;
    cluster.append("t", 0, [Record::new("a")]);
    let configs = tempfile::tempdir()?;
    std::fs::create_dir(configs.path().join("tidegate"))?;
    std::fs::write(
        configs.path().join("tidegate/dev.properties"),
        format!("bootstrap.servers={brokers}"),
    )?;
    std::fs::write(configs.path().join("tidegate/prod.properties"), "unknown.key=1")?;
    let run = |profile: &str, arguments: &str| {
        let mut command = without_brokers(arguments);
        command.0.env("XDG_CONFIG_HOME", configs.path()).env("TIDEGATE_PROFILE", profile);
        command.run()
    };

    assert_eq!(run("dev", "consume -t t -e").await.text(), "a\n");
    assert_eq!(run("prod", "--profile dev consume -t t -e").await.text(), "a\n");
    assert_eq!(run("prod", &format!("consume -b {brokers} -t t -e")).await.text(), "a\n");
    assert_eq!(run("dev", "consume -t t -e -X client.id=bootstrap").await.text(), "a\n");
    run("prod", "consume -t t -e").await.assert_exit(2, &["unknown.key"]);
    run("", "cluster --profile stage")
        .await
        .assert_exit(2, &["no profile `stage`", "one of dev, prod"]);
    run("", "cluster --profile ../tidegate/dev").await.assert_exit(2, &["no profile"]);
    Ok(())
}

#[deadline::test]
async fn errors_advise_flags_and_properties_and_never_methods() {
    let (_cluster, brokers) = cluster(1).await;
    let oauth = "consume -t t -X security.protocol=SASL_SSL -X sasl.mechanism=OAUTHBEARER";
    for (arguments, advice) in [
        ("consume -t t -o 5 -e", "start elsewhere with -o"),
        ("consume -t t -e -X debug=all", "use --stats for statistics"),
        (
            &format!("{oauth} -X sasl.oauthbearer.assertion.file=x"),
            "use sasl.oauthbearer.method=oidc",
        ),
        (&format!("{oauth} -X sasl.login.class=Own"), "from properties"),
        ("consume -t t -G g -X session.timeout.ms=1", "session.timeout.ms must be"),
        ("topics describe session_timeout", "`session_timeout`"),
    ] {
        let stderr = tidegate(&brokers, arguments).run().await.stderr;
        assert!(
            stderr.contains(advice) && !stderr.contains("::") && !stderr.contains("seek"),
            "{arguments}: {stderr}"
        );
    }
}

#[deadline::test]
async fn the_environments_profile_gives_no_login_to_another_registry() -> Result<()> {
    let configs = tempfile::tempdir()?;
    std::fs::create_dir(configs.path().join("tidegate"))?;
    // Reading this login fails, which shows whether it is read.
    std::fs::write(
        configs.path().join("tidegate/prod.properties"),
        "basic.auth.user.info=no-colon",
    )?;
    let other = tidegate_testkit::SchemaRegistry::start(0).await?;
    for (flags, code) in [("", 0), ("--profile prod", 2)] {
        let mut command =
            without_brokers(&format!("schemas list --registry {} {flags}", other.url()));
        command.0.env("XDG_CONFIG_HOME", configs.path()).env("TIDEGATE_PROFILE", "prod");
        command.run().await.assert_exit(code, &[]);
    }
    Ok(())
}
