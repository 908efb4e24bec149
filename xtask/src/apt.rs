//! Installs Debian's packages.

use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use crate::{execute, is_on_path};

/// Installs the package of the same name if the program is missing.
pub(crate) fn require_program(name: &str) -> Result<()> {
    if is_on_path(name) {
        return Ok(());
    }
    ensure!(is_usable(), "the tests need `{name}`; install it with your package manager");
    eprintln!("The tests need {name}; installing it");
    update()?;
    install(&[name])
}

/// Whether apt is there and needs no password.
pub(crate) fn is_usable() -> bool {
    is_on_path("apt-get") && (is_root() || stdout_of("sudo", &["-n", "true"]).is_some())
}

pub(crate) fn update() -> Result<()> {
    execute(apt_get().arg("update"))
}

pub(crate) fn install(packages: &[&str]) -> Result<()> {
    execute(apt_get().args(["install", "-y", "--no-install-recommends"]).args(packages))
}

fn apt_get() -> Command {
    let mut command = Command::new("env");
    if !is_root() {
        command.args(["sudo", "-n"]);
    }
    command.args(["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
    command
}

fn is_root() -> bool {
    stdout_of("id", &["-u"]).is_some_and(|id| id.trim() == "0")
}

pub(crate) fn stdout_of(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
