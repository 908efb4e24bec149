//! Kafka's jars, our own Java classes, and JVMs that run them.

pub(crate) mod cache;
pub(crate) mod vendors;
pub(crate) mod version;

use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use self::version::{DEFAULT_VERSION, is_before};
use crate::support::{output_of, tail};

const POM: &str = include_str!("../../java/pom.xml");
const SOURCES: &[(&str, &str)] = &[
    ("Administrator.java", include_str!("../../java/Administrator.java")),
    ("CampaignReader.java", include_str!("../../java/CampaignReader.java")),
    ("CloudLogins.java", include_str!("../../java/CloudLogins.java")),
    ("Defaults.java", include_str!("../../java/Defaults.java")),
    ("DirectoryStorage.java", include_str!("../../java/DirectoryStorage.java")),
    ("JsonRecord.java", include_str!("../../java/JsonRecord.java")),
    ("JsonLines.java", include_str!("../../java/JsonLines.java")),
    ("Member.java", include_str!("../../java/Member.java")),
    ("MskIamModule.java", include_str!("../../java/MskIamModule.java")),
    ("Node.java", include_str!("../../java/Node.java")),
    ("Peer.java", include_str!("../../java/Peer.java")),
    ("ShareTaker.java", include_str!("../../java/ShareTaker.java")),
    ("SigV4.java", include_str!("../../java/SigV4.java")),
    ("WarmUp.java", include_str!("../../java/WarmUp.java")),
];

/// What a JVM is tuned for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tuning {
    /// Starting soon and using little CPU.
    QuickStart,
    /// Speed once warm.
    Throughput,
}

/// A `java` command that runs one of our classes, or one of Kafka's tools.
pub fn client(class: &str) -> Result<Command> {
    client_of(DEFAULT_VERSION, class)
}

/// Like [`client`], with the jars of any release.
pub(crate) fn client_of(version: &str, class: &str) -> Result<Command> {
    let mut java = command(version, Tuning::QuickStart)?;
    java.args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", class]);
    Ok(java)
}

/// A `java` command with Kafka and our classes on its class path. Blocks to fetch and compile them.
pub(crate) fn command(version: &str, tuning: Tuning) -> Result<Command> {
    let class_path = env::join_paths([classes()?, jars(version)?.join("*")])?;
    let mut java = jvm(&class_path, tuning);
    // Other versions start too seldom to repay an archive.
    let archive = (version == DEFAULT_VERSION).then(|| class_archive(&class_path)).transpose()?;
    if let Some(archive) = archive.filter(|archive| archive.exists()) {
        java.arg(format!("-XX:SharedArchiveFile={}", archive.display()));
    }
    Ok(java)
}

fn jvm(class_path: &OsStr, tuning: Tuning) -> Command {
    let mut java = Command::new("java");
    java.arg("-cp").arg(class_path);
    java.args(["-XX:+UseSerialGC", "-XX:-UsePerfData", "-XX:+ExitOnOutOfMemoryError"]);
    // The JVM's own warnings would otherwise land among a peer's replies.
    java.args(["-Xlog:disable", "-Xlog:all=warning:stderr", "-Djava.net.preferIPv4Stack=true"]);
    java.args(match tuning {
        Tuning::QuickStart => ["-Xms128m", "-Xmx512m", "-XX:TieredStopAtLevel=1"].as_slice(),
        // Pauses must take well under a hundredth of the time, or every client's p99 is the length of one.
        Tuning::Throughput => &["-Xms3g", "-Xmx3g", "-Xmn2g", "-XX:MaxTenuringThreshold=1"],
    });
    java
}

/// An archive of loaded classes, which halves the CPU that a broker needs to start. The file is
/// absent where the JVM cannot make one.
fn class_archive(class_path: &OsStr) -> Result<PathBuf> {
    const FILE: &str = "classes.jsa";

    let jdk = output_of(Command::new("java").arg("--full-version"))?;
    let name = format!("archive-{}", fingerprint((class_path, jdk)));
    let directory = cache::directory(&name, |directory| {
        let scratch = tempfile::tempdir()?;
        let mut java = jvm(class_path, Tuning::QuickStart);
        java.arg(format!("-XX:ArchiveClassesAtExit={}", directory.join(FILE).display()));
        if let Err(error) = output_of(java.arg("WarmUp").current_dir(&scratch)) {
            eprintln!(
                "Kafka may start slowly, as its classes could not be archived:\n{}",
                tail(&error.to_string())
            );
        }
        Ok(())
    })?;
    Ok(directory.join(FILE))
}

/// The directory that holds a Kafka version's jars. Blocks to fetch them with Maven on first use.
pub fn jars(version: &str) -> Result<PathBuf> {
    let plain = |c: char| c.is_ascii_alphanumeric() || ".-".contains(c);
    ensure!(
        version.starts_with(|c: char| c.is_ascii_digit()) && version.chars().all(plain),
        "`{version}` is not a Kafka version; try {DEFAULT_VERSION}"
    );
    cache::directory(&format!("kafka-{version}-{}", fingerprint(POM)), |directory| {
        eprintln!("Fetching Kafka {version} with Maven");
        let mut maven = maven(directory, POM)?;
        maven.arg(format!("-Dkafka.version={version}"));
        maven.args(is_before(version, [2, 4]).then_some("-Pbefore-2.4"));
        output_of(&mut maven).with_context(|| format!("cannot fetch Kafka {version}")).map(drop)
    })
}

/// A jar of our classes, since only classes in jars can be archived.
fn classes() -> Result<PathBuf> {
    const FILE: &str = "harness.jar";

    let jars = jars(DEFAULT_VERSION)?;
    let directory =
        cache::directory(&format!("classes-{}", fingerprint((SOURCES, &jars))), |directory| {
            compile(directory, SOURCES, jars.join("*").as_os_str())?;
            let mut jar = Command::new("jar");
            output_of(jar.current_dir(directory).args(["cf", FILE, "-C", "classes", "."])).map(drop)
        })?;
    Ok(directory.join(FILE))
}

/// A command that copies the dependencies in `pom` to `directory`.
fn maven(directory: &Path, pom: &str) -> Result<Command> {
    fs::write(directory.join("pom.xml"), pom)?;
    let mut maven = Command::new("mvn");
    maven.current_dir(directory).args([
        "-q",
        "-B",
        "dependency:copy-dependencies",
        "-DoutputDirectory=.",
    ]);
    Ok(maven)
}

/// Compiles `sources`, each a name and a text, into `classes` under `directory`.
fn compile(directory: &Path, sources: &[(&str, &str)], class_path: &OsStr) -> Result<()> {
    let mut javac = Command::new("javac");
    // Some of Kafka's dependencies name absent jars in their manifests, hence `-path`.
    javac.current_dir(directory).args(["-Xlint:all,-path", "-Werror", "-proc:none"]);
    javac
        .args(["-J-XX:TieredStopAtLevel=1", "--release", "17", "-d", "classes", "-cp"])
        .arg(class_path);
    for (name, source) in sources {
        fs::write(directory.join(name), source)?;
        javac.arg(name);
    }
    output_of(&mut javac).context("cannot compile harness/java, which needs JDK 17").map(drop)
}

/// Keeps checkouts with different sources from sharing a cache entry.
pub(crate) fn fingerprint(content: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    content.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
