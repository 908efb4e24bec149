//! Records as JSON Lines, without loss. `docs/cli.md` defines the format.

mod read;
mod write;

pub(crate) use read::parse;
pub(crate) use write::write;
