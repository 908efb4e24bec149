use serde_json::{Value, json};
use tidegate::Record;
use tidegate::properties::Properties;
use tidegate_schema::{ErrorKind, Framing, Registry, Schema, Subject, WriterSchema};

use crate::support::{
    Order, Reply, Scripted, URL, assert_fails, framed, in_memory, message, order_schema, record,
};

const ORDER: &Order = &Order { id: 7 };

#[deadline::test]
async fn each_strategy_names_its_subject() {
    let (_server, registry) = in_memory().await;
    let orders = registry.avro::<Order>(order_schema()).unwrap();
    for subject in
        [Subject::Topic, Subject::Record, Subject::TopicRecord, Subject::Named("a/b c?d#%".into())]
    {
        let orders = orders.clone().subject(subject);
        let _ = orders
            .encode_key(orders.encode(Record::to("t"), ORDER).await.unwrap(), ORDER)
            .await
            .unwrap();
    }
    assert_eq!(
        registry.subjects().await.unwrap(),
        ["a/b c?d#%", "shop.Order", "t-key", "t-shop.Order", "t-value"]
    );

    let untitled = registry.json::<Order>(Schema::json("{}")).unwrap().subject(Subject::Record);
    assert_fails(untitled.encode(Record::to("t"), ORDER).await, ErrorKind::Config, "`title`");
}

#[deadline::test]
async fn a_schema_is_looked_up_or_the_latest_used_without_registering() {
    let (_server, registry) = in_memory().await;
    let with = |choice| registry.avro::<Order>(order_schema()).unwrap().writer_schema(choice);
    let refused = with(WriterSchema::LookUp).encode(Record::to("t"), ORDER).await;
    assert_fails(refused, ErrorKind::NotFound, "subject `t-value`");
    assert!(registry.subjects().await.unwrap().is_empty());

    let wider = record(
        "shop.Order",
        json!([{"name": "id", "type": "long"}, {"name": "n", "type": "int", "default": 1}]),
    );
    for schema in [order_schema(), wider.clone(), order_schema()] {
        registry.register("t-value", &schema).await.unwrap();
    }
    assert_eq!(registry.versions("t-value").await.unwrap(), [1, 2]);
    assert_eq!(registry.version("t-value", None).await.unwrap().schema().text(), wider.text());
    for (choice, value) in [
        (WriterSchema::LookUp, &[0, 0, 0, 0, 1, 14][..]),
        (WriterSchema::Latest, &[0, 0, 0, 0, 2, 14, 2]),
        (WriterSchema::Id(1), &[0, 0, 0, 0, 1, 14]),
    ] {
        assert_eq!(
            with(choice).encode(Record::to("t"), ORDER).await.unwrap().get_value().unwrap(),
            value
        );
    }
}

#[deadline::test]
async fn properties_choose_for_keys_and_values_apart() {
    let (server, _) = in_memory().await;
    let text = format!(
        "spring.kafka.properties.schema.registry.url={URL}/\n\
         value.subject.name.strategy=io.confluent.kafka.serializers.subject.TopicRecordNameStrategy\n\
         key.schema.id.serializer=io.confluent.kafka.serializers.schema.id.HeaderSchemaIdSerializer\n"
    );
    let from = |properties: Properties| Registry::from_properties(&properties.load().unwrap());
    let registry =
        from(Properties::new().text(&text)).unwrap().dialer(server.dialer()).build().unwrap();
    let orders = registry.avro::<Order>(order_schema()).unwrap();
    let sent = orders
        .encode_key(orders.encode(Record::to("t"), ORDER).await.unwrap(), ORDER)
        .await
        .unwrap();
    assert_eq!((sent.get_key().unwrap().len(), sent.get_value().unwrap().len()), (1, 6));
    assert_eq!(registry.subjects().await.unwrap(), ["t-key", "t-shop.Order"]);

    let no_registering =
        from(Properties::new().text(text).set("auto.register.schemas", "False")).unwrap();
    let orders = no_registering
        .dialer(server.dialer())
        .build()
        .unwrap()
        .avro::<Order>(order_schema())
        .unwrap();
    assert_fails(orders.encode(Record::to("u"), ORDER).await, ErrorKind::NotFound, "u-shop.Order");

    let custom = from(Properties::new().set("key.subject.name.strategy", "com.example.Own"));
    assert_fails(
        custom,
        ErrorKind::Config,
        "`key.subject.name.strategy` must be one of TopicNameStrategy",
    );
}

