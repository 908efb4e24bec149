//! Logins that a reader supplies, and those in a JAAS file.

use std::fs;
use std::panic::{RefUnwindSafe, UnwindSafe};

use tidegate::Result;
use tidegate::properties::{Loaded, Note, Properties};
use tidegate::security::Sasl;

const SASL: &str = "security.protocol=SASL_SSL\n";

/// It shows what it was given as a user's name.
fn with_kerberos(text: &str) -> Properties {
    Properties::new().text(SASL).text(text).logins(|login| {
        let service = login.get("sasl.kerberos.service.name");
        if login.mechanism() != "GSSAPI" {
            return Ok(None);
        }
        let service = service.ok_or("it needs a service")?;
        let principal = login.take_option("principal").unwrap_or_default();
        Ok(Some(Sasl::plain(format!("{principal} to {service}"), "hunter2")))
    })
}

fn user(loaded: &Loaded) -> String {
    let debug = format!("{:?}", loaded.config());
    debug.split_once("user: \"").unwrap().1.split_once('"').unwrap().0.to_owned()
}

fn noted(loaded: &Loaded) -> Vec<&str> {
    loaded.notes().iter().map(Note::key).collect()
}

fn assert_refused(loaded: Result<Loaded>, words: &str) {
    let error = loaded.unwrap_err().to_string();
    assert!(error.contains(words) && !error.contains("hunter2"), "expected `{words}` in: {error}");
}

fn load_with_jaas_file(properties: Properties, content: &str) -> Result<Loaded> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    properties.set("java.security.auth.login.config", file.path().to_str().unwrap()).load()
}

#[test]
fn kerberos_is_the_default_mechanism_unless_another_login_is_given() {
    let keys = "sasl.kerberos.service.name=kafka\nsasl.kerberos.principal=p\nsasl.kerberos.kinit.cmd=kinit";
    let loaded = with_kerberos(keys).load().unwrap();
    assert_eq!(user(&loaded), " to kafka");
    assert_eq!(noted(&loaded), ["sasl.kerberos.principal", "sasl.kerberos.kinit.cmd"]);

    assert_refused(Properties::new().text(SASL).text(keys).load(), "needs the `kerberos` feature");
    for other in ["sasl.username=u", "sasl.jaas.config=a.PlainLoginModule required;"] {
        assert_refused(
            with_kerberos(other).load(),
            "`sasl.mechanism` is missing, and any login but",
        );
    }
}

#[test]
fn a_readers_error_and_an_option_that_it_leaves_fail_the_loading() {
    assert_refused(with_kerberos("").load(), "it needs a service");
    assert_refused(with_kerberos("sasl.mechanism=gssapi").load(), "it needs a service");
    let misspelt = "sasl.kerberos.service.name=k\nsasl.jaas.config=a.Krb5LoginModule required principle=hunter2;";
    assert_refused(with_kerberos(misspelt).load(), "nearest to one of them is `principal`");
    assert_refused(with_kerberos("sasl.mechanism=hunter2").load(), "must be one of");
}

#[test]
fn a_readers_tokens_carry_the_extensions() {
    let properties = Properties::new().text(SASL).text(
        "sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.method=oidc\nsasl.oauthbearer.extensions=cluster=1\n\
         sasl.oauthbearer.metadata.authentication.type=aws_iam\n\
         sasl.jaas.config=M required extension_pool=2;",
    );
    assert_refused(properties.load(), "`azure` or `aws` feature");
    let loaded =
        properties.logins(|_| Ok(Some(Sasl::oauth_bearer(std::future::pending)))).load().unwrap();
    let debug = format!("{:?}", loaded.config());
    assert!(debug.contains(r#"[("cluster", <secret>), ("pool", <secret>)]"#), "{debug}");
}

#[test]
fn the_login_may_be_in_a_jaas_file() {
    let file = r#"
        // For ZooKeeper.
        Client { a.DigestLoginModule required username="zoo" password="};"; b.Other optional; };
        /* For us. */
        KafkaClient{
            a.PlainLoginModule required debug=true // Noisy.
            username="billing"
            password=//hunter2;
        };"#;
    let plain = || Properties::new().text(SASL).set("sasl.mechanism", "PLAIN");
    assert_eq!(user(&load_with_jaas_file(plain(), file).unwrap()), "billing");
    assert_refused(plain().load(), "`java.security.auth.login.config`");

    let own =
        load_with_jaas_file(plain().text("sasl.username=own\nsasl.password=p"), file).unwrap();
    assert_eq!((&*user(&own), noted(&own)), ("own", vec!["java.security.auth.login.config"]));

    let file = "KafkaClient { a.Krb5LoginModule required principal=\"me@A\"; };";
    let loaded = load_with_jaas_file(with_kerberos("sasl.kerberos.service.name=kafka"), file);
    assert_eq!(user(&loaded.unwrap()), "me@A to kafka");
}

#[test]
fn a_jaas_file_is_not_read_for_a_login_from_a_clouds_metadata() {
    let properties = Properties::new()
        .text(SASL)
        .text("sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.metadata.authentication.type=aws_iam")
        .logins(|_| Ok(Some(Sasl::oauth_bearer(std::future::pending))));
    let file = "KafkaClient { a.PlainLoginModule required username=u password=p; };";
    let loaded = load_with_jaas_file(properties, file).unwrap();
    assert!(noted(&loaded).contains(&"java.security.auth.login.config"));
}

#[test]
fn a_bad_jaas_file_is_named_and_never_quoted() {
    let plain = || Properties::new().text(SASL).set("sasl.mechanism", "PLAIN");
    for (file, words) in [
        ("", "has no KafkaClient section"),
        ("hunter2", "must have sections"),
        ("KafkaClient { M required password=hunter2;", "must begin with a login module"),
        ("KafkaClient { M required password=\"hunter2; };", "quote that is not closed"),
        ("KafkaClient { M required; N required; };", "one login module"),
        ("KafkaClient { M required username=u password=p hunter2=x; };", "does not take"),
    ] {
        assert_refused(load_with_jaas_file(plain(), file), words);
    }
    assert_refused(
        plain().set("java.security.auth.login.config", "/hunter2").load(),
        "cannot be read",
    );
}

#[test]
fn properties_with_a_reader_cross_threads_and_panics() {
    fn check(_: impl Send + Sync + UnwindSafe + RefUnwindSafe) {}
    check(with_kerberos(""));
}
