//! The clients under test: what each can do, and how it is built and started.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use bench_shared::{Codec, Job, Work};

/// Names a `tidegate` program to use in place of building one.
const CLI_VARIABLE: &str = "TIDEGATE_CLI";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Client {
    Tidegate,
    /// Tidegate through `send_all` and `recv_batch`.
    TidegateBatch,
    /// Tidegate through its `Stream`.
    TidegateStream,
    /// Tidegate with a task that awaits each delivery.
    TidegateAwaited,
    Rdkafka,
    Krafka,
    Confluent,
    Kacrab,
    Java,
    FranzGo,
    Sarama,
    Floor,
    /// The `tidegate` program.
    TidegateCli,
    Kcat,
}

use Client::*;

impl Client {
    /// The command-line tools, which take no jobs.
    pub(crate) const TOOLS: [Self; 2] = [TidegateCli, Kcat];

    /// Those that take jobs.
    pub(crate) const ALL: [Self; 12] = [
        Tidegate,
        TidegateBatch,
        TidegateStream,
        TidegateAwaited,
        Rdkafka,
        Krafka,
        Confluent,
        Kacrab,
        Java,
        FranzGo,
        Sarama,
        Floor,
    ];

    pub(crate) fn with_tools() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().chain(Self::TOOLS)
    }

    pub(crate) fn named(name: &str) -> Result<Self> {
        Self::with_tools()
            .find(|client| client.name() == name)
            .with_context(|| format!("`{name}` is not a client; see --help"))
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Tidegate => "tidegate",
            TidegateBatch => "tidegate-batch",
            TidegateStream => "tidegate-stream",
            TidegateAwaited => "tidegate-awaited",
            Rdkafka => "rdkafka",
            Krafka => "krafka",
            Confluent => "confluent-kafka",
            Kacrab => "kacrab",
            Java => "java",
            FranzGo => "franz-go",
            Sarama => "sarama",
            Floor => "floor",
            TidegateCli => "tidegate-cli",
            Kcat => "kcat",
        }
    }

    pub(crate) fn is_peer(self) -> bool {
        !self.is_ours() && self != Floor
    }

    pub(crate) fn is_ours(self) -> bool {
        matches!(self, Tidegate | TidegateBatch | TidegateStream | TidegateAwaited | TidegateCli)
    }

    /// Whether this client takes part in the cell whose job this is.
    pub(crate) fn supports(self, job: &Job, tls: bool) -> bool {
        let plain = matches!(job.work, Work::Produce | Work::Consume) && job.senders == 1;
        let is_usual = !matches!(job.work, Work::Keyed | Work::Paced | Work::Transactions);
        let is_basic = job.threads == 1
            && !tls
            && (job.batch_records.is_some()
                || (job.codec == Codec::None && (plain || job.work == Work::Pipeline)));
        match self {
            Tidegate => true,
            Rdkafka => job.work != Work::Keyed,
            FranzGo => is_usual || job.work == Work::Transactions,
            Krafka | Kacrab => is_usual,
            // Warming it takes most of a minute for each cell.
            Java => {
                is_basic
                    || (job.threads == 1 && matches!(job.work, Work::Transactions | Work::EndToEnd))
            }
            // Neither leads anywhere.
            Confluent | Sarama => is_basic,
            TidegateBatch => plain,
            TidegateStream => job.work == Work::Consume && job.codec == Codec::None && !tls,
            TidegateAwaited => job.work == Work::EndToEnd,
            Floor => plain && job.batch_records.is_none() && job.codec == Codec::None && !tls,
            TidegateCli | Kcat => false,
        }
    }

    pub(crate) fn build(self) -> Result<()> {
        // One package at a time, so that no client's dependencies get features from another's.
        let cargo = |options: &str| {
            let build = format!("build --release --quiet --package {} {options}", self.package());
            harness::cargo(build.trim_end())
        };
        let mut command = match self {
            Java => {
                let mut javac = Command::new("javac");
                javac.args(["-Xlint:all,-path", "-Werror", "-proc:none", "-cp"]).arg(jars()?);
                javac.arg("-d").arg(self.artefact()?).arg("clients/java/Peer.java");
                javac
            }
            FranzGo | Sarama => {
                let mut go = Command::new("go");
                go.args(["build", "-C", "clients/go", "-o"]).arg(self.artefact()?);
                go
            }
            Kcat => return Ok(()),
            TidegateCli if env::var_os(CLI_VARIABLE).is_some() => return Ok(()),
            TidegateCli => cargo("--manifest-path ../Cargo.toml --target-dir ../target"),
            Rdkafka | Confluent => cargo("--features tls"),
            _ => cargo(""),
        };
        let status = command.current_dir(harness::workspace().join("bench")).status();
        let hint = || {
            format!(
                "cannot build {} with {:?}; `--clients` can leave it out",
                self.name(),
                command.get_program()
            )
        };
        ensure!(status.with_context(hint)?.success(), hint());
        Ok(())
    }

    /// The command that does the job given as its next argument, or a tool's bare command.
    pub(crate) fn command(self) -> Result<Command> {
        let mut command = Command::new(if self == Java { "java".into() } else { self.artefact()? });
        match self {
            // The parallel collector is the JVM's cheapest in CPU.
            Java => command
                .args([
                    "-XX:+UseParallelGC",
                    // Or a compiler's thread could end, and take the count of its CPU with it.
                    "-XX:-UseDynamicNumberOfCompilerThreads",
                    "-Xms512m",
                    "-Xmx1g",
                    "-Xlog:disable",
                    "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
                ])
                .arg("-cp")
                .arg(env::join_paths([self.artefact()?, jars()?])?)
                .arg("Peer"),
            FranzGo | Sarama => command.arg(self.name()).env("GOGC", "400"),
            TidegateCli | Kcat => &mut command,
            _ => command.arg("job"),
        };
        Ok(command)
    }

    fn artefact(self) -> Result<PathBuf> {
        Ok(match self {
            Kcat => self.package().into(),
            TidegateCli => env::var_os(CLI_VARIABLE)
                .map_or_else(|| harness::workspace().join("target/release/tidegate"), Into::into),
            _ => env::current_exe()?.with_file_name(self.package()),
        })
    }

    fn package(self) -> &'static str {
        match self {
            Tidegate | TidegateBatch | TidegateStream | TidegateAwaited => "tidegate-bench",
            Rdkafka => "rdkafka-peer",
            Krafka => "krafka-peer",
            Confluent => "confluent-peer",
            Kacrab => "kacrab-peer",
            Java => "java-peer",
            FranzGo | Sarama => "go-peers",
            Floor => "floor",
            TidegateCli => "tidegate-cli",
            Kcat => "kcat",
        }
    }
}

/// The broker's jars include the Java client, its codecs and a JSON parser.
fn jars() -> Result<PathBuf> {
    Ok(harness::jars(harness::DEFAULT_VERSION)?.join("*"))
}
