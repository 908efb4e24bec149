//! Avro, Protobuf and JSON records with a schema registry, for [Tidegate](tidegate).
//!
//! A [`Registry`] makes a [`Codec`] for each type, and the codec turns values into records and messages into values.
//! The bytes are those of Confluent's serializers.
//!
//! ```no_run
//! # #[cfg(feature = "avro")]
//! # async fn run(producer: tidegate::Producer, message: tidegate::Message) -> anyhow::Result<()> {
//! use tidegate::Record;
//! use tidegate_schema::{Registry, Schema};
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Order {
//!     id: i64,
//! }
//!
//! let registry = Registry::builder("http://localhost:8081").build()?;
//! let schema = r#"{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "long"}]}"#;
//! let orders = registry.avro::<Order>(Schema::avro(schema))?;
//!
//! producer.send(orders.encode(Record::to("orders"), &Order { id: 7 }).await?).await?;
//! let order: Option<Order> = orders.decode(&message).await?; // `None` is a tombstone
//! # Ok(()) }
//! ```
//!
//! # Features
//!
//! None is a default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `avro` | Avro, as serde types and as JSON |
//! | `json-schema` | JSON as serde types, and writing JSON, which is checked against its schema |
//! | `protobuf` | Protobuf as JSON |
//! | `prost-0-14` | Also Protobuf as the types that this version of prost generates |

// The public API can only grow, and says how it fails.
#![warn(clippy::exhaustive_enums, clippy::exhaustive_structs, clippy::missing_errors_doc)]

#[cfg(feature = "avro")]
mod avro;
mod cache;
mod codec;
mod compiled;
mod dynamic;
mod error;
mod framing;
#[doc(hidden)]
pub mod fuzzing;
#[cfg(feature = "json-schema")]
mod json;
#[cfg(any(feature = "avro", feature = "protobuf"))]
mod limits;
mod options;
#[cfg(feature = "protobuf")]
mod protobuf;
mod registry;
mod schema;

#[cfg(all(doctest, feature = "avro", feature = "json-schema", feature = "prost-0-14"))]
#[doc = include_str!("../../../docs/schemas.md")]
mod manual {}

#[cfg(feature = "avro")]
pub use avro::Avro;
pub use codec::{Codec, Decode, Encode};
pub use dynamic::Dynamic;
pub use error::{Error, ErrorKind, Result};
pub use framing::Framing;
#[cfg(feature = "json-schema")]
pub use json::Json;
pub use options::{Subject, WriterSchema};
#[cfg(feature = "protobuf")]
pub use protobuf::BareProtobuf;
#[cfg(feature = "prost-0-14")]
pub use protobuf::Protobuf;
pub use registry::{Registry, RegistryBuilder, Version};
pub use schema::{Reference, Schema, SchemaType};
