//! The bytes behind a [`Tls`]. They are compared whole, since times and sizes miss a quick rotation.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use crate::config::security::{Material, Secret, Source, Tls};
use crate::error::{Error, Result};

/// Many times the size of a bundle of every public root.
const MAX_FILE: u64 = 16 << 20;

/// One entry for each [`Material`], in its order.
#[derive(PartialEq)]
pub(super) struct FileContents {
    pub(super) roots: Vec<Secret<Vec<u8>>>,
    pub(super) identity: Vec<Secret<Vec<u8>>>,
}

impl FileContents {
    pub(super) fn any_in(tls: &Tls) -> bool {
        tls.roots
            .iter()
            .chain(&tls.identity)
            .any(|material| matches!(material.source, Source::File(_)))
    }

    pub(super) fn read(tls: &Tls) -> Result<Self> {
        let all = |materials: &[Material]| materials.iter().map(read).collect::<Result<_>>();
        Ok(Self { roots: all(&tls.roots)?, identity: all(&tls.identity)? })
    }
}

fn read(Material { source, .. }: &Material) -> Result<Secret<Vec<u8>>> {
    let bytes = match source {
        Source::Memory(bytes) => return Ok(bytes.clone()),
        Source::File(path) if path.is_dir() => read_directory(path),
        Source::File(path) => read_file(path),
    };
    bytes
        .map(Secret::new)
        .map_err(|cause| Error::config(format!("cannot read {source}")).caused_by(cause))
}

/// Joins the PEM files. Such directories also hold stores, subdirectories and dead links, which are passed over.
fn read_directory(directory: &Path) -> io::Result<Vec<u8>> {
    let mut paths =
        fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    let files = paths.iter().filter(|path| path.is_file()).filter_map(|path| read_file(path).ok());
    Ok(files.filter(|bytes| super::pem::is_pem(bytes)).collect::<Vec<_>>().join(&b'\n'))
}

fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_FILE).read_to_end(&mut bytes)? as u64 == MAX_FILE {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(bytes)
}
