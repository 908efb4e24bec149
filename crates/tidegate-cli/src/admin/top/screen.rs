//! The lines that show a state on a screen of some size.

use console::{Alignment, Style, measure_text_width, pad_str};

use super::plot;
use super::sample::{Partition, Sample, Topic};
use super::state::{Kind, List, Row, State};
use crate::admin::table::{Table, comma_separated, escaped, or_dash};
use crate::admin::units;
use crate::output::counted;

/// The columns of a group's row besides its name and plot, with room for one cause.
const FIGURES_WIDTH: usize = 48;

/// Text that is already escaped.
struct Line(String, Style);

fn plain(text: impl Into<String>) -> Line {
    Line(text.into(), Style::new())
}

/// Exactly `height` lines, each of exactly `width` columns.
pub(super) fn render(state: &mut State, width: usize, height: usize) -> Vec<String> {
    let error = state.sample.error.as_deref().unwrap_or_default();
    let error = escaped(Vec::from_iter(error.lines().take(2).map(str::trim)).join(" "));
    let mut lines =
        vec![Line(headline(state), Style::new().bold()), Line(error, Style::new().red())];
    let room = height.saturating_sub(lines.len() + 1);
    let keys = if state.open.is_some() {
        lines.extend(details(state, width, room));
        "↑↓ scroll   Esc back   q quit".to_owned()
    } else {
        lines.extend(overview(state, width, room));
        let order = if state.is_sorted_by_name { "rate and lag" } else { "name" };
        format!("↑↓ select   Enter open   Tab topics/groups   s sort by {order}   q quit")
    };
    lines.resize_with(height.saturating_sub(1), || plain(""));
    lines.push(Line(keys, Style::new().dim()));
    lines
        .into_iter()
        .map(|Line(text, style)| style.apply_to(fit(&text, width)).to_string())
        .collect()
}

fn fit(text: &str, width: usize) -> String {
    let cut = console::truncate_str(text, width, if width == 0 { "" } else { "…" });
    pad_str(&cut, width, Alignment::Left, None).into_owned()
}

fn headline(state: &State) -> String {
    let Some(sampled_at) = state.sampled_at else { return "measuring…".into() };
    let Sample { cluster, topics, .. } = &state.sample;
    let written = topics.iter().filter_map(Topic::written_per_second).reduce(|a, b| a + b);
    let mut parts = Vec::new();
    // A round that is overdue comes first, since all else on the screen is then out of date.
    if sampled_at.elapsed().saturating_sub(state.interval).as_secs() >= 2 {
        parts.push(format!("{} OLD", units::duration(sampled_at.elapsed().as_secs())));
    }
    if let Some(cluster) = cluster {
        parts.push(format!("cluster {}", escaped(or_dash(cluster.id()))));
        parts.push(counted(cluster.brokers().len() as u64, "broker"));
    }
    parts.push(format!("{} records/s in", units::short(written)));
    parts.join("   ")
}

fn overview(state: &mut State, width: usize, height: usize) -> Vec<Line> {
    let State { sample, topics, groups, focus, .. } = state;
    // Each list gets half of the rows, and what the other does not need.
    let room = height.saturating_sub(3);
    let topic_rows = topics.rows.len().min((room / 2).max(room.saturating_sub(groups.rows.len())));
    let names =
        topics.rows.iter().chain(&groups.rows).map(|row| measure_text_width(&escaped(&row.name)));
    let name_width = names.max().unwrap_or(0).min(width * 3 / 10).max("TOPICS (1000)".len());
    let plot_width = width.saturating_sub(name_width + FIGURES_WIDTH).clamp(4, plot::MAX_WIDTH);
    let name = |row: &Row| fit(&escaped(&row.name), name_width);
    let right = |cell: String| format!("{cell:>7}");

    let title = format!("TOPICS ({})", topics.rows.len());
    let mut table = Table::new([&title, ">PARTS", ">", ">IN/S", "", ""]);
    for row in visible(topics, topic_rows) {
        let topic = &sample.topics[row.index];
        table.row([
            &name(row),
            &right(or_dash(Some(topic.partitions.len()).filter(|count| *count > 0))),
            &right(String::new()),
            &right(units::short(topic.written_per_second())),
            &row.plot.draw(plot_width),
            &health(topic),
        ]);
    }
    let mut lines = highlighted(&table.to_string(), topics, *focus == Kind::Topics);
    lines.push(plain(""));

    let title = format!("GROUPS ({})", groups.rows.len());
    let mut table = Table::new([&title, ">MEMBERS", ">OUT/S", ">LAG", "", "LIKELY CAUSE"]);
    for row in visible(groups, room - topic_rows) {
        let group = &sample.groups[row.index];
        table.row([
            &name(row),
            &right(or_dash(group.members)),
            &right(units::short(group.rates.as_ref().map(|rates| rates.committed_per_second))),
            &right(units::short(group.lag.map(|lag| lag as f64))),
            &row.plot.draw(plot_width),
            &group.summary(),
        ]);
    }
    lines.extend(highlighted(&table.to_string(), groups, *focus == Kind::Groups));
    lines
}

