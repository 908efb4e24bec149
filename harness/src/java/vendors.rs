//! The login libraries of Amazon and Google, to compare with.

use std::env;
use std::process::Command;

use anyhow::{Context, Result};

use super::version::DEFAULT_VERSION;
use super::{Tuning, cache, compile, fingerprint, jars, jvm, maven};
use crate::support::output_of;

const POM: &str = include_str!("../../java/vendors/pom.xml");
const SOURCES: &[(&str, &str)] =
    &[("Vendors.java", include_str!("../../java/vendors/Vendors.java"))];

/// A `java` command that runs `Vendors`, with no look-up of a metadata service. Blocks to fetch and compile.
pub fn command() -> Result<Command> {
    let kafka = jars(DEFAULT_VERSION)?.join("*");
    let directory =
        cache::directory(&format!("vendors-{}", fingerprint((POM, SOURCES))), |directory| {
            output_of(&mut maven(directory, POM)?)
                .context("cannot fetch the vendors' libraries")?;
            compile(directory, SOURCES, &env::join_paths([&kafka, &directory.join("*")])?)
        })?;
    // Kafka's come first, since its Jackson jars agree on their version.
    let class_path = env::join_paths([directory.join("classes"), kafka, directory.join("*")])?;
    let mut java = jvm(&class_path, Tuning::QuickStart);
    java.env("AWS_EC2_METADATA_DISABLED", "true").env("NO_GCE_CHECK", "true").arg("Vendors");
    Ok(java)
}
