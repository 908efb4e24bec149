//! A cloud's endpoints on loopback. What they issue is what the broker's handler accepts.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::Router;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use harness::Result;
use parking_lot::Mutex;
use serde_json::json;
use tidegate::properties::Properties;
use tidegate::{Config, ErrorKind};
use tokio::net::TcpListener;

use super::super::fixture::{connects, is_refused};
use super::{Broker, CONNECT_TIMEOUT, relay};

pub(super) const HOUR: Duration = Duration::from_secs(3600);

/// The life of credentials that rotate within a test.
pub(super) const BRIEF: Duration = Duration::from_secs(6);

/// The secret of every key. No error may show it.
pub(super) const SECRET: &str = "hunter2/+";
pub(super) const SESSION_TOKEN: &str = "hunter2+/session==";

pub(super) struct Request {
    pub(super) method: Method,
    pub(super) path: String,
    pub(super) body: String,
    headers: HeaderMap,
    /// From the query and the form.
    fields: BTreeMap<String, String>,
}

impl Request {
    pub(super) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub(super) fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }
}

/// An error is the body of a refusal.
pub(super) type Endpoints = fn(&Cloud, &Request) -> Result<String, String>;

#[derive(Clone)]
pub(super) struct Cloud {
    broker: &'static Broker,
    pub(super) address: String,
    pub(super) life: Duration,
    pub(super) home: PathBuf,
    /// The id and the principal of all that was issued.
    issued: Arc<Mutex<Vec<(String, String)>>>,
}

/// A line of the handler's log.
#[derive(Debug)]
pub(super) struct Login {
    pub(super) id: String,
    principal: String,
    kind: String,
    pub(super) token: String,
}

