//! Kafka's JSON message schemas.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

/// One schema file.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Message {
    pub(super) name: String,
    pub(super) api_key: Option<i16>,
    valid_versions: Versions,
    #[serde(default)]
    latest_version_unstable: bool,
    pub(super) flexible_versions: Versions,
    pub(super) fields: Vec<Field>,
    #[serde(default)]
    pub(super) common_structs: Vec<CommonStruct>,
}

impl Message {
    pub(super) fn load(path: &Path) -> Result<Self> {
        let load = || Self::parse(&fs::read_to_string(path)?);
        load().with_context(|| format!("cannot read the schema {}", path.display()))
    }

    /// The files are JSON but for their comment lines.
    pub(super) fn parse(text: &str) -> Result<Self> {
        let lines = text.lines().map(|line| if line.trim().starts_with("//") { "" } else { line });
        Ok(serde_json::from_str(&lines.collect::<Vec<_>>().join("\n"))?)
    }

    /// Brokers do not offer an unstable version, and its layout may still change.
    pub(super) fn stable_versions(&self) -> Versions {
        let Versions { first, last } = self.valid_versions;
        Versions { first, last: last - i16::from(self.latest_version_unstable) }
    }
}

/// A struct that several fields refer to by name.
#[derive(Deserialize)]
pub(super) struct CommonStruct {
    pub(super) name: String,
    pub(super) fields: Vec<Field>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Field {
    pub(super) name: String,
    pub(super) r#type: String,
    pub(super) versions: Versions,
    pub(super) nullable_versions: Option<Versions>,
    pub(super) flexible_versions: Option<Versions>,
    pub(super) tagged_versions: Option<Versions>,
    pub(super) tag: Option<u32>,
    pub(super) default: Option<serde_json::Value>,
    /// Present if the field declares its struct in place.
    pub(super) fields: Option<Vec<Field>>,
}

/// An inclusive range, written `none`, `3`, `3-7` or `3+`.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Versions {
    pub(super) first: i16,
    pub(super) last: i16,
}

impl Versions {
    pub(super) const NONE: Self = Self { first: i16::MAX, last: -1 };

    pub(super) fn is_empty(self) -> bool {
        self.first > self.last
    }

    pub(super) fn intersect(self, other: Self) -> Self {
        Self { first: self.first.max(other.first), last: self.last.min(other.last) }
    }
}

impl TryFrom<String> for Versions {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text == "none" {
            return Ok(Self::NONE);
        }
        if let Some(first) = text.strip_suffix('+') {
            return Ok(Self { first: first.parse()?, last: i16::MAX });
        }
        let (first, last) = text.split_once('-').unwrap_or((&text, &text));
        Ok(Self { first: first.parse()?, last: last.parse()? })
    }
}
