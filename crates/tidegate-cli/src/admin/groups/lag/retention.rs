//! How long topics keep their records.

use std::collections::BTreeMap;

use tidegate::admin::{Admin, ConfigEntry, ConfigResource};

pub(super) struct Retention {
    pub(super) seconds: Option<u64>,
    pub(super) is_limited_by_size: bool,
}

pub(super) type Retentions = BTreeMap<String, Retention>;

/// Those of these topics that delete old records, and whose configs can be read.
pub(super) async fn fetch(admin: &Admin, topics: impl Iterator<Item = &str>) -> Retentions {
    let described = admin.describe_configs(topics.map(ConfigResource::topic)).await;
    let retentions = described.into_iter().filter_map(|(topic, configs)| {
        let configs = configs.ok()?;
        let value = |name| configs.get(name).and_then(ConfigEntry::value);
        // No limit is -1.
        let limit = |name| value(name)?.parse::<u64>().ok();
        let retention = Retention {
            seconds: limit("retention.ms").map(|ms| ms / 1000),
            is_limited_by_size: limit("retention.bytes").is_some(),
        };
        value("cleanup.policy")?.contains("delete").then(|| (topic.name().to_owned(), retention))
    });
    retentions.collect()
}
