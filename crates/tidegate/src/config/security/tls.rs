use std::fmt;
use std::path::PathBuf;

use super::Secret;

/// Whom to trust, and which certificate to show. TLS 1.2 and 1.3 are spoken.
///
/// The system's roots are trusted unless a `trust_` method names others; those methods add up. They may name a
/// broker's own certificate, which is then checked only for its name and dates.
///
/// Files are read when the client connects, and again for later connections, so that rotated ones take effect without
/// a restart. While changed files are unusable, as between the writing of a key and of its certificate, the last good
/// ones serve.
///
/// ```
/// let tls = tidegate::security::Tls::new()
///     .trust_file("/etc/kafka/ca.pem")
///     .identity_files("/etc/kafka/user.pem", "/etc/kafka/user.key");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
#[doc(alias = "ssl", alias = "DialTLSConfig")]
pub struct Tls {
    pub(crate) roots: Vec<Material>,
    pub(crate) also_system_roots: bool,
    /// Between them, these hold private keys and their certificates.
    pub(crate) identity: Vec<Material>,
    pub(crate) key_password: Option<Secret>,
    pub(crate) server_name: Option<String>,
    pub(crate) any_name: bool,
    pub(crate) legacy_certificates: bool,
    pub(crate) only_tls13: bool,
    pub(crate) installed_provider: bool,
}

/// Certificates or keys, in a format that their first bytes tell.
#[derive(Clone, Debug)]
pub(crate) struct Material {
    pub(crate) source: Source,
    pub(crate) password: Option<Secret>,
}

#[derive(Clone)]
pub(crate) enum Source {
    File(PathBuf),
    Memory(Secret<Vec<u8>>),
}

impl Tls {
    /// Trusts the system's roots, checks names, and shows no certificate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Trusts every certificate in this PEM text.
    #[doc(alias = "ssl.ca.pem", alias = "ssl.truststore.certificates")]
    pub fn trust_pem(mut self, pem: impl AsRef<[u8]>) -> Self {
        self.roots.push(Material::memory(pem));
        self
    }

    /// Trusts every certificate in this PEM or DER file, or in the PEM files of this directory.
    #[doc(alias = "ssl.ca.location")]
    pub fn trust_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.roots.push(Material::file(path, None));
        self
    }

    /// Trusts every certificate in this JKS or PKCS#12 file. PKCS#12 needs the `keystores` feature.
    ///
    /// As in Java, a JKS file can be read with an empty password, which skips its integrity check.
    #[doc(alias = "ssl.truststore.location")]
    #[doc(alias = "ssl.truststore.password")]
    pub fn trust_store(mut self, path: impl Into<PathBuf>, password: impl Into<String>) -> Self {
        self.roots.push(Material::file(path, Some(Secret::new(password))));
        self
    }

    /// Trusts the system's roots as well as those that are named. `SSL_CERT_FILE` and `SSL_CERT_DIR` can move them.
    pub fn trust_system_roots(mut self) -> Self {
        self.also_system_roots = true;
        self
    }

    /// Shows brokers a certificate. `chain` holds it, followed by any intermediates; `key` is its private key, as
    /// PKCS#8, PKCS#1 or SEC1. Both are PEM text.
    #[doc(alias = "ssl.certificate.pem")]
    #[doc(alias = "ssl.key.pem")]
    #[doc(alias = "ssl.keystore.certificate.chain")]
    #[doc(alias = "ssl.keystore.key")]
    pub fn identity_pem(mut self, chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Self {
        self.identity = vec![Material::memory(chain), Material::memory(key)];
        self
    }

    /// Like [`identity_pem`](Self::identity_pem), from files, which may also be DER. One file can serve as both.
    #[doc(alias = "ssl.certificate.location")]
    #[doc(alias = "ssl.key.location")]
    #[doc(alias = "mTLS")]
    pub fn identity_files(mut self, chain: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.identity = vec![Material::file(chain, None), Material::file(key, None)];
        self
    }

    /// Shows brokers the certificate whose private key is in this JKS or PKCS#12 file. Of several, each broker is
    /// shown one from an authority that it asks for. PKCS#12 needs the `keystores` feature.
    #[doc(alias = "ssl.keystore.location", alias = "ssl.keystore.password")]
    pub fn identity_store(mut self, path: impl Into<PathBuf>, password: impl Into<String>) -> Self {
        self.identity = vec![Material::file(path, Some(Secret::new(password)))];
        self
    }

    /// The password of an encrypted PKCS#8 key, which needs the `keystores` feature, or of a key in a JKS file if it
    /// differs from the store's.
    #[doc(alias = "ssl.key.password")]
    pub fn key_password(mut self, password: impl Into<String>) -> Self {
        self.key_password = Some(Secret::new(password));
        self
    }

    /// The name to ask every broker for (SNI) and to find in its certificate. Default: the broker's host.
    #[doc(alias = "SNI")]
    pub fn server_name(mut self, name: impl Into<String>) -> Self {
        self.server_name = Some(name.into());
        self
    }

    /// Whether a certificate must be for the broker's name. Default: true.
    ///
    /// Without this check, whoever holds any certificate from a trusted authority can pose as a broker.
    #[doc(alias = "ssl.endpoint.identification.algorithm")]
    pub fn verify_names(mut self, verify: bool) -> Self {
        self.any_name = !verify;
        self
    }

    /// Whether a broker's certificate may be X.509 version 1, have its host only as the common name, or be marked as
    /// a CA's, as Java and OpenSSL allow. Default: false.
    ///
    /// Its chain, dates and name are still checked. But whoever can get a trusted authority to certify a broker's host
    /// as a common name, even in a certificate meant for a user, can pose as that broker. An authority's
    /// constraints on DNS names do not bind a common name that is an IP address.
    #[doc(alias = "ssl.allow.legacy.certificates")]
    pub fn allow_legacy_certificates(mut self, allow: bool) -> Self {
        self.legacy_certificates = allow;
        self
    }

    /// Whether to refuse TLS 1.2. Default: false.
    #[doc(alias = "ssl.enabled.protocols")]
    pub fn require_tls13(mut self, require: bool) -> Self {
        self.only_tls13 = require;
        self
    }

    /// Uses the provider of cryptography that the application has installed as the default of rustls 0.23, in place
    /// of ring. That of aws-lc-rs adds post-quantum key exchange. Connecting fails if none is installed.
    #[doc(alias = "aws-lc-rs", alias = "CryptoProvider")]
    pub fn use_installed_provider(mut self) -> Self {
        self.installed_provider = true;
        self
    }
}

impl Material {
    pub(crate) fn file(path: impl Into<PathBuf>, password: Option<Secret>) -> Self {
        Self { source: Source::File(path.into()), password }
    }

    pub(crate) fn memory(pem: impl AsRef<[u8]>) -> Self {
        Self { source: Source::Memory(Secret::new(pem.as_ref())), password: None }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // A key given in place of its path must not reach a log.
            Self::File(path) if path.to_string_lossy().contains("-----") => {
                f.write_str("a path that is itself PEM text")
            }
            Self::File(path) => write!(f, "`{}`", path.display()),
            Self::Memory(_) => f.write_str("the PEM text"),
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
