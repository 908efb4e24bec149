//! Generates `tidegate-wire`'s messages from the schemas in Apache Kafka's client jar.

mod render;
mod schema;
mod selection;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use harness::workspace;

use crate::execute;
use schema::Message;
use selection::{APIS, CONSUMER_PROTOCOL, KAFKA_VERSION};

const SCHEMAS: &str = "common/message";
const OUTPUT: &str = "crates/tidegate-wire/src/protocol/generated";

/// File names and their contents.
type Files = BTreeMap<String, String>;

/// Writes the generated files or, with `check`, fails if that would change them.
pub(crate) fn run(check: bool) -> Result<()> {
    let wanted = generate(&unpack_schemas()?)?;
    let output = workspace().join(OUTPUT);
    let stale = stale_files(&output, &wanted)?;
    if check {
        let names = stale.join(", ");
        ensure!(stale.is_empty(), "{OUTPUT} is out of date ({names}): run `cargo xtask codegen`");
        return Ok(());
    }
    fs::create_dir_all(&output)?;
    for name in stale {
        let path = output.join(&name);
        match wanted.get(&name) {
            Some(source) => fs::write(&path, source),
            None => fs::remove_file(&path),
        }
        .with_context(|| format!("cannot update {}", path.display()))?;
    }
    Ok(())
}

fn unpack_schemas() -> Result<PathBuf> {
    let jar = harness::jars(KAFKA_VERSION)?.join(format!("kafka-clients-{KAFKA_VERSION}.jar"));
    let directory = workspace().join("target/schemas").join(KAFKA_VERSION);
    fs::create_dir_all(&directory)?;
    execute(Command::new("jar").current_dir(&directory).arg("xf").arg(jar).arg(SCHEMAS))?;
    Ok(directory.join(SCHEMAS))
}

fn generate(schemas: &Path) -> Result<Files> {
    let load = |name: &str| Message::load(&schemas.join(format!("{name}.json")));
    let mut modules = BTreeMap::new();
    for api in APIS {
        let (request, response) =
            (load(&format!("{api}Request"))?, load(&format!("{api}Response"))?);
        let source = render::api(api, &request, &response);
        modules.insert(render::snake_case(api), source.with_context(|| format!("in {api}"))?);
    }
    let embedded = CONSUMER_PROTOCOL.map(load).into_iter().collect::<Result<Vec<_>>>()?;
    modules.insert("consumer_protocol".to_owned(), render::embedded(&embedded)?);
    modules.insert("mod".to_owned(), render::index(modules.keys()));
    Ok(modules.into_iter().map(|(module, source)| (format!("{module}.rs"), source)).collect())
}

/// The files that are missing, different or left over.
fn stale_files(output: &Path, wanted: &Files) -> Result<Vec<String>> {
    let mut stale: Vec<String> = wanted
        .iter()
        .filter(|&(name, source)| {
            fs::read_to_string(output.join(name)).ok().as_ref() != Some(source)
        })
        .map(|(name, _)| name.clone())
        .collect();
    for entry in fs::read_dir(output).into_iter().flatten() {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if !wanted.contains_key(&name) {
            stale.push(name);
        }
    }
    Ok(stale)
}
