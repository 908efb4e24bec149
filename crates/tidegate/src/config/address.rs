use std::fmt;
use std::net::Ipv6Addr;
use std::sync::Arc;

use crate::error::{Error, Result};

const DEFAULT_PORT: u16 = 9092;

/// A host and port, not yet resolved. An IPv6 host is held without brackets.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Address {
    pub(crate) host: Arc<str>,
    pub(crate) port: u16,
}

impl Address {
    /// An address as a broker advertises it, unless it is unusable.
    pub(crate) fn advertised(host: &str, port: i32) -> Option<Self> {
        let host = host.trim_start_matches('[').trim_end_matches(']');
        let port = u16::try_from(port).ok()?;
        (!host.is_empty() && port != 0).then(|| Self { host: host.into(), port })
    }

    /// Reads a bootstrap list.
    pub(crate) fn parse_list(list: &str) -> Result<Vec<Self>> {
        if list.contains(['@', '=']) {
            // No part of the list is repeated, since a password may hold a comma or a space.
            return Err(Error::config(
                "a bootstrap address cannot hold a login or a connection string; expected host:port",
            ));
        }
        let addresses = entries(list).map(Self::parse).collect::<Result<Vec<_>>>()?;
        if addresses.is_empty() {
            return Err(Error::config(
                "no bootstrap broker is given; expected host:port, as in localhost:9092",
            ));
        }
        Ok(addresses)
    }

    fn parse(entry: &str) -> Result<Self> {
        // Lists copied from broker settings name a listener, as in `PLAINTEXT://host:9092`.
        let authority = entry.split_once("://").map_or(entry, |(_, rest)| rest);
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !authority.ends_with(']') => (host, port.parse().ok()),
            _ => (authority, Some(DEFAULT_PORT)),
        };
        let well_formed = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(literal) => literal.parse::<Ipv6Addr>().is_ok(),
            None => host.chars().all(|c| c.is_alphanumeric() || "-._".contains(c)),
        };
        let address = port.and_then(|port| Self::advertised(host, port.into()));
        match address {
            Some(address) if well_formed => Ok(address),
            _ => Err(Error::config(format!(
                "`{entry}` is not a broker address; expected host:port, or [address]:port for IPv6"
            ))),
        }
    }
}

/// What `security.protocol` decides.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct SecurityProtocol {
    pub(super) tls: bool,
    pub(super) sasl: bool,
}

impl SecurityProtocol {
    /// What the prefixes in a bootstrap list, such as `SASL_SSL://`, ask for.
    ///
    /// A prefix can be any listener's name or a URL's scheme, such as `kafka+ssl://`, so a word in it is enough,
    /// unless the name denies it.
    pub(super) fn from_prefixes(list: &str) -> Self {
        let has = |word: &str| {
            let mut prefixes = entries(list).filter_map(|entry| Some(entry.split_once("://")?.0));
            prefixes.any(|prefix| asks_for(&prefix.to_ascii_uppercase(), word))
        };
        Self { tls: has("SSL") || has("TLS") || has("HTTPS"), sasl: has("SASL") }
    }
}

/// Whether `word` is in a listener's name other than as in `NOSSL`, `NON_TLS` or, at its end, `SSL_OFF`.
fn asks_for(name: &str, word: &str) -> bool {
    let is_separator = |c: char| !c.is_ascii_alphanumeric();
    name.match_indices(word).any(|(at, _)| {
        let before = name[..at].trim_end_matches(is_separator).rsplit(is_separator).next();
        let after = name[at + word.len()..].trim_start_matches(is_separator);
        !matches!(before, Some("NO" | "NON" | "NOT" | "WITHOUT"))
            && !matches!(after, "OFF" | "DISABLED" | "LESS")
    })
}

fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(|c: char| c == ',' || c.is_whitespace()).filter(|entry| !entry.is_empty())
}

/// A bootstrap list as it was given.
#[derive(Clone)]
pub(crate) struct Bootstrap(pub(crate) String);

/// A list that does not parse may be a connection string, password and all.
impl fmt::Debug for Bootstrap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = if Address::parse_list(&self.0).is_ok() { &self.0 } else { "(invalid)" };
        write!(f, "{shown:?}")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_as_people_write_it() {
        let list = Address::parse_list(" a:1, b ,PLAINTEXT://c.example:3,[::1]:4,[::2],").unwrap();
        let shown: Vec<_> = list.iter().map(Address::to_string).collect();
        assert_eq!(shown, ["a:1", "b:9092", "c.example:3", "[::1]:4", "[::2]:9092"]);
    }

    #[test]
    fn a_bad_entry_is_named() {
        for entry in ["a:", ":1", "a:0", "a:65536", "a:b", "::1", "[x]:1", "a/b:1"] {
            let error = Address::parse_list(&format!("ok:1,{entry}")).unwrap_err();
            assert!(error.to_string().contains(&format!("`{entry}`")), "{error}");
        }
        assert!(Address::parse_list(" , ").is_err());
    }

    #[test]
    fn a_password_in_an_address_is_not_repeated() {
        for list in [
            "user:hunter2@host:1",
            "user:hunter2,3@host:1",
            "Endpoint=sb://host/;SharedAccessKey=hunter2",
        ] {
            let error = Address::parse_list(list).unwrap_err();
            assert!(!error.to_string().contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_prefix_asks_for_security_however_it_is_spelt() {
        for (prefix, (tls, sasl)) in [
            ("kafka+ssl", (true, false)),
            ("tls", (true, false)),
            ("https", (true, false)),
            ("SASL-SSL", (true, true)),
            ("SASL_PLAINTEXT", (false, true)),
            ("INTERNAL", (false, false)),
            ("NOSSL", (false, false)),
            ("NON_TLS", (false, false)),
            ("internal-no-ssl", (false, false)),
            ("TLS_OFF", (false, false)),
            ("SASL_NOSSL", (false, true)),
            ("NOSASL_SSL", (true, false)),
            ("TECHNO_SSL", (true, false)),
            ("SSL_OFFICE", (true, false)),
            ("SSL_OFF_PREM", (true, false)),
            ("SASL_SSL_OFF_PREM", (true, true)),
            ("NO1_SSL", (true, false)),
            ("TLSLESS", (false, false)),
            ("SASL_SSL_DISABLED", (false, true)),
            ("MTLS", (true, false)),
        ] {
            assert_eq!(
                SecurityProtocol::from_prefixes(&format!("ssl.a:1,{prefix}://b:1")),
                SecurityProtocol { tls, sasl },
                "{prefix}"
            );
        }
    }

    #[test]
    fn debug_shows_a_list_only_if_it_is_one() {
        let shown = |list: &str| format!("{:?}", crate::Config::new(list));
        assert!(shown("a:1,b:2").contains("a:1,b:2"));
        assert!(!shown("user:hunter2@host:1").contains("hunter2"));
    }
}
