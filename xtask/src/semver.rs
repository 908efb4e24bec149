//! `cargo xtask semver`: compares the checkout with a release.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use harness::{cargo, workspace};

use crate::{execute, is_on_path, kerberos};

/// The commit of the latest release.
pub(crate) const BASELINE: &str = "ddf74ba";

/// The crates whose API is promised, each from the first release that has it.
const CRATES: &[&str] = &["tidegate", "tidegate-auth", "tidegate-schema", "tidegate-testkit"];

/// Left to itself, the tool would allow a break once the version number announced one.
const CHECK: &str = "semver-checks --release-type minor";

pub(crate) fn run(baseline: &str) -> Result<()> {
    execute(git("cat-file -e").arg(format!("{baseline}^{{commit}}")))
        .context("the baseline is missing; a shallow clone needs `git fetch --unshallow`")?;
    check_compat(baseline)?;
    ensure!(
        is_on_path("cargo-semver-checks"),
        "install the checker with `cargo install --locked cargo-semver-checks`"
    );
    let released: Vec<_> =
        CRATES.iter().copied().filter(|name| is_released(name, baseline)).collect();
    if released.contains(&"tidegate-auth") {
        kerberos::require()?;
    }
    // Moving an item behind a feature is a break too, which the first set alone would miss.
    for features in ["--all-features", "--default-features", "--only-explicit-features"] {
        let mut check = cargo(CHECK);
        check.args(released.iter().flat_map(|name| ["-p", name]));
        execute(check.args([features, "--baseline-rev", baseline]))?;
    }
    Ok(())
}

fn is_released(name: &str, baseline: &str) -> bool {
    let manifest = git("cat-file -e").arg(format!("{baseline}:crates/{name}/Cargo.toml")).output();
    manifest.is_ok_and(|manifest| manifest.status.success())
}

/// The manifest and the README are exempt, since a new program adds to them.
fn check_compat(baseline: &str) -> Result<()> {
    let mut edits = git("--no-pager diff --exit-code --name-status --no-renames --diff-filter=a");
    execute(edits.args([baseline, "--", "compat", ":!compat/Cargo.toml", ":!compat/README.md"]))
        .context("files in compat/ may be added, but never changed or removed")
}

fn git(arguments: &str) -> Command {
    let mut git = Command::new("git");
    git.current_dir(workspace()).args(arguments.split(' '));
    git
}
