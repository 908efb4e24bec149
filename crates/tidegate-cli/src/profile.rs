//! Properties files that are known by a name.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

use crate::exit;

const VARIABLE: &str = "TIDEGATE_PROFILE";
const ENDING: &str = ".properties";

pub(crate) fn from_environment() -> Option<String> {
    env::var(VARIABLE).ok().filter(|name| !name.is_empty())
}

/// The file of the profile, which exists.
pub(crate) fn path(name: &str) -> Result<PathBuf> {
    let configs =
        env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let configs = configs.or_else(|| Some(env::home_dir()?.join(".config")));
    let directory = configs
        .context("there is no home directory for profiles; set XDG_CONFIG_HOME")?
        .join("tidegate");
    let path = directory.join(format!("{name}{ENDING}"));
    if path.parent() == Some(&directory) && path.exists() {
        return Ok(path);
    }
    let others = match &names_in(&directory)[..] {
        [] => String::new(),
        names => format!(", or use one of {}", names.join(", ")),
    };
    Err(exit::usage(format!(
        "there is no profile `{name}`; save its properties as NAME{ENDING} in {}{others}",
        directory.display()
    )))
}

fn names_in(directory: &Path) -> Vec<String> {
    let files = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut names: Vec<_> = files
        .filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(ENDING)?.to_owned()))
        .collect();
    names.sort();
    names
}
