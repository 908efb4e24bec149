//! Protocol Buffers.

mod bare;
mod built_in;
mod file;
mod imports;
mod options;
#[cfg(feature = "prost-0-14")]
mod typed;

pub use self::bare::BareProtobuf;
pub(crate) use self::file::ProtoFile;
#[cfg(feature = "prost-0-14")]
pub use self::typed::Protobuf;
