//! Connections to brokers. The only sockets are here, each owned by one task.

mod call;
mod connection;
mod connector;
mod dial;
mod frame;
mod handshake;
mod pipeline;
mod refusals;
mod reply_reader;
mod request_log;
pub(crate) mod sasl;
mod serial;
pub(crate) mod tls;
mod versions;

pub(crate) use call::{Call, Room};
pub(crate) use connection::{Connection, Reply};
pub(crate) use connector::{Connector, Peer};
pub use tls::TlsConnector;
