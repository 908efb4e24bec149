//! A compiled `.proto` file, and the indexes by which a record names one of its messages.

use std::ops::Range;

use prost_reflect::prost::Message;
use prost_reflect::prost_types::DescriptorProto;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, SerializeOptions};
use serde::{Serialize, Serializer};

use super::imports::{self, Sources};
use crate::error::{Error, Result, quote};
use crate::framing::{Body, put_zigzag, take_zigzag};
use crate::limits;
use crate::schema::Schema;

/// The names of the `.proto` file, and numbers as numbers.
const PLAIN_JSON: SerializeOptions = SerializeOptions::new()
    .use_proto_field_name(true)
    .stringify_64_bit_integers(false)
    .skip_default_fields(false);

#[derive(Debug)]
pub(crate) struct ProtoFile {
    /// Those at the top, and then the nested ones of each in turn.
    messages: Vec<MessageType>,
    top_level: Range<usize>,
}

#[derive(Debug)]
pub(super) struct MessageType {
    descriptor: MessageDescriptor,
    /// For a record in which an `Any` holds a type that the schema does not import.
    with_opaque_any: Option<MessageDescriptor>,
    /// Without its package, or the messages that it is nested in.
    pub(super) name: Box<str>,
    /// The way to it from the top.
    path: Vec<usize>,
    /// Positions in `messages`.
    nested: Range<usize>,
}

impl ProtoFile {
    pub(crate) fn parse(schema: &Schema) -> Result<Self> {
        let Sources { pool, declared, is_text } = imports::compile(schema)?;
        let mut file = Self { messages: Vec::new(), top_level: 0..0 };
        let mut sources = Vec::from_iter(&declared.message_type);
        file.top_level = file.add(&pool, declared.package(), &[], &sources)?;
        let mut position = 0;
        while let Some(source) = sources.get(position) {
            let mut nested = Vec::from_iter(&source.nested_type);
            // The messages that stand for a text's `map` fields are not declared in it, so they come last.
            nested.sort_by_key(|it| {
                is_text && it.options.as_ref().is_some_and(|options| options.map_entry())
            });
            let MessageType { descriptor, path, .. } = &file.messages[position];
            let (scope, path) = (descriptor.full_name().to_owned(), path.clone());
            file.messages[position].nested = file.add(&pool, &scope, &path, &nested)?;
            sources.extend(nested);
            position += 1;
        }
        if let Some(pool) = imports::with_opaque_any(&pool) {
            for message in &mut file.messages {
                message.with_opaque_any = pool.get_message_by_name(message.full_name());
            }
        }
        Ok(file)
    }

    fn add(
        &mut self,
        pool: &DescriptorPool,
        scope: &str,
        path: &[usize],
        messages: &[&DescriptorProto],
    ) -> Result<Range<usize>> {
        let start = self.messages.len();
        for (index, message) in messages.iter().enumerate() {
            let full_name = format!("{scope}.{}", message.name());
            let descriptor = pool.get_message_by_name(&full_name);
            self.messages.push(MessageType {
                descriptor: descriptor
                    .ok_or_else(|| Error::schema(format_args!("`{full_name}` did not compile")))?,
                with_opaque_any: None,
                name: message.name().into(),
                path: [path, &[index]].concat(),
                nested: 0..0,
            });
        }
        Ok(start..self.messages.len())
    }

    /// The position of the message that has this full name, or that alone has this short one. `None` is the first.
    pub(crate) fn position_of(&self, name: Option<&str>) -> Result<usize> {
        let Some(name) = name.map(|name| name.trim_start_matches('.')) else {
            return self
                .top_level
                .clone()
                .next()
                .ok_or_else(|| Error::schema("the schema has no message"));
        };
        let all = || self.messages.iter().enumerate();
        let by_full_name = all().find(|(_, message)| message.full_name() == name);
        let mut by_short_name = all().filter(|(_, message)| *message.name == *name);
        let found =
            by_full_name.or(by_short_name.next().filter(|_| by_short_name.next().is_none()));
        found.map(|(position, _)| position).ok_or_else(|| {
            let names: Vec<_> = self.messages.iter().map(MessageType::full_name).collect();
            Error::schema(format_args!(
                "the schema has no message `{}`; it has {}",
                quote(name),
                names.join(", ")
            ))
        })
    }

