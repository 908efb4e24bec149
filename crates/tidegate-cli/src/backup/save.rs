//! `tidegate topics backup`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, slice};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use tidegate::admin::{Admin, ConfigResource, ConfigSource};
use tidegate::{Batch, Client, End, ErrorKind, Limit, Reset, Start};
use tokio::time::{Instant, timeout_at};

use super::manifest::{Manifest, Partition};
use super::records::{RecordsFile, Writer};
use super::{Summary, groups};
use crate::progress::Progress;
use crate::{open_transactions, output};

const EXAMPLES: &str = "\
Examples:
  tidegate topics backup orders --to orders.backup
  tidegate topics backup orders --to orders.backup -G billing -G shipping

After an interruption, the same command goes on from where it was.";

/// The most work that a kill can undo.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);

/// Save a topic's records and configs in a directory
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Backup {
    /// The topic
    topic: String,
    /// The directory, which is created if need be
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
    /// Save this group's offsets too
    #[arg(short = 'G', long = "group", value_name = "GROUP")]
    groups: Vec<String>,
    /// Save the offsets of every group of this topic
    #[arg(long, conflicts_with = "groups")]
    all_groups: bool,
}

impl Backup {
    pub(crate) async fn run(self, client: &Client, quiet: bool) -> Result<Summary> {
        let admin = client.admin();
        let current = describe(&admin, &self.topic).await?;
        fs::create_dir_all(&self.to)
            .with_context(|| format!("cannot create {}", self.to.display()))?;
        let mut file = RecordsFile::open_to_write(&self.to)?;
        let mut manifest = match Manifest::read(&self.to)? {
            Some(earlier) => self.resume(earlier, &current)?,
            None => {
                let is_unused = file.len()? == 0;
                ensure!(
                    is_unused,
                    "{} holds records without a manifest; use another directory",
                    self.to.display()
                );
                let groups =
                    groups::read(&admin, &self.topic, &self.groups, self.all_groups).await?;
                Manifest { groups, all_groups: self.all_groups, ..current }
            }
        };
        file.verify(manifest.records_file, quiet).await?;
        let mut writer = file.into_writer(manifest.records_file)?;
        manifest.write(&self.to)?;

        let resumed_after = manifest.records();
        self.copy(client, &mut manifest, &mut writer, quiet).await.map_err(advise_new_start)?;
        manifest.complete = true;
        self.checkpoint(&mut manifest, &mut writer)?;
        if !quiet {
            open_transactions::note_unread(client, slice::from_ref(&self.topic), &[]).await;
        }
        Ok(Summary::new("saved", &self.topic, &manifest, resumed_after))
    }

    fn resume(&self, mut earlier: Manifest, current: &Manifest) -> Result<Manifest> {
        let refusal =
            |what: &str| format!("{} holds {what}; use another directory", self.to.display());
        ensure!(!earlier.complete, refusal(&format!("a complete backup of `{}`", earlier.topic)));
        ensure!(
            earlier.topic == current.topic,
            refusal(&format!("part of a backup of `{}`", earlier.topic))
        );
        ensure!(
            (&earlier.cluster_id, &earlier.topic_id) == (&current.cluster_id, &current.topic_id)
                && earlier.partitions.len() <= current.partitions.len(),
            refusal("part of a backup from another cluster, or of an earlier topic of this name")
        );
        // Records that are already saved can no longer be counted against a group's offset.
        let has_groups = self.groups.iter().all(|group| earlier.groups.contains_key(group));
        ensure!(
            has_groups && (earlier.all_groups || !self.all_groups),
            refusal("part of a backup that began without these groups")
        );
        earlier.partitions.resize(current.partitions.len(), Partition::default());
        Ok(earlier)
    }

