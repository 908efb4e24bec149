//! A command's findings, as text or as JSON, and the items that it failed on.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use anyhow::{Result, bail};
use clap::Args;
use serde::Serialize;

use super::table::{Row, Table, escaped};
use crate::output;

#[derive(Clone, Copy, Debug, Args)]
pub(crate) struct OutputFormat {
    /// Print JSON, on one line
    #[arg(long, global = true)]
    pub(super) json: bool,
}

impl OutputFormat {
    /// `text` is given the same value that JSON would show, so that the two cannot disagree.
    pub(super) fn print<T: Serialize, D: Display>(
        self,
        value: &T,
        text: impl FnOnce(&T) -> D,
    ) -> Result<()> {
        if self.json {
            return output::line(serde_json::to_string(value)?);
        }
        let text = text(value).to_string();
        if text.is_empty() { Ok(()) } else { output::line(text) }
    }

    /// A JSON array, or a table.
    pub(super) fn print_rows<R: Row<N>, const N: usize>(self, rows: &[R]) -> Result<()> {
        self.print(&rows, |rows| Table::of(rows))
    }

    /// A JSON array, or a paragraph for each item.
    pub(super) fn print_each<T: Serialize + Display>(self, items: Vec<T>) -> Result<()> {
        self.print(&items, |items| items.iter().map(T::to_string).collect::<Vec<_>>().join("\n\n"))
    }

    /// Lists the items that a change succeeded for, and fails if there are others. In JSON each is
    /// an object with its name in `field`, which leaves room for more fields.
    pub(super) fn print_changes(
        self,
        done: &str,
        field: &str,
        outcomes: impl IntoIterator<Item = (String, tidegate::Result<()>)>,
    ) -> Result<()> {
        let mut failures = Failures::default();
        let item = |(name, ())| BTreeMap::from([(field, name)]);
        let items: Vec<_> = failures.successes(outcomes).map(item).collect();
        let printed = self.print(&items, |items| {
            let line = |item: &BTreeMap<&str, String>| format!("{done} {}", escaped(&item[field]));
            items.iter().map(line).collect::<Vec<_>>().join("\n")
        });
        failures.into_result().and(printed)
    }
}

/// The errors of single items, kept until the other items have been printed.
#[derive(Debug, Default)]
#[must_use]
pub(super) struct Failures(Vec<tidegate::Error>);

impl Failures {
    /// Keeps the errors, and gives the rest.
    pub(super) fn successes<K, V>(
        &mut self,
        outcomes: impl IntoIterator<Item = (K, tidegate::Result<V>)>,
    ) -> std::vec::IntoIter<(K, V)> {
        let succeeded =
            outcomes.into_iter().filter_map(|(key, outcome)| Some((key, self.success(outcome)?)));
        succeeded.collect::<Vec<_>>().into_iter()
    }

    /// Keeps the errors, and gives the keys of the rest.
    pub(super) fn succeeded<K: Ord, V>(
        &mut self,
        outcomes: impl IntoIterator<Item = (K, tidegate::Result<V>)>,
    ) -> BTreeSet<K> {
        self.successes(outcomes).map(|(key, _)| key).collect()
    }

    pub(super) fn success<V>(&mut self, outcome: tidegate::Result<V>) -> Option<V> {
        outcome.map_err(|error| self.0.push(error)).ok()
    }

    /// This goes before an error in printing, since a closed pipe counts as success.
    pub(super) fn into_result(self) -> Result<()> {
        match self.0.as_slice() {
            [] => Ok(()),
            [only] => bail!("{}", escaped(only)),
            all => bail!(
                "{} items failed:{}",
                all.len(),
                all.iter().map(|e| format!("\n  {}", escaped(e))).collect::<String>()
            ),
        }
    }
}

/// Serializes a partition as the fields `topic` and `partition`, for a flattened field.
pub(super) mod partition_fields {
    use serde::ser::{SerializeMap, Serializer};
    use tidegate::TopicPartition;

    pub(in crate::admin) fn serialize<S: Serializer>(
        name: &TopicPartition,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_map(Some(2))?;
        fields.serialize_entry("topic", name.topic())?;
        fields.serialize_entry("partition", &name.partition())?;
        fields.end()
    }
}
