//! The keys that were given, and what has become of each. A key that nobody asks for is foreign or unknown.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::value::Flaw;
use super::{Note, Origin, foreign, syntax};
use crate::config::security::Secret;
use crate::error::{Error, Result};

/// A file of another kind would have a problem on every line.
const MAX_PROBLEMS: usize = 50;

/// A key and its aliases.
pub(super) type Names = &'static [&'static str];

pub(super) struct Sheet {
    pub(super) origin: Option<Origin>,
    entries: Vec<Entry>,
    pub(super) asked: BTreeSet<&'static str>,
    /// What is wrong with keys that are absent.
    lacks: Vec<String>,
}

struct Entry {
    key: String,
    value: Secret,
    place: Place,
    fate: Fate,
}

#[derive(PartialEq)]
enum Fate {
    Unread,
    Applied,
    Noted(String),
    Rejected(Flaw),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Place {
    file: Option<Arc<str>>,
    pub(super) line: Option<usize>,
}

impl Sheet {
    pub(super) fn new(origin: Option<Origin>) -> Self {
        Self { origin, entries: Vec::new(), asked: BTreeSet::new(), lacks: Vec::new() }
    }

    pub(super) fn add_text(&mut self, text: &str, file: Option<&str>) {
        let file = file.map(Arc::from);
        for line in syntax::parse(text, self.origin) {
            self.add(&line.key, line.value, Place { file: file.clone(), line: Some(line.number) });
        }
    }

    pub(super) fn add(&mut self, key: &str, value: Result<Secret, Flaw>, place: Place) {
        let (value, fate) = match value {
            Ok(value) => (value, Fate::Unread),
            Err(flaw) => (Secret::default(), Fate::Rejected(flaw)),
        };
        self.entries.push(Entry { key: key.trim().to_ascii_lowercase(), value, place, fate });
    }

    /// The last value under any of these names. An empty one counts as absent.
    pub(super) fn get<T>(
        &mut self,
        names: Names,
        read: impl Fn(&str) -> Result<T, Flaw>,
    ) -> Option<T> {
        let value = self.get_even_empty(names, |value| {
            (!value.trim().is_empty()).then(|| read(value)).transpose()
        })?;
        if value.is_none() {
            self.note(names, "it is empty");
        }
        value
    }

    pub(super) fn get_even_empty<T>(
        &mut self,
        names: Names,
        read: impl Fn(&str) -> Result<T, Flaw>,
    ) -> Option<T> {
        self.asked.extend(names);
        let mut unread =
            self.entries.iter_mut().filter(|entry| entry.is(names) && entry.fate == Fate::Unread);
        let last = unread.next_back()?;
        unread.for_each(|earlier| {
            earlier.fate = Fate::Noted(format!("a later `{}` replaces it", last.key))
        });
        let (value, fate) = match read(last.value.expose()) {
            Ok(value) => (Some(value), Fate::Applied),
            Err(flaw) => (None, Fate::Rejected(flaw)),
        };
        last.fate = fate;
        value
    }

    /// Replaces `setting` if the key is given.
    pub(super) fn set<T>(
        &mut self,
        setting: &mut T,
        names: Names,
        read: impl Fn(&str) -> Result<T, Flaw>,
    ) {
        if let Some(value) = self.get(names, read) {
            *setting = value;
        }
    }

    /// Says that a key which was read has no effect after all.
    pub(super) fn note(&mut self, names: Names, reason: &str) {
        self.applied(names).for_each(|entry| entry.fate = Fate::Noted(reason.to_owned()));
    }

    /// Says that a key which was read is at odds with another.
    pub(super) fn reject(&mut self, names: Names, flaw: &str) {
        self.applied(names).for_each(|entry| entry.fate = Fate::Rejected(flaw.to_owned()));
    }

    /// Says that a key is needed. If it was given and rejected, enough has been said.
    pub(super) fn require<T>(&mut self, value: Option<T>, names: Names, by: &str) -> Option<T> {
        if value.is_none() && !self.is_rejected(names) {
            self.lacks.extend(
                names.first().map(|name| format!("`{name}` is missing, and {by} needs it")),
            );
        }
        value
    }

    pub(super) fn is_rejected(&self, names: Names) -> bool {
        self.entries.iter().any(|entry| entry.is(names) && matches!(entry.fate, Fate::Rejected(_)))
    }

    /// Notes every unread key that begins with `prefix`, and says whether there was one.
    pub(super) fn set_aside(&mut self, prefix: &str, reason: &str) -> bool {
        let entries = self
            .entries
            .iter_mut()
            .filter(|entry| entry.key.starts_with(prefix) && entry.fate == Fate::Unread);
        entries.map(|entry| entry.fate = Fate::Noted(reason.to_owned())).count() > 0
    }

    fn applied(&mut self, names: Names) -> impl Iterator<Item = &mut Entry> {
        self.entries.iter_mut().filter(move |entry| entry.is(names) && entry.fate == Fate::Applied)
    }

    /// The notes, or else every problem.
    pub(super) fn finish(self) -> Result<Vec<Note>> {
        let (mut notes, mut problems) = (Vec::new(), Vec::new());
        for Entry { key, value, place, fate } in self.entries {
            let name = unprefixed(&key);
            let fate = match (foreign::judge(name), fate) {
                (_, fate) if self.asked.contains(name) => fate,
                (None, _) => Fate::Unread,
                (Some(_), noted @ Fate::Noted(_)) => noted,
                (Some(Ok(reason)), _) => Fate::Noted(reason.to_owned()),
                (Some(Err(reason)), _) => Fate::Rejected(format!("is not supported: {reason}")),
            };
            match fate {
                Fate::Applied => {}
                Fate::Noted(reason) => notes.push(Note { place, key, reason }),
                _ if problems.len() > MAX_PROBLEMS => {}
                _ if problems.len() == MAX_PROBLEMS => problems.push("and more".to_owned()),
                Fate::Rejected(flaw) => problems.push(format!("{place}`{key}` {flaw}")),
                Fate::Unread => problems.push(format!(
                    "{place}{}",
                    foreign::unknown(&key, value.expose(), place.line.is_some(), &self.asked)
                )),
            }
        }
        problems.extend(self.lacks);
        match &problems[..] {
            [] => Ok(notes),
            [problem] => Err(Error::config(problem)),
            _ => Err(Error::config(format!(
                "the properties have problems:\n  {}",
                problems.join("\n  ")
            ))),
        }
    }
}

impl Entry {
    fn is(&self, names: Names) -> bool {
        names.contains(&unprefixed(&self.key))
    }
}

/// kcat takes the keys that librdkafka keeps for each topic with a prefix.
fn unprefixed(key: &str) -> &str {
    key.strip_prefix("topic.")
        .filter(|rest| !rest.starts_with("metadata.") && *rest != "blacklist")
        .unwrap_or(key)
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file}, line {line}: "),
            (None, Some(line)) => write!(f, "line {line}: "),
            (_, None) => Ok(()),
        }
    }
}