/// Scrolls no further than it must to show the selected row.
fn visible(list: &mut List, count: usize) -> impl Iterator<Item = &Row> {
    let selected = list.position();
    let least = (selected + 1).saturating_sub(count);
    list.scroll = list.scroll.max(least).min(selected).min(list.rows.len().saturating_sub(count));
    list.rows.iter().skip(list.scroll).take(count)
}

fn highlighted(table: &str, list: &List, has_focus: bool) -> Vec<Line> {
    let selected = has_focus.then(|| list.position() - list.scroll + 1);
    let style = |index| match index {
        0 => Style::new().bold(),
        // Without this the selection would vanish under NO_COLOR.
        _ if Some(index) == selected => Style::new().reverse().force_styling(true),
        _ => Style::new(),
    };
    table.lines().enumerate().map(|(index, text)| Line(text.into(), style(index))).collect()
}

fn health(topic: &Topic) -> String {
    let partitions = || topic.partitions.iter().map(|partition| &partition.description);
    let offline = partitions().filter(|it| it.leader().is_none()).count();
    let silent =
        topic.partitions.iter().filter(|it| it.end.is_none()).count().saturating_sub(offline);
    let out_of_sync =
        partitions().filter(|it| it.in_sync_replicas().len() < it.replicas().len()).count();
    let counts = [(offline, "offline"), (silent, "not measured"), (out_of_sync, "out of sync")];
    let notes = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{count} {what}"));
    Vec::from_iter(notes).join(", ")
}

fn details(state: &mut State, width: usize, height: usize) -> Vec<Line> {
    let State { sample, topics, groups, focus, open: Some((name, first_line)), .. } = state else {
        return Vec::new();
    };
    let list = if *focus == Kind::Topics { topics } else { groups };
    let Some(row) = list.rows.iter().find(|row| row.name == *name) else {
        return vec![plain(format!("{} is gone", escaped(name)))];
    };
    let plot = row.plot.draw(width.saturating_sub(6).min(plot::MAX_WIDTH));
    let text = match focus {
        Kind::Topics => format!(
            "rate  {}\n{}",
            plot.trim_start(),
            partitions(&sample.topics[row.index], sample)
        ),
        Kind::Groups => format!("lag  {}\n{}", plot.trim_start(), sample.groups[row.index]),
    };
    *first_line = text.lines().count().saturating_sub(height).min(*first_line);
    text.lines().skip(*first_line).take(height).map(plain).collect()
}

fn partitions(topic: &Topic, sample: &Sample) -> String {
    let readers = sample.groups.iter().filter(|group| group.reads(&topic.name));
    let readers = escaped(comma_separated(readers.map(|group| &group.group)));
    let mut table = Table::new([">PARTITION", ">LEADER", "REPLICAS", "IN SYNC", ">END", ">IN/S"]);
    for Partition { description, end, written_per_second } in &topic.partitions {
        table.row([
            &description.partition(),
            &or_dash(description.leader()),
            &comma_separated(description.replicas()),
            &comma_separated(description.in_sync_replicas()),
            &or_dash(*end),
            &units::short(*written_per_second),
        ]);
    }
    format!("topic {}\n  groups: {readers}\n\n{table}", escaped(&topic.name))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use console::Key;

    use super::*;

    #[test]
    fn any_screen_is_filled_exactly_and_shows_the_selected_row() {
        let mut state = State::new(Duration::from_secs(2));
        let names = (0..40).map(|index| format!("{index:02}漢字\x1b[2J{}", "x".repeat(index * 3)));
        let topics = names.map(|name| Topic { name, partitions: Vec::new() }).collect();
        state.on_sample(Sample { topics, error: Some("one\ntwo".into()), ..Sample::default() });
        for key in [Key::End, Key::Enter, Key::End, Key::Escape, Key::Tab, Key::Enter, Key::Tab] {
            state.on_key(&key);
            for (width, height) in [(1, 1), (2, 3), (17, 6), (40, 7), (80, 24), (300, 100)] {
                let lines = render(&mut state, width, height);
                assert_eq!(lines.len(), height);
                for line in lines {
                    assert!(
                        measure_text_width(&line) == width && !line.contains("\x1b[2J"),
                        "{line}"
                    );
                }
            }
        }
        assert!(render(&mut state, 80, 10).iter().any(|line| line.starts_with("\x1b[7m39漢字")));
    }
}
