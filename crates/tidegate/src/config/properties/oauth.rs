//! OAUTHBEARER, as librdkafka, the Java client and Strimzi's login handler each spell it.

use super::jaas::Jaas;
use super::sasl::JAAS;
use super::table::{Names, PropertyTable};
use super::tls;
use super::value::{self, Problem};
use crate::config::security::{Material, Mechanism, Sasl, Secret, Tls, TokenSource};

const ENDPOINT: Names = &["sasl.oauthbearer.token.endpoint.url"];
const CLIENT_ID: Names =
    &["sasl.oauthbearer.client.id", "sasl.oauthbearer.client.credentials.client.id"];
const CLIENT_SECRET: Names =
    &["sasl.oauthbearer.client.secret", "sasl.oauthbearer.client.credentials.client.secret"];
const SCOPE: Names = &["sasl.oauthbearer.scope"];
const METHOD: Names = &["sasl.oauthbearer.method"];

#[cfg_attr(not(feature = "oidc"), expect(dead_code))]
pub(super) struct OAuthProperties {
    wants_oidc: bool,
    endpoint: Option<Secret>,
    client_id: Option<Secret>,
    client_secret: Option<Secret>,
    scope: Option<Secret>,
    url_encode_login: bool,
    tls: Tls,
    extensions: Vec<(String, Secret)>,
}

impl OAuthProperties {
    pub(super) fn read(table: &mut PropertyTable) -> Self {
        table.get(
            &["enable.sasl.oauthbearer.unsecure.jwt"],
            value::only(false, "give Config::sasl a token provider"),
        );
        Self {
            wants_oidc: table.get(METHOD, value::choice(&[("oidc", true), ("default", false)]))
                == Some(true),
            endpoint: table.get(ENDPOINT, url),
            client_id: table.get(CLIENT_ID, value::secret),
            client_secret: table.get(CLIENT_SECRET, value::secret),
            scope: table.get(SCOPE, value::secret),
            url_encode_login: table.get(&["sasl.oauthbearer.header.urlencode"], value::flag)
                == Some(true),
            tls: tls::read_roots(table, &["https.ca.location"], &["https.ca.pem"]),
            extensions: table.get(&["sasl.oauthbearer.extensions"], extensions).unwrap_or_default(),
        }
    }

    pub(super) fn into_sasl(mut self, table: &mut PropertyTable, jaas: &mut Jaas) -> Option<Sasl> {
        if let Err(problem) = self.fill_from(jaas) {
            table.reject(JAAS, &problem);
        }
        let extensions = std::mem::take(&mut self.extensions);
        let names_oidc = self.wants_oidc || self.endpoint.is_some() || self.client_id.is_some();
        let source = if names_oidc { self.oidc(table)? } else { TokenSource::Missing };
        if !names_oidc {
            table.note(CLIENT_SECRET, "no token endpoint is named");
            table.note(SCOPE, "no token endpoint is named");
        }
        Some(Sasl { mechanism: Mechanism::OAuthBearer(source), extensions })
    }

    fn fill_from(&mut self, jaas: &mut Jaas) -> Result<(), Problem> {
        for (setting, names) in [
            (&mut self.endpoint, &["oauth.token.endpoint.uri"][..]),
            (&mut self.client_id, &["clientId", "oauth.client.id"]),
            (&mut self.client_secret, &["clientSecret", "oauth.client.secret"]),
            (&mut self.scope, &["scope", "oauth.scope"]),
        ] {
            *setting = setting.take().or(jaas.take(names));
        }
        self.extensions.extend(jaas.take_prefixed("extension_"));
        self.extensions.extend(jaas.take_prefixed("oauth.sasl.extension."));
        // These say how MSK's handler finds credentials, which is now the token provider's business.
        jaas.take_prefixed("aws");

        let mut ssl = |name: &str| {
            let mut options = ["ssl.", "oauth.ssl."]
                .into_iter()
                .flat_map(|prefix| jaas.take_prefixed(&format!("{prefix}{name}")));
            options.next_back().map(|(_, value)| value)
        };
        let store = ssl("truststore.location");
        let password = ssl("truststore.password");
        // The type is read from the store itself.
        ssl("truststore.type");
        self.tls.roots.extend(store.map(|path| Material::file(path.expose(), password)));
        self.tls
            .roots
            .extend(ssl("truststore.certificates").map(|pem| Material::memory(pem.expose())));
        if let Some(algorithm) = ssl("endpoint.identification.algorithm") {
            self.tls.any_name = !tls::checks_names(algorithm.expose())
                .map_err(|_| "has an unknown way to check names")?;
        }
        Ok(())
    }

    #[cfg(feature = "oidc")]
    fn oidc(self, table: &mut PropertyTable) -> Option<TokenSource> {
        let endpoint = table.require(self.endpoint, ENDPOINT, "OIDC");
        let client_id = table.require(self.client_id, CLIENT_ID, "OIDC");
        let client_secret = table.require(self.client_secret, CLIENT_SECRET, "OIDC");
        Some(TokenSource::Oidc(Box::new(crate::config::security::Oidc {
            endpoint: endpoint?,
            client_id: client_id?.expose().clone(),
            client_secret: client_secret?,
            scope: self.scope.map(|scope| scope.expose().clone()),
            url_encode_login: self.url_encode_login,
            tls: self.tls,
        })))
    }

    #[cfg(not(feature = "oidc"))]
    fn oidc(self, table: &mut PropertyTable) -> Option<TokenSource> {
        table.reject(
            super::sasl::MECHANISM,
            "is set up for OIDC, which needs Tidegate's `oidc` feature",
        );
        None
    }
}

fn url(url: &str) -> Result<Secret, Problem> {
    let is_http = ["https://", "http://"]
        .iter()
        .any(|scheme| url.trim().to_ascii_lowercase().starts_with(scheme));
    if is_http { Ok(Secret::new(url.trim())) } else { Err("must be an https or http URL".into()) }
}

fn extensions(list: &str) -> Result<Vec<(String, Secret)>, Problem> {
    let pair = |pair: &str| {
        pair.split_once('=')
            .map(|(name, value)| (name.trim().to_owned(), Secret::new(value.trim())))
    };
    value::list(list)
        .map(pair)
        .collect::<Option<_>>()
        .ok_or_else(|| "must be name=value, or several with commas between them".into())
}
