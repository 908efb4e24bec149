//! Why a message could not be written or read.

use std::fmt;

/// A message holds something that its version cannot carry.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot encode {name} v{version}: {cause}")]
pub struct EncodeError {
    name: &'static str,
    version: i16,
    cause: FieldError,
}

impl EncodeError {
    pub(super) fn new(name: &'static str, version: i16, cause: FieldError) -> Self {
        Self { name, version, cause }
    }
}

/// Bytes are not the message that they should be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot decode {name} v{version}: {cause}")]
pub struct DecodeError {
    name: &'static str,
    version: i16,
    cause: FieldError,
}

impl DecodeError {
    pub(super) fn new(name: &'static str, version: i16, cause: FieldError) -> Self {
        Self { name, version, cause }
    }
}

/// What is wrong, and in which field. Boxed, since every field's result has room for one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct FieldError(Box<FieldErrorInner>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct FieldErrorInner {
    reason: Reason,
    /// Outermost field first.
    path: Vec<&'static str>,
}

impl FieldError {
    #[cold]
    pub(super) fn in_field(mut self, field: &'static str) -> Self {
        self.0.path.insert(0, field.trim_start_matches("r#"));
        self
    }
}

impl From<Reason> for FieldError {
    #[cold]
    fn from(reason: Reason) -> Self {
        Self(Box::new(FieldErrorInner { reason, path: Vec::new() }))
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let FieldErrorInner { reason, path } = &*self.0;
        if path.is_empty() {
            write!(f, "the message {reason}")
        } else {
            write!(f, "`{}` {reason}", path.join("."))
        }
    }
}

/// Each reads as the end of a sentence about a field. None quotes a value, which may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Reason {
    #[error("is known only in versions {min} to {max}")]
    Version { min: i16, max: i16 },
    #[error("has a length of {length}, over the protocol's limit of {limit}")]
    TooLong { length: usize, limit: usize },
    #[error("cannot be null in this version")]
    Null,
    #[error("needs {needed} bytes, with only {left} left")]
    Truncated { needed: usize, left: usize },
    #[error("declares {count} elements, with only {left} bytes left")]
    Count { count: usize, left: usize },
    #[error("declares {count} elements, which would take memory far beyond the message's size")]
    Amplified { count: usize },
    #[error("has a length of {0}")]
    NegativeLength(i32),
    #[error("has a varint of more than 32 bits")]
    Varint,
    #[error("is not UTF-8")]
    Utf8,
}
