//! What has been measured, and where the user has gone in it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use console::Key;

use super::plot::Plot;
use super::sample::Sample;

/// How many rows Page Up and Page Down move by.
const PAGE: isize = 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Topics,
    Groups,
}

pub(super) struct State {
    pub(super) interval: Duration,
    pub(super) sample: Sample,
    pub(super) sampled_at: Option<Instant>,
    pub(super) topics: List,
    pub(super) groups: List,
    pub(super) focus: Kind,
    /// The name whose partitions fill the screen, and the first line of them that is shown.
    pub(super) open: Option<(String, usize)>,
    pub(super) is_sorted_by_name: bool,
}

/// The rows of topics or of groups.
#[derive(Default)]
pub(super) struct List {
    /// In the order of the screen.
    pub(super) rows: Vec<Row>,
    /// By name, so that it stays with a row that changes place. Until a key is pressed it is the first.
    selected: Option<String>,
    /// The first row that is shown.
    pub(super) scroll: usize,
}

pub(super) struct Row {
    pub(super) name: String,
    /// Its place among the sample's topics or groups.
    pub(super) index: usize,
    /// The rate of a topic, or the lag of a group.
    value: Option<f64>,
    pub(super) plot: Plot,
}

impl State {
    pub(super) fn new(interval: Duration) -> Self {
        Self {
            interval,
            sample: Sample::default(),
            sampled_at: None,
            topics: List::default(),
            groups: List::default(),
            focus: Kind::Groups,
            open: None,
            is_sorted_by_name: false,
        }
    }

    pub(super) fn open_group(&self) -> Option<&str> {
        self.open.as_ref().filter(|_| self.focus == Kind::Groups).map(|(name, _)| name.as_str())
    }

    pub(super) fn on_sample(&mut self, sample: Sample) {
        self.topics.update(sample.topics.iter().map(|it| (&it.name, it.written_per_second())));
        self.groups
            .update(sample.groups.iter().map(|it| (&it.group, it.lag.map(|lag| lag as f64))));
        if self.sampled_at.is_none() && sample.groups.is_empty() {
            self.focus = Kind::Topics;
        }
        self.sample = sample;
        self.sampled_at = Some(Instant::now());
        self.sort();
    }

    pub(super) fn on_key(&mut self, key: &Key) {
        match key {
            Key::ArrowUp | Key::Char('k') => self.move_by(-1),
            Key::ArrowDown | Key::Char('j') => self.move_by(1),
            Key::PageUp => self.move_by(-PAGE),
            Key::PageDown => self.move_by(PAGE),
            Key::Home => self.move_by(isize::MIN),
            Key::End => self.move_by(isize::MAX),
            Key::Escape | Key::Backspace | Key::ArrowLeft => self.open = None,
            _ if self.open.is_some() => {}
            Key::Enter | Key::ArrowRight => {
                self.move_by(0);
                self.open = self.focused().selected.clone().map(|name| (name, 0));
            }
            Key::Tab | Key::BackTab => {
                self.focus = if self.focus == Kind::Topics { Kind::Groups } else { Kind::Topics };
            }
            Key::Char('s') => {
                self.is_sorted_by_name = !self.is_sorted_by_name;
                self.sort();
            }
            _ => {}
        }
    }

    fn focused(&mut self) -> &mut List {
        match self.focus {
            Kind::Topics => &mut self.topics,
            Kind::Groups => &mut self.groups,
        }
    }

    fn move_by(&mut self, rows: isize) {
        if let Some((_, first_line)) = &mut self.open {
            *first_line = first_line.saturating_add_signed(rows);
            return;
        }
        let list = self.focused();
        let row = list.rows.get(list.position().saturating_add_signed(rows)).or(list.rows.last());
        list.selected = row.map(|row| row.name.clone());
    }

    fn sort(&mut self) {
        for list in [&mut self.topics, &mut self.groups] {
            list.rows.sort_by(|a, b| a.name.cmp(&b.name));
            if !self.is_sorted_by_name {
                list.rows.sort_by(|a, b| b.value.unwrap_or(0.0).total_cmp(&a.value.unwrap_or(0.0)));
            }
        }
    }
}

impl List {
    /// Where the selected row is.
    pub(super) fn position(&self) -> usize {
        self.rows.iter().position(|row| Some(&row.name) == self.selected.as_ref()).unwrap_or(0)
    }

    fn update<'a>(&mut self, values: impl Iterator<Item = (&'a String, Option<f64>)>) {
        let mut plots = BTreeMap::from_iter(self.rows.drain(..).map(|row| (row.name, row.plot)));
        for (index, (name, value)) in values.enumerate() {
            let mut plot = plots.remove(name).unwrap_or_default();
            plot.push(value);
            self.rows.push(Row { name: name.clone(), index, value, plot });
        }
    }
}
