use std::collections::BTreeSet;
use std::time::Duration;

use proptest::prelude::*;

use super::{Loaded, Origin, Properties, PropertyTable, interpret, unapplied};
use crate::config::security::{Mechanism, Sasl, Tls, TokenSource};
use crate::config::{Assignor, Compression, Config, GroupSettings, Protocol};
use crate::position::{Reset, Start};

const CLEAN: &str = "\
bootstrap.servers=a:1,b:2
security.protocol=SASL_SSL
sasl.mechanism=PLAIN
sasl.username=zoë
sasl.password=1=#:é
compression.type=zstd
auto.offset.reset=earliest
";

const PLAIN: &str = "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\n";

#[test]
fn text_reads_alike_however_it_was_typed() {
    for text in [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', " \t\n\n# a comment \\\n  ! another\n   "),
        CLEAN.lines().map(|line| line.replacen('=', " : ", 1) + "\n").collect(),
        CLEAN.lines().map(|line| line.replacen('=', "\t", 1) + "\n").collect(),
        CLEAN.replace("1=#:é", r"1\=\#\:\u00E9").replace("a:1,", "a\\:1,\\\n    "),
        CLEAN.replace("SASL_SSL", "sasl_ssl").replace("PLAIN", "Plain").replace("zstd", "ZSTD"),
        CLEAN
            .replace("bootstrap.servers", "Metadata.Broker.List")
            .replace("mechanism", "mechanisms"),
        CLEAN.replace("compression.type", "compression.codec").replace("auto.", "topic.auto."),
        format!("compression.codec=gzip\n{}", CLEAN.trim_end()),
    ] {
        assert_eq!(summary(&load(&text)), summary(&load(CLEAN)), "{text}");
    }
}

#[test]
fn files_in_any_usual_encoding_and_pairs_read_like_text() {
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(bytes).collect()
    };
    let latin1 = CLEAN.chars().map(|c| c as u8).collect();
    let mixed = [b"# caf\xe9\n", CLEAN.as_bytes()].concat();
    for bytes in [Vec::from(CLEAN), latin1, mixed, utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
    {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        assert_eq!(
            summary(&Properties::new().file(file.path()).load().unwrap()),
            summary(&load(CLEAN))
        );
    }
    let pairs = Properties::new().pairs(CLEAN.lines().filter_map(|line| line.split_once('=')));
    assert_eq!(summary(&pairs.load().unwrap()), summary(&load(CLEAN)));
    assert_eq!(login(&load(CLEAN)), ("zoë", "1=#:é"));
}

#[test]
fn a_backslash_means_what_the_origin_says_and_is_never_guessed_at() {
    let text = format!("{PLAIN}sasl.username=u\nsasl.password=a\\qb\\tc");
    assert_eq!(login(&load_for(Origin::Librdkafka, &text)).1, r"a\qb\tc");
    assert_eq!(login(&load_for(Origin::Java, &text)).1, "aqb\tc");
    assert!(problems(&text).starts_with("line 4: `sasl.password` has a backslash"));
}

