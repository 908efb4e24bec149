use std::fs;
use std::path::Path;

use tidegate::properties::Properties;

use crate::{cluster, config, has_field, settings};

struct Row {
    owner: String,
    setting: String,
    default: String,
    properties: Vec<String>,
}

#[deadline::test(start_paused = true)]
async fn every_default_in_the_manual_is_the_real_one() {
    let cluster = cluster().await;
    let mut checked = 0;
    for Row { owner, setting, default, .. } in rows() {
        let Some(debug) = settings(&owner, config(&cluster, Properties::new())).await else {
            continue;
        };
        let Some(field) = field(&setting, &default) else { continue };
        assert!(has_field(&debug, &field), "{owner} has no `{field}`: {debug}");
        checked += 1;
    }
    assert!(checked > 50, "only {checked} rows were understood");
}

#[test]
fn every_setter_is_in_the_manual_and_can_be_found_by_itsproperties() {
    let rows = rows();
    for (owner, file) in [
        ("Config", "client.rs"),
        ("Producer", "producer.rs"),
        ("Transactional", "transaction.rs"),
        ("Reader", "fetch.rs"),
        ("Consumer", "group.rs"),
        ("Consumer", "consumer.rs"),
    ] {
        let source = read(&format!("src/config/{file}"));
        let setters = setters(&source);
        assert!(!setters.is_empty(), "found no setter in {file}");
        for (name, declaration) in setters {
            let Some(row) = rows.iter().find(|row| row.owner == owner && row.setting == name)
            else {
                panic!("docs/settings.md lacks {owner}'s `{name}`");
            };
            for property in row.properties.iter().filter(|&property| property != name) {
                let alias = format!("alias = \"{property}\"");
                assert!(declaration.contains(&alias), "{owner}'s `{name}` lacks {alias}");
            }
        }
    }
}

/// The name and the text of each setter: an entry of a `macro` block, or a method that takes `mut self`.
fn setters(source: &str) -> Vec<(&str, &str)> {
    let (_fields, source) = source.split_once("\n    macro ").unwrap();
    let mut setters = Vec::new();
    for paragraph in source.split("\n\n").flat_map(|text| text.split("} and {")) {
        let after_doc =
            paragraph.lines().map(str::trim).skip_while(|line| !line.starts_with("///"));
        let mut code = after_doc.filter(|line| !line.starts_with(['/', '#']));
        let Some(line) = code.next() else { continue };
        let name = match line.strip_prefix("pub fn ") {
            Some(method) if method.contains("(mut self") => method.split(['(', '<']).next(),
            None if line.contains(" = ") => line.split(':').next(),
            _ => None,
        };
        setters.extend(name.map(|name| (name, paragraph)));
    }
    setters
}

fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for line in read("../../docs/settings.md").lines() {
        if let ["", owners, setting, default, properties, ""] =
            line.split('|').map(str::trim).collect::<Vec<_>>()[..]
        {
            let row = |owner: &str| Row {
                owner: owner.into(),
                setting: setting.replace('`', ""),
                default: default.into(),
                properties: properties.split('`').skip(1).step_by(2).map(Into::into).collect(),
            };
            rows.extend(owners.split(", ").map(row));
        }
    }
    rows
}

/// A default as `Debug` shows it, unless the test itself has to set it or another checks it by its effect.
fn field(setting: &str, default: &str) -> Option<String> {
    let (low, high) =
        default.split_once(" to ").map(|(low, high)| (value(low), value(high))).unwrap_or_default();
    Some(match (setting, default) {
        ("bootstrap" | "dialer", _) | ("partitioner", "Murmur2") => return None,
        ("retry_backoff", _) => format!("backoff: Backoff {{ min: {low}, max: {high} }}"),
        ("watermarks", _) => format!("low_watermark: {low}, high_watermark: {high}"),
        ("assignor", "unset") => "assignors: []".into(),
        ("runtime" | "io_threads", "the caller's") => "threads: Callers".into(),
        _ => format!("{setting}: {}", value(default)),
    })
}

fn value(text: &str) -> String {
    match text.strip_suffix(" MiB").and_then(|mebibytes| mebibytes.parse::<usize>().ok()) {
        Some(mebibytes) => (mebibytes << 20).to_string(),
        None if text.starts_with("unset") => "None".into(),
        None => text.replace([' ', ','], ""),
    }
}

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}
