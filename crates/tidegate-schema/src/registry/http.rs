//! Requests to a registry, retried to a deadline on each of its URLs in turn.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method, Request, StatusCode};
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout_at};

use super::endpoint::Endpoint;
use super::login::Login;
use super::transport::{Reply, Transport};
use crate::error::{Error, ErrorKind, Result, quote};

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(2);

pub(super) struct Http {
    transport: Transport,
    pub(super) endpoints: Vec<Endpoint>,
    /// The one that answered last, or is next to be tried.
    current: AtomicUsize,
    login: Login,
    authorization: Mutex<Option<HeaderValue>>,
    headers: HeaderMap,
    attempt_timeout: Duration,
}

/// With a body it is a POST, and otherwise a GET.
pub(super) struct Call {
    pub(super) path: String,
    pub(super) body: Option<String>,
    pub(super) max_reply: usize,
}

impl Http {
    pub(super) fn new(
        transport: Transport,
        endpoints: Vec<Endpoint>,
        login: Login,
        headers: HeaderMap,
        attempt_timeout: Duration,
    ) -> Self {
        let (current, authorization) = Default::default();
        Self { transport, endpoints, current, login, authorization, headers, attempt_timeout }
    }

    /// The first answer that another attempt would only repeat.
    pub(super) async fn send(&self, call: &Call, deadline: Instant) -> Result<Answer<'_>> {
        let mut backoff = FIRST_BACKOFF;
        let mut failures = 0;
        loop {
            let index = self.current.load(Ordering::Relaxed);
            let endpoint = &self.endpoints[index];
            let attempt_deadline = deadline.min(Instant::now() + self.attempt_timeout);
            let error = match timeout_at(attempt_deadline, self.attempt(endpoint, call)).await {
                Ok(Ok(reply)) if !reply.is_worth_retrying() => {
                    return Ok(Answer { endpoint, reply });
                }
                Ok(Ok(reply)) => Answer { endpoint, reply }.error(),
                Ok(Err(error)) => error.context(format_args!("the registry at {endpoint}")),
                Err(_) => Error::new(
                    ErrorKind::Unavailable,
                    format!("the registry at {endpoint} did not answer"),
                ),
            };
            if !error.is_passing() {
                return Err(error);
            }
            tracing::debug!(target: "tidegate::schema", %error, "a request to the registry failed");
            self.current.store((index + 1) % self.endpoints.len(), Ordering::Relaxed);
            failures += 1;
            let is_round_over = failures % self.endpoints.len() == 0;
            let pause = if is_round_over {
                backoff.mul_f32(0.5 + fastrand::f32() / 2.0)
            } else {
                Duration::ZERO
            };
            if is_round_over && error.kind() == ErrorKind::Denied {
                return Err(error);
            }
            if Instant::now() + pause >= deadline {
                return Err(error.context(format_args!("gave up after {failures} attempts")));
            }
            if is_round_over {
                sleep(pause).await;
                backoff = MAX_BACKOFF.min(backoff * 2);
            }
        }
    }

    async fn attempt(&self, endpoint: &Endpoint, call: &Call) -> Result<Reply> {
        let last = self.authorization.lock().clone();
        if last.is_some() {
            let reply = self.exchange(endpoint, call, last).await?;
            let is_refused =
                [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&reply.status);
            if !(is_refused && self.login.expires()) {
                return Ok(reply);
            }
        }
        let fresh = self.login.header(&self.transport).await?;
        self.authorization.lock().clone_from(&fresh);
        self.exchange(endpoint, call, fresh).await
    }

    async fn exchange(
        &self,
        endpoint: &Endpoint,
        call: &Call,
        login: Option<HeaderValue>,
    ) -> Result<Reply> {
        let mut request = Request::builder()
            .method(if call.body.is_some() { Method::POST } else { Method::GET })
            .uri(format!("{}{}", endpoint.path, call.path))
            .header(ACCEPT, MEDIA_TYPE)
            .header(CONTENT_TYPE, MEDIA_TYPE);
        for (name, value) in
            self.headers.iter().chain(login.iter().map(|login| (&AUTHORIZATION, login)))
        {
            request = request.header(name, value);
        }
        let body = call.body.clone().unwrap_or_default();
        self.transport.exchange(endpoint, request, body, call.max_reply).await
    }
}

pub(super) struct Answer<'a> {
    endpoint: &'a Endpoint,
    reply: Reply,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Refusal {
    error_code: u32,
    message: String,
}

impl Answer<'_> {
    /// Whether the server has no such call, as opposed to no such schema.
    pub(super) fn is_unknown_call(&self) -> bool {
        self.reply.status == StatusCode::NOT_FOUND && self.error().kind() != ErrorKind::NotFound
    }

    pub(super) fn parse<T: DeserializeOwned>(self) -> Result<T> {
        if !self.reply.status.is_success() {
            return Err(self.error());
        }
        serde_json::from_slice(&self.reply.body).map_err(|cause| {
            let message =
                format!("{} does not answer as a registry does: {}", self.endpoint, quote(cause));
            Error::new(ErrorKind::Unavailable, message)
        })
    }

    /// Only a registry's own code says that a schema is missing. A bare 404 comes from a wrong URL or a proxy, and
    /// must not send every record to the dead letters.
    fn error(&self) -> Error {
        let Refusal { error_code, message } =
            serde_json::from_slice(&self.reply.body).unwrap_or_default();
        let status = self.reply.status;
        let (kind, hint) = match status.as_u16() {
            401 | 403 => (ErrorKind::Denied, ""),
            404 if error_code / 100 == 404 => (ErrorKind::NotFound, ""),
            409 => (ErrorKind::Incompatible, ""),
            413 | 422 => (ErrorKind::InvalidSchema, ""),
            _ if self.reply.is_worth_retrying() => (ErrorKind::Unavailable, ""),
            _ => (ErrorKind::Unavailable, "; is the URL right?"),
        };
        let message = if message.is_empty() { message } else { format!(" ({})", quote(message)) };
        Error::new(
            kind,
            format!("the registry at {} answered {status}{message}{hint}", self.endpoint),
        )
    }
}
