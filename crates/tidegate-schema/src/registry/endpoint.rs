//! A server's URL.

use std::fmt;

use hyper::Uri;
use percent_encoding::percent_decode_str;
use zeroize::Zeroizing;

use super::login::Login;
use crate::error::{Error, Result};

pub(super) struct Endpoint {
    pub(super) is_secure: bool,
    pub(super) host: String,
    pub(super) port: u16,
    /// The host and port as they were written.
    pub(super) authority: String,
    /// It does not end in a slash.
    pub(super) path: String,
    user_info: Option<Zeroizing<String>>,
}

impl Endpoint {
    /// The error does not quote the URL, which may hold a password.
    pub(super) fn parse(url: &str) -> Result<Self> {
        Self::try_parse(url).ok_or_else(|| {
            Error::config(
                "a URL must have the form https://HOST:PORT or http://HOST:PORT, with any login percent-encoded",
            )
        })
    }

    fn try_parse(url: &str) -> Option<Self> {
        let url: Uri = url.parse().ok()?;
        let (is_secure, default_port) = match url.scheme_str()? {
            "https" => (true, 443),
            "http" => (false, 80),
            _ => return None,
        };
        let whole = url.authority()?;
        let (user_info, authority) = whole.as_str().rsplit_once('@').unzip();
        let authority = authority.unwrap_or(whole.as_str());
        // A port that is out of range reads as none, and must not become the usual one.
        let port = if authority == whole.host() { default_port } else { whole.port_u16()? };
        let path = url.path_and_query()?.as_str().trim_end_matches('/');
        // A slash in a password ends the authority early, and the rest of the password would be shown as the path.
        if path.contains('@') || whole.host().is_empty() {
            return None;
        }
        Some(Self {
            is_secure,
            host: whole.host().trim_matches(['[', ']']).to_owned(),
            port,
            authority: authority.to_owned(),
            path: path.to_owned(),
            user_info: user_info.map(|text| text.to_owned().into()),
        })
    }

    pub(super) fn login(&self) -> Login {
        let Some(user_info) = &self.user_info else { return Login::None };
        let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
        let decoded = |text| Zeroizing::new(percent_decode_str(text).collect::<Vec<_>>());
        Login::basic(&decoded(user), &decoded(password))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.is_secure { "https" } else { "http" };
        let path = self.path.split('?').next().unwrap_or_default();
        write!(f, "{scheme}://{}{path}", self.authority)
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
