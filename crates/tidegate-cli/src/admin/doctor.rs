//! `tidegate doctor`.

use std::fmt::{self, Display};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use futures_util::{StreamExt, stream};
use tidegate::admin::ClusterDescription;
use tidegate::{Client, Config, ErrorKind};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use super::table::{comma_separated, or_dash};
use super::topics::view::Summary;
use crate::connection::ConnectionArgs;
use crate::output::{self, counted, escaped};
use crate::parse;

/// Addresses that are checked at once. They are still reported in order.
const CONCURRENT_CHECKS: usize = 8;

/// Words of a TLS error, and what to try then. The first that is found holds.
const TLS_ADVICE: [(&str, &str); 6] = [
    (
        "not from a trusted authority",
        "name what to trust with ssl.ca.location or ssl.truststore.location",
    ),
    ("ssl.allow.legacy.certificates", "-X ssl.allow.legacy.certificates=true"),
    (
        "is for another name",
        "compare the certificate's names with the address and with advertised.listeners",
    ),
    (
        "the certificate of",
        "replace the broker's certificate; `openssl s_client -showcerts` shows it",
    ),
    (
        "refused the client",
        "check ssl.keystore.location or ssl.certificate.location, and the broker's trust store",
    ),
    (
        "shares no TLS version",
        "check the broker's key and ssl.enabled.protocols, and whether it has ssl.client.auth",
    ),
];

/// Check each step of connecting to each broker, and say what to try
#[derive(Debug, Args)]
#[command(
    after_help = "Examples:\n  tidegate doctor -b localhost:9092\n  tidegate doctor -F prod.properties"
)]
pub(crate) struct Doctor {
    /// How long each step may take
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = parse::interval)]
    timeout: Duration,
    #[command(flatten)]
    connection: ConnectionArgs,
}

impl Doctor {
    pub(super) async fn run(self) -> Result<()> {
        let config =
            self.connection.config()?.connect_timeout(self.timeout).operation_timeout(self.timeout);
        let bootstrap = config.bootstrap_addresses()?.into_iter().map(|address| (None, address));
        let mut results = self.check_all(&config, bootstrap, None).await?;

        if let Some(cluster) = results.iter().find_map(|result| result.outcome.as_ref().ok()) {
            let brokers =
                cluster.brokers().iter().map(|broker| (Some(broker.id()), broker.address()));
            results.extend(self.check_all(&config, brokers, Some(cluster)).await?);
        }
        let failed = results.iter().filter(|result| result.outcome.is_err()).count();
        ensure!(failed == 0, "{failed} of {} failed", counted(results.len() as u64, "check"));
        output::line(verdict(config).await)
    }

    async fn check_all(
        &self,
        config: &Config,
        addresses: impl Iterator<Item = (Option<i32>, String)>,
        expected: Option<&ClusterDescription>,
    ) -> Result<Vec<CheckResult>> {
        let check = async |(broker, address): (Option<i32>, String)| {
            let mut address_check = AddressCheck {
                config,
                address: &address,
                timeout: self.timeout,
                passed: Vec::new(),
            };
            let outcome = address_check.run(expected).await;
            CheckResult { broker, passed: address_check.passed, outcome, address }
        };
        let mut pending = stream::iter(addresses).map(check).buffered(CONCURRENT_CHECKS);
        let mut results = Vec::new();
        while let Some(result) = pending.next().await {
            output::line(&result)?;
            results.push(result);
        }
        Ok(results)
    }
}

/// A broker that is down is not advertised, so it shows only in the partitions that it held.
async fn verdict(config: Config) -> String {
    let listed = async { Client::connect(config).await?.admin().list_topics().await };
    let topics = match listed.await {
        Ok(topics) => topics,
        Err(error) => return format!("Every address works, but {}", escaped(error)),
    };
    let is_whole =
        |topic: &Summary<'_>| topic.offline == Some(0) && topic.under_replicated == Some(0);
    match topics.iter().map(Summary::new).filter(|topic| !is_whole(topic)).count() {
        0 => "All is well.".to_owned(),
        count => format!(
            "Every address works, but partitions of {} are offline or out of sync; a broker may \
             be down. See `tidegate topics list --internal`.",
            counted(count as u64, "topic")
        ),
    }
}

/// The steps towards one address. Each is tried only if those before it passed.
struct AddressCheck<'a> {
    config: &'a Config,
    address: &'a str,
    timeout: Duration,
    passed: Vec<(Step, String)>,
}

