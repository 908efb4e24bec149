//! OAUTHBEARER, as librdkafka, the Java client and Strimzi's login handler each spell it.

use super::jaas::Jaas;
use super::login::LoginProperties;
use super::sasl::JAAS;
use super::table::{Names, PropertyTable};
use super::tls;
use super::value::{self, Problem};
use crate::config::security::{Material, Mechanism, Sasl, Secret, Tls, TokenSource};

pub(super) const ENDPOINT: Names = &["sasl.oauthbearer.token.endpoint.url"];
pub(super) const CLIENT_ID: Names =
    &["sasl.oauthbearer.client.id", "sasl.oauthbearer.client.credentials.client.id"];
pub(super) const CLIENT_SECRET: Names =
    &["sasl.oauthbearer.client.secret", "sasl.oauthbearer.client.credentials.client.secret"];
pub(super) const SCOPE: Names = &["sasl.oauthbearer.scope"];
pub(super) const METADATA_TYPE: Names = &["sasl.oauthbearer.metadata.authentication.type"];
const METHOD: Names = &["sasl.oauthbearer.method"];
const EXTENSIONS: Names = &["sasl.oauthbearer.extensions"];
const URL_ENCODE: Names = &["sasl.oauthbearer.header.urlencode"];
const CA_FILE: Names = &["https.ca.location"];
const CA_PEM: Names = &["https.ca.pem"];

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
    pub(super) fn read(table: &mut PropertyTable, login: &LoginProperties) -> Self {
        table.get(
            &["enable.sasl.oauthbearer.unsecure.jwt"],
            value::only(false, "give Config::sasl a token provider"),
        );
        let endpoint = login.value(ENDPOINT).map(|endpoint| url(endpoint.expose())).transpose();
        Self {
            wants_oidc: table.get(METHOD, value::choice(&[("oidc", true), ("default", false)]))
                == Some(true),
            endpoint: endpoint
                .inspect_err(|problem| table.reject(ENDPOINT, problem))
                .ok()
                .flatten(),
            client_id: login.value(CLIENT_ID),
            client_secret: login.value(CLIENT_SECRET),
            scope: login.value(SCOPE),
            url_encode_login: table.get(URL_ENCODE, value::flag) == Some(true),
            tls: tls::read_roots(table, CA_FILE, CA_PEM),
            extensions: table.get(EXTENSIONS, extensions).unwrap_or_default(),
        }
    }

    /// Adds the extensions to a login that a reader made. The other keys are for OIDC alone.
    pub(super) fn extend(
        mut self,
        table: &mut PropertyTable,
        login: &mut LoginProperties,
        mut sasl: Sasl,
    ) -> Sasl {
        for names in [URL_ENCODE, CA_FILE, CA_PEM] {
            table.note(names, "this login does not use it");
        }
        if matches!(sasl.mechanism, Mechanism::OAuthBearer(_)) {
            self.take_extensions(&mut login.jaas);
            sasl.extensions.append(&mut self.extensions);
        } else {
            table.note(EXTENSIONS, "the mechanism is not OAUTHBEARER");
        }
        sasl
    }

    pub(super) fn into_sasl(
        mut self,
        table: &mut PropertyTable,
        login: &mut LoginProperties,
    ) -> Option<Sasl> {
        if let Err(problem) = self.fill_from(&mut login.jaas) {
            table.reject(JAAS, &problem);
        }
        let metadata_type = login.value(METADATA_TYPE);
        if metadata_type.is_some_and(|name| !name.expose().trim().eq_ignore_ascii_case("none")) {
            table.reject(
                METADATA_TYPE,
                "must be none; or else azure_imds or aws_iam, which need the `azure` or `aws` feature of the \
                 command line, or of tidegate-auth with Properties::logins",
            );
            return None;
        }
        let extensions = std::mem::take(&mut self.extensions);
        let names_oidc = self.wants_oidc || self.endpoint.is_some() || self.client_id.is_some();
        let source = if names_oidc {
            login.used.extend([ENDPOINT, CLIENT_ID, CLIENT_SECRET, SCOPE]);
            self.oidc(table)?
        } else {
            table.note(CLIENT_SECRET, "no token endpoint is named");
            table.note(SCOPE, "no token endpoint is named");
            TokenSource::Missing
        };
        Some(Sasl { mechanism: Mechanism::OAuthBearer(source), extensions })
    }

    fn take_extensions(&mut self, jaas: &mut Jaas) {
        self.extensions.extend(jaas.take_prefixed("extension_"));
        self.extensions.extend(jaas.take_prefixed("oauth.sasl.extension."));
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
        self.take_extensions(jaas);
        // These say how a cloud's handler finds credentials, which is now the token provider's business.
        jaas.take_prefixed("aws");
        jaas.take_prefixed("azure.");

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
