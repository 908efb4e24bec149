//! Files that a release wrote, which every later one must open whole.

use serde_json::{Map, Value};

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
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../compat/samples/records.jsonl");
    let dump = std::fs::read_to_string(path).unwrap();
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
