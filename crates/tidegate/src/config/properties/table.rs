//! The keys that were given, and what has become of each. A key that is never read is unapplied or unknown.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::unapplied::Unapplied;
use super::value::Problem;
use super::{Note, Origin, spring, syntax, unapplied};
use crate::config::security::Secret;
use crate::error::{Error, Result};

/// A file of another kind would have a problem on every line.
const MAX_PROBLEMS: usize = 50;

/// A key and its aliases.
pub(super) type Names = &'static [&'static str];

pub(super) struct PropertyTable {
    pub(super) origin: Option<Origin>,
    entries: Vec<Entry>,
    /// Every key that has been looked for, and so every key that Tidegate applies.
    pub(super) known: BTreeSet<&'static str>,
    /// A message for each key that is needed and absent.
    missing: Vec<String>,
}

struct Entry {
    /// As it was given, in lower case.
    key: String,
    /// The key without the prefix or the spelling of kcat or Spring.
    name: String,
    spring_form: Option<spring::Form>,
    value: Secret,
    location: Location,
    status: Status,
}

#[derive(PartialEq)]
enum Status {
    Unread,
    Applied,
    Noted(String),
    Rejected(Problem),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Location {
    file: Option<Arc<str>>,
    pub(super) line: Option<usize>,
}

impl PropertyTable {
    pub(super) fn new(origin: Option<Origin>) -> Self {
        Self { origin, entries: Vec::new(), known: BTreeSet::new(), missing: Vec::new() }
    }

    pub(super) fn add_text(&mut self, text: &str, file: Option<&str>) {
        let file = file.map(Arc::from);
        for line in syntax::parse(text, self.origin) {
            self.add(
                &line.key,
                line.value,
                Location { file: file.clone(), line: Some(line.number) },
            );
        }
    }

    pub(super) fn add(&mut self, key: &str, value: Result<Secret, Problem>, location: Location) {
        let (value, status) = match value {
            Ok(value) => (value, Status::Unread),
            Err(problem) => (Secret::default(), Status::Rejected(problem)),
        };
        let key = key.trim().to_ascii_lowercase();
        let (name, spring_form) = match spring::translate(&key) {
            Some((name, form)) => (name.to_owned(), Some(form)),
            None => (unprefixed(&key).to_owned(), None),
        };
        self.entries.push(Entry { key, name, spring_form, value, location, status });
    }

    /// The last value under any of these names. An empty one counts as absent.
    pub(super) fn get<T>(
        &mut self,
        names: Names,
        parse: impl Fn(&str) -> Result<T, Problem>,
    ) -> Option<T> {
        let value = self.get_even_empty(names, |value| {
            if value.trim().is_empty() { Ok(None) } else { parse(value).map(Some) }
        })?;
        if value.is_none() {
            self.note(names, "it is empty");
        }
        value
    }

    pub(super) fn get_even_empty<T>(
        &mut self,
        names: Names,
        parse: impl Fn(&str) -> Result<T, Problem>,
    ) -> Option<T> {
        self.known.extend(names);
        let mut unread = self
            .entries
            .iter_mut()
            .filter(|entry| entry.is(names) && entry.status == Status::Unread);
        let last = unread.next_back()?;
        let mut conflict = None;
        for earlier in unread {
            if last.conflicts_with(earlier) {
                conflict = Some(format!("differs from `{}`; keep one", earlier.key));
            }
            earlier.status = Status::Noted(format!("a later `{}` replaces it", last.key));
        }
        let parsed = match (conflict, last.spring_form) {
            (Some(conflict), _) => Err(conflict),
            (None, Some(form)) => {
                form.convert(last.value.expose()).and_then(|it| parse(it.expose()))
            }
            (None, None) => parse(last.value.expose()),
        };
        match parsed {
            Ok(value) => {
                last.status = Status::Applied;
                Some(value)
            }
            Err(problem) => {
                let hint = if is_quoted(last.value.expose()) { "; remove the quotes" } else { "" };
                last.status = Status::Rejected(problem + hint);
                None
            }
        }
    }

    /// Replaces `setting` if the key is given.
    pub(super) fn set<T>(
        &mut self,
        setting: &mut T,
        names: Names,
        parse: impl Fn(&str) -> Result<T, Problem>,
    ) {
        if let Some(value) = self.get(names, parse) {
            *setting = value;
        }
    }

    /// Says that a key which was read has no effect after all.
    pub(super) fn note(&mut self, names: Names, reason: &str) {
        for entry in self.applied(names) {
            entry.status = Status::Noted(reason.to_owned());
        }
    }

    /// Passes over each of these keys that has this value, so that it replaces no earlier one.
    pub(super) fn note_value(&mut self, names: Names, value: &str, reason: &str) {
        for entry in &mut self.entries {
            if entry.is(names) && entry.value.expose().trim().eq_ignore_ascii_case(value) {
                entry.status = Status::Noted(reason.to_owned());
            }
        }
    }

