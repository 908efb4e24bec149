//! `cargo xtask test`: the lints and the tests.
//!
//! Everything is built once. Tests spend much of their time waiting, so steps that only compute run
//! beside them, in the background.

mod steps;

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use harness::{BOOTSTRAP_VARIABLE, BUILD_LIBRDKAFKA_PEER, Kafka, cargo, workspace};

use self::steps::Steps;
use crate::{
    DENY_WARNINGS, apt, block_on, cargo_in, clippy_in, codegen, compat, execute, java, kerberos,
};

/// Every build and test run selects the same packages and features, so only the first builds anything.
const BUILD: &str = "build --workspace --all-features --bins --examples --tests";
const TEST: &str = "test --workspace --all-features --no-fail-fast";

/// More than a small machine has cores, since most tests wait for a broker or a process.
const THREADS_WITHOUT_KAFKA: usize = 4;
const THREADS_ON_KAFKA: usize = 8;

/// Under a minute on two cores, in a build that is not optimised.
const SWEEP_SEEDS: &str = "10";

/// Parts of the names of tests that only `--full` runs. Each needs a cluster for itself, or kcat, for
/// a case that rarely breaks.
const SLOW_TESTS: &[&str] = &[
    "a_commit_outlives_its_coordinator_under_version_1",
    "a_java_3_3_leader",
    "a_million_records_survive_kills",
    "a_million_lines_survive_a_broker_killed_each_way",
    "a_partition_is_rescued_from_a_dead_broker",
    "a_quiet_partition_keeps_its_offset_past_the_retention",
    "a_restore_ends_if_its_topic_is_deleted",
    "an_expired_id_is_taken_again",
    "an_unclean_election_is_noticed",
    "kcat_dumps_loads",
    "crosses_with_confluents_serializers",
    "old_timestamps_let_a_restart",
    "on_kafka_3_5",
    "self_test::brokers::",
    "soak::",
    "the_vendors_own_library",
    "tiered_storage",
];

pub(crate) fn run(is_full: bool) -> Result<()> {
    let steps = Steps::new();
    let outcome = run_steps(&steps, is_full);
    steps.print_times();
    outcome
}

fn run_steps(steps: &Steps, is_full: bool) -> Result<()> {
    steps.run("minimum Rust version", check_stated_rust_version)?;
    steps.run("compat/ is unedited", compat::check)?;
    steps.run("tests have deadlines", check_test_attributes)?;
    steps.run("Java and Maven", java::require)?;
    steps.run("Kerberos", kerberos::require)?;
    if is_full {
        steps.run("kcat", || apt::require_program("kcat"))?;
    }
    steps.run("rustfmt", || {
        let check = |directory| execute(&mut cargo_in(directory, "fmt --all --check"));
        [".", "bench", "fuzz"].into_iter().try_for_each(check)
    })?;

    let (kafka, ()) = steps::join(
        || {
            steps.run("generated code", || codegen::run(true))?;
            // This cluster ends with this process, even if that is killed.
            let cluster = Kafka::builder().brokers(3).one_process();
            let kafka = steps.run("start Kafka", || block_on(cluster.start_out_of_turn()))?;
            steps.run_in_background("build librdkafka", [cargo(BUILD_LIBRDKAFKA_PEER)])?;
            Ok(kafka)
        },
        || {
            steps.run("build", || execute(&mut cargo(BUILD)))?;
            steps.run("tests without Kafka", || execute(&mut tests_without_kafka()))
        },
    )?;

    // `cargo run` would choose other features, and so build the client again.
    let chaos = target_directory()?.join("debug/chaos");
    let campaign = |arguments: &str| {
        let mut command = Command::new(&chaos);
        command.args(arguments.split(' '));
        command
    };
    let mut sweep = Command::new(target_directory()?.join("debug/sweep"));
    sweep.args(["--seeds", SWEEP_SEEDS, "--keep-going"]);
    steps::join(
        || {
            // First, because the lints lock the target directory, which `cargo test` needs to start.
            let seeds = if is_full { "simulate --seeds 200" } else { "simulate --seeds 15" };
            steps.run_in_background("faults on the testkit", [campaign(seeds)])?;
            steps.run_in_background("rules of flow control", [sweep])?;
            lint(steps, is_full)
        },
        || {
            steps.run("tests on Kafka", || execute(&mut tests_on_kafka(&kafka, is_full)))?;
            drop(kafka);
            steps.run("faults on Kafka", || execute(&mut campaign("--minutes 0.4 --seed 2")))
        },
    )?;
    Ok(())
}

