//! What `consume`, `produce` and `schemas` share for records that have schemas.

mod files;
mod transcoder;

use std::{env, fmt};

use anyhow::Result;
use clap::Args;
use tidegate::MessageRef;
use tidegate_schema::Registry;

pub(crate) use self::files::read_text;
pub(crate) use self::transcoder::{Parts, SourceArgs, Transcoder};
use crate::connection::Settings;
use crate::exit;

const REGISTRY_VARIABLE: &str = "TIDEGATE_REGISTRY";

#[derive(Clone, Args)]
pub(crate) struct RegistryArgs {
    /// The schema registry [env: TIDEGATE_REGISTRY]
    #[arg(long, value_name = "URL", global = true)]
    registry: Option<String>,
}

impl RegistryArgs {
    /// The flag beats the properties, which beat the environment.
    pub(crate) fn registry(&self, settings: &Settings) -> Result<Registry> {
        let Settings { loaded, is_default_profile, .. } = settings;
        if let (Some(urls), true) = (&self.registry, is_default_profile) {
            // A login that no flag asked for must not reach another registry.
            return Ok(Registry::builder(urls).build()?);
        }
        let mut builder = Registry::from_properties(loaded)?;
        let is_in_properties = loaded.other_keys().any(|(key, _)| key == "schema.registry.url");
        let from_environment =
            || env::var(REGISTRY_VARIABLE).ok().filter(|url| !is_in_properties && !url.is_empty());
        match self.registry.clone().or_else(from_environment) {
            Some(urls) => builder = builder.urls(urls),
            None if is_in_properties => {}
            None => {
                return Err(exit::usage(format!(
                    "no schema registry; pass --registry URL, or set `schema.registry.url` or {REGISTRY_VARIABLE}"
                )));
            }
        }
        Ok(builder.build()?)
    }
}

/// A URL may hold a password.
impl fmt::Debug for RegistryArgs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RegistryArgs").finish_non_exhaustive()
    }
}

/// Whether this property, which means nothing to the Kafka client, is for the registry's.
pub(crate) fn reads(key: &str) -> bool {
    const WORDS: [&str; 7] = [
        "schema.registry.",
        "basic.auth.",
        "bearer.auth.",
        ".schemas",
        "schema.id",
        "subject.name.strategy",
        "use.latest.version",
    ];
    WORDS.iter().any(|word| key.contains(word))
}

/// Whether a record seems to name a schema. An id is taken to be under 2^24, so that most binary numbers do not count.
pub(crate) fn seems_framed(message: MessageRef<'_>) -> bool {
    let has_prefix =
        |bytes: &[u8]| matches!(bytes, [0, 0, id @ .., _] if id.len() >= 3 && id[..3] != [0; 3]);
    [message.key(), message.value()].into_iter().flatten().any(has_prefix)
        || message
            .headers()
            .any(|header| matches!(header.name_bytes(), b"__key_schema_id" | b"__value_schema_id"))
}
