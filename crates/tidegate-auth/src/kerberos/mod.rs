//! Kerberos, by the mechanism `GSSAPI`. It needs the `kerberos` feature, and MIT Kerberos or Heimdal.
//!
//! ```
//! use tidegate::Config;
//! use tidegate_auth::kerberos::Kerberos;
//!
//! let kerberos = Kerberos::keytab("/etc/security/billing.keytab", "billing@EXAMPLE.COM");
//! let config = Config::new("kafka-1.example.com:9092").sasl(kerberos.sasl());
//! ```

mod gssapi;
mod kinit;
mod properties;
mod tickets;

use std::path::PathBuf;

use tidegate::security::Sasl;

pub(crate) use self::properties::read_properties;

/// How to log in with Kerberos.
///
/// The system's library does the work, so realms come from `krb5.conf` or `KRB5_CONFIG`, and tickets are kept in the
/// process's ticket cache, which `KRB5CCNAME` can name. Tickets are got and renewed with the program `kinit`.
#[derive(Clone, Debug)]
#[must_use]
#[doc(alias = "GSSAPI", alias = "Krb5LoginModule")]
pub struct Kerberos {
    service_name: String,
    principal: Option<String>,
    keytab: Option<Keytab>,
}

#[derive(Clone, Debug)]
enum Keytab {
    File(PathBuf),
    /// The one that `krb5.conf` or `KRB5_KTNAME` names.
    Default,
}

impl Kerberos {
    /// With the ticket that `kinit` or a login left in the cache. It is renewed for as long as the KDC allows.
    ///
    /// The principal is the cache's default at the first login, and stays the same.
    #[doc(alias = "useTicketCache")]
    pub fn ticket_cache() -> Self {
        Self { service_name: "kafka".into(), principal: None, keytab: None }
    }

    /// With a key in a keytab. A login gets a new ticket once four fifths of the last one's life have passed.
    ///
    /// If the ticket cache is a file that holds another principal's valid ticket, the login fails and leaves it there.
    #[doc(alias = "useKeyTab", alias = "sasl.kerberos.keytab", alias = "sasl.kerberos.principal")]
    pub fn keytab(path: impl Into<PathBuf>, principal: impl Into<String>) -> Self {
        Self {
            principal: Some(principal.into()),
            keytab: Some(Keytab::File(path.into())),
            ..Self::ticket_cache()
        }
    }

    /// The first part of the brokers' principals, as in `kafka/HOST@REALM`. Default: `kafka`.
    #[doc(alias = "sasl.kerberos.service.name", alias = "serviceName")]
    pub fn service_name(mut self, name: impl Into<String>) -> Self {
        self.service_name = name.into();
        self
    }

    /// The login.
    pub fn sasl(self) -> Sasl {
        Sasl::custom(gssapi::Gssapi::new(self))
    }
}
