//! `tidegate users`.

use std::io::{self, BufRead, IsTerminal, Read};

use anyhow::{Context, Result, ensure};
use clap::{Subcommand, ValueEnum, value_parser};
use console::Term;
use serde::Serialize;
use tidegate::Client;
use tidegate::admin::{NewScramCredential, ScramCredential, ScramMechanism};

use super::action::Run;
use super::plan::Plan;
use super::report::{Failures, OutputFormat};
use super::table::{Row, escaped};
use crate::{exit, stdio};

/// Longer input is likely the wrong file.
const MAX_PASSWORD_BYTES: usize = 4096;

pub(super) const EXAMPLES: &str = "\
Examples:
  tidegate users list -b localhost:9092
  tidegate users set app
  tidegate users delete app --execute";

#[derive(Debug, Subcommand)]
pub(crate) enum Action {
    /// List users and their mechanisms
    #[command(after_help = "Examples:\n  tidegate users list --json")]
    List,
    /// Create a user or change its password, from a prompt or standard input
    #[command(
        after_help = "Examples:\n  tidegate users set app --mechanism scram-sha-256 < password.txt"
    )]
    Set {
        /// The user
        user: String,
        /// The mechanism that the password is for
        #[arg(long, value_name = "NAME", ignore_case = true, default_value = "scram-sha-512")]
        mechanism: Mechanism,
        /// How often the password is hashed
        #[arg(long, value_name = "N", default_value_t = 4096, value_parser = value_parser!(u32).range(4096..=16384))]
        iterations: u32,
    },
    /// Delete users' passwords; without --execute, only show the plan
    #[command(after_help = "Examples:\n  tidegate users delete app --execute")]
    Delete {
        /// The users
        #[arg(required = true)]
        users: Vec<String>,
        /// Only for this mechanism
        #[arg(long, value_name = "NAME", ignore_case = true)]
        mechanism: Option<Mechanism>,
        #[command(flatten)]
        plan: Plan,
    },
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Mechanism {
    #[value(name = "scram-sha-256")]
    Sha256,
    #[value(name = "scram-sha-512")]
    Sha512,
}

impl From<Mechanism> for ScramMechanism {
    fn from(mechanism: Mechanism) -> Self {
        match mechanism {
            Mechanism::Sha256 => Self::SHA_256,
            Mechanism::Sha512 => Self::SHA_512,
        }
    }
}

impl Run for Action {
    async fn run(self, client: &Client, format: OutputFormat, _quiet: bool) -> Result<()> {
        let admin = &client.admin();
        match self {
            Self::List => format.print_rows(&rows(&admin.list_scram_credentials().await?)),
            Self::Set { user, mechanism, iterations } => {
                let prompt = format!("New password for {}: ", escaped(&user));
                let password =
                    tokio::task::spawn_blocking(move || read_password(&prompt)).await??;
                let new = NewScramCredential::new(&user, mechanism.into(), password);
                admin.set_scram_credentials([new.iterations(iterations)]).await.single()?;
                let mechanism = name(mechanism.into());
                format.print_rows(&[Credential { user: &user, mechanism, iterations }])
            }
            Self::Delete { users, mechanism, plan } => {
                let mut credentials = admin.list_scram_credentials().await?;
                credentials.retain(|it| {
                    users.iter().any(|user| user == it.user())
                        && mechanism.is_none_or(|mechanism| it.mechanism() == mechanism.into())
                });
                for user in &users {
                    let exists = credentials.iter().any(|it| it.user() == user);
                    ensure!(
                        exists,
                        "user `{user}` has no such password; see `tidegate users list`"
                    );
                }
                let mut failures = Failures::default();
                if plan.execute {
                    let key = |it: &ScramCredential| (it.user().to_owned(), it.mechanism());
                    let outcomes = admin.delete_scram_credentials(credentials.iter().map(key));
                    let deleted = failures.succeeded(outcomes.await);
                    credentials.retain(|it| deleted.contains(&key(it)));
                }
                let done =
                    "These passwords were deleted. Connections that have logged in stay open.";
                let printed = plan.print(format, "credentials", &rows(&credentials), done);
                failures.into_result().and(printed)
            }
        }
    }
}

/// No flag takes a password, since other users can see a command line.
fn read_password(prompt: &str) -> Result<String> {
    if !io::stdin().is_terminal() {
        let input = stdio::input()?.take(MAX_PASSWORD_BYTES as u64 + 2);
        let line = io::BufReader::new(input).lines().next().transpose();
        let password = line.context("cannot read the password")?.unwrap_or_default();
        ensure!(
            password.len() <= MAX_PASSWORD_BYTES,
            "the password is over {MAX_PASSWORD_BYTES} bytes"
        );
        return Ok(password);
    }
    let terminal = Term::stderr();
    if !terminal.is_term() {
        return Err(exit::usage("there is no terminal to ask on; pipe the password in"));
    }
    let ask = |prompt| terminal.write_str(prompt).and_then(|()| terminal.read_secure_line());
    let password = ask(prompt).context("cannot ask")?;
    ensure!(password == ask("Again: ").context("cannot ask")?, "the passwords differ");
    Ok(password)
}

#[derive(Serialize)]
struct Credential<'a> {
    user: &'a str,
    mechanism: String,
    iterations: u32,
}

fn rows(credentials: &[ScramCredential]) -> Vec<Credential<'_>> {
    Vec::from_iter(credentials.iter().map(|it| Credential {
        user: it.user(),
        mechanism: name(it.mechanism()),
        iterations: it.iterations(),
    }))
}

/// As `sasl.mechanism` spells it.
fn name(mechanism: ScramMechanism) -> String {
    format!("SCRAM-{mechanism}").replace('_', "-")
}

impl Row<3> for Credential<'_> {
    const TITLES: [&'static str; 3] = ["USER", "MECHANISM", ">ITERATIONS"];

    fn cells(&self) -> [String; 3] {
        [self.user.into(), self.mechanism.clone(), self.iterations.to_string()]
    }
}
