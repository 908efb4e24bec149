use std::io::Read;

use harness::{Kafka, Result, Topic};
use serde_json::{Value, json};
use tempfile::TempDir;
use tidegate_testkit::{Record, SchemaRegistry};

use crate::cluster;
use crate::support::{Tidegate, terminal, tidegate, without_brokers};

const ORDER: &str = r#"{"type": "record", "name": "Order", "fields": [
    {"name": "id", "type": "long"},
    {"name": "note", "type": ["null", "string"], "default": null},
    {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}, "default": 0}
]}"#;

const FIRST: &str = r#"{"id":1,"note":"gift","at":"2026-03-01T09:30:00Z"}"#;
const SECOND: &str = r#"{"id":2,"note":null,"at":"1970-01-01T00:00:00Z"}"#;

/// A directory of schemas, in which the binary runs with a registry.
struct Shop {
    files: TempDir,
    registry: SchemaRegistry,
    brokers: String,
}

impl Shop {
    async fn new(brokers: &str) -> Self {
        let files = tempfile::tempdir().unwrap();
        std::fs::create_dir(files.path().join("shop")).unwrap();
        for (name, text) in [
            ("order.avsc", ORDER),
            ("id.avsc", "\u{feff}\"string\"\r\n"),
            ("shop/cart.proto", r#"syntax = "proto3"; message Cart { int32 size = 1; }"#),
            (
                "sale.proto",
                r#"syntax = "proto3"; import "cart.proto"; message None {} message Sale { Cart cart = 1; }"#,
            ),
        ] {
            std::fs::write(files.path().join(name), text).unwrap();
        }
        Self {
            files,
            registry: SchemaRegistry::start(0).await.unwrap(),
            brokers: brokers.to_owned(),
        }
    }

    fn command(&self, arguments: &str) -> Tidegate {
        let mut command = tidegate(&self.brokers, arguments);
        command.0.current_dir(&self.files).env("TIDEGATE_REGISTRY", self.registry.url());
        command
    }

    async fn text(&self, arguments: &str) -> String {
        self.command(arguments).run().await.text()
    }
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn json_is_encoded_decoded_dumped_and_restored_on_kafka() -> Result<()> {
    let kafka = Kafka::shared()?;
    let mut topics = Vec::new();
    for _ in 0..3 {
        topics.push(kafka.admin().create_topic(Topic::unique("schemas")).await?);
    }
    let [first, copy, moved] = &topics[..] else { unreachable!() };
    let shop = Shop::new(kafka.bootstrap()).await;
    shop.text(&format!("schemas register {first}-value order.avsc")).await;
    shop.text(&format!("schemas register {first}-key id.avsc")).await;

    let lines = format!("\u{feff}\"a\"|{FIRST}\r\n\r\n\"b\"|{{\"id\": 2}}\r\n\"a\"|\r\n");
    shop.command(&format!("produce -t {first} --encode both -K | -Z")).feed(lines).await.text();
    let expected = format!("\"a\"|{FIRST}\n\"b\"|{SECOND}\n\"a\"|NULL\n");
    assert_eq!(shop.text(&format!("consume -t {first} -e --decode both -Z -K |")).await, expected);
    let found = shop
        .text(&format!(r#"consume -t {first} -e --decode both --key a --grep "gift" -f %o:%s"#))
        .await;
    assert_eq!(found, format!("0:{FIRST}"));

    let dump = shop.text(&format!("consume -t {first} -e --decode both -J")).await;
    let line: Value = serde_json::from_str(dump.lines().next().unwrap())?;
    assert_eq!(
        (&line["decoded_key"], &line["decoded_payload"]["note"]),
        (&json!("a"), &json!("gift"))
    );
    shop.command(&format!("produce -t {copy} -J")).feed(&dump).await.text();
    let bytes = async |topic| {
        shop.command(&format!("consume -t {topic} -e -f %T%k%s%S")).run().await.bytes()
    };
    assert_eq!(bytes(copy).await, bytes(first).await);

    let elsewhere = Shop::new(kafka.bootstrap()).await;
    elsewhere.text(&format!("schemas register {moved}-key id.avsc")).await;
    elsewhere.text("schemas register orders order.avsc").await;
    let in_header = "-X value.schema.id.serializer=HeaderSchemaIdSerializer";
    let restore = format!("produce -t {moved} -J --encode both --subject orders {in_header}");
    assert_eq!(elsewhere.command(&restore).feed(&dump).await.stderr, "");
    assert_eq!(
        elsewhere.text(&format!("consume -t {moved} -e --decode both -Z -K |")).await,
        expected
    );
    Ok(())
}

#[deadline::test]
async fn a_line_that_does_not_match_is_named_with_its_field() {
    let (cluster, brokers) = cluster(1).await;
    let shop = Shop::new(&brokers).await;
    shop.command("produce -t t --encode value")
        .feed("{}")
        .await
        .assert_exit(1, &["subject `t-value`", "404"]);

    shop.text("schemas register t-value order.avsc").await;
    let exited = shop
        .command("produce -t t --encode value")
        .feed("{\"id\": 1}\n\n{\"id\": 2, \"note\": 3}\n{}")
        .await;
    exited.assert_exit(
        1,
        &["line 3", "field `note`: found 3, expected null or string", "1 record sent"],
    );
    assert_eq!(cluster.records("t", 0).len(), 1);
}

#[deadline::test]
async fn a_record_that_cannot_be_decoded_is_not_passed_over_unasked() {
    let (cluster, brokers) = cluster(1).await;
    let shop = Shop::new(&brokers).await;
    shop.text("schemas register t-value id.avsc").await;
    cluster.append(
        "t",
        0,
        [&b"\0\0\0\0\x01\x02a"[..], b"plain", b"\0\0\0\0\x01\x02b"].map(Record::new),
    );

    let exited = shop.command("consume -t t -e -G g --decode value").run().await;
    exited.assert_exit(1, &["the value of t[0] at offset 1", "--keep-going"]);
    assert_eq!(exited.stdout, b"\"a\"\n");

    let exited = shop.command("consume -t t -e -G g --decode value --keep-going").run().await;
    exited.assert_exit(0, &["warning: cannot decode the value of t[0] at offset 1"]);
    assert!(exited.stdout.ends_with(b"plain\n\"b\"\n"));

    let wrong = format!("consume -t t -e --keep-going --registry {}/wrong", shop.registry.url());
    shop.command(&wrong).run().await.assert_exit(1, &["is the URL right?"]);
    tidegate(&brokers, "consume -t t --decode value")
        .run()
        .await
        .assert_exit(2, &["--registry URL"]);
}

#[deadline::test]
async fn a_proto_file_serves_a_topic_without_a_registry() {
    let (cluster, brokers) = cluster(1).await;
    let shop = Shop::new(&brokers).await;
    let flags = "-t t --proto sale.proto --proto shop/cart.proto --message Sale";
    shop.command(&format!("produce {flags}")).feed(r#"{"cart": {"size": 3}}"#).await.text();
    assert_eq!(cluster.records("t", 0)[0].value().unwrap(), [10, 2, 8, 3]);
    assert_eq!(shop.text(&format!("consume -e {flags}")).await, "{\"cart\":{\"size\":3}}\n");
    shop.command("consume -t t --proto sale.proto")
        .run()
        .await
        .assert_exit(1, &["cart.proto", "--proto"]);
}

#[deadline::test]
async fn schemas_are_registered_listed_shown_and_checked() {
    let shop = Shop::new("").await;
    let json = async |arguments: &str| {
        serde_json::from_str::<Value>(&shop.text(&format!("schemas {arguments} --json")).await)
            .unwrap()
    };
    assert_eq!(
        shop.text("schemas register cart shop/cart.proto").await,
        "version 1 of cart, with id 1\n"
    );
    assert_eq!(
        shop.text("schemas check sale sale.proto -r cart.proto=cart@1").await,
        "compatible\n"
    );
    assert_eq!(
        json("register sale sale.proto -r cart.proto=cart").await,
        json!({"subject": "sale", "version": 1, "id": 2})
    );
    assert_eq!(json("list sal").await, json!([{"subject": "sale", "versions": [1]}]));
    assert_eq!(shop.text("schemas list").await.lines().count(), 3);
    assert_eq!(
        json("show sale").await["references"],
        json!([{"name": "cart.proto", "subject": "cart", "version": 1}])
    );
    assert_eq!(
        shop.text("schemas show --id 1").await,
        "syntax = \"proto3\"; message Cart { int32 size = 1; }\n"
    );

    shop.command("schemas check sale sale.proto")
        .run()
        .await
        .assert_exit(1, &["sale.proto", "'cart.proto' not found"]);
    shop.command("schemas show sale --version 2")
        .run()
        .await
        .assert_exit(1, &["Version 2 not found"]);
}

#[deadline::test]
async fn framed_records_on_a_terminal_get_one_hint() {
    let (cluster, brokers) = cluster(1).await;
    cluster.append("t", 0, [b"\0\0\0\0\x01\x02a"; 3].map(Record::new));
    let (mut user, device) = terminal();
    let mut command = tidegate(&brokers, "consume -t t -e");
    command.0.stdout(device.try_clone().unwrap());
    assert_eq!(command.run().await.stderr.matches("--decode").count(), 1);
    let mut shown = [0; 4];
    user.read_exact(&mut shown).unwrap();
    assert_eq!(&shown, br"\x00");

    assert_eq!(tidegate(&brokers, "consume -t t -e").run().await.stderr, "");
}

#[deadline::test]
async fn the_development_cluster_serves_a_registry() {
    let mut server = without_brokers("dev-cluster --port 0 --registry 0").spawn();
    let (_brokers, url) = (server.line().await, server.line().await);
    assert_eq!(
        without_brokers(&format!("schemas list --json --registry {url}")).run().await.text(),
        "[]\n"
    );
}
