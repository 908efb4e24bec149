//! The `ssl.` keys.

use super::Origin;
use super::table::{Names, PropertyTable};
use super::value::{self, Problem};
use crate::config::security::{Material, Tls};

const CHAIN_FILE: Names = &["ssl.certificate.location"];
const CHAIN_TEXT: Names = &["ssl.certificate.pem", "ssl.keystore.certificate.chain"];
const KEY_FILE: Names = &["ssl.key.location"];
const KEY_TEXT: Names = &["ssl.key.pem", "ssl.keystore.key"];
const KEYSTORE: Names = &["ssl.keystore.location"];
const NAME_CHECK: Names = &["ssl.endpoint.identification.algorithm"];

pub(super) fn read(table: &mut PropertyTable) -> Tls {
    let mut tls =
        read_roots(table, &["ssl.ca.location"], &["ssl.ca.pem", "ssl.truststore.certificates"]);
    tls.roots.extend(read_store(table, &["ssl.truststore.location"], &["ssl.truststore.password"]));
    tls.identity = read_identity(table);
    tls.key_password = table.get(&["ssl.key.password"], value::secret);

    let verify_names = match table.origin {
        Some(Origin::Librdkafka) => table.get(NAME_CHECK, checks_names),
        _ => table.get_even_empty(NAME_CHECK, checks_names),
    };
    table.set(&mut tls.legacy_certificates, &["ssl.allow.legacy.certificates"], value::flag);
    let only_tls13 = table.get(&["ssl.enabled.protocols"], is_only_tls13);
    table.get(
        &["enable.ssl.certificate.verification"],
        value::only(true, "trust the broker's CA with ssl.ca.location"),
    );
    tls.verify_names(verify_names.unwrap_or(true)).require_tls13(only_tls13.unwrap_or(false))
}

pub(super) fn read_roots(table: &mut PropertyTable, location: Names, text: Names) -> Tls {
    let mut tls = match table.get(location, value::text) {
        Some(path) if path == "probe" => Tls::new().trust_system_roots(),
        Some(path) => Tls::new().trust_file(path),
        None => Tls::new(),
    };
    tls.roots.extend(table.get(text, pem));
    tls
}

fn read_identity(table: &mut PropertyTable) -> Vec<Material> {
    let store = read_store(table, KEYSTORE, &["ssl.keystore.password"]);
    match (
        read_file_or_pem(table, CHAIN_FILE, CHAIN_TEXT),
        read_file_or_pem(table, KEY_FILE, KEY_TEXT),
    ) {
        (None, None) => Vec::from_iter(store),
        (chain, key) => {
            table.reject(KEYSTORE, "names a client certificate, and so do other keys; keep one");
            let chain = table.require(
                chain,
                &[
                    "ssl.certificate.location",
                    "ssl.certificate.pem",
                    "ssl.keystore.certificate.chain",
                ],
                "a private key",
            );
            let key = table.require(
                key,
                &["ssl.key.location", "ssl.key.pem", "ssl.keystore.key"],
                "a client certificate",
            );
            chain.into_iter().chain(key).collect()
        }
    }
}

fn read_file_or_pem(table: &mut PropertyTable, file: Names, text: Names) -> Option<Material> {
    let path = table.get(file, value::text);
    let text = table.get(text, pem);
    if text.is_some() {
        table.reject(file, "is also given as PEM text; keep one");
    }
    text.or(path.map(|path| Material::file(path, None)))
}

fn read_store(table: &mut PropertyTable, location: Names, password: Names) -> Option<Material> {
    let path = table.get(location, value::text);
    let secret = table.get(password, value::secret);
    if path.is_none() {
        table.note(password, "no store is named");
    }
    Some(Material::file(path?, secret))
}

fn pem(text: &str) -> Result<Material, Problem> {
    if text.contains("-----END ") {
        return Ok(Material::memory(text));
    }
    Err("must be whole PEM text; in a file, end each of its lines but the last with a backslash"
        .into())
}

/// Java turns the check off with an empty value, and librdkafka with `none`.
pub(super) fn checks_names(algorithm: &str) -> Result<bool, Problem> {
    Ok(!algorithm.trim().is_empty()
        && value::choice(&[("https", true), ("none", false)])(algorithm)?)
}

fn is_only_tls13(protocols: &str) -> Result<bool, Problem> {
    let has =
        |version| value::list(protocols).any(|protocol| protocol.eq_ignore_ascii_case(version));
    if has("TLSv1.2") || has("TLSv1.3") {
        Ok(!has("TLSv1.2"))
    } else {
        Err("must include TLSv1.2 or TLSv1.3".into())
    }
}