impl AddressCheck<'_> {
    async fn run(
        &mut self,
        expected: Option<&ClusterDescription>,
    ) -> Result<ClusterDescription, StepError> {
        let found: Vec<_> =
            self.with_timeout(Step::Dns, lookup_host(self.address)).await?.collect();
        self.passed.push((Step::Dns, comma_separated(found.iter().map(|address| address.ip()))));
        self.with_timeout(Step::Tcp, TcpStream::connect(&found[..])).await?;
        self.passed.push((Step::Tcp, "connected".to_owned()));

        let connected = Client::connect(self.config.clone().bootstrap(self.address)).await;
        // The login comes after TLS, so a refused login shows that TLS worked.
        if connected.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Authentication) {
            self.passed.push((
                Step::Tls,
                if self.config.uses_tls() { "in use" } else { "not in use" }.to_owned(),
            ));
        }
        let client = connected?;
        self.passed
            .push((Step::Login, self.config.sasl_mechanism().unwrap_or("not in use").to_owned()));

        let cluster = client.admin().describe_cluster().await?;
        if expected.is_some_and(|expected| expected.id() != cluster.id()) {
            return Err(StepError::new(
                Step::Kafka,
                format_args!("this is another cluster, {}", or_dash(cluster.id())),
            ));
        }
        let size = counted(cluster.brokers().len() as u64, "broker");
        self.passed.push((Step::Kafka, format!("cluster {}, {size}", or_dash(cluster.id()))));
        Ok(cluster)
    }

    async fn with_timeout<T>(
        &self,
        step: Step,
        attempt: impl Future<Output = std::io::Result<T>>,
    ) -> Result<T, StepError> {
        match timeout(self.timeout, attempt).await {
            Ok(outcome) => outcome.map_err(|error| StepError::new(step, error)),
            Err(_) => Err(StepError::new(step, format_args!("no answer in {:?}", self.timeout))),
        }
    }
}

#[derive(Clone, Copy)]
enum Step {
    Dns,
    Tcp,
    /// Reading keys and certificates.
    TlsFiles,
    Tls,
    Login,
    Kafka,
}

impl Step {
    fn name(self) -> &'static str {
        match self {
            Self::Dns => "DNS",
            Self::Tcp => "TCP",
            Self::TlsFiles | Self::Tls => "TLS",
            Self::Login => "login",
            Self::Kafka => "Kafka",
        }
    }

    fn advice(self, cause: &str, advertised: bool) -> &'static str {
        match self {
            Self::Dns | Self::Tcp | Self::Kafka if advertised => {
                "set its advertised.listeners to an address that reaches it"
            }
            Self::Dns => "check the spelling, and whether the name needs a VPN",
            Self::Tcp => "check the port, the firewall, and that the broker is running",
            Self::TlsFiles => "check the files that the ssl. properties name, and their passwords",
            Self::Tls => {
                let found = TLS_ADVICE.iter().find(|(words, _)| cause.contains(words));
                found.map_or("check that security.protocol is what this port expects", |it| it.1)
            }
            Self::Login => "check sasl.mechanism, and the credentials that it uses",
            Self::Kafka => "check that security.protocol is what this port expects",
        }
    }
}

struct StepError {
    step: Step,
    cause: String,
}

impl StepError {
    fn new(step: Step, cause: impl Display) -> Self {
        Self { step, cause: cause.to_string() }
    }
}

impl From<tidegate::Error> for StepError {
    fn from(error: tidegate::Error) -> Self {
        let step = match error.kind() {
            // The settings were checked on loading, all but the files that TLS reads.
            ErrorKind::Config => Step::TlsFiles,
            ErrorKind::Tls => Step::Tls,
            ErrorKind::Authentication => Step::Login,
            _ => Step::Kafka,
        };
        Self::new(step, error)
    }
}

struct CheckResult {
    /// The broker that advertises the address, or `None` for a bootstrap address.
    broker: Option<i32>,
    address: String,
    passed: Vec<(Step, String)>,
    outcome: Result<ClusterDescription, StepError>,
}

impl Display for CheckResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.broker {
            Some(id) => writeln!(f, "broker {id}, advertised as {}", escaped(&self.address))?,
            None => writeln!(f, "bootstrap address {}", self.address)?,
        }
        for (step, detail) in &self.passed {
            writeln!(f, "  ok      {:6} {}", step.name(), escaped(detail))?;
        }
        if let Err(StepError { step, cause }) = &self.outcome {
            writeln!(f, "  FAILED  {:6} {}", step.name(), escaped(cause))?;
            writeln!(f, "  try: {}", step.advice(cause, self.broker.is_some()))?;
        }
        Ok(())
    }
}
