//! What reqsign needs of the world, and its errors as ours.

use std::error::Error as StdError;
use std::process::Stdio;

use bytes::Bytes;
use hyper::{Request, Response};
use reqsign_core::{CommandExecute, CommandOutput, Context, Error, ErrorKind, FileRead, HttpSend};
use tidegate::security::PermanentError;
use tokio::process::Command;

use crate::crypto::Crypto;
use crate::environment::Environment;
use crate::http;

pub(crate) fn new(environment: Environment) -> Context {
    Context::new()
        .with_env(environment)
        .with_crypto(Crypto)
        .with_file_read(Io)
        .with_http_send(Io)
        .with_command_execute(Io)
}

/// `what` names the source that failed. reqsign displays neither the details nor the causes.
pub(crate) fn failure(what: &str, error: &Error) -> Box<dyn StdError + Send + Sync> {
    let mut message = format!("{what}: {error}");
    if !error.context().is_empty() {
        message += &format!(" ({})", error.context().join("; "));
    }
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        message += &format!(": {cause}");
    }
    let may_pass = error.is_retryable()
        || matches!(error.kind(), ErrorKind::Unexpected | ErrorKind::RateLimited);
    if may_pass { message.into() } else { PermanentError::new(message).into() }
}

#[derive(Debug)]
struct Io;

impl FileRead for Io {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>, Error> {
        let content = tokio::fs::read(path).await;
        content
            .map_err(|cause| Error::unexpected(format!("cannot read `{path}`")).with_source(cause))
    }
}

impl HttpSend for Io {
    async fn http_send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, Error> {
        let reply = http::send(request).await;
        reply.map_err(|cause| Error::unexpected(cause.to_string()).set_retryable(true))
    }
}

impl CommandExecute for Io {
    /// The login's deadline bounds the wait, and ends the program.
    async fn command_execute<'a>(
        &'a self,
        program: &'a str,
        arguments: &'a [&'a str],
    ) -> Result<CommandOutput, Error> {
        let mut command = Command::new(program);
        let output = command.args(arguments).stdin(Stdio::null()).kill_on_drop(true).output().await;
        let output = output.map_err(|cause| {
            Error::config_invalid(format!("cannot run `{program}`")).with_source(cause)
        })?;
        let status = output.status.code().unwrap_or(-1);
        Ok(CommandOutput { status, stdout: output.stdout, stderr: output.stderr })
    }
}
