//! Framed records of each format, under fixed schemas and under schemas that are themselves fuzzed.

#![no_main]

use std::sync::LazyLock;

use tidegate_schema::fuzzing::Parsed;
use tidegate_schema::{Result, Schema};

const AVRO: &str = include_str!("../seeds/schemas/every-type.avsc");
const PROTOBUF: &str = include_str!("../seeds/schemas/every-type.proto");

/// Without its first byte, which is this target's.
fn seed(text: &str) -> &str {
    &text[1..]
}

static SCHEMAS: LazyLock<[Parsed; 4]> = LazyLock::new(|| {
    let later = seed(AVRO).replace(r#""type": "int"}"#, r#""type": ["null", "double"]}"#);
    [
        Schema::avro(seed(AVRO)),
        Schema::avro(later),
        Schema::protobuf(seed(PROTOBUF)),
        Schema::json("{}"),
    ]
    .map(|schema| Parsed::new(&schema).unwrap())
});

// The first byte chooses what the rest is.
libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [avro, later_avro, protobuf, json] = &*SCHEMAS;
    match data {
        [b'a', body @ ..] => {
            let value = |json: String| serde_json::from_str::<serde_json::Value>(&json).unwrap();
            // Resolving to the same schema changes nothing.
            if let Ok(json) = avro.decode(Some(&[0; 5]), body) {
                match avro.resolve(avro, body) {
                    Ok(resolved) => assert_eq!(value(json), value(resolved)),
                    // Without the bytes that follow it, a datum may grow less.
                    Err(error) => assert!(error.to_string().contains("times its size"), "{error}"),
                }
            }
            check(avro.resolve(later_avro, body));
        }
        [b'p', body @ ..] => check(protobuf.decode(Some(&[0; 6]), body)),
        [b'A', rest @ ..] => with_own_schema(Schema::avro, rest),
        [b'P', rest @ ..] => with_own_schema(Schema::protobuf, rest),
        [length, rest @ ..] => {
            let (header, payload) =
                rest.split_at_checked(usize::from(*length) % 32).unwrap_or((&[], rest));
            for schema in [avro, protobuf, json] {
                check(schema.decode(Some(header).filter(|header| !header.is_empty()), payload));
            }
        }
        [] => {}
    }
});

/// The schema's text ends at a zero byte, and a body follows, or JSON to encode.
fn with_own_schema(schema: fn(String) -> Schema, data: &[u8]) {
    let (text, body) = data.split_at(data.iter().position(|byte| *byte == 0).unwrap_or(data.len()));
    let Ok(parsed) = Parsed::new(&schema(String::from_utf8_lossy(text).into())) else { return };
    let body = body.get(1..).unwrap_or_default();
    check(parsed.decode(Some(&[0; 6]), body));
    check(parsed.resolve(&SCHEMAS[0], body));
    if let Ok(json) = str::from_utf8(body) {
        check(parsed.encode(json).and_then(|datum| parsed.decode(Some(&[0; 5]), &datum)));
    }
}

fn check(outcome: Result<String>) {
    match &outcome {
        Ok(json) => {
            assert!(!json.contains('\n'));
            serde_json::from_str::<&serde_json::value::RawValue>(json).unwrap();
        }
        Err(error) => assert!(!error.is_passing() && error.to_string().len() < 1000, "{error}"),
    }
}