    /// Says that a key which was read is at odds with another.
    pub(super) fn reject(&mut self, names: Names, problem: &str) {
        for entry in self.applied(names) {
            entry.status = Status::Rejected(problem.to_owned());
        }
    }

    /// Reports the key as missing if there is no `value`, unless it was given and rejected.
    pub(super) fn require<T>(&mut self, value: Option<T>, names: Names, by: &str) -> Option<T> {
        if value.is_none()
            && !self.is_rejected(names)
            && let Some(name) = names.first()
        {
            self.missing.push(format!("`{name}` is missing, and {by} needs it"));
        }
        value
    }

    pub(super) fn is_rejected(&self, names: Names) -> bool {
        self.entries
            .iter()
            .any(|entry| entry.is(names) && matches!(entry.status, Status::Rejected(_)))
    }

    /// Notes every unread key that begins with `prefix`, and says whether there was one.
    pub(super) fn note_all_with_prefix(&mut self, prefix: &str, reason: &str) -> bool {
        let mut found = false;
        for entry in &mut self.entries {
            if entry.name.starts_with(prefix) && entry.status == Status::Unread {
                entry.status = Status::Noted(reason.to_owned());
                found = true;
            }
        }
        found
    }

    /// The first key that is meant for another program and says, or may say, which security protocol to use.
    pub(super) fn foreign_protocol_key(&self) -> Option<String> {
        let found = self.entries.iter().find(|Entry { name, value, .. }| {
            let names_protocol = name.ends_with(".security.protocol")
                && !value.expose().trim().eq_ignore_ascii_case("PLAINTEXT");
            names_protocol || name.starts_with("spring.config.import")
        });
        found.map(|entry| entry.key.escape_debug().to_string())
    }

    /// The names and values of the keys that have not been looked for.
    pub(super) fn unapplied(&self) -> impl Iterator<Item = (&str, &Secret)> {
        let entries = self.entries.iter().filter(|entry| !self.known.contains(&*entry.name));
        entries.map(|entry| (&*entry.name, &entry.value))
    }

    fn applied(&mut self, names: Names) -> impl Iterator<Item = &mut Entry> {
        self.entries
            .iter_mut()
            .filter(move |entry| entry.is(names) && entry.status == Status::Applied)
    }

    /// The notes, or else every problem.
    pub(super) fn finish(self) -> Result<Vec<Note>> {
        let mut notes = Vec::new();
        let mut problems = Vec::new();
        for Entry { key, name, spring_form, value, location, status } in self.entries {
            let status = match (unapplied::classify(&name, value.expose()), status) {
                (_, status) if self.known.contains(&*name) => status,
                (None, _) => Status::Unread,
                (Some(_), noted @ Status::Noted(_)) => noted,
                (Some(Unapplied::Ignored(reason)), _) => Status::Noted(reason.to_owned()),
                (Some(Unapplied::Unsupported(reason)), _) => {
                    Status::Rejected(format!("is not supported: {reason}"))
                }
            };
            match status {
                Status::Applied => {}
                Status::Noted(reason) => notes.push(Note { location, key, reason }),
                _ if problems.len() > MAX_PROBLEMS => {}
                _ if problems.len() == MAX_PROBLEMS => problems.push("and more".to_owned()),
                Status::Rejected(problem) => problems.push(format!("{location}`{key}` {problem}")),
                Status::Unread => {
                    let is_line = location.line.is_some();
                    let shown = if spring_form.is_some() { &name } else { &key };
                    let problem = unapplied::unknown(shown, value.expose(), is_line, &self.known);
                    problems.push(format!("{location}{problem}"));
                }
            }
        }
        problems.extend(self.missing);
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
        names.contains(&&*self.name)
    }

    /// Only a Spring key can conflict, so that a plain one can always replace what a file says.
    fn conflicts_with(&self, earlier: &Self) -> bool {
        self.spring_form.is_some()
            && spring::must_agree(&self.name)
            && self.key != earlier.key
            && self.value != earlier.value
    }
}

/// Quotes are part of a value, where a shell or YAML would drop them.
fn is_quoted(value: &str) -> bool {
    matches!(value.trim().as_bytes(), [b'"', .., b'"'] | [b'\'', .., b'\''])
}

/// kcat takes the keys that librdkafka keeps for each topic with a prefix. One of them is not the client's key of
/// the same name.
fn unprefixed(key: &str) -> &str {
    key.strip_prefix("topic.")
        .filter(|rest| {
            !rest.starts_with("metadata.")
                && !["blacklist", "auto.commit.interval.ms"].contains(rest)
        })
        .unwrap_or(key)
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file}, line {line}: "),
            (None, Some(line)) => write!(f, "line {line}: "),
            (_, None) => Ok(()),
        }
    }
}