#[test]
fn a_jaas_password_may_begin_with_anything() {
    for (written, password) in [
        ("password=1234abc;", "1234abc"),
        ("password=/a+b==", "/a+b=="),
        (r#"password = "a \"b\"; c\\" ;"#, r#"a "b"; c\"#),
        ("/* rotated */ password='Endpoint=sb://x/;Key=k=';", "Endpoint=sb://x/;Key=k="),
    ] {
        let jaas = format!("a.PlainLoginModule required username=\"$ConnectionString\" {written}");
        let loaded = Properties::new().text(PLAIN).set("sasl.jaas.config", jaas).load().unwrap();
        assert_eq!(login(&loaded), ("$ConnectionString", password));
    }
}

#[test]
fn every_problem_comes_at_once_with_its_line_and_without_its_value() {
    let text = "bootstrap.server=a:1\nacks=hunter2\n\nlinger.ms=-1\nhunter2\ninterceptor.classes=hunter2\n\
                security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nsasl.jaas.config=M required password=\"hunter2;\n\
                ssl.key.location=k\nBATCH_SIZE=1";
    let expected = "\
the properties have problems:
  line 1: `bootstrap.server` is not a known property; the nearest is `bootstrap.servers`
  line 2: `acks` must be one of: all, -1, 1, 0
  line 4: `linger.ms` must be a number of milliseconds, 0 or more
  line 5: this is not a known property; if it belongs to the line above, end that with a backslash
  line 6: `interceptor.classes` is not supported: do that work in the application
  line 9: `sasl.jaas.config` has a quote that is not closed
  line 11: `batch_size` is not a known property; the nearest is `batch.size`
  `ssl.certificate.location` is missing, and a private key needs it";
    assert_eq!(problems(text), expected);
}

#[test]
fn what_would_weaken_security_or_contradict_itself_is_rejected() {
    for (text, words) in [
        ("sasl.username=u", "`security.protocol` is missing"),
        ("sasl.pasword=p", "line 1: `sasl.pasword` is not a known property"),
        ("ssl.ca.location=ca.pem", "`security.protocol` is missing"),
        ("bootstrap.servers=SSL://a:1\nsecurity.protocol=PLAINTEXT", "weaker than the prefix"),
        ("security.protocol=SSL\nenable.ssl.certificate.verification=false", "must be true"),
        ("security.protocol=SSL\nssl.crl.location=crl.pem", "revocation"),
        ("security.protocol=SSL\nssl.enabled.protocols=TLSv1.1", "must include TLSv1.2"),
        ("security.protocol=SASL_SSL", "`sasl.mechanism` is missing"),
        ("security.protocol=SASL_SSL\nsasl.mechanism=GSSAPI", "Kerberos"),
        (
            &format!("{PLAIN}sasl.jaas.config=M required username=u pasword=p;"),
            "nearest to one of them is `password`",
        ),
        ("acks=1\nenable.idempotence=true", "needs acks=all"),
        ("compression.type=gzip\ncompression.level=12", "from 1 to 9"),
        ("partitioner.class=com.example.Mine", "Partitioner"),
        (
            "partition.assignment.strategy=org.apache.kafka.clients.consumer.StickyAssignor",
            "must be one of",
        ),
    ] {
        assert!(problems(text).contains(words), "{text}: {}", problems(text));
    }
}

#[test]
fn an_unknown_pair_is_named_and_gets_no_advice_about_lines() {
    let problem = |key| Properties::new().set(key, "1").load().unwrap_err().to_string();
    assert!(problem("bogus").starts_with("`bogus` is not a known property"));
    assert_eq!(problem("hunter2"), "the key of a pair is not a known property");
}

#[test]
fn a_password_that_runs_on_from_its_key_is_not_repeated() {
    let problem = problems("security.protocol=SSL\nssl.truststore.passwordhunter2");
    assert!(
        problem.contains("`ssl.truststore.password`") && !problem.contains("hunter2"),
        "{problem}"
    );
}

#[test]
fn an_empty_value_turns_the_name_check_off_only_where_it_did_before() {
    let text = "security.protocol=SSL\nssl.endpoint.identification.algorithm=";
    let any_name = |origin| load_for(origin, text).config.tls.unwrap().any_name;
    assert_eq!((any_name(Origin::Java), any_name(Origin::Librdkafka)), (true, false));
}

#[test]
fn a_key_without_effect_is_noted() {
    let text = "acks=1\nacks=all\nkey.serializer=X\nschema.registry.url=u\nclient.rack=\nsecurity.protocol=PLAINTEXT\n\
                sasl.password=hunter2\ncompression.type=lz4\ncompression.level=9";
    let loaded = load(text);
    let lines: Vec<_> = loaded.notes().iter().filter_map(|note| note.line()).collect();
    assert_eq!(lines, [1, 3, 4, 5, 7, 9]);
    assert_eq!(
        loaded.notes()[0].to_string(),
        "line 1: `acks` has no effect: a later `acks` replaces it"
    );
    assert_eq!(loaded.config.producer.compression, Compression::Lz4);
}

#[test]
fn absent_keys_keep_their_old_meaning_only_for_a_known_origin() {
    let of = |loaded: Loaded| {
        let group = &loaded.config.consumer.group;
        (group.protocol, group.assignors.clone(), loaded.start())
    };
    let (classic, latest) = (Some(Protocol::Classic), Some(Start::Latest));
    assert_eq!(of(load("")), (None, vec![], None));
    assert_eq!(of(load_for(Origin::Java, "")), (classic, vec![Assignor::Range], latest));
    assert_eq!(
        of(load_for(Origin::Librdkafka, "")),
        (classic, vec![Assignor::Range, Assignor::RoundRobin], latest)
    );
    assert_eq!(
        of(load_for(Origin::Librdkafka, "group.protocol=consumer\nauto.offset.reset=error")),
        (Some(Protocol::Consumer), vec![], None)
    );
}

#[test]
fn a_protocol_or_assignor_named_in_code_replaces_those_of_the_properties() {
    let config = load("partition.assignment.strategy=range").config;
    let inherit = |protocol, assignors| {
        let mut group = GroupSettings { protocol, assignors, ..GroupSettings::new("g", &config) };
        group.inherit_assignment(&config);
        (group.protocol, group.assignors)
    };
    let (classic, consumer) = (Some(Protocol::Classic), Some(Protocol::Consumer));
    assert_eq!(inherit(None, vec![]), (classic, vec![Assignor::Range]));
    assert_eq!(inherit(classic, vec![]), (classic, vec![Assignor::Range]));
    assert_eq!(inherit(consumer, vec![]), (consumer, vec![]));
    assert_eq!(inherit(None, vec![Assignor::RoundRobin]), (None, vec![Assignor::RoundRobin]));
}

#[test]
fn units_and_special_values_are_converted() {
    let loaded = load(
        "queue.buffering.max.kbytes=2048\nqueued.max.messages.kbytes=1024\nlinger.ms=0.5\nmessage.timeout.ms=0\n\
         retry.backoff.ms=5000\nauto.offset.reset=smallest\ngroup.id=g\ntransactional.id=t",
    );
    let Config { producer, consumer, backoff, .. } = &loaded.config;
    assert_eq!((producer.buffer_bytes, consumer.fetch.budget), (2 << 20, 1 << 20));
    assert_eq!(producer.linger, Some(Duration::from_micros(500)));
    assert_eq!(producer.delivery_timeout, Duration::MAX);
    assert_eq!((backoff.min.as_secs(), backoff.max.as_secs()), (5, 5));
    assert_eq!(
        (consumer.fetch.reset, loaded.start()),
        (Reset::Earliest.into(), Some(Start::Earliest))
    );
    assert_eq!((loaded.group_id(), loaded.transactional_id()), (Some("g"), Some("t")));
}

#[test]
fn a_prefix_stands_in_for_an_absent_protocol_and_is_never_passed_over() {
    assert!(load("bootstrap.servers=ssl://a:1").config.uses_tls());
    assert!(Config::new("SSL://a:1").check().is_err());
    assert!(Config::new("SASL_SSL://a:1").tls(Tls::new()).check().is_err());
}

#[test]
fn msk_iam_loads_and_then_asks_for_a_token_provider() {
    let config = load(
        "security.protocol=SASL_SSL\nsasl.mechanism=AWS_MSK_IAM\n\
         sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required awsProfileName=\"prod\";\n\
         sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler",
    )
    .config;
    assert!(matches!(
        config.sasl.as_ref().unwrap().mechanism,
        Mechanism::OAuthBearer(TokenSource::Missing)
    ));
    assert!(config.check().unwrap_err().to_string().contains("Sasl::oauth_bearer"));
}

#[cfg(feature = "oidc")]
#[test]
fn strimzis_login_options_set_oidc_up() {
    let loaded = load(
        "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\n\
         sasl.login.callback.handler.class=io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler\n\
         sasl.jaas.config=a.OAuthBearerLoginModule required oauth.client.id=\"id\" oauth.client.secret=\"hunter2\" \\\n\
         oauth.token.endpoint.uri=\"https://sso.test/token\" oauth.scope=\"kafka\" oauth.sasl.extension.zone=\"a\" \\\n\
         oauth.ssl.truststore.location=\"sso.p12\" oauth.ssl.truststore.password=\"hunter2\" oauth.ssl.truststore.type=\"PKCS12\";",
    );
    let Some(Sasl { mechanism: Mechanism::OAuthBearer(TokenSource::Oidc(oidc)), extensions }) =
        &loaded.config.sasl
    else {
        panic!("{loaded:?}")
    };
    assert_eq!((&*oidc.client_id, &**oidc.client_secret.expose()), ("id", "hunter2"));
    assert_eq!(
        (&**oidc.endpoint.expose(), oidc.scope.as_deref()),
        ("https://sso.test/token", Some("kafka"))
    );
    assert_eq!(
        (&*extensions[0].0, oidc.tls.roots[0].source.to_string()),
        ("zone", "`sso.p12`".into())
    );
    assert!(!format!("{loaded:?}").contains("hunter2"));
}

#[test]
fn debug_shows_no_secret() {
    let properties = Properties::new()
        .text(format!("{PLAIN}sasl.username=u\nsasl.password=hunter2\nssl.key.password=hunter2"))
        .set("ssl.certificate.location", "user.pem")
        .set("ssl.key.pem", "-----BEGIN PRIVATE KEY-----hunter2-----END PRIVATE KEY-----");
    let shown = format!("{properties:?} {:?}", properties.load().unwrap());
    assert!(!shown.contains("hunter2") && !shown.contains("104, 117, 110"), "{shown}");
}

#[test]
fn a_login_that_could_forge_a_field_is_refused() {
    let bearer = || Sasl::oauth_bearer(|| async { Err("unused".into()) });
    for sasl in [
        Sasl::plain("a\0b", "p"),
        Sasl::plain("u", ""),
        Sasl::plain("u", "p").extension("a", "b"),
        Sasl::scram_sha_256("u", "p").extension("a", "b,r=c"),
        bearer().extension("auth", "b"),
        bearer().extension("a", "b\x01c=d"),
    ] {
        assert!(sasl.check().is_err(), "{sasl:?}");
    }
}

#[test]
fn the_manual_names_exactly_the_keys_that_are_applied() {
    let mut table = PropertyTable::new(None);
    interpret(&mut table, &[]);
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md"))
            .unwrap();
    let cells = manual.lines().filter_map(|row| row.strip_prefix("| ")?.split('|').nth(3));
    let named: BTreeSet<_> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    assert_eq!(Vec::from_iter(named.symmetric_difference(&table.known)), [&""; 0]);
    // A prefix stands for the rest of Kerberos's keys.
    let mut named = named.iter().filter(|key| !key.starts_with("sasl.kerberos."));
    assert_eq!(named.find(|key| unapplied::classify(key, "").is_some()), None);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_password_survives_a_file(password in "[^\\s](.*[^\\s])?") {
        let escaped: String = password.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
        let loaded = load(&format!("{PLAIN}sasl.username=u\nsasl.password={escaped}"));
        prop_assert_eq!(login(&loaded).1, &password);
    }

    #[test]
    fn a_mangled_jaas_line_is_read_or_reported(
        pieces in prop::collection::vec("\\\\u?|[\"'=; \n]|/\\*|\\*/|username|password|hunter2|é|d83d", 0..16),
    ) {
        let text = format!("{PLAIN}sasl.jaas.config=M required {}", pieces.concat());
        if let Err(error) = Properties::new().text(text).load() {
            prop_assert!(!error.to_string().contains("hunter2"), "{}", error);
        }
    }
}

fn load(text: &str) -> Loaded {
    Properties::new().text(text).load().unwrap()
}

fn load_for(origin: Origin, text: &str) -> Loaded {
    Properties::new().written_for(origin).text(text).load().unwrap()
}

fn problems(text: &str) -> String {
    Properties::new().text(text).load().unwrap_err().to_string()
}

fn summary(loaded: &Loaded) -> String {
    format!("{:?} {:?} {:?}", loaded.config, login(loaded), loaded.start())
}

fn login(loaded: &Loaded) -> (&str, &str) {
    match &loaded.config.sasl.as_ref().unwrap().mechanism {
        Mechanism::Plain(login) => (&login.user, login.password.expose()),
        other => panic!("{other:?}"),
    }
}
