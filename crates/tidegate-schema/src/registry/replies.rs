//! The JSON of the registry's REST API.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::references::in_context_of;
use crate::compiled::Purpose;
use crate::error::{Error, ErrorKind, Result, quote};
use crate::framing::SchemaId;
use crate::schema::SchemaType;

/// A schema as the registry stores it.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StoredSchema {
    pub(super) schema: String,
    schema_type: Option<String>,
    pub(super) references: Option<Vec<StoredReference>>,
    pub(super) subject: Option<String>,
    guid: Option<String>,
    rule_set: Option<RuleSet>,
}

/// All that decides how a stored schema is read, whichever subject it was found under.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Content {
    /// A reference to the latest version may mean another one under a later id.
    id: SchemaId,
    schema_type: SchemaType,
    text: String,
    /// Each one's name, its subject with its context, and its version.
    references: Vec<(String, String, i32)>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct StoredVersion {
    pub(crate) id: i32,
    pub(super) version: i32,
    #[serde(flatten)]
    pub(crate) content: StoredSchema,
}

#[derive(Debug, Deserialize, Serialize)]
pub(super) struct StoredReference {
    pub(super) name: String,
    pub(super) subject: String,
    pub(super) version: i32,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct NewSchema<'a> {
    pub(super) schema: &'a str,
    /// Left out for Avro, since the oldest registries refuse the field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) schema_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) references: Vec<StoredReference>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Compatibility {
    pub(super) is_compatible: bool,
    pub(super) messages: Option<Vec<String>>,
}

/// Rules of migration are left out: they run only in a reader that asks for another version.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RuleSet {
    domain_rules: Option<Vec<Rule>>,
    encoding_rules: Option<Vec<Rule>>,
}

#[derive(Debug, Deserialize)]
struct Rule {
    name: String,
    #[serde(rename = "type")]
    kind: Option<String>,
    mode: Option<String>,
    disabled: Option<bool>,
}

impl StoredSchema {
    pub(super) fn schema_type(&self) -> Result<SchemaType> {
        let Some(name) = &self.schema_type else { return Ok(SchemaType::Avro) };
        let known = [SchemaType::Avro, SchemaType::Protobuf, SchemaType::Json];
        known.into_iter().find(|known| known.name() == name).ok_or_else(|| {
            Error::new(
                ErrorKind::Unsupported,
                format!("the schema is of the unknown type {}", quote(name)),
            )
        })
    }

    pub(super) fn content(&self, id: SchemaId) -> Result<Content> {
        let references = self.references.iter().flatten().map(|it| {
            (it.name.clone(), in_context_of(self.subject.as_deref(), &it.subject), it.version)
        });
        Ok(Content {
            id,
            schema_type: self.schema_type()?,
            text: self.schema.clone(),
            references: references.collect(),
        })
    }

    pub(crate) fn guid(&self) -> Option<Uuid> {
        self.guid.as_ref()?.parse().ok()
    }

    /// A writer that ignored a rule could store a field in the clear. A reader that ignores one only sees the field as
    /// it is stored, unless the rule has changed the whole body.
    pub(crate) fn check_rules(&self, purpose: Purpose) -> Result<()> {
        let Some(RuleSet { domain_rules, encoding_rules }) = &self.rule_set else { return Ok(()) };
        let domain_rules = domain_rules.iter().filter(|_| purpose == Purpose::Write);
        let other_mode = if purpose == Purpose::Write { "READ" } else { "WRITE" };
        let mut rules = domain_rules.chain(encoding_rules).flatten();
        match rules
            .find(|rule| rule.disabled != Some(true) && rule.mode.as_deref() != Some(other_mode))
        {
            Some(Rule { name, kind, .. }) => {
                let rule =
                    quote(format_args!("`{name}` ({})", kind.as_deref().unwrap_or("of no type")));
                let message =
                    format!("the schema has the rule {rule}, and this client applies no rules");
                Err(Error::new(ErrorKind::Unsupported, message))
            }
            None => Ok(()),
        }
    }
}
