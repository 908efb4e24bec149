//! A parsed Avro schema, and the library's reader and writer for it.

use std::borrow::Cow;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use apache_avro::AvroResult;
use apache_avro::error::Details;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::{NamesRef, ResolvedSchema, SchemaKind};
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::layout::Layout;
use super::node::Node;
use super::parser::{self, Documents};
use super::resolution::Resolution;
use super::to_json::AsJson;
use super::{evolution, from_json};
use crate::compiled::Purpose;
use crate::error::{Error, Result};
use crate::{framing, limits};

/// The readers that a schema remembers how to be read by. A program has one for each type.
const MAX_RESOLUTIONS: usize = 64;

pub(crate) struct AvroSchema {
    library: Library,
    layout: Layout,
    /// Confluent's serializers write a schema that is only `bytes` with no length.
    is_bare_bytes: bool,
    /// Unlike the layout's fingerprint, this covers defaults and aliases.
    text_hash: u64,
    /// By the reader's `text_hash`.
    resolutions: Mutex<Vec<(u64, Arc<Resolution>)>>,
}

self_cell::self_cell!(
    struct Library {
        owner: Documents,
        #[covariant]
        dependent: Resolved,
    }
);

struct Resolved<'a> {
    names: ResolvedSchema<'a>,
    reader: GenericDatumReader<'a>,
    writer: GenericDatumWriter<'a>,
}

impl AvroSchema {
    pub(crate) fn parse(schema: &crate::Schema, purpose: Purpose) -> Result<Self> {
        let documents = parser::parse(schema, purpose)?;
        let library = Library::try_new(documents, |documents| Resolved::new(documents))
            .map_err(Error::schema)?;
        let is_bare_bytes = evolution::underlying_kind(library.root().schema) == SchemaKind::Bytes;
        let mut hasher = DefaultHasher::new();
        schema.text().hash(&mut hasher);
        for reference in schema.all_references() {
            reference.schema.text().hash(&mut hasher);
        }
        Ok(Self {
            is_bare_bytes,
            text_hash: hasher.finish(),
            resolutions: Mutex::default(),
            layout: Layout::new(library.root())?,
            library,
        })
    }

    /// The name that a subject may be named for.
    pub(super) fn record_name(&self) -> Option<String> {
        self.library.root().schema.name().map(ToString::to_string)
    }

    /// Reads what was written with `writer`.
    #[inline]
    pub(crate) fn deserialize<T: DeserializeOwned>(&self, writer: &Self, body: &[u8]) -> Result<T> {
        let (datum, depth) = writer.checked_datum(body)?;
        let is_same = self.layout.fingerprint == writer.layout.fingerprint;
        // Another version may put each level within a union.
        with_stack_for(if is_same { depth } else { 2 * depth }, || {
            if is_same {
                return writer
                    .library
                    .borrow_dependent()
                    .reader
                    .read_deser(&mut &*datum)
                    .map_err(mismatch);
            }
            let resolved = self.resolve(writer, &datum)?;
            self.library.borrow_dependent().reader.read_deser(&mut &*resolved).map_err(mismatch)
        })
    }

    pub(super) fn serialize<T: Serialize>(&self, value: &T, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        self.library.borrow_dependent().writer.write_ser(out, value).map_err(mismatch)?;
        self.remove_length(out, start);
        Ok(())
    }

    pub(crate) fn to_json(&self, body: &[u8]) -> Result<String> {
        let (datum, depth) = self.checked_datum(body)?;
        with_stack_for(depth, || {
            limits::to_json(&AsJson(&self.read_value(&datum)?, self.library.root()), body.len())
        })
    }

    pub(crate) fn write_json(&self, text: &str, out: &mut Vec<u8>) -> Result<()> {
        let json = serde_json::from_str(text).map_err(Error::data)?;
        let start = out.len();
        // Each level of JSON may be within a union.
        with_stack_for(2 * parser::depth(&json), || {
            self.write_value(&from_json::convert(&json, self.library.root(), text.len())?, out)
        })?;
        self.remove_length(out, start);
        Ok(())
    }

    /// Rewrites a datum that `writer` has checked as one of this schema.
    #[inline]
    pub(crate) fn resolve(&self, writer: &Self, datum: &[u8]) -> Result<Vec<u8>> {
        let resolved = writer.resolution_for(self).rewrite(&writer.layout, datum);
        resolved.map_err(|error| error.context("it does not resolve to this codec's schema"))
    }

