//! A schema's text, and the schemas that it refers to.

use std::fmt;
use std::sync::Arc;

/// The language of a schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SchemaType {
    /// Apache Avro.
    Avro,
    /// Protocol Buffers.
    Protobuf,
    /// JSON Schema.
    Json,
}

impl SchemaType {
    /// The registry's name for it: `AVRO`, `PROTOBUF` or `JSON`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Avro => "AVRO",
            Self::Protobuf => "PROTOBUF",
            Self::Json => "JSON",
        }
    }
}

impl fmt::Display for SchemaType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A schema, with all that it refers to. Cloning is cheap.
///
/// Nothing is parsed until a [`Codec`](crate::Codec) is made from it, and no reference is ever looked for in a file or
/// at a URL.
#[derive(Clone, Debug)]
#[must_use]
pub struct Schema {
    schema_type: SchemaType,
    text: Arc<str>,
    pub(crate) references: Arc<Vec<Reference>>,
}

/// A schema that another one refers to.
#[derive(Clone)]
pub struct Reference {
    pub(crate) name: String,
    pub(crate) subject: String,
    pub(crate) version: Option<i32>,
    pub(crate) schema: Schema,
}

impl Schema {
    /// An Avro schema, as in an `.avsc` file.
    pub fn avro(text: impl AsRef<str>) -> Self {
        Self::new(SchemaType::Avro, text.as_ref())
    }

    /// The text of a `.proto` file, or its `FileDescriptorProto` in base64.
    pub fn protobuf(text: impl AsRef<str>) -> Self {
        Self::new(SchemaType::Protobuf, text.as_ref())
    }

    /// A JSON Schema.
    pub fn json(text: impl AsRef<str>) -> Self {
        Self::new(SchemaType::Json, text.as_ref())
    }

    pub(crate) fn new(schema_type: SchemaType, text: &str) -> Self {
        // Editors on Windows begin a file with this mark, and `include_str!` keeps it.
        let text = text.trim_start_matches('\u{feff}');
        Self { schema_type, text: text.into(), references: Arc::default() }
    }

    /// Adds a schema that this one refers to by `name`: a full type name in Avro, an import's path in Protobuf, and a
    /// `$ref` in JSON Schema. It is registered, or looked up, under `subject` before this one is.
    pub fn reference(
        mut self,
        name: impl Into<String>,
        subject: impl Into<String>,
        schema: Self,
    ) -> Self {
        let reference =
            Reference { name: name.into(), subject: subject.into(), version: None, schema };
        Arc::make_mut(&mut self.references).push(reference);
        self
    }

    /// Its language.
    pub fn schema_type(&self) -> SchemaType {
        self.schema_type
    }

    /// Its text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The schemas that it refers to directly.
    pub fn references(&self) -> &[Reference] {
        &self.references
    }

    /// All that it refers to, each name once, and each schema after those that it needs.
    pub(crate) fn all_references(&self) -> Vec<&Reference> {
        let mut found = Vec::new();
        self.collect_references(&mut found);
        found
    }

    fn collect_references<'a>(&'a self, found: &mut Vec<&'a Reference>) {
        let is_new =
            |found: &[&Reference], name: &str| found.iter().all(|known| known.name != name);
        for reference in self.references() {
            if is_new(found, &reference.name) {
                reference.schema.collect_references(found);
            }
            // What it needs may have taken the name.
            if is_new(found, &reference.name) {
                found.push(reference);
            }
        }
    }
}

impl Reference {
    /// The name by which it is referred to.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The subject that holds it.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// The schema itself.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Its version in that subject, if it came from a registry.
    pub fn version(&self) -> Option<i32> {
        self.version
    }
}

/// Leaves out the schema, which would be printed once for each path that leads to it.
impl fmt::Debug for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reference")
            .field("name", &self.name)
            .field("subject", &self.subject)
            .field("version", &self.version)
            .finish_non_exhaustive()
    }
}
