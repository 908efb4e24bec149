//! Subjects, and the schemas that they hold.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

/// The high half of every GUID, whose low half is the schema's id.
const GUID_PREFIX: u64 = u64::from_be_bytes(*b"tidegate");

#[derive(Debug, Default)]
pub(super) struct Store {
    /// A schema's id is its position, from 1.
    schemas: Vec<Schema>,
    /// The ids of each subject's versions.
    subjects: BTreeMap<String, Vec<usize>>,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Schema {
    schema: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    schema_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    references: Option<Vec<Reference>>,
}

#[derive(Debug, Deserialize, Serialize, PartialEq)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

#[derive(Debug)]
pub(super) struct Refusal {
    /// An HTTP status, alone or with two more digits.
    pub(super) code: u16,
    pub(super) message: String,
}

impl Refusal {
    pub(super) fn new(code: u16, message: impl ToString) -> Self {
        Self { code, message: message.to_string() }
    }

    pub(super) fn status(&self) -> u16 {
        if self.code < 1000 { self.code } else { self.code / 100 }
    }
}

impl Schema {
    pub(super) fn parse(body: &[u8]) -> Result<Self, Refusal> {
        let invalid = |cause| Refusal::new(42201, format_args!("Invalid schema: {cause}"));
        let mut schema: Self = serde_json::from_slice(body).map_err(invalid)?;
        schema.schema_type.take_if(|name| name == "AVRO");
        schema.references.take_if(|references| references.is_empty());
        if schema.schema_type.as_deref() != Some("PROTOBUF") {
            serde_json::from_str::<Value>(&schema.schema).map_err(invalid)?;
        }
        Ok(schema)
    }

    fn is_same(&self, other: &Self) -> bool {
        let json = |schema: &Self| serde_json::from_str::<Value>(&schema.schema).ok();
        (&self.schema_type, &self.references) == (&other.schema_type, &other.references)
            && (self.schema == other.schema
                || json(self).is_some_and(|own| Some(own) == json(other)))
    }
}

impl Store {
    pub(super) fn subjects(&self) -> Vec<&String> {
        self.subjects.keys().collect()
    }

    pub(super) fn versions(&self, subject: &str) -> Result<Vec<usize>, Refusal> {
        Ok((1..=self.ids(subject)?.len()).collect())
    }

    pub(super) fn version(&self, subject: &str, version: &str) -> Result<Value, Refusal> {
        let ids = self.ids(subject)?;
        let number = if matches!(version, "latest" | "-1") {
            ids.len()
        } else {
            version.parse().unwrap_or(0)
        };
        let id = number.checked_sub(1).and_then(|index| ids.get(index));
        let id =
            id.ok_or_else(|| Refusal::new(40402, format_args!("Version {version} not found.")))?;
        let mut reply = self.by_id(Some(*id))?;
        reply["subject"] = subject.into();
        reply["version"] = number.into();
        Ok(reply)
    }

    pub(super) fn look_up(&self, subject: &str, schema: &Schema) -> Result<Value, Refusal> {
        let index = self.ids(subject)?.iter().position(|id| self.schemas[id - 1].is_same(schema));
        self.version(subject, &(index.ok_or_else(no_schema)? + 1).to_string())
    }

    pub(super) fn register(&mut self, subject: &str, schema: Schema) -> Result<Value, Refusal> {
        for Reference { name, subject, version } in schema.references.iter().flatten() {
            self.version(subject, &version.to_string()).map_err(|missing| {
                Refusal::new(42201, format_args!("Invalid reference {name}: {}", missing.message))
            })?;
        }
        let id =
            1 + self.schemas.iter().position(|known| known.is_same(&schema)).unwrap_or_else(|| {
                self.schemas.push(schema);
                self.schemas.len() - 1
            });
        let ids = self.subjects.entry(subject.to_owned()).or_default();
        if !ids.contains(&id) {
            ids.push(id);
        }
        self.look_up(subject, &self.schemas[id - 1])
    }

    pub(super) fn by_id(&self, id: Option<usize>) -> Result<Value, Refusal> {
        let schema = id.and_then(|id| self.schemas.get(id.checked_sub(1)?));
        let (id, schema) = id.zip(schema).ok_or_else(no_schema)?;
        let mut reply = json!(schema);
        reply["id"] = id.into();
        reply["guid"] = Uuid::from_u64_pair(GUID_PREFIX, id as u64).to_string().into();
        Ok(reply)
    }

    pub(super) fn by_guid(&self, guid: &str) -> Result<Value, Refusal> {
        match Uuid::parse_str(guid).map(|guid| guid.as_u64_pair()) {
            Ok((GUID_PREFIX, id)) => self.by_id(id.try_into().ok()),
            _ => Err(no_schema()),
        }
    }

    fn ids(&self, subject: &str) -> Result<&[usize], Refusal> {
        let ids = self.subjects.get(subject).map(Vec::as_slice);
        ids.ok_or_else(|| Refusal::new(40401, format_args!("Subject '{subject}' not found.")))
    }
}

fn no_schema() -> Refusal {
    Refusal::new(40403, "Schema not found")
}
