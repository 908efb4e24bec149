//! A place in a parsed schema.

use apache_avro::Schema;
use apache_avro::schema::NamesRef;

/// A part of a schema, with the means to follow its names.
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    /// Not a reference: `Layout` refuses a schema in which one leads nowhere.
    pub(super) schema: &'a Schema,
    pub(super) names: &'a NamesRef<'a>,
}

impl<'a> Node<'a> {
    pub(super) fn child(self, schema: &'a Schema) -> Self {
        match schema {
            Schema::Ref { name } => {
                Self { schema: self.names.get(name).unwrap_or(&schema), ..self }
            }
            _ => Self { schema, ..self },
        }
    }

    /// The type as a schema's author would name it.
    pub(super) fn describe(self) -> String {
        match self.schema.name() {
            Some(name) => name.to_string(),
            None => self.schema.to_string().to_lowercase(),
        }
    }
}
