//! The judges of records that have schemas: franz-go's fake registry, and Confluent's serializers for Python.

use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::Value;

use crate::java::{cache, fingerprint};
use crate::json_lines::JsonLinesProcess;
use crate::support::{output_of, run_blocking, workspace};

/// A schema registry on loopback, which ends when this is dropped. It needs Go.
#[derive(Debug)]
pub struct Srfake {
    url: String,
    _process: JsonLinesProcess,
}

impl Srfake {
    /// Builds it on first use, and starts it.
    pub async fn start() -> Result<Self> {
        run_blocking(|| {
            let sources = [include_str!("../srfake/main.go"), include_str!("../srfake/go.mod")];
            let built =
                cache::directory(&format!("srfake-{}", fingerprint(sources)), |directory| {
                    let mut go = Command::new("go");
                    go.args(["build", "-buildvcs=false", "-o"]).arg(directory.join("srfake"));
                    output_of(go.current_dir(workspace().join("harness/srfake"))).map(drop)
                })?;
            let mut process = JsonLinesProcess::spawn(&mut Command::new(built.join("srfake")))?;
            Ok(Self { url: process.receive()?, _process: process })
        })
        .await
    }

    /// Its URL.
    pub fn url(&self) -> &str {
        &self.url
    }
}

/// A process of `python/serializers.py`, which ends when this is dropped. It needs Python and pip.
#[derive(Debug)]
pub struct ConfluentSerializers(Arc<Mutex<JsonLinesProcess>>);

impl ConfluentSerializers {
    /// Installs its packages on first use, and starts it for a cluster and a registry.
    pub async fn start(bootstrap: &str, registry_url: &str) -> Result<Self> {
        let arguments = [bootstrap, registry_url].map(str::to_owned);
        run_blocking(move || {
            let mut python = python_with("requirements.txt")?;
            let process = JsonLinesProcess::spawn(python.arg("serializers.py").args(arguments))?;
            Ok(Self(Arc::new(Mutex::new(process))))
        })
        .await
    }

    /// Its reply to a request.
    pub async fn call(&self, request: Value) -> Result<Value> {
        let process = Arc::clone(&self.0);
        run_blocking(move || process.lock().call(&request)).await
    }
}

/// Python in the directory `harness/python`, with the packages that a file there lists.
pub fn python_with(requirements: &str) -> Result<Command> {
    let directory = workspace().join("harness/python");
    let python = || {
        let mut python = Command::new("python3");
        python.current_dir(&directory).arg("-B");
        python
    };
    let key =
        (requirements, include_str!("../python/requirements.txt"), output_of(python().arg("-V"))?);
    let packages = cache::directory(&format!("python-{}", fingerprint(key)), |packages| {
        let install =
            ["-m", "pip", "install", "--quiet", "--no-compile", "-r", requirements, "--target"];
        output_of(python().args(install).arg(packages)).map(drop)
    })?;
    let mut python = python();
    python.env("PYTHONPATH", packages);
    Ok(python)
}