/// A registry that gives every schema these rules, as one with default rules for a subject does.
fn with_rules(rules: Value) -> Registry {
    let stored = json!({"id": 1, "version": 1, "schema": order_schema().text()});
    let mut by_id = stored.clone();
    by_id["ruleSet"] = rules;
    let reply =
        move |line: &str| if line.contains("/ids/") { by_id.clone() } else { stored.clone() };
    Scripted::new(move |request| Reply::Json(200, reply(&request.line))).registry()
}

#[deadline::test]
async fn a_schema_with_rules_is_refused_for_writing() {
    let rule = json!({"name": "hide", "type": "ENCRYPT", "mode": "WRITEREAD"});
    let read = message(framed(1, &[14])).await;

    let orders = with_rules(json!({"domainRules": [rule]})).avro::<Order>(order_schema()).unwrap();
    for choice in
        [WriterSchema::Register, WriterSchema::LookUp, WriterSchema::Latest, WriterSchema::Id(1)]
    {
        let refused = orders.clone().writer_schema(choice).encode(Record::to("t"), ORDER).await;
        assert_fails(refused, ErrorKind::Unsupported, "the rule `hide` (ENCRYPT)");
    }
    assert_eq!(orders.decode(&read).await.unwrap().as_ref(), Some(ORDER));

    let whole_body = with_rules(json!({"encodingRules": [rule]})).dynamic();
    assert_fails(whole_body.decode(&read).await, ErrorKind::Unsupported, "`hide`");

    let harmless =
        json!({"domainRules": [{"name": "a", "disabled": true}, {"name": "b", "mode": "READ"}]});
    let orders = with_rules(harmless).avro::<Order>(order_schema()).unwrap();
    assert!(orders.encode(Record::to("t"), ORDER).await.is_ok());
    let without_guid = orders.framing(Framing::Header).encode(Record::to("t"), ORDER).await;
    assert_fails(without_guid, ErrorKind::Unsupported, "no GUID");
}

#[deadline::test]
async fn an_id_is_looked_for_in_the_context_of_its_topic_and_then_without() {
    let server = Scripted::new(|request| match &*request.line {
        "GET /schemas/ids/1?subject=t-value" => Reply::Json(
            200,
            json!({
                "subject": ":.eu:t-value",
                "schema": r#""shop.Order""#,
                "references": [{"name": "shop.Order", "subject": "order", "version": 3}],
            }),
        ),
        "GET /subjects/%3A.eu%3Aorder/versions/3?deleted=true" => {
            Reply::Json(200, json!({"id": 9, "version": 3, "schema": order_schema().text()}))
        }
        "GET /schemas/ids/1" => Reply::schema(&Schema::avro("\"int\"")),
        _ => Reply::no_schema(),
    });
    let read = message(framed(1, &[14]).key([0, 0, 0, 0, 1, 14])).await;
    let codec = server.registry().dynamic();
    assert_eq!(codec.decode(&read).await.unwrap().unwrap(), r#"{"id":7}"#);
    assert_eq!(codec.decode_key(&read).await.unwrap().unwrap(), "7");
}

#[deadline::test]
async fn the_registrys_reasons_against_a_schema_are_given() {
    let server = Scripted::new(|request| match request.line.split(['/', '?']).nth(1) {
        Some("compatibility") => {
            Reply::Json(200, json!({"is_compatible": false, "messages": ["no default"]}))
        }
        _ if request.line.contains("/versions") => {
            Reply::Json(409, json!({"error_code": 409, "message": "no default"}))
        }
        _ => Reply::no_schema(),
    });
    let registry = server.registry();
    assert_eq!(registry.check("s", &order_schema()).await.unwrap(), ["no default"]);
    assert_fails(
        registry.register("s", &order_schema()).await,
        ErrorKind::Incompatible,
        "(no default)",
    );
    assert_fails(registry.check("s", &Schema::avro("{}")).await, ErrorKind::InvalidSchema, "AVRO");
}