    fn resolution_for(&self, reader: &Self) -> Arc<Resolution> {
        let mut known = self.resolutions.lock();
        if let Some((_, resolution)) = known.iter().find(|(hash, _)| *hash == reader.text_hash) {
            return Arc::clone(resolution);
        }
        let encode = |schema: &_, value: &_| reader.encode_part(schema, value).map_err(Error::data);
        let resolution = Arc::new(evolution::resolve(
            (self.library.root(), &self.layout),
            (reader.library.root(), &encode),
        ));
        if known.len() == MAX_RESOLUTIONS {
            known.remove(0);
        }
        known.push((reader.text_hash, Arc::clone(&resolution)));
        resolution
    }

    fn encode_part(&self, part: &apache_avro::Schema, value: &Value) -> AvroResult<Vec<u8>> {
        let names = self.library.borrow_dependent().names.clone();
        let writer =
            GenericDatumWriter::builder(part).resolved_schemata(names).validate(false).build()?;
        let mut bytes = Vec::new();
        writer.write_value_ref(&mut bytes, value)?;
        Ok(bytes)
    }

    fn read_value(&self, mut datum: &[u8]) -> Result<Value> {
        self.library.borrow_dependent().reader.read_value(&mut datum).map_err(Error::data)
    }

    fn write_value(&self, value: &Value, out: &mut Vec<u8>) -> Result<()> {
        self.library
            .borrow_dependent()
            .writer
            .write_value_ref(out, value)
            .map(drop)
            .map_err(Error::data)
    }

    /// The body as the library expects it, once it is known to be safe to give to it, and its depth.
    #[inline]
    fn checked_datum<'a>(&self, body: &'a [u8]) -> Result<(Cow<'a, [u8]>, usize)> {
        let mut datum = Cow::Borrowed(body);
        if self.is_bare_bytes {
            let mut with_length = Vec::with_capacity(body.len() + 10);
            framing::put_zigzag(body.len(), &mut with_length);
            with_length.extend_from_slice(body);
            datum = with_length.into();
        }
        let depth = self.layout.check(&datum)?;
        Ok((datum, depth))
    }

    fn remove_length(&self, out: &mut Vec<u8>, start: usize) {
        if self.is_bare_bytes {
            let continued = out[start..].iter().take_while(|byte| **byte >= 0x80).count();
            out.drain(start..=start + continued);
        }
    }
}

impl Library {
    fn root(&self) -> Node<'_> {
        let schema = &self.borrow_owner().0;
        Node { schema, names: self.borrow_dependent().names.get_names() }.child(schema)
    }
}

impl<'a> Resolved<'a> {
    fn new((root, references): &'a Documents) -> AvroResult<Self> {
        let names = ResolvedSchema::new_with_schemata(references.iter().chain([root]).collect())?;
        Ok(Self {
            reader: GenericDatumReader::builder(root)
                .resolved_writer_schemata(names.clone())
                .build()?,
            // Each `Value` that it is given was made from this schema.
            writer: GenericDatumWriter::builder(root)
                .resolved_schemata(names.clone())
                .validate(false)
                .build()?,
            names,
        })
    }
}

/// Unoptimised, the library takes some 50 KiB of stack for each level, and a thread has 2 MiB.
#[inline]
fn with_stack_for<T>(depth: usize, work: impl FnOnce() -> T) -> T {
    const SHALLOW: usize = 8;
    const STACK_PER_LEVEL: usize = 96 << 10;

    if depth <= SHALLOW {
        work()
    } else {
        stacker::maybe_grow(depth * STACK_PER_LEVEL, depth * STACK_PER_LEVEL, work)
    }
}

/// The library's own text would print the whole schema before the reason.
#[cold]
fn mismatch(error: apache_avro::Error) -> Error {
    match error.details() {
        Details::DeserializeSchemaAware { value_type, value, schema }
        | Details::SerializeValueWithSchema { value_type, value, schema } => {
            let found = Node { schema, names: &NamesRef::new() }.describe();
            Error::data(format_args!(
                "the Rust type has `{value_type}` where the schema has `{found}`: {value}"
            ))
        }
        Details::SerializeRecordFieldWithSchema { field_name, error, .. } => {
            Error::data(format_args!("field `{field_name}`: {error}"))
        }
        _ => Error::data(error),
    }
}

impl fmt::Debug for AvroSchema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AvroSchema").field(&self.library.root().describe()).finish()
    }
}
