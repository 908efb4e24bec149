//! Why a message could not be written or read.

use std::fmt;

/// A message holds something that its version cannot carry.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot encode {name} v{version}: {fault}")]
pub struct EncodeError {
    name: &'static str,
    version: i16,
    fault: Fault,
}

impl EncodeError {
    pub(super) fn new(name: &'static str, version: i16, fault: Fault) -> Self {
        Self { name, version, fault }
    }
}

/// Bytes are not the message that they should be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot decode {name} v{version}: {fault}")]
pub struct DecodeError {
    name: &'static str,
    version: i16,
    fault: Fault,
}

impl DecodeError {
    pub(super) fn new(name: &'static str, version: i16, fault: Fault) -> Self {
        Self { name, version, fault }
    }
}

/// A problem and the field that has it. Boxed, since every field's result has room for one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Fault(Box<Located>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Located {
    problem: Problem,
    /// Outermost field first.
    path: Vec<&'static str>,
}

impl Fault {
    #[cold]
    pub(super) fn within(mut self, field: &'static str) -> Self {
        self.0.path.insert(0, field.trim_start_matches("r#"));
        self
    }
}

impl From<Problem> for Fault {
    #[cold]
    fn from(problem: Problem) -> Self {
        Self(Box::new(Located { problem, path: Vec::new() }))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Located { problem, path } = &*self.0;
        if path.is_empty() {
            write!(f, "the message {problem}")
        } else {
            write!(f, "`{}` {problem}", path.join("."))
        }
    }
}

/// Each reads as the end of a sentence about a field. None quotes a value, which may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Problem {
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