fn check_stated_rust_version() -> Result<()> {
    let statement = concat!("minimum Rust version is ", env!("CARGO_PKG_RUST_VERSION"));
    let readme = fs::read_to_string(workspace().join("README.md"))?.replace('\n', " ");
    ensure!(readme.contains(statement), "README.md does not say that the {statement}");
    Ok(())
}

fn check_test_attributes() -> Result<()> {
    let mut grep = Command::new("git");
    grep.current_dir(workspace()).args(["grep", "--untracked", "-nE", r"^\s*#\[tokio::test"]);
    let output = grep.args(["--", "*.rs", ":!compat"]).output().context("cannot run `git`")?;
    let found = String::from_utf8_lossy(&output.stdout);
    ensure!(found.is_empty(), "use `#[deadline::test]`, which fails instead of hanging:\n{found}");
    Ok(())
}

fn tests_without_kafka() -> Command {
    cargo(&format!("{TEST} -- --test-threads {THREADS_WITHOUT_KAFKA}"))
}

fn tests_on_kafka(kafka: &Kafka, is_full: bool) -> Command {
    // `--tests` leaves out doc tests, where `ignore` marks code that is not meant to run.
    let mut test = cargo(&format!("{TEST} --tests -- --ignored --test-threads {THREADS_ON_KAFKA}"));
    test.env(BOOTSTRAP_VARIABLE, kafka.bootstrap());
    if !is_full {
        test.args(SLOW_TESTS.iter().flat_map(|name| ["--skip", name]));
    }
    test
}

fn lint(steps: &Steps, is_full: bool) -> Result<()> {
    steps.run_in_background("clippy", [clippy_in(".", "--workspace")])?;

    // The code that stands in for missing features, which the run above does not see.
    let bare = cargo(&format!("clippy -p tidegate --no-default-features {DENY_WARNINGS}"));
    steps.run_in_background("clippy without features", [bare])?;
    if is_full {
        steps.run_in_background("each set of features", clippy_on_each_set_of_features())?;
        let mut doc = cargo("doc --workspace --lib --all-features --no-deps");
        doc.env("RUSTDOCFLAGS", "-D warnings");
        steps.run_in_background("rustdoc", [doc])?;
    }

    // In our target directory, the other workspaces find most of their dependencies built.
    let target = target_directory()?;
    let sharing = |mut command: Command| {
        command.env("CARGO_TARGET_DIR", &target);
        command
    };
    steps
        .run_in_background("lint the fuzz targets", [sharing(clippy_in("fuzz", "--workspace"))])?;
    // Other clients' programs use nothing of Tidegate's, and are left to `cargo xtask peers`.
    let benchmarks = clippy_in("bench", "--workspace --exclude *-peer");
    steps.run_in_background("lint the benchmarks", [sharing(benchmarks)])?;
    if is_full {
        let tests = cargo_in("bench", "test -p bench -p bench-shared");
        steps.run_in_background("test the benchmarks", [sharing(tests)])?;
    }
    Ok(())
}

/// Each crate alone, as a user builds it. Beside tests or the command line, their features would make
/// up for one that it forgot to ask for.
fn clippy_on_each_set_of_features() -> impl Iterator<Item = Command> {
    let logins = ["", "aws", "azure", "google", "kerberos"]
        .map(|it| format!("tidegate-auth --features={it}"));
    let formats = ["avro", "json-schema", "protobuf", "prost-0-14"]
        .map(|it| format!("tidegate-schema --features={it}"));
    let others = ["tidegate", "tidegate --all-features", "tidegate-cli --no-default-features"];
    let sets = others.map(String::from).into_iter().chain(logins).chain(formats);
    sets.map(|set| cargo(&format!("clippy -p {set} {DENY_WARNINGS}")))
}

/// This program is in its directory `debug`.
fn target_directory() -> Result<PathBuf> {
    let program = env::current_exe()?;
    let target = program.ancestors().nth(2);
    Ok(target.context("xtask is not in a target directory")?.to_owned())
}
