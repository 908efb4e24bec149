//! `tidegate top`.

mod plot;
mod sample;
mod screen;
mod state;
mod terminal;

use std::cell::RefCell;
use std::io::{self, IsTerminal};
use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use futures_util::{StreamExt, stream};
use tidegate::Client;

use self::sample::Sampler;
use self::state::State;
use self::terminal::Terminal;
use crate::connection::ConnectionArgs;
use crate::interrupt::Signals;
use crate::{exit, parse};

/// How soon the screen follows a change in the terminal's size.
const REDRAW: Duration = Duration::from_millis(250);

/// Watch topics and groups live, with rates, lag and their history
#[derive(Debug, Args)]
#[command(
    after_help = "Examples:\n  tidegate top -b localhost:9092\n  tidegate top -t orders --interval 5s"
)]
pub(crate) struct Top {
    /// Only this topic, and the groups that read it
    #[arg(short, long = "topic", value_name = "TOPIC")]
    topics: Vec<String>,
    /// How often to measure
    #[arg(long, value_name = "EVERY", default_value = "2s", value_parser = parse::interval)]
    interval: Duration,
    #[command(flatten)]
    connection: ConnectionArgs,
}

impl Top {
    pub(super) async fn run(mut self) -> Result<()> {
        if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
            return Err(exit::usage(
                "top needs a terminal; in a script, use `tidegate groups lag --watch --json`",
            ));
        }
        // Warnings would be written across the screen, which shows what fails.
        self.connection.quiet = true;
        self.connection.run(async |client| self.show(client).await).await
    }

    async fn show(&self, client: &Client) -> Result<()> {
        let sampler = Sampler::new(client, self.topics.clone(), self.interval).await?;
        let state = RefCell::new(State::new(self.interval));
        // A stream keeps a round going while keys are handled.
        let mut samples = pin!(stream::unfold(sampler, async |mut sampler| {
            sampler.wait().await;
            let group = state.borrow().open_group().map(str::to_owned);
            Some((sampler.take(group.as_deref()).await, sampler))
        }));
        let mut signals = Signals::new()?;
        let mut terminal = Terminal::enter()?;
        loop {
            let (width, height) = terminal.size();
            terminal.draw(screen::render(&mut state.borrow_mut(), width, height))?;
            tokio::select! {
                Some(sample) = samples.next() => state.borrow_mut().on_sample(sample),
                key = terminal.next_key() => match key {
                    Some(key) => state.borrow_mut().on_key(&key),
                    None => return Ok(()),
                },
                () = signals.next() => return Ok(()),
                () = tokio::time::sleep(REDRAW) => {}
            }
        }
    }
}
