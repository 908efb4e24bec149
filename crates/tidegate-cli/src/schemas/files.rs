//! Schemas in the user's files. Only those that the command line names are opened.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// No registry takes a larger one.
const MAX_BYTES: u64 = 4 << 20;

pub(crate) fn read_text(path: &Path) -> Result<String> {
    let text = File::open(path).and_then(|file| io::read_to_string(file.take(MAX_BYTES + 1)));
    let text = text.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(text.len() as u64 <= MAX_BYTES, "{} is over 4 MiB, and so no schema", path.display());
    Ok(text)
}

/// The first file, which may import the others by any ending of their paths, as may they each other.
#[cfg(feature = "schemas")]
pub(super) fn proto_with_imports(
    first: &Path,
    others: &[std::path::PathBuf],
) -> Result<tidegate_schema::Schema> {
    use tidegate_schema::Schema;

    let mut schema = Schema::protobuf(read_text(first)?);
    for path in others {
        let imported = Schema::protobuf(read_text(path)?);
        let parts: Vec<_> = path.iter().map(|part| part.to_string_lossy()).collect();
        for start in 0..parts.len() {
            schema = schema.reference(parts[start..].join("/"), "", imported.clone());
        }
    }
    Ok(schema)
}
