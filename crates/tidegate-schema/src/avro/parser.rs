//! Gives a schema's text to the library's parser, once that is known to be safe.

use std::sync::Once;

use apache_avro::schema::ResolvedSchema;
use apache_avro::{AvroResult, Schema, validator};
use serde_json::{Map, Value as Json};

use super::node::Node;
use crate::compiled::Purpose;
use crate::error::{Error, Result};
use crate::limits::MAX_DEPTH;

/// Levels of JSON, summed over a schema and its references. The parser may recurse through them all.
const MAX_NESTING: usize = 4096;

/// The values that all defaults may expand to. The parser expands each, and a record's can double at every level.
const MAX_DEFAULT_VALUES: usize = 1 << 20;

/// The parser copies a type for each of its aliases.
const MAX_COPIED_BYTES: usize = 64 << 20;

/// The attribute that holds a field's default while it is hidden from the parser.
const HIDDEN_DEFAULT: &str = "tidegate.default";

/// The schema itself, and those that it refers to.
pub(super) type Documents = (Schema, Vec<Schema>);

/// Defaults and aliases are left out for reading, where a writer's have no effect and may not even be valid.
pub(super) fn parse(schema: &crate::Schema, purpose: Purpose) -> Result<Documents> {
    configure_library();
    let references: Vec<_> = schema.all_references().iter().map(|it| it.schema.text()).collect();
    let (mut plain, mut nesting, mut copied_bytes) = (Vec::new(), 0, 0);
    for text in [schema.text()].iter().chain(&references) {
        let mut json = serde_json::from_str(text).map_err(Error::schema)?;
        nesting += depth(&json);
        copied_bytes += hide_defaults_and_aliases(&mut json) * text.len();
        plain.push(json.to_string());
    }
    if nesting > MAX_NESTING {
        return Err(Error::schema(format_args!(
            "with its references, it nests over {MAX_NESTING} levels"
        )));
    }
    let documents = Schema::parse_str_with_list(&plain[0], &plain[1..]).map_err(Error::schema)?;
    if purpose == Purpose::Read {
        return Ok(documents);
    }
    if copied_bytes > MAX_COPIED_BYTES
        || !are_defaults_bounded(&documents).map_err(Error::schema)?
    {
        return Err(Error::schema("its defaults or its aliases expand beyond all measure"));
    }
    Schema::parse_str_with_list(schema.text(), references).map_err(Error::schema)
}

/// These settings are for the whole process, and have no effect once the library has used its own.
fn configure_library() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // The default, which counts a union and a name as levels, stops at a tree ten deep.
        apache_avro::util::max_decode_recursion_depth(2 * MAX_DEPTH);
        let _ = validator::set_schema_name_validator(Box::new(AnyName));
        let _ = validator::set_schema_namespace_validator(Box::new(AnyName));
        let _ = validator::set_record_field_name_validator(Box::new(AnyName));
        let _ = validator::set_enum_symbol_name_validator(Box::new(AnyName));
    });
}

/// Java's and Python's libraries take names that the specification does not, such as a namespace with a hyphen.
struct AnyName;

impl validator::SchemaNameValidator for AnyName {
    /// Gives where the name begins, after its namespace.
    fn validate(&self, name: &str) -> AvroResult<usize> {
        Ok(name.rfind('.').map_or(0, |dot| dot + 1))
    }
}

impl validator::SchemaNamespaceValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl validator::RecordFieldNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl validator::EnumSymbolNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

pub(super) fn depth(json: &Json) -> usize {
    match json {
        Json::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Json::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Says how many aliases there were.
fn hide_defaults_and_aliases(json: &mut Json) -> usize {
    match json {
        Json::Array(items) => items.iter_mut().map(hide_defaults_and_aliases).sum(),
        Json::Object(object) => hide_in_object(object),
        _ => 0,
    }
}

fn hide_in_object(object: &mut Map<String, Json>) -> usize {
    if let Some(default) = object.remove("default") {
        object.insert(HIDDEN_DEFAULT.into(), default);
    }
    let aliases = object.remove("aliases").and_then(|aliases| Some(aliases.as_array()?.len()));
    let nested = object
        .iter_mut()
        .filter(|(key, _)| ["type", "fields", "items", "values"].contains(&key.as_str()));
    aliases.unwrap_or(0) + nested.map(|(_, json)| hide_defaults_and_aliases(json)).sum::<usize>()
}

fn are_defaults_bounded((root, references): &Documents) -> AvroResult<bool> {
    let resolved = ResolvedSchema::new_with_schemata(references.iter().chain([root]).collect())?;
    let names = resolved.get_names();
    let mut room = MAX_DEFAULT_VALUES;
    Ok(names.values().all(|schema| {
        expand(&Json::Object(Map::new()), Node { schema, names }, 0, &mut room).is_some()
    }))
}

/// Takes one from `room` for each value that `default` stands for.
fn expand(default: &Json, node: Node<'_>, depth: usize, room: &mut usize) -> Option<()> {
    *room = room.checked_sub(1).filter(|_| depth <= MAX_DEPTH)?;
    let mut child = |json, schema| expand(json, node.child(schema), depth + 1, room);
    match (default, node.schema) {
        (_, Schema::Union(union)) => {
            union.variants().iter().try_for_each(|branch| child(default, branch))
        }
        (Json::Array(items), Schema::Array(array)) => {
            items.iter().try_for_each(|item| child(item, &array.items))
        }
        (Json::Object(entries), Schema::Map(map)) => {
            entries.values().try_for_each(|it| child(it, &map.types))
        }
        (Json::Object(given), Schema::Record(record)) => {
            record.fields.iter().try_for_each(|field| {
                let json = given.get(&field.name).or(field.custom_attributes.get(HIDDEN_DEFAULT));
                child(json.unwrap_or(&Json::Null), &field.schema)
            })
        }
        _ => Some(()),
    }
}
