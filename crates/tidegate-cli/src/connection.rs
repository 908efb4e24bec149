//! The flags that every command with a cluster shares.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fmt};

use anyhow::Result;
use clap::Args;
use tidegate::properties::{Loaded, Note, Properties};
use tidegate::stats::{Event, Events};
use tidegate::{Client, Config, KeyHash, Start};

use crate::output::{self, ClosedPipe};
use crate::{advice, exit, habits, parse, profile, schemas};

const BROKERS_VARIABLE: &str = "TIDEGATE_BROKERS";
const MISSING_TOPIC_WAIT: &str = "topic.metadata.propagation.max.ms";
const JAAS_FILE: &str = "java.security.auth.login.config";

// The flags are global, so that they may stand before or after a nested subcommand.
#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Connection")]
pub(crate) struct ConnectionArgs {
    /// host:port,... to start from [env: TIDEGATE_BROKERS]
    #[arg(short, long, global = true, aliases = ["bootstrap-server", "broker-list"])]
    brokers: Option<String>,

    /// Read ~/.config/tidegate/NAME.properties [env: TIDEGATE_PROFILE]
    #[arg(long, value_name = "NAME", global = true)]
    profile: Option<String>,

    #[arg(skip)]
    is_default_profile: bool,

    /// Read a librdkafka or Java properties file
    #[arg(short = 'F', long = "properties", value_name = "FILE", global = true)]
    #[arg(aliases = ["command-config", "consumer.config", "producer.config"])]
    property_files: Vec<PathBuf>,

    /// Set one such property
    #[arg(short = 'X', long = "property", value_name = "KEY=VALUE", global = true)]
    #[arg(aliases = ["command-property", "consumer-property", "producer-property"])]
    properties: Vec<Property>,

    /// Print the client's statistics to stderr every 5s, and at the end
    #[arg(long, global = true, value_name = "EVERY", value_parser = parse::interval)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "5s")]
    stats: Option<Duration>,

    /// Print no progress and no warnings
    #[arg(short, long, global = true)]
    pub(crate) quiet: bool,
}

impl ConnectionArgs {
    /// Connects, does `work`, and closes the client whether or not the work failed.
    pub(crate) async fn run<T>(&self, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        self.run_with(self.config()?, work).await
    }

    /// Like [`run`](Self::run), for a command that adjusts the [`config`](Self::config).
    pub(crate) async fn run_with<T>(
        &self,
        config: Config,
        work: impl AsyncFnOnce(&Client) -> Result<T>,
    ) -> Result<T> {
        let client = Client::connect(config).await?;
        if !self.quiet {
            tokio::spawn(print_warnings(client.events()));
        }
        if let Some(interval) = self.stats {
            tokio::spawn(print_stats(client.clone(), interval));
        }
        let outcome = work(&client).await;
        if self.stats.is_some() {
            output::note(client.stats());
        }
        match (outcome, client.close().await) {
            (Ok(_), Err(close_error)) => Err(close_error.into()),
            (Err(error), Err(close_error)) if error.is::<ClosedPipe>() => Err(close_error.into()),
            (outcome, _) => outcome,
        }
    }

    pub(crate) fn config(&self) -> Result<Config> {
        Ok(self.settings()?.config)
    }

    /// What the flags say, with the environment's profile or brokers if they name none.
    pub(crate) fn settings(&self) -> Result<Settings> {
        let settings = self.with_default_profile().settings_from_flags()?;
        if settings.has_brokers {
            return Ok(settings);
        }
        let brokers = env::var(BROKERS_VARIABLE).ok().filter(|list| !list.is_empty());
        let brokers = brokers.ok_or_else(|| {
            exit::usage(format!(
                "no brokers; pass -b HOST:PORT or -F FILE, or set {BROKERS_VARIABLE}"
            ))
        })?;
        Ok(Settings { config: settings.config.bootstrap(brokers), has_brokers: true, ..settings })
    }

    /// The environment's profile is only for flags that name no cluster, so that its login never reaches another.
    pub(crate) fn with_default_profile(&self) -> Self {
        let is_brokers = |Property(pair): &Property| {
            let key = pair.split('=').next().unwrap_or_default().trim().to_ascii_lowercase();
            ["bootstrap.servers", "metadata.broker.list"].contains(&&*key)
        };
        let names_cluster = self.brokers.is_some()
            || !self.property_files.is_empty()
            || self.properties.iter().any(is_brokers);
        match profile::from_environment().filter(|_| !names_cluster && self.profile.is_none()) {
            Some(name) => Self { profile: Some(name), is_default_profile: true, ..self.clone() },
            None => self.clone(),
        }
    }

