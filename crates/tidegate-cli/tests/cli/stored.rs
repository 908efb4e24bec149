//! Files that a release wrote, which every later one must open whole.

use std::mem::discriminant;

use serde_json::{Map, Value};
use tidegate_testkit::{Cluster, SchemaRegistry};

use crate::cluster;
use crate::support::tidegate;

fn objects(lines: &str) -> Vec<Map<String, Value>> {
    let mut objects =
        Vec::<Map<_, _>>::from_iter(lines.lines().map(|line| serde_json::from_str(line).unwrap()));
    objects.sort_by_key(|object| (object["partition"].as_i64(), object["offset"].as_i64()));
    objects
}

#[deadline::test]
async fn a_dump_of_the_first_release_is_restored_and_printed_with_every_field() {
    let dump = sample("records.jsonl");
    let (cluster, brokers) = cluster(2).await;
    tidegate(&brokers, "produce -t t -J --keep-partitions").feed(&dump).await.text();
    let binary = &cluster.records("t", 1)[0];
    assert_eq!((binary.key(), binary.value()), (Some(&[0, 128][..]), Some(&[255, 254, 253][..])));

    let stored = objects(&dump);
    let mut printed = objects(&tidegate(&brokers, "consume -t t -J -e").run().await.text());
    // A later release may add fields.
    for object in &mut printed {
        object.retain(|name, _| stored[0].contains_key(name));
    }
    assert_eq!(printed, stored);
}

fn sample(name: &str) -> String {
    std::fs::read_to_string(harness::workspace().join("compat/samples").join(name)).unwrap()
}

#[deadline::test]
async fn a_dump_with_decoded_fields_is_restored_as_the_bytes_that_were_read() {
    let (cluster, brokers) = cluster(1).await;
    tidegate(&brokers, "produce -t t -J").feed(sample("decoded-records.jsonl")).await.text();
    let [record] = &cluster.records("t", 0)[..] else { panic!("not one record") };
    assert_eq!(record.value(), Some(&b"\0\0\0\0\x01\x0e\x06tea"[..]));
}

/// The commands run in their order, on a cluster that begins empty.
#[deadline::test]
async fn every_field_of_the_sample_output_is_printed_with_its_type() {
    let cluster = Cluster::builder().start().await.unwrap();
    let registry = SchemaRegistry::start(0).await.unwrap();
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("long.avsc"), r#""long""#).unwrap();
    for line in sample("json-output.jsonl").lines() {
        let (arguments, stored): (String, Value) = serde_json::from_str(line).unwrap();
        let mut command = tidegate(&cluster.bootstrap(), &format!("{arguments} --json"));
        command.0.current_dir(&directory).env("TIDEGATE_REGISTRY", registry.url());
        let printed = serde_json::from_str(&command.run().await.text()).unwrap();
        assert_has_shape(&printed, &stored, &arguments);
    }
}

/// A null in the sample may be anything, and a later release may add fields.
fn assert_has_shape(printed: &Value, stored: &Value, place: &str) {
    let assert_has = |part: Option<&Value>, stored, place: String| {
        assert_has_shape(part.unwrap_or_else(|| panic!("{place} is missing")), stored, &place);
    };
    match stored {
        Value::Null => {}
        Value::Object(fields) => {
            for (name, field) in fields {
                assert_has(printed.get(name), field, format!("{place}/{name}"));
            }
        }
        Value::Array(items) if !items.is_empty() => {
            assert_has(printed.get(0), &items[0], format!("{place}/0"));
        }
        _ => assert_eq!(discriminant(printed), discriminant(stored), "{place} is {printed}"),
    }
}
