//! Where reading starts and ends.

use anyhow::{Context, Result};
use clap::Args;
use tidegate::{End, Start};

use crate::{exit, parse};

#[derive(Debug, Args)]
#[command(next_help_heading = "Range")]
pub(crate) struct RangeArgs {
    /// Start at: beginning (the default), end, an offset, -N before the end, or s@MS since the
    /// epoch. Stop before: e@MS
    #[arg(short, long = "offset", value_name = "WHERE")]
    #[arg(value_parser = Bound::parse, allow_negative_numbers = true)]
    offsets: Vec<Bound>,

    /// Start at an RFC 3339 time, or a duration ago such as 15m
    #[arg(long, value_name = "TIME", value_parser = parse::time)]
    since: Option<i64>,

    /// Stop before such a time
    #[arg(long, value_name = "TIME", value_parser = parse::time)]
    until: Option<i64>,

    /// Stop after this many records
    #[arg(short, long, alias = "max-messages")]
    pub(super) count: Option<u64>,

    /// Stop at the end that each partition has now
    #[arg(short, long)]
    exit: bool,

    /// As in Kafka's console consumer, and the same as `-o beginning`
    #[arg(long, hide = true)]
    from_beginning: bool,
}

impl RangeArgs {
    pub(crate) fn bounds(&self) -> Result<(Option<Start>, Option<End>)> {
        let mut starts = Vec::from_iter(self.since.map(Start::Time));
        starts.extend(self.from_beginning.then_some(Start::Earliest));
        let mut ends = Vec::from_iter(self.until);
        for bound in &self.offsets {
            match *bound {
                Bound::Start(start) => starts.push(start),
                Bound::End(time) => ends.push(time),
            }
        }
        let problem = match (&starts[..], &ends[..]) {
            ([_, _, ..], _) => "there are two starts; give one, with -o or --since",
            (_, [_, _, ..]) => "there are two ends; give one, with -o e@MS or --until",
            ([Start::Time(start)], [end]) if end < start => "the end is before the start",
            _ => {
                let end = ends.pop().map(End::Time).or(self.exit.then_some(End::Latest));
                return Ok((starts.pop(), end));
            }
        };
        Err(exit::usage(problem))
    }
}

#[derive(Clone, Copy, Debug)]
enum Bound {
    Start(Start),
    End(i64),
}

impl Bound {
    fn parse(text: &str) -> Result<Self> {
        // A group resumes from what it has stored whatever the start, so kcat's word adds nothing.
        let start = parse::start(match text {
            "stored" | "earliest" => "beginning",
            "latest" => "end",
            text => text,
        });
        let end = parse::number_after("e@", text);
        let bound = start.map(Self::Start).or(end.map(Self::End));
        bound.context("expected beginning, end, OFFSET, -N, s@MS or e@MS")
    }
}
