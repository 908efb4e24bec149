//! The variables by which a cloud tells a program where its credentials are.

#![cfg_attr(not(feature = "aws"), allow(dead_code, reason = "each login uses a part"))]

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fmt};

/// An empty variable counts as absent. `Debug` shows none, since some are secrets.
#[derive(Clone)]
pub(crate) struct Environment {
    variables: Arc<HashMap<String, String>>,
    home: Option<PathBuf>,
}

impl Environment {
    pub(crate) fn of_process() -> Self {
        let texts = env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Self { home: env::home_dir(), ..Self::of(texts) }
    }

    pub(crate) fn of(
        variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let mut variables: HashMap<String, String> =
            variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        variables.retain(|_, value| !value.is_empty());
        Self { home: variables.get("HOME").map(PathBuf::from), variables: Arc::new(variables) }
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    pub(crate) fn with_default(mut self, name: &str, value: &str) -> Self {
        Arc::make_mut(&mut self.variables).entry(name.into()).or_insert_with(|| value.into());
        self
    }
}

#[cfg(feature = "_reqsign")]
impl reqsign_core::Env for Environment {
    fn var(&self, name: &str) -> Option<String> {
        self.variables.get(name).cloned()
    }

    fn vars(&self) -> HashMap<String, String> {
        (*self.variables).clone()
    }

    fn home_dir(&self) -> Option<PathBuf> {
        self.home.clone()
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Environment").finish_non_exhaustive()
    }
}
