//! Which records are printed.

use std::ffi::OsString;

use anyhow::Result;
use clap::Args;
use tidegate::MessageRef;

use super::encoding::Encoding;
use crate::exit;

#[derive(Debug, Args)]
#[command(next_help_heading = "Search")]
// A share group would accept, and so lose, every job that does not match.
#[group(multiple = true, conflicts_with = "share")]
pub(super) struct FilterArgs {
    /// Only records with this key, written as it would be printed; repeat it for any of several
    #[arg(long = "key", value_name = "KEY", allow_hyphen_values = true)]
    keys: Vec<OsString>,

    /// Only records with this header, or without =VALUE with any of that name; repeat it for all of several
    #[arg(long = "header", value_name = "NAME=VALUE")]
    headers: Vec<String>,

    /// Only records whose value, decoded if asked, matches this regular expression
    #[cfg(feature = "grep")]
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true, value_parser = regex::bytes::Regex::new)]
    grep: Option<regex::bytes::Regex>,
}

impl FilterArgs {
    /// `None` if every record is printed.
    pub(super) fn filter(&self, key_encoding: Encoding) -> Result<Option<Filter>> {
        let key = |key: &OsString| {
            let problem = || exit::usage(format!("--key must be {key_encoding}, as --key-as says"));
            key_encoding.parse(key.as_encoded_bytes()).ok_or_else(problem)
        };
        let header = |header: &String| match header.split_once('=') {
            Some((name, value)) => (name.to_owned(), Some(value.to_owned())),
            None => (header.clone(), None),
        };
        let filter = Filter {
            keys: self.keys.iter().map(key).collect::<Result<_>>()?,
            headers: self.headers.iter().map(header).collect(),
            #[cfg(feature = "grep")]
            grep: self.grep.clone(),
        };
        let is_needed = !(filter.keys.is_empty() && filter.headers.is_empty());
        #[cfg(feature = "grep")]
        let is_needed = is_needed || filter.grep.is_some();
        Ok(is_needed.then_some(filter))
    }
}

#[derive(Debug, Default)]
pub(super) struct Filter {
    keys: Vec<Vec<u8>>,
    headers: Vec<(String, Option<String>)>,
    #[cfg(feature = "grep")]
    grep: Option<regex::bytes::Regex>,
}

impl Filter {
    #[inline]
    pub(super) fn matches(&self, message: MessageRef<'_>) -> bool {
        self.matches_key(message.key())
            && self.matches_headers(message)
            && self.matches_value(message.value())
    }

    #[inline]
    pub(super) fn matches_key(&self, key: Option<&[u8]>) -> bool {
        self.keys.is_empty() || key.is_some_and(|key| self.keys.iter().any(|wanted| wanted == key))
    }

    /// A key that is a string may be given without its quotes.
    pub(super) fn matches_decoded_key(&self, json: &str) -> bool {
        self.matches_key(Some(json.as_bytes()))
            || serde_json::from_str(json)
                .is_ok_and(|text: String| self.matches_key(Some(text.as_bytes())))
    }

    #[inline]
    pub(super) fn matches_headers(&self, message: MessageRef<'_>) -> bool {
        self.headers.iter().all(|(name, wanted)| {
            let mut found = message.headers().get_all(name);
            found.any(|header| {
                wanted.as_ref().is_none_or(|wanted| header.value() == Some(wanted.as_bytes()))
            })
        })
    }

    #[cfg(feature = "grep")]
    #[inline]
    pub(super) fn matches_value(&self, value: Option<&[u8]>) -> bool {
        self.grep.as_ref().is_none_or(|grep| value.is_some_and(|value| grep.is_match(value)))
    }

    #[cfg(not(feature = "grep"))]
    pub(super) fn matches_value(&self, _: Option<&[u8]>) -> bool {
        true
    }
}
