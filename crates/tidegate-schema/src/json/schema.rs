//! A compiled JSON Schema.

use jsonschema::{Draft, Registry, RegistryBuilder, Retrieve, Uri, Validator};
use serde_json::Value;

use super::cost;
use crate::error::{Error, Result};
use crate::schema::Schema;

/// The base that the library gives a schema without an `$id`.
const ROOT: &str = "json-schema:///";

#[derive(Debug)]
pub(crate) struct JsonSchema {
    validator: Validator,
    pub(super) title: Option<String>,
}

impl JsonSchema {
    pub(crate) fn parse(schema: &Schema) -> Result<Self> {
        let parse =
            |schema: &Schema| serde_json::from_str::<Value>(schema.text()).map_err(Error::schema);
        let root = parse(schema)?;
        let references =
            schema.all_references().into_iter().map(|it| Ok((it.name.clone(), parse(&it.schema)?)));
        let references = References(references.collect::<Result<_>>()?);
        // Without `$schema`, Confluent's clients take this draft.
        let draft = Draft::Draft7.detect(&root);
        let registry = Registry::new().draft(draft).retriever(references).add(ROOT, &root);
        let registry = registry.and_then(RegistryBuilder::prepare).map_err(Error::schema)?;
        cost::check(&registry, ROOT, draft)?;
        let options = jsonschema::options().with_draft(draft).with_registry(&registry).offline();
        let validator = options.build(&root).map_err(Error::schema)?;
        Ok(Self { validator, title: root["title"].as_str().map(str::to_owned) })
    }

    /// Writes the text as it is, once it has been checked.
    pub(crate) fn write_json(&self, json: &str, out: &mut Vec<u8>) -> Result<()> {
        let value = serde_json::from_str(json).map_err(Error::data)?;
        self.validator.validate(&value).map_err(|error| {
            // Masked, since the value may be far longer than the reason.
            let reason = error.masked_with("it");
            match error.instance_path().as_str().strip_prefix('/') {
                Some(path) => {
                    Error::data(format_args!("field `{:.200}`: {reason}", path.replace('/', ".")))
                }
                None => Error::data(reason),
            }
        })?;
        out.extend_from_slice(json.trim().as_bytes());
        Ok(())
    }
}

/// All that a `$ref` can lead to, by name.
struct References(Vec<(String, Value)>);

impl Retrieve for References {
    /// `uri` is the name made absolute, by a base that depends on the schemas' `$id`s.
    fn retrieve(
        &self,
        uri: &Uri<String>,
    ) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        let leads_here = |name: &str| {
            let name = name.trim_end_matches('#').trim_start_matches(['.', '/']);
            uri.as_str()
                .strip_suffix(name)
                .is_some_and(|base| base.is_empty() || base.ends_with('/'))
        };
        let found =
            self.0.iter().filter(|(name, _)| leads_here(name)).max_by_key(|(name, _)| name.len());
        Ok(found.ok_or("it is not among the schema's references")?.1.clone())
    }
}
