//! Compiles a `.proto` file with its imports, none of which is looked for on disk.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::DescriptorPool;
use prost_reflect::prost::Message;
use prost_reflect::prost_types::{DescriptorProto, FileDescriptorProto};
use protox::Compiler;
use protox::file::{File, FileResolver, GoogleFileResolver};

use super::{built_in, options};
use crate::error::{Error, Result};
use crate::schema::Schema;

/// The schema itself has no name in a registry.
const ROOT: &str = "(schema)";

pub(super) struct Sources {
    pub(super) pool: DescriptorPool,
    /// The file as it was written, before its names and options were resolved.
    pub(super) declared: FileDescriptorProto,
    pub(super) is_text: bool,
}

pub(super) fn compile(schema: &Schema) -> Result<Sources> {
    let (declared, is_text) = parse(ROOT, schema.text())?;
    let mut files = HashMap::from([(ROOT.to_owned(), declared.clone())]);
    for reference in schema.all_references() {
        files.insert(reference.name.clone(), parse(&reference.name, reference.schema.text())?.0);
    }
    let mut compiler = Compiler::with_file_resolver(Files(files));
    compiler.open_file(ROOT).map_err(located)?;
    Ok(Sources { pool: compiler.descriptor_pool(), declared, is_text })
}

/// Confluent's clients for Python, Go and .NET register a descriptor in base64, and some registries give it back so.
///
/// Also says whether it was text.
fn parse(name: &str, text: &str) -> Result<(FileDescriptorProto, bool)> {
    let descriptor = BASE64_STANDARD.decode(text.trim()).ok().filter(|bytes| !bytes.is_empty());
    let mut file = match &descriptor {
        Some(bytes) => FileDescriptorProto::decode(&**bytes).map_err(Error::schema)?,
        None => File::from_source(name, text).map_err(located)?.into(),
    };
    file.name = Some(name.to_owned());
    options::remove_custom(&mut file);
    Ok((file, descriptor.is_none()))
}

/// The same messages, with `Any` as an ordinary one of a URL and bytes. `None` if there is no `Any`.
pub(super) fn with_opaque_any(pool: &DescriptorPool) -> Option<DescriptorPool> {
    fn rename(message: &mut DescriptorProto) {
        for field in
            message.field.iter_mut().filter(|field| field.type_name() == ".google.protobuf.Any")
        {
            field.type_name = Some(".google.protobuf.OpaqueAny".into());
        }
        message.nested_type.iter_mut().for_each(rename);
    }

    let any = pool.get_message_by_name("google.protobuf.Any")?;
    let mut files: Vec<_> = pool.file_descriptor_protos().cloned().collect();
    for file in &mut files {
        file.message_type.iter_mut().for_each(rename);
        if file.name() == any.parent_file().name() {
            file.message_type.push(DescriptorProto {
                name: Some("OpaqueAny".into()),
                ..any.descriptor_proto().clone()
            });
        }
    }
    let mut opaque = DescriptorPool::new();
    opaque.add_file_descriptor_protos(files).ok().map(|()| opaque)
}

/// Only `Debug` gives the file and the line.
fn located(error: protox::Error) -> Error {
    Error::schema(format_args!("{error:?}"))
}

struct Files(HashMap<String, FileDescriptorProto>);

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        if let Some(file) = self.0.get(name) {
            return Ok(file.clone().into());
        }
        match built_in::source(name) {
            Some(source) => File::from_source(name, &source),
            None => GoogleFileResolver::new().open_file(name),
        }
    }
}
