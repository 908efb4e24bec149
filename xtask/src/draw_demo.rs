//! `cargo xtask draw-demo`: runs `tidegate demo`, and draws its output as the README's picture.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use harness::{cargo, workspace};

use crate::command_line;

const PICTURE: &str = "docs/demo.svg";
const PROMPT: &str = "$ tidegate demo";

// In pixels. Monospaced fonts are about three fifths as wide as they are high.
const FONT_SIZE: usize = 13;
const COLUMN_WIDTH: usize = 8;
const LINE_HEIGHT: usize = 17;
const MARGIN: usize = 16;

pub(crate) fn run(binary: Option<PathBuf>) -> Result<()> {
    let mut demo = match binary {
        Some(binary) => Command::new(binary),
        None => cargo("run --package tidegate-cli --no-default-features --"),
    };
    demo.arg("demo").stderr(Stdio::inherit());
    let line = command_line(&demo);
    let output = demo.output().with_context(|| format!("cannot run `{line}`"))?;
    ensure!(output.status.success(), "`{line}` failed ({})", output.status);

    let screen = format!("{PROMPT}\n{}", String::from_utf8(output.stdout)?);
    fs::write(workspace().join(PICTURE), draw(&screen))
        .with_context(|| format!("cannot write {PICTURE}"))
}

fn draw(screen: &str) -> String {
    let columns = screen.lines().map(|line| line.chars().count()).max().unwrap_or_default();
    let width = columns * COLUMN_WIDTH + 2 * MARGIN;
    let height = screen.lines().count() * LINE_HEIGHT + 2 * MARGIN;
    let lines: String = screen.lines().enumerate().map(draw_line).collect();
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">
<!-- Drawn by `cargo xtask draw-demo`. -->
<rect width="{width}" height="{height}" rx="8" fill="#161b22"/>
<g font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="{FONT_SIZE}">
{lines}</g>
</svg>
"##
    )
}

fn draw_line((row, line): (usize, &str)) -> String {
    let colour = match line {
        PROMPT => "#7ee787",
        caption if caption.starts_with("-- ") => "#e3b341",
        _ => "#c9d1d9",
    };
    let baseline = MARGIN + FONT_SIZE + row * LINE_HEIGHT;
    // Viewers disagree on how to keep a run of spaces, but all keep no-break spaces.
    let text = line.replace('&', "&amp;").replace('<', "&lt;").replace(' ', "\u{a0}");
    format!("<text x=\"{MARGIN}\" y=\"{baseline}\" fill=\"{colour}\">{text}</text>\n")
}
