//! The keys of Spring Boot.

use tidegate::properties::{Loaded, Properties};

fn load(text: &str) -> tidegate::Result<Loaded> {
    Properties::new().text(text.replace(" | ", "\n")).load()
}

#[test]
fn a_spring_key_means_what_the_java_key_that_it_stands_for_means() {
    let login = "sasl.jaas.config=a.ScramLoginModule required username=\"u\" password=\"p\";";
    let java = format!("security.protocol=SASL_SSL | sasl.mechanism=SCRAM-SHA-512 | {login}");
    let mut cases = Vec::new();
    for prefix in [
        "spring.kafka.properties.",
        "spring.kafka.producer.properties.",
        "spring.kafka.consumer.properties.",
        "spring.kafka.admin.properties.",
        "spring.cloud.stream.kafka.binder.configuration.",
    ] {
        cases.push((format!("{prefix}{}", java.replace(" | ", &format!(" | {prefix}"))), &*java));
    }
    for (spring, java) in [
        ("security.protocol=SSL", "security.protocol=SSL"),
        ("admin.security.protocol=SSL", "security.protocol=SSL"),
        ("properties[security.protocol]=SSL", "security.protocol=SSL"),
        ("properties.[security.protocol]=SSL", "security.protocol=SSL"),
        ("bootstrap-servers=SSL://a:1", "bootstrap.servers=SSL://a:1"),
        ("bootstrapServers=a:1", "bootstrap.servers=a:1"),
        ("client_id=a", "client.id=a"),
        ("producer.acks=1", "acks=1"),
        ("producer.batch-size=16KB", "batch.size=16384"),
        ("producer.buffer-memory=2MB", "buffer.memory=2097152"),
        ("consumer.group-id=g", "group.id=g"),
        ("consumer.auto-offset-reset=earliest", "auto.offset.reset=earliest"),
        ("consumer.isolation-level=read-uncommitted", "isolation.level=read_uncommitted"),
        ("consumer.heartbeat-interval=2s", "heartbeat.interval.ms=2000"),
        ("consumer.fetch-max-wait=250ms", "fetch.max.wait.ms=250"),
        ("consumer.auto-commit-interval=250", "auto.commit.interval.ms=250"),
        (
            "security.protocol=SSL | spring.kafka.ssl.trust-store-location=file:///etc/trust.jks",
            "security.protocol=SSL | ssl.truststore.location=/etc/trust.jks",
        ),
        (
            "security.protocol=SSL | spring.kafka.producer.ssl.key-store-location=file:user.p12",
            "security.protocol=SSL | ssl.keystore.location=user.p12",
        ),
    ] {
        cases.push((format!("spring.kafka.{spring}"), java));
    }
    for (spring, java) in cases {
        let [loaded, expected] = [&*spring, java].map(|text| format!("{:?}", load(text).unwrap()));
        assert_eq!(loaded, expected, "{spring}");
    }
}

#[test]
fn what_cannot_be_applied_and_may_ask_for_protection_is_rejected() {
    for (text, words) in [
        ("spring.kafka.properties.sasl.mechanism=PLAIN", "`security.protocol` is missing"),
        ("spring.kafka.ssl.trust-store-location=file:a.jks", "`security.protocol` is missing"),
        ("spring.kafka.properties.securty.protocol=SSL", "the nearest is `security.protocol`"),
        ("spring.kafka.securty.protocol=SASL_SSL", "may ask for protection"),
        ("spring.kafka.ssl.bundle=hunter2", "may ask for protection"),
        ("spring.kafka.jaas.options.password=hunter2", "may ask for protection"),
        ("spring.kafka.bootstrap-servers[0]=SSL://a:1", "may ask for protection"),
        ("spring.kafka.streams.security.protocol=SSL", "may ask for protection"),
        ("spring.kafka.security.protocol=${PROTOCOL:hunter2}", "placeholder"),
        ("spring.config.activate.on-profile=dev", "profile"),
        ("spring.config.import=kafka.properties", "`security.protocol` is missing"),
        (
            "security.protocol=SSL | spring.kafka.ssl.trust-store-location=classpath:a.jks",
            "class path",
        ),
        (
            "spring.kafka.producer.security.protocol=SSL | spring.kafka.security.protocol=PLAINTEXT",
            "differs from `spring.kafka.producer.security.protocol`",
        ),
        ("security.protocol=SSL | spring.kafka.security.protocol=", "differs from"),
        (
            "spring.kafka.producer.properties.acks=all | spring.kafka.producer.acks=0",
            "differs from",
        ),
    ] {
        let problem = load(text).expect_err(text).to_string();
        assert!(problem.contains(words) && !problem.contains("hunter2"), "{text}: {problem}");
    }
}

#[test]
fn other_spring_keys_are_noted_under_their_own_names() {
    let keys = [
        "spring.application.name",
        "spring.datasource.ssl.mode",
        "spring.kafka.listener.ack-mode",
        "spring.kafka.topics.security-events",
        "spring.kafka.producer.value-serializer",
        "spring.kafka.consumer.properties.spring.json.trusted.packages",
        "spring.kafka.properties.schema.registry.ssl.truststore.location",
    ];
    let loaded = Properties::new().pairs(keys.map(|key| (key, "${X}"))).load().unwrap();
    assert_eq!(Vec::from_iter(loaded.notes().iter().map(|note| note.key())), keys);
}

#[test]
fn a_later_plain_key_replaces_a_spring_key_and_equal_values_do_not_conflict() {
    let text = "spring.kafka.bootstrap-servers=${BROKERS} | bootstrap.servers=a:1 | \
                spring.kafka.producer.security.protocol=SSL | spring.kafka.consumer.security.protocol=SSL";
    let config = load(text).unwrap().config();
    assert_eq!(config.bootstrap_addresses().unwrap(), ["a:1"]);
    assert!(config.uses_tls());
}
