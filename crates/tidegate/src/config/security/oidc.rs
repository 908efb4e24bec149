use super::{Secret, Tls};

/// How to get tokens from an OpenID Connect provider by the client credentials grant, for
/// [`Sasl::oidc`](super::Sasl::oidc). It needs the `oidc` feature.
///
/// The endpoint is dialled directly: not through a proxy or the [dialer](crate::Config::dialer), and no redirect is
/// followed.
#[derive(Clone, Debug)]
#[must_use]
pub struct Oidc {
    /// Kept as a secret because a URL can hold one.
    pub(crate) endpoint: Secret,
    pub(crate) client_id: String,
    pub(crate) client_secret: Secret,
    pub(crate) scope: Option<String>,
    pub(crate) url_encode_login: bool,
    pub(crate) tls: Tls,
}

impl Oidc {
    /// `token_endpoint` is an `https` URL, or an `http` one if the secret may travel unencrypted.
    #[doc(alias = "sasl.oauthbearer.token.endpoint.url")]
    #[doc(alias = "sasl.oauthbearer.client.id")]
    #[doc(alias = "sasl.oauthbearer.client.secret")]
    pub fn new(
        token_endpoint: impl Into<String>,
        client_id: impl Into<String>,
        client_secret: impl Into<String>,
    ) -> Self {
        Self {
            endpoint: Secret::new(token_endpoint),
            client_id: client_id.into(),
            client_secret: Secret::new(client_secret),
            scope: None,
            url_encode_login: false,
            tls: Tls::new(),
        }
    }

    /// The scopes to ask for, with spaces between them. Default: none.
    #[doc(alias = "sasl.oauthbearer.scope")]
    pub fn scope(mut self, scope: impl Into<String>) -> Self {
        self.scope = Some(scope.into());
        self
    }

    /// Whether to percent-encode the id and secret in the `Authorization` header. OAuth says to, but providers
    /// differ. Default: false, as in the Java client.
    #[doc(alias = "sasl.oauthbearer.header.urlencode")]
    pub fn url_encode_login(mut self, encode: bool) -> Self {
        self.url_encode_login = encode;
        self
    }

    /// TLS for the endpoint, which is apart from TLS for brokers. Default: the system's roots.
    #[doc(alias = "https.ca.location", alias = "https.ca.pem")]
    pub fn tls(mut self, tls: Tls) -> Self {
        self.tls = tls;
        self
    }
}
