//! A schema as its format's library has parsed it.

use std::thread;

use crate::cache::Weigh;
use crate::error::{Error, ErrorKind, Result};
use crate::schema::{Schema, SchemaType};

/// The parsers recurse along chains of references. Only what they touch of it becomes memory.
const PARSER_STACK: usize = 64 << 20;

#[derive(Debug)]
pub struct Compiled {
    pub(crate) parsed: Parsed,
    weight: usize,
}

#[derive(Debug)]
pub(crate) enum Parsed {
    #[cfg(feature = "avro")]
    Avro(crate::avro::AvroSchema),
    #[cfg(feature = "protobuf")]
    Protobuf(crate::protobuf::ProtoFile),
    #[cfg(feature = "json-schema")]
    JsonSchema(crate::json::JsonSchema),
    /// JSON is read without its schema.
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Purpose {
    Read,
    Write,
}

impl Compiled {
    /// Like [`new`](Self::new), without holding up the runtime.
    pub(crate) async fn in_background(schema: Schema, purpose: Purpose) -> Result<Self> {
        let compiled = tokio::task::spawn_blocking(move || Self::new(&schema, purpose)).await;
        compiled.map_err(|cause| Error::new(ErrorKind::Unavailable, cause.to_string()))?
    }

    pub(crate) fn new(schema: &Schema, purpose: Purpose) -> Result<Self> {
        let parsed = thread::scope(|scope| {
            let parser =
                thread::Builder::new().name("tidegate-schema".into()).stack_size(PARSER_STACK);
            let parser =
                parser.spawn_scoped(scope, || parse(schema, purpose)).map_err(|cause| {
                    Error::new(ErrorKind::Unavailable, format!("cannot start a thread: {cause}"))
                })?;
            parser.join().unwrap_or_else(|_| Err(Error::schema("its parser panicked")))
        });
        let parsed = parsed.map_err(|error| {
            error.context(format_args!("cannot use the {} schema", schema.schema_type()))
        })?;
        let references = schema.all_references().into_iter().map(|it| it.schema.text().len());
        Ok(Self { parsed, weight: schema.text().len() + references.sum::<usize>() })
    }

    /// The error for a codec of the type `wanted`, which this is not.
    #[cfg(any(feature = "avro", feature = "json-schema", feature = "prost-0-14"))]
    #[cold]
    pub(crate) fn mismatch(&self, wanted: SchemaType) -> Error {
        let actual = match self.parsed {
            #[cfg(feature = "avro")]
            Parsed::Avro(_) => SchemaType::Avro,
            #[cfg(feature = "protobuf")]
            Parsed::Protobuf(_) => SchemaType::Protobuf,
            _ => SchemaType::Json,
        };
        Error::data(format_args!("the schema is {actual}, and this codec is for {wanted}"))
    }
}

fn parse(schema: &Schema, purpose: Purpose) -> Result<Parsed> {
    match schema.schema_type() {
        #[cfg(feature = "avro")]
        SchemaType::Avro => crate::avro::AvroSchema::parse(schema, purpose).map(Parsed::Avro),
        #[cfg(feature = "protobuf")]
        SchemaType::Protobuf => crate::protobuf::ProtoFile::parse(schema).map(Parsed::Protobuf),
        SchemaType::Json if purpose == Purpose::Read => Ok(Parsed::Json),
        #[cfg(feature = "json-schema")]
        SchemaType::Json => crate::json::JsonSchema::parse(schema).map(Parsed::JsonSchema),
        #[cfg(not(all(feature = "avro", feature = "protobuf", feature = "json-schema")))]
        _ => Err(Error::new(
            ErrorKind::Unsupported,
            "this program was built without that format's feature",
        )),
    }
}

impl Weigh for Compiled {
    fn weight(&self) -> usize {
        self.weight
    }
}
