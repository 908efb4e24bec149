use std::fs;
use std::path::Path;

use tidegate::properties::Properties;

use crate::{cluster, config, has_field, settings};

struct Row {
    owner: String,
    setting: String,
    default: String,
}

#[tokio::test(start_paused = true)]
async fn every_default_in_the_manual_is_the_real_one() {
    let cluster = cluster().await;
    let mut checked = 0;
    for Row { owner, setting, default } in rows() {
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
fn every_setter_is_in_the_manual() {
    let rows = rows();
    for (owner, file) in [
        ("Config", "config/mod.rs"),
        ("Producer", "producer/builder.rs"),
        ("Reader", "fetch/settings.rs"),
        ("Consumer", "consumer/builder.rs"),
    ] {
        let source = read(&format!("src/{file}"));
        let methods = source.split("pub fn ").skip(1).filter_map(|rest| rest.split_once('('));
        for (name, _) in
            methods.filter(|(_, parameters)| parameters.trim_start().starts_with("mut self"))
        {
            let name = name.split('<').next().unwrap();
            assert!(
                rows.iter().any(|row| row.owner == owner && row.setting == name),
                "docs/settings.md lacks {owner}'s `{name}`"
            );
        }
    }
}

fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for line in read("../../docs/settings.md").lines() {
        if let ["", owners, setting, default, _properties, ""] =
            line.split('|').map(str::trim).collect::<Vec<_>>()[..]
        {
            let row = |owner: &str| Row {
                owner: owner.into(),
                setting: setting.replace('`', ""),
                default: default.into(),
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
