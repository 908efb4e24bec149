//! `cargo xtask package`: takes each way that a user has to the crates, outside the checkout.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use harness::{cargo, workspace};

use crate::execute;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const LIBRARIES: [&str; 5] =
    ["tidegate-wire", "tidegate", "tidegate-auth", "tidegate-schema", "tidegate-testkit"];
const CLI: &str = "tidegate-cli";

const NEW_PROJECT_MANIFEST: &str = r#"
[package]
name = "new-project"
edition = "2024"

[dependencies]
tidegate = { git = "URL" }
tidegate-auth = { git = "URL", features = ["aws"] }
tidegate-testkit = { git = "URL" }
tokio = { version = "1", features = ["macros", "rt-multi-thread"] }
"#;

const NEW_PROJECT_MAIN: &str = r#"
#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cluster = tidegate_testkit::Cluster::builder().topic("t", 1).start().await?;
    let client = tidegate::Client::connect(cluster.bootstrap()).await?;
    client.producer().build().await?.send(tidegate::Record::to("t").value("hello")).await?;
    client.close().await?;
    let iam = tidegate::Config::new("").sasl(tidegate_auth::aws::MskIam::new().sasl());
    assert_eq!(iam.sasl_mechanism(), Some("AWS_MSK_IAM"));
    assert_eq!(cluster.records("t", 0)[0].text(), "hello");
    Ok(())
}
"#;

/// Cargo refuses to package uncommitted changes, so all three ways lead to the same code.
pub(crate) fn run() -> Result<()> {
    let outside = tempfile::tempdir()?;
    let url = format!("file://{}", workspace().display());
    install_from_packages(outside.path())?;
    eprintln!("==> the command line, by git URL");
    install_and_demo(&outside.path().join("from-git"), ["--locked", "--git", &url, CLI])?;
    depend_by_git(&outside.path().join("new-project"), &url)
}

fn install_from_packages(outside: &Path) -> Result<()> {
    eprintln!("==> the command line, from the packages");
    // Installing builds them all from their packages, which is what verifying would do.
    let mut package = cargo_at(workspace(), "package --locked --no-verify");
    execute(package.args(LIBRARIES.iter().chain([&CLI]).flat_map(|name| ["-p", name])))?;

    let mut arguments = vec!["--path".to_owned(), unpack(CLI, outside)?];
    for name in LIBRARIES {
        let path = unpack(name, outside)?;
        arguments.push(format!("--config=patch.crates-io.{name}.path='{path}'"));
    }
    install_and_demo(&outside.join("from-packages"), arguments.iter().map(String::as_str))
}

/// Gives the directory that a crate's package became.
fn unpack(name: &str, outside: &Path) -> Result<String> {
    let archive = workspace().join(format!("target/package/{name}-{VERSION}.crate"));
    // Without -m the files would keep a fixed date, and look unchanged to cargo.
    execute(Command::new("tar").arg("-xmzf").arg(archive).current_dir(outside))?;
    let directory = outside.join(format!("{name}-{VERSION}"));
    for file in ["LICENSE-APACHE", "LICENSE-MIT", "README.md"] {
        let is_whole =
            fs::read(directory.join(file)).ok() == Some(fs::read(workspace().join(file))?);
        ensure!(is_whole, "the package of {name} lacks {file}");
    }
    Ok(directory.display().to_string())
}

fn install_and_demo<'a>(root: &Path, source: impl IntoIterator<Item = &'a str>) -> Result<()> {
    fs::create_dir(root)?;
    execute(cargo_at(root, "install --debug --root .").args(source))?;
    execute(Command::new(root.join("bin/tidegate")).arg("demo").current_dir(root))
}

fn depend_by_git(project: &Path, url: &str) -> Result<()> {
    eprintln!("==> a new project, by git URL");
    fs::create_dir_all(project.join("src"))?;
    fs::write(project.join("Cargo.toml"), NEW_PROJECT_MANIFEST.replace("URL", url))?;
    fs::write(project.join("src/main.rs"), NEW_PROJECT_MAIN)?;
    execute(&mut cargo_at(project, "run"))
}

/// Every build shares the checkout's target directory, so that most dependencies are built once.
fn cargo_at(directory: &Path, arguments: &str) -> Command {
    let mut cargo = cargo(arguments);
    cargo.current_dir(directory).env("CARGO_TARGET_DIR", workspace().join("target"));
    cargo.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0");
    cargo
}