    async fn copy(
        &self,
        client: &Client,
        manifest: &mut Manifest,
        writer: &mut Writer,
        quiet: bool,
    ) -> Result<()> {
        let partitions = manifest.partitions_of(&self.topic);
        let saved = partitions.iter().zip(&manifest.partitions);
        let starts =
            Vec::from_iter(saved.filter_map(|(name, saved)| Some((name.clone(), saved.next()?))));
        let reader = client.reader(partitions, Start::Earliest).starts(starts).until(End::Latest);
        let mut input = reader.reset(Reset::Fail).build().await?.merged();

        let progress = Progress::records((!quiet).then_some(0));
        let mut due = Instant::now() + CHECKPOINT_INTERVAL;
        let mut has_warned = false;
        loop {
            // Like any read, this waits out an outage.
            if let Ok(received) = timeout_at(due, input.recv_batch(Limit::default())).await {
                let Some(batch) = received? else { return Ok(()) };
                has_warned = has_warned || warn_of_unrestorable(&batch);
                save(&batch, manifest, writer)?;
                progress.advance(batch.len());
            }
            if Instant::now() >= due {
                self.checkpoint(manifest, writer)?;
                progress.set_remaining(|| input.lag());
                due = Instant::now() + CHECKPOINT_INTERVAL;
            }
        }
    }

    /// The records reach the disk before the manifest that counts them.
    fn checkpoint(&self, manifest: &mut Manifest, writer: &mut Writer) -> Result<()> {
        manifest.records_file = writer.sync()?;
        manifest.write(&self.to)
    }
}

/// The manifest of a backup that has no records yet.
async fn describe(admin: &Admin, topic: &str) -> Result<Manifest> {
    let described = admin.describe_topics([topic]).await.single()?;
    let mut configs = BTreeMap::new();
    for (name, entry) in admin.describe_configs([ConfigResource::topic(topic)]).await.single()? {
        // Those of a throttle name brokers, and last only while partitions move.
        if entry.source() != ConfigSource::TOPIC || name.ends_with(".throttled.replicas") {
            continue;
        }
        let Some(value) = entry.value() else {
            output::note(format_args!("warning: the broker hides `{name}`, so it is not saved"));
            continue;
        };
        configs.insert(name, value.to_owned());
    }
    // A partition that is being moved has both its old and its new replicas.
    let replicas = described.partitions().iter().map(|partition| partition.replicas().len()).min();
    Ok(Manifest {
        topic: topic.to_owned(),
        topic_id: described.id().map(|id| id.to_string()),
        cluster_id: admin.describe_cluster().await?.id().map(str::to_owned),
        replication_factor: replicas.unwrap_or(1).try_into()?,
        configs,
        partitions: vec![Partition::default(); described.partitions().len()],
        ..Manifest::default()
    })
}

fn save(batch: &Batch, manifest: &mut Manifest, writer: &mut Writer) -> Result<()> {
    for message in batch {
        writer.push(message)?;
    }
    let partition = batch.topic_partition().partition();
    for commit in manifest.groups.values_mut().filter_map(|commits| commits.get_mut(&partition)) {
        commit.records_before += if batch.next_position().offset() <= commit.offset {
            batch.len()
        } else {
            batch.iter().take_while(|message| message.offset() < commit.offset).count()
        } as u64;
    }
    manifest.partitions[usize::try_from(partition)?].advance(batch.len(), batch.next_position());
    Ok(())
}

/// Says whether it warned.
fn warn_of_unrestorable(batch: &Batch) -> bool {
    let found = batch.iter().find(|message| {
        message.headers().any(|header| str::from_utf8(header.name_bytes()).is_err())
    });
    if let Some(message) = found {
        output::note(format_args!(
            "warning: at offset {} of {} a header's name is not UTF-8, as Kafka requires. It is \
             saved, but `topics restore` will refuse this backup",
            message.offset(),
            message.topic_partition()
        ));
    }
    found.is_some()
}

fn advise_new_start(error: anyhow::Error) -> anyhow::Error {
    let Some(cause) = error.downcast_ref::<tidegate::Error>() else { return error };
    let (Some(partition), ErrorKind::OutOfRange | ErrorKind::Diverged) =
        (cause.partition(), cause.kind())
    else {
        return error;
    };
    anyhow!(
        "the place that the backup had reached in {partition} is no longer in the log, which was \
         cut by retention, truncated or created again; begin again in another directory"
    )
}
