//! `tidegate schemas`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand, ValueEnum, value_parser};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::json;
use tidegate_schema::{Registry, Schema};

use super::report::OutputFormat;
use super::table::{Table, escaped, or_dash};
use crate::connection::ConnectionArgs;
use crate::exit;
use crate::output::{self, counted};
use crate::schemas::{RegistryArgs, read_text};

/// The requests at once for a list, which needs one for each subject.
const CONCURRENCY: usize = 16;

const EXAMPLES: &str = "\
Examples:
  tidegate schemas list --registry http://localhost:8081
  tidegate schemas show orders-value > order.avsc
  tidegate schemas check orders-value order.avsc
  tidegate schemas register orders-value order.avsc";

/// List, show, check and register the schemas of a registry
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Schemas {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    registry: RegistryArgs,
    #[command(flatten)]
    format: OutputFormat,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// List subjects, with their versions
    #[command(after_help = "Examples:\n  tidegate schemas list orders")]
    List {
        /// Only those whose names contain this
        text: Option<String>,
    },
    /// Print a schema
    #[command(
        after_help = "Examples:\n  tidegate schemas show orders-value --version 2\n  tidegate schemas show --id 42"
    )]
    Show {
        /// The subject
        #[arg(required_unless_present = "id")]
        subject: Option<String>,
        /// This version, and not the latest
        #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
        version: Option<i32>,
        /// The schema that records name by this id
        #[arg(long, value_name = "N", conflicts_with_all = ["subject", "version"])]
        id: Option<i32>,
    },
    /// Add a schema to a subject, unless it is there
    #[command(
        after_help = "Examples:\n  tidegate schemas register sales-value sale.proto -r cart.proto=cart"
    )]
    Register(NewSchema),
    /// Fail unless a subject would take a schema
    #[command(after_help = "Examples:\n  tidegate schemas check orders-value order.avsc")]
    Check(NewSchema),
}

#[derive(Debug, Args)]
struct NewSchema {
    /// The subject, such as TOPIC-value
    subject: String,
    /// An .avsc, .proto or .json file
    file: PathBuf,
    /// The schema's type, if the file's ending does not tell
    #[arg(long = "type", value_name = "TYPE", ignore_case = true)]
    schema_type: Option<Type>,
    /// A registered schema that it refers to by NAME; repeat it for more
    #[arg(short, long = "reference", value_name = "NAME=SUBJECT[@VERSION]", value_parser = reference)]
    references: Vec<(String, String, Option<i32>)>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Type {
    Avro,
    Protobuf,
    Json,
}

#[derive(Serialize)]
struct Listed {
    subject: String,
    versions: Vec<i32>,
}

impl Schemas {
    pub(super) async fn run(self) -> Result<()> {
        let registry = self
            .registry
            .registry(&self.connection.with_default_profile().settings_from_flags()?)?;
        match &self.action {
            Action::List { text } => {
                self.list(&registry, text.as_deref().unwrap_or_default()).await
            }
            Action::Show { subject: Some(subject), version, .. } => {
                let found = registry.version(subject, *version).await?;
                self.show(found.schema(), found.id(), Some((subject, found.number())))
            }
            Action::Show { id, .. } => {
                let id = id.context("name a subject, or an id")?;
                self.show(&registry.schema(id).await?, id, None)
            }
            Action::Register(new) => {
                let version = registry.register(&new.subject, &new.read(&registry).await?).await;
                let version = version.with_context(|| new.file.display().to_string())?;
                let (id, number) = (version.id(), version.number());
                let json = json!({"subject": new.subject, "version": number, "id": id});
                self.format.print(&json, |_| {
                    format!("version {number} of {}, with id {id}", escaped(&new.subject))
                })
            }
            Action::Check(new) => self.check(&registry, new).await,
        }
    }

