//! Makes sure of what the `kerberos` feature needs to build, and of the KDC that its tests run.

use anyhow::{Result, ensure};

use crate::apt::{self, stdout_of};
use crate::is_on_path;

const PACKAGES: [&str; 6] =
    ["krb5-admin-server", "krb5-kdc", "krb5-user", "libclang-dev", "libkrb5-dev", "pkg-config"];

/// Installs what is missing if that needs no password, and otherwise fails with what to install.
pub(crate) fn require() -> Result<()> {
    if is_ready() {
        return Ok(());
    }
    let need = "The tests need MIT Kerberos with its KDC and headers, pkg-config and libclang";
    ensure!(
        apt::is_usable(),
        "{need}. On Debian and Ubuntu:\n\n    sudo apt-get install -y {}",
        PACKAGES.join(" ")
    );
    eprintln!("{need}; installing them");
    apt::update()?;
    apt::install(&PACKAGES)
}

/// Without dpkg it is left to the build to find libclang.
fn is_ready() -> bool {
    if !is_on_path("dpkg-query") {
        return ["kinit", "krb5-config", "krb5kdc", "pkg-config"].into_iter().all(is_on_path);
    }
    let is_installed = |package| {
        let status =
            stdout_of("dpkg-query", &["--show", "--showformat=${db:Status-Status}", package]);
        status.is_some_and(|status| status.starts_with("installed"))
    };
    PACKAGES.into_iter().all(is_installed)
}
