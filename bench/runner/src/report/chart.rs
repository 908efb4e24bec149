//! Bar charts in SVG, a panel for each cell.

use std::fmt::{self, Display, Formatter};

use crate::client::Client;
use crate::figure::{Spread, number};

const COLUMNS: usize = 2;
const MARGIN: usize = 20;
const HEADER: usize = 58;
const PANEL_WIDTH: usize = 420;
const NAME_WIDTH: usize = 112;
const LONGEST_BAR: f64 = 240.0;
const ROW: usize = 20;

/// The chart has a background of its own, so it is readable even where the page's theme is not the system's.
const STYLE: &str = "\
text{font:12px system-ui,-apple-system,'Segoe UI',Helvetica,Arial,sans-serif;fill:#1f2328}
.title{font-size:16px}.title,.strong{font-weight:600}.note{fill:#59636e}
.page{fill:#fff;stroke:#d1d9e0}.range{stroke:#1f2328}.ours{fill:#0969da}.peer{fill:#9aa4af}.floor{fill:#d1d9e0}
@media(prefers-color-scheme:dark){text{fill:#e6edf3}.note{fill:#9198a1}
.page{fill:#0d1117;stroke:#3d444d}.range{stroke:#e6edf3}.ours{fill:#4493f8}.peer{fill:#6e7781}.floor{fill:#3d444d}}";

pub(super) struct Chart {
    pub(super) title: String,
    pub(super) panels: Vec<Panel>,
}

pub(super) struct Panel {
    pub(super) title: String,
    /// A client without a figure failed.
    pub(super) bars: Vec<(Client, Option<Spread>)>,
}

impl Display for Chart {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let panel_height = (self.panels.iter().map(|p| p.bars.len()).max().unwrap_or(0) + 2) * ROW;
        let width = 2 * MARGIN + PANEL_WIDTH * COLUMNS.min(self.panels.len());
        let height = HEADER + panel_height * self.panels.len().div_ceil(COLUMNS);
        let title = escape(&self.title);
        let inner_width = width - 1;
        let inner_height = height - 1;
        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img">
<title>{title}</title>
<style>{STYLE}</style>
<rect class="page" x=".5" y=".5" width="{inner_width}" height="{inner_height}" rx="6"/>
<text class="title" x="{MARGIN}" y="28">{title}</text>
<text class="note" x="{MARGIN}" y="46">Less is better. A bar is the median, and a line the range of the runs.</text>"#
        )?;
        for (index, panel) in self.panels.iter().enumerate() {
            let x = MARGIN + PANEL_WIDTH * (index % COLUMNS);
            let y = HEADER + panel_height * (index / COLUMNS);
            writeln!(f, "<g transform=\"translate({x} {y})\">\n{panel}</g>")?;
        }
        writeln!(f, "</svg>")
    }
}

impl Display for Panel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, r#"<text class="strong" y="16">{}</text>"#, escape(&self.title))?;
        let mut bars = self.bars.clone();
        let median = |bar: &(_, Option<Spread>)| bar.1.map_or(f64::INFINITY, |runs| runs.median);
        bars.sort_by(|a, b| median(a).total_cmp(&median(b)));
        let most = bars.iter().filter_map(|bar| bar.1).map(|runs| runs.greatest);
        let scale = LONGEST_BAR / most.fold(f64::MIN_POSITIVE, f64::max);
        let x = |value: f64| NAME_WIDTH as f64 + value * scale;
        for ((client, runs), row) in bars.into_iter().zip(1..) {
            let top = row * ROW + 5;
            let middle = row * ROW + 12;
            let baseline = row * ROW + 16;
            let (colour, weight) = match client {
                Client::Floor => ("floor", "note"),
                _ if client.is_ours() => ("ours", "strong"),
                _ => ("peer", ""),
            };
            let text = |f: &mut Formatter<'_>, x: f64, words: &str| {
                writeln!(f, r#"<text class="{weight}" x="{x:.1}" y="{baseline}">{words}</text>"#)
            };
            text(f, 0.0, client.name())?;
            let Some(Spread { median, least, greatest }) = runs else {
                text(f, x(0.0), "failed")?;
                continue;
            };
            let length = median * scale;
            let from = x(least);
            let to = x(greatest);
            writeln!(
                f,
                r#"<rect class="{colour}" x="{NAME_WIDTH}" y="{top}" width="{length:.1}" height="14" rx="2"/>
<path class="range" d="M{from:.1} {middle}H{to:.1}"/>"#
            )?;
            text(f, to + 6.0, &number(median))?;
        }
        Ok(())
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}
