//! How the bytes of a key or a value are shown.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use clap::ValueEnum;

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub(super) enum Encoding {
    #[default]
    Raw,
    Hex,
    Base64,
}

impl Encoding {
    /// `None` for raw bytes.
    #[inline]
    pub(super) fn text(self, bytes: &[u8]) -> Option<String> {
        match self {
            Self::Raw => None,
            Self::Hex => Some(hex::encode(bytes)),
            Self::Base64 => Some(STANDARD.encode(bytes)),
        }
    }

    pub(super) fn parse(self, text: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::Raw => Some(text.to_vec()),
            Self::Hex => hex::decode(text).ok(),
            Self::Base64 => STANDARD.decode(text).ok(),
        }
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Raw => "raw",
            Self::Hex => "hex",
            Self::Base64 => "base64",
        })
    }
}
