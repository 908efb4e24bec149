//! Requests and responses.
//!
//! [`encode`] turns a request into a [`Frame`] and [`decode`] reads its reply. The [`messages`]
//! themselves are generated from Apache Kafka's schemas by `cargo xtask codegen`.

mod api;
mod embedded;
mod error;
mod fetch_splitter;
mod frame;
mod generated;
mod reader;
mod schema;
mod uuid;
mod writer;

pub use api::{Api, Request, Response};
pub use embedded::Embedded;
pub use error::{DecodeError, EncodeError};
pub use fetch_splitter::FetchSplitter;
pub use frame::{Frame, decode, encode};
pub use uuid::Uuid;

/// One module for each API.
///
/// One struct serves every version. A field that the version in use lacks is not written, whatever
/// it holds, and reads as its default. The defaults are the schemas' own, so a nullable field
/// starts out empty rather than `None` unless its line says otherwise.
pub mod messages {
    pub use super::generated::*;
}