impl Cloud {
    pub(super) async fn start(endpoints: Endpoints, life: Duration) -> Result<Self> {
        let broker = Broker::shared().await?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let home = broker.kafka.directory().join(harness::unique("home"));
        let address = listener.local_addr()?.to_string();
        let cloud = Self { broker, address, life, home, issued: Arc::default() };
        let served = cloud.clone();
        let answer = async move |method: Method, url: Uri, headers: HeaderMap, body: String| {
            let pairs = [url.query().unwrap_or_default(), &body]
                .map(|text| form_urlencoded::parse(text.as_bytes()));
            let fields = pairs.into_iter().flat_map(form_urlencoded::Parse::into_owned).collect();
            let request = Request { method, path: url.path().into(), body, headers, fields };
            endpoints(&served, &request).map_err(|refusal| (StatusCode::FORBIDDEN, refusal))
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        Ok(cloud)
    }

    pub(super) fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// Writes a file under the home directory, and gives its path.
    pub(super) fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.home.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    /// `variables`, after those that lead every look-up here or turn it off.
    pub(super) fn environment(&self, variables: &[(&str, &str)]) -> Vec<(String, String)> {
        let safe = [
            ("HOME", self.home.display().to_string()),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
            ("AWS_EC2_METADATA_SERVICE_ENDPOINT", self.url("")),
            ("AWS_ENDPOINT_URL_STS", self.url("/sts")),
            ("AWS_REGION", "eu-west-1".into()),
            ("AZURE_AUTHORITY_HOST", self.url("/")),
            ("AZURE_POD_IDENTITY_AUTHORITY_HOST", self.url("")),
            ("GCE_METADATA_HOST", self.address.clone()),
        ];
        let given = variables.iter().map(|&(name, value)| (name, value.to_owned()));
        safe.into_iter().chain(given).map(|(name, value)| (name.into(), value)).collect()
    }

    /// With no login.
    pub(super) fn config(&self) -> Config {
        Config::new(self.broker.kafka.listener("CLOUD").unwrap()).connect_timeout(CONNECT_TIMEOUT)
    }

    /// From a vendor's file, in which only the protocol is changed, since the listener has no TLS.
    pub(super) fn load(&self, file: &str, variables: &[(&str, &str)]) -> tidegate::Result<Config> {
        let logins = tidegate_auth::logins_with_environment(self.environment(variables));
        let properties =
            Properties::new().logins(logins).text(file).set("security.protocol", "SASL_PLAINTEXT");
        let config = properties.load()?.config().connect_timeout(CONNECT_TIMEOUT);
        assert!(!format!("{config:?}").contains("hunter2"), "{config:?}");
        Ok(config.bootstrap(self.broker.kafka.listener("CLOUD").unwrap()))
    }

    /// Gives a new access key or token, and its expiry in seconds since 1970.
    pub(super) fn issue(&self, principal: &str, session_token: Option<&str>) -> (String, u64) {
        let id = harness::unique("ASIA").replace('-', "_");
        // Rounded up, so that a client which counts from the reply is not late by a fraction.
        let expires =
            (SystemTime::now() + self.life).duration_since(UNIX_EPOCH).unwrap().as_secs() + 1;
        let issued = json!({
            "principal": principal, "expiresMs": expires * 1000, "secret": SECRET, "sessionToken": session_token,
        });
        fs::write(self.issued_path(&id), issued.to_string()).unwrap();
        self.issued.lock().push((id.clone(), principal.into()));
        (id, expires)
    }

    pub(super) fn principal_of(&self, id: &str) -> Option<String> {
        self.issued
            .lock()
            .iter()
            .find(|(issued, _)| issued == id)
            .map(|(_, principal)| principal.clone())
    }

    pub(super) fn revoke(&self, id: &str) {
        fs::remove_file(self.issued_path(id)).unwrap();
    }

    fn issued_path(&self, name: &str) -> PathBuf {
        self.broker.kafka.directory().join("issued").join(name)
    }

    /// What the handler has seen of this cloud's credentials, in the order of their issue.
    pub(super) fn logins(&self) -> Vec<Login> {
        let mut logins = Vec::new();
        for (id, principal) in self.issued.lock().iter() {
            let log =
                fs::read_to_string(self.issued_path(&format!("{id}.log"))).unwrap_or_default();
            logins.extend(log.lines().filter_map(|line| line.split_once(' ')).map(
                |(kind, token)| Login {
                    id: id.clone(),
                    principal: principal.clone(),
                    kind: kind.into(),
                    token: token.into(),
                },
            ));
        }
        logins
    }

    /// Asserts that the handler accepts a login of this kind for this principal, and sees no other.
    pub(super) async fn accepts(
        &self,
        config: Config,
        kind: &str,
        principal: &str,
    ) -> Result<Login> {
        for (id, _) in self.issued.lock().iter() {
            let _ = fs::remove_file(self.issued_path(&format!("{id}.log")));
        }
        connects(config).await?;
        self.assert_only(kind, principal);
        Ok(self.logins().pop().unwrap())
    }

    /// Asserts that connecting fails at once, and shows no secret.
    pub(super) async fn refuses(&self, config: Config, words: &str) {
        is_refused(config, ErrorKind::Authentication, words).await;
    }

    /// Asserts that records flow through three sets of credentials, none of which is used once it has expired.
    pub(super) async fn rotates(&self, config: Config, kind: &str, principal: &str) -> Result<()> {
        let has_rotated = || {
            let mut logins = self.logins();
            logins.dedup_by(|a, b| a.id == b.id);
            logins.len() >= 3
        };
        let stats = relay(config, has_rotated).await?.stats();
        self.assert_only(kind, principal);
        // A session that ended would cut requests off. A starved broker may cost one window of them.
        assert!(stats.traffic().request("Produce").unwrap().unanswered() <= 5, "{stats}");
        Ok(())
    }

    fn assert_only(&self, kind: &str, principal: &str) {
        let logins = self.logins();
        let is_expected = |login: &Login| login.kind == kind && login.principal == principal;
        assert!(
            !logins.is_empty() && logins.iter().all(is_expected),
            "expected {kind} for {principal}: {logins:?}"
        );
    }
}
