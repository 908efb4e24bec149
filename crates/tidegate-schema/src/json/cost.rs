//! Refuses a JSON Schema under which checking one value would overflow the stack, or never end.
//!
//! `$ref`, `allOf` and their like apply further schemas to the same value, so nothing in the value limits them.

use std::collections::{HashMap, HashSet};
use std::ptr;

use jsonschema::{Draft, Registry};
use referencing::Resolver;
use serde_json::Value;

use crate::error::{Error, Result};

const MAX_DEPTH: usize = 32;
const MAX_CHECKS: usize = 100_000;

const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];
const SCHEMAS: [&str; 4] = ["not", "if", "then", "else"];
const LISTS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
const MAPS: [&str; 2] = ["dependencies", "dependentSchemas"];

#[derive(Clone)]
struct Node<'a> {
    schema: &'a Value,
    resolver: Resolver<'a>,
    draft: Draft,
}

/// What one schema asks of one value.
#[derive(Clone, Copy)]
struct Cost {
    depth: usize,
    checks: usize,
}

pub(super) fn check(registry: &Registry<'_>, root: &str, draft: Draft) -> Result<()> {
    let base = jsonschema::uri::from_str(root).map_err(Error::schema)?;
    let (schema, resolver, _) =
        registry.resolver(base).lookup("#").map_err(Error::schema)?.into_inner();
    let mut pending = vec![Node { schema, resolver, draft }.child(schema)?];
    let mut seen = HashSet::new();
    let mut costs = HashMap::new();
    while let Some(node) = pending.pop() {
        if seen.insert(ptr::from_ref(node.schema)) {
            cost(&node, 0, &mut costs)?;
            pending.extend(node.applied_in_place());
            pending.extend(
                node.draft.subresources_of(node.schema).filter_map(|it| node.child(it).ok()),
            );
        }
    }
    Ok(())
}

fn cost(node: &Node<'_>, level: usize, known: &mut HashMap<*const Value, Cost>) -> Result<Cost> {
    let endless = || {
        Error::schema(format_args!(
            "its `$ref`s circle, or apply over {MAX_DEPTH} levels or {MAX_CHECKS} schemas to one value"
        ))
    };
    if let Some(cost) = known.get(&ptr::from_ref(node.schema)) {
        return Ok(*cost);
    }
    if level > MAX_DEPTH {
        return Err(endless());
    }
    let mut total = Cost { depth: 0, checks: 1 };
    for next in node.applied_in_place() {
        let Cost { depth, checks } = cost(&next, level + 1, known)?;
        total = Cost { depth: total.depth.max(depth + 1), checks: total.checks + checks };
        if total.depth > MAX_DEPTH || total.checks > MAX_CHECKS {
            return Err(endless());
        }
    }
    known.insert(ptr::from_ref(node.schema), total);
    Ok(total)
}

impl<'a> Node<'a> {
    fn child(&self, schema: &'a Value) -> Result<Self> {
        let draft = self.draft.detect(schema);
        let resolver = self.resolver.in_subresource(draft.create_resource_ref(schema));
        Ok(Self { schema, resolver: resolver.map_err(Error::schema)?, draft })
    }

    /// A reference that leads nowhere is left to the library, which reports it if it is ever used.
    fn applied_in_place(&self) -> Vec<Self> {
        let get = |keyword| self.schema.get(keyword);
        let inline = (SCHEMAS.into_iter().filter_map(get))
            .chain(LISTS.into_iter().filter_map(|it| get(it)?.as_array()).flatten())
            .chain(
                MAPS.into_iter().filter_map(|it| get(it)?.as_object()).flat_map(|map| map.values()),
            );
        let referred = REFERENCES.into_iter().filter_map(|keyword| {
            let (schema, resolver, draft) =
                self.resolver.lookup(get(keyword)?.as_str()?).ok()?.into_inner();
            Some(Self { schema, resolver, draft })
        });
        inline.filter_map(|schema| self.child(schema).ok()).chain(referred).collect()
    }
}
