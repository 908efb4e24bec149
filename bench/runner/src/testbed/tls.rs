use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use bench_shared::Job;
use harness::Builder;

use super::Testbed;

const LISTENER: &str = "TLS";

/// Adds a TLS listener, whose certificates it makes in `directory`. Also returns the authority's file.
pub(super) fn add_listener(cluster: Builder, directory: &Path) -> Result<(Builder, PathBuf)> {
    create_certificate(directory, "authority", "")?;
    create_certificate(
        directory,
        "broker",
        "-CA authority.pem -CAkey authority.key -addext basicConstraints=CA:FALSE \
         -addext subjectAltName=IP:127.0.0.1",
    )?;
    let read = |name| fs::read_to_string(directory.join(name));
    let cluster = cluster
        .listener(LISTENER, "SSL")
        .property("ssl.keystore.type", "PEM")
        .property("ssl.keystore.certificate.chain", read("broker.pem")?)
        .property("ssl.keystore.key", read("broker.key")?)
        // The same for every client.
        .property("ssl.enabled.protocols", "TLSv1.3")
        .property("ssl.cipher.suites", "TLS_AES_256_GCM_SHA384");
    Ok((cluster, directory.join("authority.pem")))
}

fn create_certificate(directory: &Path, name: &str, options: &str) -> Result<()> {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2 -subj /CN={name} \
         -keyout {name}.key -out {name}.pem {options}"
    );
    let output = Command::new("openssl")
        .args(arguments.split_whitespace())
        .current_dir(directory)
        .output()
        .context("cannot run `openssl`, which the TLS cells need")?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "OpenSSL 3 is needed to make a certificate: {stderr}");
    Ok(())
}

impl Testbed {
    /// The same job, by way of the TLS listener.
    pub(crate) fn over_tls(&self, job: Job) -> Result<Job> {
        let kafka = self.private.as_ref().context("the shared cluster has no TLS listener")?;
        Ok(Job { bootstrap: kafka.listener(LISTENER)?, trust: self.authority.clone(), ..job })
    }
}
