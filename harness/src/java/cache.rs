//! Files that every checkout of one user shares.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The cached directory `name`, which `fill` makes on first use. It appears whole or not at all.
pub(crate) fn directory(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let root = root()?;
    let path = root.join(name);
    let _lock = lock(name)?;
    if !path.exists() {
        let staging = tempfile::tempdir_in(&root)?;
        fill(staging.path())?;
        fs::rename(staging.keep(), &path)?;
    }
    Ok(path)
}

/// Waits for a lock that holds across threads and processes until the file is dropped.
///
/// There is no deadline: the system releases the lock when its holder ends.
pub(crate) fn lock(name: &str) -> Result<File> {
    let path = root()?.join(format!("{name}.lock"));
    let file = File::create(&path).with_context(|| format!("cannot create {}", path.display()))?;
    file.lock().with_context(|| format!("cannot lock {}", path.display()))?;
    Ok(file)
}

fn root() -> Result<PathBuf> {
    let root = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("there is no cache directory; set XDG_CACHE_HOME or HOME")?
        .join("tidegate");
    fs::create_dir_all(&root).with_context(|| format!("cannot create {}", root.display()))?;
    Ok(root)
}
