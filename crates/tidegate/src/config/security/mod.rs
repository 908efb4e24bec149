//! Encryption and logins, for [`Config::tls`](crate::Config::tls) and [`Config::sasl`](crate::Config::sasl).
//!
//! ```
//! use tidegate::Config;
//! use tidegate::security::{Sasl, Tls};
//!
//! let config = Config::new("kafka.example.com:9093")
//!     .tls(Tls::new().trust_file("ca.pem"))
//!     .sasl(Sasl::scram_sha_512("billing", "a password"));
//! ```
//!
//! The client uses exactly what it is given, and never falls back to anything weaker.

mod hash;
mod mechanism;
#[cfg(feature = "oidc")]
mod oidc;
mod permanent;
mod sasl;
mod secret;
mod tls;
mod token;

pub(crate) use hash::{ScramHash, random_text};
pub(crate) use mechanism::{DynMechanism, SaslTransport};
pub use mechanism::{SaslExchange, SaslMechanism};
#[cfg(feature = "oidc")]
pub use oidc::Oidc;
pub use permanent::PermanentError;
pub use sasl::Sasl;
pub(crate) use sasl::{Login, Mechanism};
pub(crate) use secret::Secret;
pub use tls::Tls;
pub(crate) use tls::{Material, Source};
pub use token::Token;
pub(crate) use token::TokenSource;