    /// The flags for a second cluster, without `--stats`. Any `files` replace the profile, `-F` and `-X`.
    pub(crate) fn for_other_cluster(&self, brokers: Option<String>, files: &[PathBuf]) -> Self {
        let mut other = Self { brokers, stats: None, ..self.with_default_profile() };
        if !files.is_empty() {
            other.profile = None;
            other.property_files = files.into();
            other.properties = Vec::new();
        }
        other
    }

    /// What the flags alone say.
    pub(crate) fn settings_from_flags(&self) -> Result<Settings> {
        // A user at a terminal should soon learn that a topic is misspelt.
        let defaults = Properties::new().set(MISSING_TOPIC_WAIT, "5000");
        let defaults = defaults.pairs(jaas_file_of_kafkas_tools().map(|path| (JAAS_FILE, path)));
        #[cfg(feature = "_logins")]
        let defaults = defaults.logins(tidegate_auth::logins());
        let profile = self.profile.as_deref().map(profile::path).transpose()?;
        let mut properties =
            profile.iter().chain(&self.property_files).fold(defaults, Properties::file);
        for Property(pair) in &self.properties {
            let pair = pair.split_once('=');
            let (key, value) = pair.ok_or_else(|| exit::usage("-X takes KEY=VALUE"))?;
            if let Some(flag) = habits::console_property(key) {
                return Err(exit::usage(format!(
                    "`{key}` is for Kafka's console tools; use {flag}"
                )));
            }
            properties = properties.set(key, value);
        }
        let loaded = properties.load()?;
        if !self.quiet {
            print_notes(&loaded);
        }
        let mut config = loaded.config();
        if let Some(brokers) = &self.brokers {
            config = config.bootstrap(brokers);
        }
        let has_brokers = self.brokers.is_some() || config.bootstrap_addresses().is_ok();
        Ok(Settings {
            config,
            has_brokers,
            auto_offset_reset: loaded.start(),
            key_hash: loaded.key_hash(),
            loaded,
            is_default_profile: self.is_default_profile,
        })
    }
}

#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) config: Config,
    pub(crate) has_brokers: bool,
    /// Where a group starts that has committed nothing.
    pub(crate) auto_offset_reset: Option<Start>,
    pub(crate) key_hash: Option<KeyHash>,
    pub(crate) loaded: Loaded,
    /// Whether the properties are those of the environment's profile.
    pub(crate) is_default_profile: bool,
}

/// The value of a `-X`. It may hold a password, so it is not parsed where an error would quote it.
#[derive(Clone)]
struct Property(String);

impl From<String> for Property {
    fn from(pair: String) -> Self {
        Self(pair)
    }
}

impl fmt::Debug for Property {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Property").finish_non_exhaustive()
    }
}

/// Kafka's own tools are told of it by `KAFKA_OPTS`, which their scripts split at spaces.
fn jaas_file_of_kafkas_tools() -> Option<String> {
    let options = env::var("KAFKA_OPTS").ok()?;
    let flag = format!("-D{JAAS_FILE}=");
    options.split_whitespace().rev().find_map(|option| option.strip_prefix(&flag)).map(Into::into)
}

/// A file that an application uses must not make this tool join its group or fence its producer.
fn print_notes(loaded: &Loaded) {
    // `KAFKA_OPTS` is often set for other clusters, and this tool has its own default for the other key.
    let is_users = |note: &&Note| {
        note.line().is_some() || ![JAAS_FILE, MISSING_TOPIC_WAIT].contains(&note.key())
    };
    for note in loaded.notes().iter().filter(is_users).filter(|note| !schemas::reads(note.key())) {
        output::note(advice::reworded(format_args!("note: {note}")));
    }
    if loaded.group_id().is_some() {
        output::note("note: `group.id` is not used; only -G joins a group");
    }
    if loaded.transactional_id().is_some() {
        output::note("note: `transactional.id` is not used; only --exactly-once sets one");
    }
}

/// Prints the events that explain a pause, a gap or a repeat.
async fn print_warnings(mut events: Events) {
    while let Some(event) = events.recv().await {
        let is_warning = match &event {
            Event::ConnectionLost { .. } | Event::Reset { .. } | Event::Missed { .. } => true,
            Event::AssignmentChanged { lost, .. } => !lost.is_empty(),
            _ => false,
        };
        if is_warning {
            output::note(format_args!("warning: {event}"));
        }
    }
}

async fn print_stats(client: Client, interval: Duration) {
    loop {
        tokio::time::sleep(interval).await;
        output::note(format_args!("{}\n", client.stats()));
    }
}
