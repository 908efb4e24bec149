//! Measuring groups, round after round.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use tidegate::admin::{Admin, GroupType};
use tidegate::{Client, Start};

use super::oldest::Timestamps;
use super::rates::{History, WINDOW};
use super::view::{Group, Partition};
use super::{causes, retention};
use crate::admin::report::Failures;
use crate::admin::units;
use crate::open_transactions::offsets_between;

/// The lag is known by then. What explains it is left out if it takes longer, or is refused.
const DETAIL_TIMEOUT: Duration = Duration::from_secs(3);

/// Which unread records are fetched, to learn their age.
#[derive(Clone, Copy)]
pub(in crate::admin) enum Detail<'a> {
    Offsets,
    /// Those that will stay the oldest, so that one fetch is enough, and those of this group.
    Stalled(Option<&'a str>),
    All,
}

pub(in crate::admin) struct Monitor {
    admin: Admin,
    groups: Vec<String>,
    topics: Vec<String>,
    histories: BTreeMap<String, History>,
    timestamps: Timestamps,
}

impl Monitor {
    /// An empty list of groups or topics stands for all.
    pub(in crate::admin) async fn new(
        client: &Client,
        admin: Admin,
        groups: Vec<String>,
        topics: Vec<String>,
    ) -> Result<Self> {
        // A misspelt topic would look like one that no group lags in.
        admin.describe_topics(&topics).await.all()?;
        let timestamps = Timestamps::new(client.clone());
        Ok(Self { admin, groups, topics, histories: BTreeMap::new(), timestamps })
    }

    /// Like [`measure`](Self::measure), but after a failure it keeps the groups that it has seen.
    /// Left out, they would look like groups with nothing to worry about.
    pub(in crate::admin) async fn measure_again(
        &mut self,
        detail: Detail<'_>,
    ) -> (Vec<Group>, Result<()>) {
        let (mut groups, outcome) = match self.measure(detail).await {
            Ok((groups, failures)) => (groups, failures.into_result()),
            Err(error) => (Vec::new(), Err(error)),
        };
        let measured = BTreeSet::from_iter(groups.iter().map(|group| group.group.clone()));
        if outcome.is_ok() {
            self.histories.retain(|name, _| measured.contains(name));
        }
        let missing = self.histories.keys().filter(|name| !measured.contains(*name));
        groups.extend(missing.cloned().map(Group::unknown));
        (groups, outcome)
    }

    pub(super) async fn measure(&mut self, detail: Detail<'_>) -> Result<(Vec<Group>, Failures)> {
        let mut failures = Failures::default();
        let mut groups = Vec::new();
        for (name, lag) in failures.successes(self.admin.lag(self.names().await?).await) {
            let Some(mut group) = Group::new(&lag, &self.topics, &mut failures) else {
                ensure!(
                    self.groups.is_empty(),
                    "group `{name}` does not read {}",
                    self.topics.join(" or ")
                );
                continue;
            };
            self.histories.entry(name).or_default().add(&mut group, Instant::now());
            groups.push(group);
        }

        let admin = self.admin.clone().timeout(DETAIL_TIMEOUT);
        if !matches!(detail, Detail::Stalled(_)) {
            estimate_write_rates(&admin, &mut groups).await;
        }
        self.add_ages(&mut groups, detail).await;
        let unread = rows(&mut groups).filter(|row| row.has_unread());
        let retentions = retention::fetch(&admin, unread.map(|row| row.name.topic())).await;
        for group in &mut groups {
            group.causes = causes::find(group, &retentions);
        }
        Ok((groups, failures))
    }

    async fn names(&self) -> Result<Vec<String>> {
        if !self.groups.is_empty() {
            return Ok(self.groups.clone());
        }
        let all = self.admin.list_groups().await?;
        let consumers = all.iter().filter(|group| {
            !matches!(group.group_type(), GroupType::Share | GroupType::Streams)
                && matches!(group.protocol_type(), "consumer" | "")
        });
        Ok(consumers.map(|group| group.id().to_owned()).collect())
    }

    async fn add_ages(&mut self, groups: &mut [Group], detail: Detail<'_>) {
        let mut wanted = BTreeSet::new();
        for group in &*groups {
            let rows = group.partitions.iter().filter(|row| match detail {
                Detail::Offsets => false,
                Detail::Stalled(chosen) => {
                    chosen == Some(&group.group) || group.is_abandoned() || row.is_stalled()
                }
                Detail::All => true,
            });
            wanted.extend(rows.filter_map(Partition::first_unread));
        }
        self.timestamps.fetch(wanted, DETAIL_TIMEOUT).await;
        for group in groups {
            for row in &mut group.partitions {
                let timestamp = row.first_unread().and_then(|at| self.timestamps.get(&at));
                row.oldest_unread_seconds = timestamp.map(units::seconds_since);
            }
            // A partition whose age is unknown may well be the oldest.
            let unread = group.partitions.iter().filter(|row| row.has_unread());
            let ages: Option<Vec<_>> = unread.map(|row| row.oldest_unread_seconds).collect();
            group.oldest_unread_seconds =
                ages.filter(|_| group.is_whole).and_then(|ages| ages.into_iter().max());
        }
    }
}

fn rows(groups: &mut [Group]) -> impl Iterator<Item = &mut Partition> {
    groups.iter_mut().flat_map(|group| &mut group.partitions)
}

/// Without an earlier round to compare with, the records' timestamps tell how many came lately.
async fn estimate_write_rates(admin: &Admin, groups: &mut [Group]) {
    let since = Start::Time(Timestamp::now().as_millisecond() - WINDOW.as_millis() as i64);
    let mut unknown = Vec::from_iter(rows(groups).filter(|row| row.written_per_second.is_none()));
    let firsts = admin.list_offsets(unknown.iter().map(|row| (row.name.clone(), since))).await;
    let firsts = BTreeMap::from_iter(Failures::default().successes(firsts));
    for row in &mut unknown {
        let count =
            firsts.get(&row.name).map(|first| offsets_between(first.offset(), row.end_offset));
        row.written_per_second = count.map(|count| count as f64 / WINDOW.as_secs_f64());
    }
}
