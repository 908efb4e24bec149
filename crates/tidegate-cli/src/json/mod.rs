//! Records as JSON Lines, without loss. `docs/cli.md` defines the format.

mod data;
mod headers;
mod read;
mod write;

pub(crate) use read::{parse, without_bom};
pub(crate) use write::write;
