//! `tidegate topics restore`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, value_parser};
use tidegate::admin::{ConfigChange, ConfigResource, NewTopic};
use tidegate::{Acks, Client, ErrorCode, ErrorKind, Producer};

use super::manifest::Manifest;
use super::records::RecordsFile;
use super::survey::{Configs, MAX_AGE, Survey, TIMESTAMP_TYPE};
use super::target::{Held, Target};
use super::write::write;
use super::{Summary, groups};
use crate::output;
use crate::parse::{self, Codec};

const EXAMPLES: &str = "\
Examples:
  tidegate topics restore orders.backup
  tidegate topics restore orders.backup --as orders-old -c retention.ms=-1

After an interruption, the same command goes on from where it was.";

/// The producer's own defaults, which are raised for a larger record.
const BATCH_BYTES: usize = 1_000_000;
const BUFFER_BYTES: usize = 32 << 20;

/// What a request has besides its batch.
const REQUEST_OVERHEAD: usize = 4096;

/// Write a backup to a new or empty topic
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Restore {
    /// The backup's directory
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// The topic [default: the one that was saved]
    #[arg(long = "as", value_name = "TOPIC")]
    topic: Option<String>,
    /// Set the saved groups' offsets too
    #[arg(long)]
    groups: bool,
    /// Replicas of a new topic [default: as saved]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(i16).range(1..))]
    replication_factor: Option<i16>,
    /// Set a config of a new topic, over the saved one
    #[arg(short, long = "config", value_name = "KEY=VALUE", value_parser = parse::key_value)]
    configs: Vec<(String, String)>,
    /// Compress batches
    #[arg(short = 'z', long, value_name = "CODEC", ignore_case = true)]
    compression: Option<Codec>,
}

impl Restore {
    pub(crate) async fn run(self, client: &Client, quiet: bool) -> Result<Summary> {
        let (manifest, file) = self.open(quiet).await?;
        let topic = self.topic.as_deref().unwrap_or(&manifest.topic);
        let (admin, target) = (client.admin(), Target { client, topic, manifest: &manifest });
        groups::check(&admin, topic, &manifest.groups).await?;

        let backup = (&manifest, &file);
        let (held, survey, configs) = match admin.describe_topics([topic]).await.single() {
            Err(error) if error.kind() == ErrorKind::UnknownTopic => {
                let held = vec![Held::default(); manifest.partitions.len()];
                let survey = Survey::take(backup, topic, &held, None, quiet).await?;
                let configs = self.create(&target, &survey).await?;
                (held, survey, configs)
            }
            described => {
                let described = described?;
                let (has, needs) = (described.partitions().len(), manifest.partitions.len());
                ensure!(
                    has == needs,
                    "`{topic}` has {has} partitions, and the backup {needs}; choose another topic with --as"
                );
                let replicas = described.partitions().iter().map(|it| it.replicas().len()).min();
                let (replicas, configs) = (replicas.unwrap_or(1), target.configs().await?);
                self.check_flags(topic, &configs, replicas)?;
                let held = target.held().await?;
                let survey = Survey::take(backup, topic, &held, Some(&configs), quiet).await?;
                if let Some((problem, config)) = survey.obstacle(&configs, replicas) {
                    bail!(
                        "cannot restore to `{topic}`: {problem}; run `tidegate topics alter {topic} -c {config}`"
                    );
                }
                if !quiet && held.iter().all(|held| held.end == 0) {
                    output::note(format_args!("note: `{topic}` exists, and keeps its own configs"));
                }
                (held, survey, configs)
            }
        };
        if !quiet {
            survey.warn_of_retention(&configs);
        }

        let producer = self.producer(client, &survey, &configs).await?;
        tokio::select! {
            written = write(&producer, &target, &file, &held, quiet) => written?,
            () = target.deleted() => bail!("`{topic}` was deleted during the restore"),
        }
        self.set_deferred_configs(&target).await?;
        groups::commit(&admin, topic, &manifest.groups).await?;
        Ok(Summary::new("restored", topic, &manifest, held.iter().map(|held| held.end).sum()))
    }

    async fn open(&self, quiet: bool) -> Result<(Manifest, RecordsFile)> {
        let shown = self.directory.display();
        let manifest = Manifest::read(&self.directory)?;
        let mut manifest =
            manifest.with_context(|| format!("{shown} is no backup: it has no manifest.json"))?;
        ensure!(
            manifest.complete,
            "the backup in {shown} is unfinished; run `tidegate topics backup` again to finish it"
        );
        if self.groups {
            ensure!(
                !manifest.groups.is_empty(),
                "the backup in {shown} has no groups; leave out --groups"
            );
        } else if !std::mem::take(&mut manifest.groups).is_empty() && !quiet {
            output::note("note: the backup has groups' offsets, which only --groups restores");
        }
        let mut file = RecordsFile::open_to_read(&self.directory)?;
        file.verify(manifest.records_file, quiet).await?;
        Ok((manifest, file))
    }

