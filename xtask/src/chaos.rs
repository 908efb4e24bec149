//! `cargo xtask chaos`: builds and runs the fault campaign.

use std::ffi::OsStr;

use anyhow::Result;
use harness::cargo;

use crate::execute;

/// tokio's random choices can be seeded only under this flag, and a seed replays only if they are.
/// The flag would rebuild everything else, so these builds have a directory of their own.
const RUN: &str = "run --package chaos --target-dir target/seeded \
    --config build.rustflags=['--cfg','tokio_unstable'] --";

pub(crate) fn run(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<()> {
    execute(cargo(RUN).args(arguments))
}
