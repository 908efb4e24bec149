//! The programs `kinit` and `klist`. GSSAPI has no portable way to use a given keytab, or to renew a ticket.

use std::process::{Output, Stdio};

use tidegate::security::PermanentError;
use tokio::process::Command;

use super::Keytab;
use super::tickets::failure;
use crate::Result;

pub(super) async fn with_keytab(keytab: &Keytab, principal: Option<&str>) -> Result<()> {
    let mut kinit = Command::new("kinit");
    kinit.arg("-k");
    if let Keytab::File(path) = keytab {
        kinit.arg("-t").arg(path);
    }
    check("cannot get a ticket with the keytab", run(kinit.arg("--").args(principal)).await?)
}

pub(super) async fn renew(principal: Option<&str>) -> Result<()> {
    check(
        "cannot renew the ticket",
        run(Command::new("kinit").args(["-R", "--"]).args(principal)).await?,
    )
}

/// A file holds one principal, and `kinit` would replace its ticket. The other kinds of cache hold several.
pub(super) async fn check_cache_takes_another() -> Result<()> {
    let listing = run(&mut Command::new("klist")).await?.stdout;
    if String::from_utf8_lossy(&listing)
        .lines()
        .next()
        .is_some_and(|cache| cache.contains(" FILE:"))
    {
        let problem = "the ticket cache holds another principal's ticket, which the keytab's would replace; \
                       name another cache in KRB5CCNAME";
        return Err(PermanentError::new(problem).into());
    }
    Ok(())
}

/// The caller's deadline ends the program.
async fn run(command: &mut Command) -> Result<Output> {
    // Its messages are read, so they must not be translated.
    let output = command.env("LC_ALL", "C").stdin(Stdio::null()).kill_on_drop(true).output().await;
    let program = command.as_std().get_program().display();
    Ok(output.map_err(|cause| PermanentError::new(format!("cannot run `{program}`: {cause}")))?)
}

fn check(what: &str, output: Output) -> Result<()> {
    if output.status.success() {
        return Ok(());
    }
    Err(failure(what, String::from_utf8_lossy(&output.stderr).trim()))
}