    /// `-c` and `-r` do not change a topic that exists, so they must be true of it already.
    fn check_flags(&self, topic: &str, configs: &Configs, replicas: usize) -> Result<()> {
        for (name, value) in BTreeMap::from_iter(self.configs.iter().cloned()) {
            ensure!(
                configs.is(&name, &value),
                "`{topic}` exists, and -c does not change it; run `tidegate topics alter {topic} -c \
                 {name}={value}`, or leave that out"
            );
        }
        ensure!(
            self.replication_factor.is_none_or(|given| usize::try_from(given) == Ok(replicas)),
            "`{topic}` exists with a replication factor of {replicas}; leave out -r"
        );
        Ok(())
    }

    /// The saved configs that would refuse or replace old timestamps, and so are set after the records.
    fn deferred<'a>(
        &self,
        manifest: &'a Manifest,
    ) -> impl Iterator<Item = (&'a String, &'a String)> {
        manifest.configs.iter().filter(|&(name, value)| {
            let hinders =
                MAX_AGE.contains(&&**name) || (name == TIMESTAMP_TYPE && value != "CreateTime");
            hinders && self.configs.iter().all(|(given, _)| given != name)
        })
    }

    /// Only a topic that exists can tell the configs that it inherits, so one that proves unfit is deleted again.
    async fn create(&self, target: &Target<'_>, survey: &Survey) -> Result<Configs> {
        let Target { client, topic, manifest } = *target;
        let mut configs = manifest.configs.clone();
        for (name, _) in self.deferred(manifest) {
            let lenient =
                if name == TIMESTAMP_TYPE { "CreateTime".into() } else { i64::MAX.to_string() };
            configs.insert(name.clone(), lenient);
        }
        configs.extend(self.configs.iter().cloned());
        let replicas = self.replication_factor.unwrap_or(manifest.replication_factor);
        let mut new = NewTopic::new(topic)
            .partitions(manifest.partitions.len().try_into()?)
            .replication_factor(replicas);
        for (name, value) in configs {
            new = new.config(name, value);
        }
        match client.admin().create_topics([new]).await.single() {
            Err(error) if error.code() == Some(ErrorCode::INVALID_REPLICATION_FACTOR) => {
                bail!("{error}; choose fewer replicas with -r")
            }
            created => created?,
        }

        let configs = target.configs().await?;
        let Some((problem, config)) = survey.obstacle(&configs, replicas.try_into()?) else {
            return Ok(configs);
        };
        let refusal = format!("cannot restore to a new `{topic}`: {problem}; pass -c {config}");
        let deleted = client.admin().delete_topics([topic]).await.single();
        deleted.with_context(|| format!("{refusal}, after deleting the empty topic"))?;
        bail!(refusal)
    }

    /// Nothing may fail while later records are stored, so there is no delivery timeout: an outage is waited out.
    async fn producer(
        &self,
        client: &Client,
        survey: &Survey,
        configs: &Configs,
    ) -> Result<Producer> {
        let limit = configs.number("max.message.bytes").and_then(|bytes| bytes.try_into().ok());
        let largest = survey.largest.max(BATCH_BYTES) + REQUEST_OVERHEAD;
        let builder = Codec::producer(self.compression, client)
            .acks(Acks::All)
            .idempotent(true)
            .create_topics(false)
            .delivery_timeout(Duration::MAX)
            .batch_bytes(limit.unwrap_or(BATCH_BYTES).clamp(1, BATCH_BYTES))
            .max_request_bytes(largest)
            .buffer_bytes(BUFFER_BYTES.max(4 * largest));
        Ok(builder.build().await?)
    }

    async fn set_deferred_configs(&self, target: &Target<'_>) -> Result<()> {
        let mut deferred = self.deferred(target.manifest).peekable();
        if deferred.peek().is_none() {
            return Ok(());
        }
        let unchanged = ConfigChange::new(ConfigResource::topic(target.topic));
        let change = deferred.fold(unchanged, |change, (name, value)| change.set(name, value));
        let altered = target.client.admin().alter_configs([change]).await.single();
        altered.context("the records are restored, but not the configs of their timestamps")
    }
}
