//! The whole screen, and the keyboard.

use anyhow::{Context, Result};
use console::{Key, Term};
use crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, queue};
use tokio::sync::mpsc;

use crate::output;

/// More keys than this wait in the terminal.
const QUEUED_KEYS: usize = 16;

/// Dropping it puts the terminal back as it was.
pub(super) struct Terminal {
    keys: mpsc::Receiver<Key>,
    shown: Vec<String>,
}

impl Terminal {
    pub(super) fn enter() -> Result<Self> {
        terminal::enable_raw_mode().context("cannot set the terminal up")?;
        let (sender, keys) = mpsc::channel(QUEUED_KEYS);
        let terminal = Self { keys, shown: Vec::new() };
        // It ends at a key that quits, so that it neither takes the shell's input nor sets its modes.
        std::thread::spawn(move || {
            while let Ok(key) = Term::stdout().read_key_raw()
                && !matches!(key, Key::Char('q') | Key::CtrlC)
                && sender.blocking_send(key).is_ok()
            {}
        });
        let mut bytes = Vec::new();
        queue!(bytes, EnterAlternateScreen, cursor::Hide, terminal::DisableLineWrap)?;
        output::write(&bytes).map(|()| terminal)
    }

    /// Its columns and rows.
    pub(super) fn size(&self) -> (usize, usize) {
        let (rows, columns) = Term::stdout().size();
        (columns.into(), rows.into())
    }

    /// The next key, or `None` once the user has quit or the terminal has gone.
    pub(super) async fn next_key(&mut self) -> Option<Key> {
        self.keys.recv().await
    }

    /// The lines must fill the screen. They replace what is there, since clearing it would flicker.
    pub(super) fn draw(&mut self, lines: Vec<String>) -> Result<()> {
        if lines == self.shown {
            return Ok(());
        }
        let mut bytes = Vec::new();
        for (row, line) in (0..=u16::MAX).zip(&lines) {
            queue!(bytes, cursor::MoveTo(0, row))?;
            bytes.extend(line.as_bytes());
        }
        self.shown = lines;
        output::write(&bytes)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // These fail only if the terminal has gone.
        let mut bytes = Vec::new();
        // Otherwise tmux leaves some of it on the shell's screen after a resize.
        let _ = queue!(bytes, terminal::Clear(terminal::ClearType::All));
        let _ = queue!(bytes, terminal::EnableLineWrap, cursor::Show, LeaveAlternateScreen);
        let _ = output::write(&bytes);
        let _ = terminal::disable_raw_mode();
    }
}
