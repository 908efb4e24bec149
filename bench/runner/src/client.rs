//! The clients under test: what each can do, and how it is built and started.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use bench_shared::{Codec, Job, Work};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Client {
    Tidegate,
    /// Tidegate through `send_all` and `recv_batch`.
    TidegateBatch,
    Rdkafka,
    Krafka,
    Confluent,
    Kacrab,
    Java,
    FranzGo,
    Sarama,
    Floor,
}

use Client::*;

impl Client {
    pub(crate) const ALL: [Self; 10] =
        [Tidegate, TidegateBatch, Rdkafka, Krafka, Confluent, Kacrab, Java, FranzGo, Sarama, Floor];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Tidegate => "tidegate",
            TidegateBatch => "tidegate-batch",
            Rdkafka => "rdkafka",
            Krafka => "krafka",
            Confluent => "confluent-kafka",
            Kacrab => "kacrab",
            Java => "java",
            FranzGo => "franz-go",
            Sarama => "sarama",
            Floor => "floor",
        }
    }

    pub(crate) fn is_ours(self) -> bool {
        matches!(self, Tidegate | TidegateBatch)
    }

    /// Whether this client has a place in the cell whose job this is.
    pub(crate) fn does(self, job: &Job) -> bool {
        let plain = matches!(job.work, Work::Produce | Work::Consume) && job.senders == 1;
        match self {
            Tidegate | Rdkafka => true,
            TidegateBatch => plain,
            Floor => plain && job.codec == Codec::None,
            Sarama => !matches!(job.work, Work::Group | Work::Pipeline),
            Krafka | Confluent | Kacrab | Java | FranzGo => job.work != Work::Pipeline,
        }
    }

    pub(crate) fn build(self) -> Result<()> {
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
            // One package at a time, so that no client's dependencies get features from another's.
            _ => harness::cargo(&format!("build --release --quiet --package {}", self.package())),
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

    /// The command that does the job given as its next argument.
    pub(crate) fn command(self) -> Result<Command> {
        let mut command = Command::new(if self == Java { "java".into() } else { self.artefact()? });
        match self {
            // The parallel collector is the JVM's cheapest in CPU.
            Java => command
                .args([
                    "-XX:+UseParallelGC",
                    "-Xms512m",
                    "-Xmx1g",
                    "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
                ])
                .arg("-cp")
                .arg(std::env::join_paths([self.artefact()?, jars()?])?)
                .arg("Peer"),
            FranzGo | Sarama => command.arg(self.name()).env("GOGC", "400"),
            _ => command.arg("job"),
        };
        Ok(command)
    }

    /// Every client is built beside the runner.
    fn artefact(self) -> Result<PathBuf> {
        Ok(std::env::current_exe()?.with_file_name(self.package()))
    }

    fn package(self) -> &'static str {
        match self {
            Tidegate | TidegateBatch => "tidegate-bench",
            Rdkafka => "rdkafka-peer",
            Krafka => "krafka-peer",
            Confluent => "confluent-peer",
            Kacrab => "kacrab-peer",
            Java => "java-peer",
            FranzGo | Sarama => "go-peers",
            Floor => "floor",
        }
    }
}

/// The broker's jars include the Java client, its codecs and a JSON parser.
fn jars() -> Result<PathBuf> {
    Ok(harness::jars(harness::DEFAULT_VERSION)?.join("*"))
}
