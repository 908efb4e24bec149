//! The keys of Confluent's serializers.

use std::collections::BTreeMap;
use std::future::ready;

use tidegate::properties::Loaded;
use zeroize::Zeroizing;

use super::endpoint::Endpoint;
use super::login::{self, ClientCredentials, Login};
use super::{Registry, RegistryBuilder};
use crate::error::{Error, Result, quote};
use crate::framing::{Framing, Part};
use crate::options::{Subject, WriteOptions, WriterSchema};

const PREFIX: &str = "schema.registry.";

impl Registry {
    /// Starts from the keys that Confluent's serializers read: `schema.registry.url`, `schema.registry.ssl.*`,
    /// `basic.auth.*`, `bearer.auth.*`, and those that choose the subject, the schema and the framing, which become
    /// the defaults of every codec. Each may also stand behind `schema.registry.`.
    ///
    /// # Errors
    ///
    /// Fails if a value is not valid, or a key asks for what is not supported. The URL may be absent, since
    /// [`RegistryBuilder::urls`] can supply it.
    pub fn from_properties(loaded: &Loaded) -> Result<RegistryBuilder> {
        let pairs = loaded
            .other_keys()
            .map(|(key, value)| (key.strip_prefix(PREFIX).unwrap_or(key), value.trim()));
        let mut keys = Keys(pairs.collect());
        keys.0.retain(|_, value| !value.is_empty());
        if keys.0.keys().any(|key| key.starts_with("proxy.")) {
            return Err(Error::config(
                "`schema.registry.proxy.*` is not supported; use RegistryBuilder::dialer",
            ));
        }
        let mut builder = Self::builder(keys.get("url").unwrap_or_default())
            .tls(loaded.tls_with_prefix(PREFIX).map_err(Error::config)?)
            .normalize(keys.flag("normalize.schemas")?.unwrap_or(false));
        builder.keys = keys.write_options(Part::Key)?;
        builder.values = keys.write_options(Part::Value)?;
        builder.login = keys.bearer_login()?.or(keys.basic_login()?);
        for (key, header) in [
            ("bearer.auth.logical.cluster", "target-sr-cluster"),
            ("bearer.auth.identity.pool.id", "Confluent-Identity-Pool-Id"),
        ] {
            if let Some(value) = keys.get(key) {
                builder = builder.header(header, value);
            }
        }
        Ok(builder)
    }
}

/// The last value of each key. No error quotes one.
struct Keys<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Keys<'a> {
    fn get(&self, key: &str) -> Option<&'a str> {
        self.0.get(key).copied()
    }

    fn require(&self, key: &str) -> Result<&'a str> {
        self.get(key).ok_or_else(|| {
            Error::config(format!("`{key}` is missing, and the registry's login needs it"))
        })
    }

    /// The value is compared without the package of a Java class.
    fn choice<T: Clone>(&self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(value) = self.get(key) else { return Ok(None) };
        let value = value.rsplit('.').next().unwrap_or(value);
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value));
        chosen.map(|(_, it)| Some(it.clone())).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            Error::config(format!("`{}` must be one of {}", quote(key), names.join(", ")))
        })
    }

    fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.choice(key, &[("true", true), ("false", false)])
    }

    fn write_options(&self, part: Part) -> Result<WriteOptions> {
        let subjects = [
            ("TopicNameStrategy", Subject::Topic),
            ("RecordNameStrategy", Subject::Record),
            ("TopicRecordNameStrategy", Subject::TopicRecord),
        ];
        let framings = [
            ("PrefixSchemaIdSerializer", Framing::Prefix),
            ("HeaderSchemaIdSerializer", Framing::Header),
        ];
        Ok(WriteOptions {
            subject: self
                .choice(&format!("{part}.subject.name.strategy"), &subjects)?
                .unwrap_or_default(),
            framing: self
                .choice(&format!("{part}.schema.id.serializer"), &framings)?
                .unwrap_or_default(),
            schema: self.writer_schema()?,
        })
    }

    /// As in Java, registering comes first, and is on unless it is turned off.
    fn writer_schema(&self) -> Result<WriterSchema> {
        let id = self.get("use.schema.id").map(str::parse).transpose();
        let id = id.map_err(|_| Error::config("`use.schema.id` must be a number"))?;
        Ok(match (self.flag("auto.register.schemas")?, id, self.flag("use.latest.version")?) {
            (None | Some(true), ..) => WriterSchema::Register,
            (_, Some(id @ 0..), _) => WriterSchema::Id(id),
            (_, _, Some(true)) => WriterSchema::Latest,
            _ => WriterSchema::LookUp,
        })
    }

    /// `None` leaves it to the URL.
    fn basic_login(&self) -> Result<Option<Login>> {
        const USER_INFO: &str = "basic.auth.user.info";

        let is_user_info =
            self.choice("basic.auth.credentials.source", &[("USER_INFO", true), ("URL", false)])?;
        if !is_user_info.unwrap_or(self.get(USER_INFO).is_some()) {
            return Ok(None);
        }
        let pair = self.require(USER_INFO)?.split_once(':');
        let (user, password) =
            pair.ok_or_else(|| Error::config(format!("`{USER_INFO}` must be USER:PASSWORD")))?;
        Ok(Some(Login::basic(user.as_bytes(), password.as_bytes())))
    }

    fn bearer_login(&self) -> Result<Option<Login>> {
        const TOKEN: &str = "bearer.auth.token";

        let sources = [("STATIC_TOKEN", true), ("OAUTHBEARER", false)];
        match self
            .choice("bearer.auth.credentials.source", &sources)?
            .or(self.get(TOKEN).map(|_| true))
        {
            None => Ok(None),
            Some(true) => {
                let token = Zeroizing::new(self.require(TOKEN)?.to_owned());
                Ok(Some(Login::Bearer(Box::new(move || Box::pin(ready(Ok(token.to_string())))))))
            }
            Some(false) => {
                let id = self.require("bearer.auth.client.id")?;
                let secret = self.require("bearer.auth.client.secret")?;
                Ok(Some(Login::ClientCredentials(ClientCredentials {
                    endpoint: Endpoint::parse(self.require("bearer.auth.issuer.endpoint.url")?)?,
                    login: login::basic(id.as_bytes(), secret.as_bytes()),
                    scope: self.get("bearer.auth.scope").map(str::to_owned),
                })))
            }
        }
    }
}