    pub(super) fn message(&self, position: usize) -> &MessageType {
        &self.messages[position]
    }

    /// A count and then each index, as zigzag varints. The first message is a lone zero.
    pub(crate) fn indexes(&self, position: usize) -> Vec<u8> {
        let path = match &*self.messages[position].path {
            [0] => &[],
            path => path,
        };
        let mut bytes = Vec::new();
        for number in [&path.len()].into_iter().chain(path) {
            put_zigzag(*number, &mut bytes);
        }
        bytes
    }

    /// The message that a record's indexes name, and its bytes.
    #[inline]
    pub(super) fn split<'a>(&self, body: Body<'a>) -> Result<(&MessageType, &'a [u8])> {
        let mut rest = body.header.unwrap_or(body.bytes);
        let message = self.take_indexes(&mut rest);
        let message =
            message.ok_or_else(|| Error::data("its indexes name no message of the schema"))?;
        Ok((message, if body.header.is_some() { body.bytes } else { rest }))
    }

    #[inline]
    fn take_indexes(&self, bytes: &mut &[u8]) -> Option<&MessageType> {
        let mut found = None;
        let mut candidates = &self.top_level;
        let count = usize::try_from(take_zigzag(bytes)?).ok()?;
        for _ in 0..count {
            let position = candidates.clone().nth(take_zigzag(bytes)?.try_into().ok()?)?;
            candidates = &found.insert(&self.messages[position]).nested;
        }
        found.or(self.messages.first())
    }

    pub(crate) fn to_json(&self, body: Body<'_>) -> Result<String> {
        let (message, bytes) = self.split(body)?;
        message.to_json(bytes)
    }

    pub(crate) fn write_json(&self, position: usize, json: &str, out: &mut Vec<u8>) -> Result<()> {
        let message =
            self.messages[position].either_way(|descriptor| from_json(descriptor, json))?;
        message.encode(out).map_err(Error::data)
    }
}

impl MessageType {
    pub(super) fn full_name(&self) -> &str {
        self.descriptor.full_name()
    }

    pub(super) fn to_json(&self, bytes: &[u8]) -> Result<String> {
        self.either_way(|descriptor| {
            let message = DynamicMessage::decode(descriptor, bytes).map_err(Error::data)?;
            limits::to_json(&AsJson(&message), bytes.len())
        })
    }

    fn either_way<T>(&self, convert: impl Fn(MessageDescriptor) -> Result<T>) -> Result<T> {
        convert(self.descriptor.clone()).or_else(|error| {
            self.with_opaque_any.clone().and_then(|opaque| convert(opaque).ok()).ok_or(error)
        })
    }
}

fn from_json(descriptor: MessageDescriptor, json: &str) -> Result<DynamicMessage> {
    let mut parser = serde_json::Deserializer::from_str(json);
    let mut track = serde_path_to_error::Track::new();
    let message = DynamicMessage::deserialize(
        descriptor,
        serde_path_to_error::Deserializer::new(&mut parser, &mut track),
    );
    let message = message.map_err(|cause| match track.path() {
        path if path.iter().len() == 0 => Error::data(cause),
        path => Error::data(format_args!("field `{path}`: {cause}")),
    })?;
    parser.end().map_err(Error::data)?;
    Ok(message)
}

struct AsJson<'a>(&'a DynamicMessage);

impl Serialize for AsJson<'_> {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        self.0.serialize_with_options(json, &PLAIN_JSON)
    }
}
