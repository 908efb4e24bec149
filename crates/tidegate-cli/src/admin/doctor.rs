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

use super::table::{listed, or_dash, safe};
use crate::connection::ConnectionArgs;
use crate::output::{self, counted};
use crate::parse;

/// Addresses that are checked at once. They are still reported in order.
const AT_ONCE: usize = 8;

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
        let seeds = config.bootstrap_addresses()?.into_iter().map(|address| (None, address));
        let mut checkups = self.check_all(&config, seeds, None).await?;

        if let Some(cluster) = checkups.iter().find_map(|checkup| checkup.outcome.as_ref().ok()) {
            let brokers =
                cluster.brokers().iter().map(|broker| (Some(broker.id()), broker.address()));
            checkups.extend(self.check_all(&config, brokers, Some(cluster)).await?);
        }
        let failed = checkups.iter().filter(|checkup| checkup.outcome.is_err()).count();
        ensure!(failed == 0, "{failed} of {} failed", counted(checkups.len() as u64, "check"));
        output::line("All is well.")
    }

    async fn check_all(
        &self,
        config: &Config,
        addresses: impl Iterator<Item = (Option<i32>, String)>,
        expected: Option<&ClusterDescription>,
    ) -> Result<Vec<Checkup>> {
        let check = async |(broker, address): (Option<i32>, String)| {
            let mut exam =
                Exam { config, address: &address, timeout: self.timeout, passed: Vec::new() };
            let outcome = exam.run(expected).await;
            Checkup { broker, passed: exam.passed, outcome, address }
        };
        let mut pending = stream::iter(addresses).map(check).buffered(AT_ONCE);
        let mut checkups = Vec::new();
        while let Some(checkup) = pending.next().await {
            output::line(&checkup)?;
            checkups.push(checkup);
        }
        Ok(checkups)
    }
}

/// The steps towards one address. Each is tried only if those before it passed.
struct Exam<'a> {
    config: &'a Config,
    address: &'a str,
    timeout: Duration,
    passed: Vec<(Step, String)>,
}

impl Exam<'_> {
    async fn run(
        &mut self,
        expected: Option<&ClusterDescription>,
    ) -> Result<ClusterDescription, Problem> {
        let found: Vec<_> = self.within(Step::Dns, lookup_host(self.address)).await?.collect();
        self.passed.push((Step::Dns, listed(found.iter().map(|address| address.ip()))));
        self.within(Step::Tcp, TcpStream::connect(&found[..])).await?;
        self.passed.push((Step::Tcp, "connected".to_owned()));

        let connected = Client::connect(self.config.clone().bootstrap(self.address)).await;
        // The login comes after TLS, so its refusal vouches for that.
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
            return Err(Problem::new(
                Step::Kafka,
                format_args!("this is another cluster, {}", or_dash(cluster.id())),
            ));
        }
        let size = counted(cluster.brokers().len() as u64, "broker");
        self.passed.push((Step::Kafka, format!("cluster {}, {size}", or_dash(cluster.id()))));
        Ok(cluster)
    }

    async fn within<T>(
        &self,
        step: Step,
        attempt: impl Future<Output = std::io::Result<T>>,
    ) -> Result<T, Problem> {
        match timeout(self.timeout, attempt).await {
            Ok(outcome) => outcome.map_err(|error| Problem::new(step, error)),
            Err(_) => Err(Problem::new(step, format_args!("no answer in {:?}", self.timeout))),
        }
    }
}

#[derive(Clone, Copy)]
enum Step {
    Dns,
    Tcp,
    Tls,
    Login,
    Kafka,
}

impl Step {
    fn name(self) -> &'static str {
        match self {
            Self::Dns => "DNS",
            Self::Tcp => "TCP",
            Self::Tls => "TLS",
            Self::Login => "login",
            Self::Kafka => "Kafka",
        }
    }

    fn advice(self, advertised: bool) -> &'static str {
        match self {
            Self::Dns | Self::Tcp | Self::Kafka if advertised => {
                "set its advertised.listeners to an address that reaches it"
            }
            Self::Dns => "check the spelling, and whether the name needs a VPN",
            Self::Tcp => "check the port, the firewall, and that the broker is running",
            Self::Tls => "check security.protocol, and ssl.ca.location for a private CA",
            Self::Login => "check sasl.mechanism, sasl.username and sasl.password",
            Self::Kafka => "check that security.protocol is what this port expects",
        }
    }
}

struct Problem {
    step: Step,
    cause: String,
}

impl Problem {
    fn new(step: Step, cause: impl Display) -> Self {
        Self { step, cause: cause.to_string() }
    }
}

impl From<tidegate::Error> for Problem {
    fn from(error: tidegate::Error) -> Self {
        let step = match error.kind() {
            // The settings were checked on loading, all but the files that TLS reads.
            ErrorKind::Tls | ErrorKind::Config => Step::Tls,
            ErrorKind::Authentication => Step::Login,
            _ => Step::Kafka,
        };
        Self::new(step, error)
    }
}

struct Checkup {
    /// The broker that advertises the address, or `None` for a bootstrap address.
    broker: Option<i32>,
    address: String,
    passed: Vec<(Step, String)>,
    outcome: Result<ClusterDescription, Problem>,
}

impl Display for Checkup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.broker {
            Some(id) => writeln!(f, "broker {id}, advertised as {}", safe(&self.address))?,
            None => writeln!(f, "bootstrap address {}", self.address)?,
        }
        for (step, finding) in &self.passed {
            writeln!(f, "  ok      {:6} {}", step.name(), safe(finding))?;
        }
        if let Err(Problem { step, cause }) = &self.outcome {
            writeln!(f, "  FAILED  {:6} {}", step.name(), safe(cause))?;
            writeln!(f, "  try: {}", step.advice(self.broker.is_some()))?;
        }
        Ok(())
    }
}
