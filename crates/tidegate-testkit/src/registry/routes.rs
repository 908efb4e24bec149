//! The calls of the REST API that serializers make.

use hyper::Method;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::store::{Refusal, Schema, Store};

pub(super) fn answer(
    store: &mut Store,
    method: &Method,
    path: &str,
    body: &[u8],
) -> Result<Value, Refusal> {
    let segments: Vec<_> = path
        .split('/')
        .filter(|it| !it.is_empty())
        .map(|it| percent_decode_str(it).decode_utf8_lossy())
        .collect();
    let segments: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
    match (method.as_str(), segments.as_slice()) {
        ("GET", ["subjects"]) => Ok(json!(store.subjects())),
        ("GET", ["subjects", subject, "versions"]) => Ok(json!(store.versions(subject)?)),
        ("GET", ["subjects", subject, "versions", version]) => store.version(subject, version),
        ("POST", ["subjects", subject]) => store.look_up(subject, &Schema::parse(body)?),
        ("POST", ["subjects", subject, "versions"]) => {
            store.register(subject, Schema::parse(body)?)
        }
        ("GET", ["schemas", "ids", id]) => store.by_id(id.parse().ok()),
        ("GET", ["schemas", "guids", guid]) => store.by_guid(guid),
        ("GET", ["schemas", "types"]) => Ok(json!(["AVRO", "JSON", "PROTOBUF"])),
        ("POST", ["compatibility", "subjects", _, "versions", ..]) => {
            Schema::parse(body).map(|_| json!({"is_compatible": true}))
        }
        ("GET", ["config"] | ["config", _]) => Ok(json!({"compatibilityLevel": "NONE"})),
        // Newer serializers ask for these before they name a subject for the topic.
        ("GET", ["associations", ..]) => Ok(json!([])),
        _ => Err(Refusal::new(404, "This test registry does not have that call")),
    }
}
