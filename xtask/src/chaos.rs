//! `cargo xtask chaos`: builds and runs the fault campaign.

use std::ffi::OsStr;

use anyhow::Result;
use harness::cargo;

use crate::execute;

pub(crate) fn run(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<()> {
    execute(cargo("run --package chaos --").args(arguments))
}