    async fn list(&self, registry: &Registry, text: &str) -> Result<()> {
        let mut subjects = registry.subjects().await?;
        subjects.retain(|subject| subject.contains(text));
        subjects.sort();
        let with_versions = async |subject: String| {
            registry.versions(&subject).await.map(|versions| Listed { subject, versions })
        };
        let listed: Vec<_> =
            stream::iter(subjects).map(with_versions).buffered(CONCURRENCY).try_collect().await?;
        self.format.print(&listed, |listed| {
            let mut table = Table::new(["SUBJECT", ">VERSIONS", ">LATEST"]);
            for Listed { subject, versions } in listed {
                table.row([subject, &versions.len(), &or_dash(versions.iter().max())]);
            }
            table
        })
    }

    /// Only the schema goes to standard output, so that it can be saved.
    fn show(&self, schema: &Schema, id: i32, version: Option<(&str, i32)>) -> Result<()> {
        let (subject, number) = version.unzip();
        if self.format.json {
            let references = schema.references().iter();
            let references = references.map(
                |it| json!({"name": it.name(), "subject": it.subject(), "version": it.version()}),
            );
            return output::line(json!({
                "subject": subject,
                "version": number,
                "id": id,
                "type": schema.schema_type().name(),
                "references": Vec::from_iter(references),
                "schema": schema.text(),
            }));
        }
        if !self.connection.quiet {
            let place = version.map(|(subject, number)| format!(", version {number} of {subject}"));
            output::note(format_args!(
                "{} schema {id}{}",
                schema.schema_type(),
                place.unwrap_or_default()
            ));
            for it in schema.references() {
                output::note(format_args!(
                    "refers to {}={}@{}",
                    it.name(),
                    it.subject(),
                    or_dash(it.version())
                ));
            }
        }
        let inert = |line: &str| line.split('\t').map(escaped).collect::<Vec<_>>().join("\t");
        output::line(schema.text().lines().map(inert).collect::<Vec<_>>().join("\n"))
    }

    async fn check(&self, registry: &Registry, new: &NewSchema) -> Result<()> {
        let problems = registry.check(&new.subject, &new.read(registry).await?).await;
        let problems = problems.with_context(|| new.file.display().to_string())?;
        let json = json!({"subject": new.subject, "compatible": problems.is_empty(), "problems": problems});
        let printed = self.format.print(&json, |_| match &problems[..] {
            [] => "compatible".to_owned(),
            problems => problems.iter().map(escaped).collect::<Vec<_>>().join("\n"),
        });
        if !problems.is_empty() {
            bail!(
                "{} would refuse it, for {}",
                new.subject,
                counted(problems.len() as u64, "reason")
            );
        }
        printed
    }
}

impl NewSchema {
    async fn read(&self, registry: &Registry) -> Result<Schema> {
        let text = read_text(&self.file)?;
        let ending = self.file.extension().map(|ending| ending.to_string_lossy().to_lowercase());
        let mut schema = match (self.schema_type, ending.as_deref()) {
            (Some(Type::Avro), _) | (None, Some("avsc")) => Schema::avro(text),
            (Some(Type::Protobuf), _) | (None, Some("proto")) => Schema::protobuf(text),
            (Some(Type::Json), _) | (None, Some("json")) => Schema::json(text),
            (None, _) => {
                return Err(exit::usage(
                    "the file does not end in .avsc, .proto or .json; pass --type",
                ));
            }
        };
        for (name, subject, version) in &self.references {
            schema = schema.reference(
                name,
                subject,
                registry.version(subject, *version).await?.schema().clone(),
            );
        }
        Ok(schema)
    }
}

fn reference(text: &str) -> Result<(String, String, Option<i32>)> {
    let (name, place) =
        text.split_once('=').context("expected NAME=SUBJECT or NAME=SUBJECT@VERSION")?;
    let numbered = place
        .rsplit_once('@')
        .and_then(|(subject, version)| Some((subject, version.parse().ok()?)));
    let (subject, version) = numbered.unzip();
    Ok((name.to_owned(), subject.unwrap_or(place).to_owned(), version))
}
