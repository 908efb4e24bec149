//! Makes sure of the JDK and Maven that Kafka needs.

use anyhow::{Result, bail, ensure};

use crate::apt::{self, stdout_of};
use crate::is_on_path;

const OLDEST_JDK: u32 = 17;

/// Installs what is missing if that needs no password, and otherwise fails with the command to run.
pub(crate) fn require() -> Result<()> {
    if is_ready() {
        return Ok(());
    }
    let need = format!("Kafka needs JDK {OLDEST_JDK} or later, and Maven");
    if !apt::is_usable() {
        bail!("{need}. Install them with:\n\n    {}", install_command());
    }
    eprintln!("{need}; installing them");
    apt::update()?;
    apt::install(&[apt_jdk(), "maven"])?;
    ensure!(is_ready(), "{need}. They are installed, but an older JDK comes first on the PATH");
    Ok(())
}

fn is_ready() -> bool {
    let jdk = stdout_of("javac", &["--version"]).and_then(|version| major_version(&version));
    jdk.is_some_and(|major| major >= OLDEST_JDK) && is_on_path("mvn")
}

fn major_version(javac_version: &str) -> Option<u32> {
    javac_version.strip_prefix("javac ")?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn install_command() -> String {
    if is_on_path("apt-get") {
        format!("sudo apt-get update && sudo apt-get install -y {} maven", apt_jdk())
    } else if is_on_path("dnf") {
        "sudo dnf install -y java-latest-openjdk-devel maven".into()
    } else if is_on_path("pacman") {
        "sudo pacman -S jdk-openjdk maven".into()
    } else {
        "brew install maven && brew install --cask temurin".into()
    }
}

/// Releases that lack JDK 17 have a later one as their default.
fn apt_jdk() -> &'static str {
    let jdk = "openjdk-17-jdk-headless";
    let is_known = stdout_of("apt-cache", &["show", jdk]).is_some_and(|text| !text.is_empty());
    if is_known { jdk } else { "default-jdk-headless" }
}

#[cfg(test)]
mod tests {
    use super::major_version;

    #[test]
    fn the_major_version_is_read_from_every_form_that_javac_prints() {
        assert_eq!(major_version("javac 17.0.15\n"), Some(17));
        assert_eq!(major_version("javac 25\n"), Some(25));
        assert_eq!(major_version("javac 26-ea\n"), Some(26));
        assert_eq!(major_version("Unable to locate a Java Runtime"), None);
    }
}
