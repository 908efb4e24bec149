//! Checks that what releases left in `compat/` has not been edited.
//!
//! The check reads no history, so it holds in a shallow clone and in an unpacked archive.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use harness::workspace;

/// A line for each released file: its git object id, a space and its path.
const RELEASED: &str = include_str!("../compat.txt");

pub(crate) fn check() -> Result<()> {
    let edited = edited_files(workspace(), RELEASED)?;
    ensure!(
        edited.is_empty(),
        "files in compat/ may be added, but these were changed or removed: {}. Restore them, and fix \
         what broke them instead",
        edited.join(", ")
    );
    Ok(())
}

fn edited_files<'a>(root: &Path, released: &'a str) -> Result<Vec<&'a str>> {
    let mut edited = Vec::new();
    for line in released.lines() {
        let (id, path) =
            line.split_once(' ').with_context(|| format!("cannot read `{line}` in compat.txt"))?;
        if !root.join(path).is_file() || object_id(root, path)? != id {
            edited.push(path);
        }
    }
    Ok(edited)
}

fn object_id(root: &Path, path: &str) -> Result<String> {
    let mut git = Command::new("git");
    let output = git.current_dir(root).args(["hash-object", path]).output();
    let output = output.context("cannot run `git`")?;
    ensure!(
        output.status.success(),
        "git cannot hash {path}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::edited_files;

    #[test]
    fn changed_and_removed_files_are_named_and_added_ones_are_not() {
        const EMPTY: &str = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391";

        let root = tempfile::tempdir().unwrap();
        for (name, content) in [("kept", ""), ("changed", "\n"), ("added", "new")] {
            fs::write(root.path().join(name), content).unwrap();
        }
        let released = format!("{EMPTY} kept\n{EMPTY} changed\n{EMPTY} removed\n");
        assert_eq!(edited_files(root.path(), &released).unwrap(), ["changed", "removed"]);
    }
}
