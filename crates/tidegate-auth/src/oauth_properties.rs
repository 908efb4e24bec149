//! The keys by which the Java client and librdkafka choose a source of OAUTHBEARER tokens.

#![cfg_attr(
    not(any(feature = "aws", feature = "azure")),
    allow(dead_code, reason = "librdkafka has no keys for Google")
)]

use tidegate::properties::LoginProperties;

/// Whether either of Java's callback handlers is a class of this name, in any package.
pub(crate) fn has_handler(login: &mut LoginProperties, name: &str) -> bool {
    let classes = ["sasl.login.callback.handler.class", "sasl.client.callback.handler.class"];
    let classes = classes.map(|key| login.get(key));
    classes.iter().flatten().any(|class| class.trim().rsplit('.').next() == Some(name))
}

pub(crate) fn has_metadata_type(login: &mut LoginProperties, name: &str) -> bool {
    let given = login.get("sasl.oauthbearer.metadata.authentication.type");
    given.is_some_and(|given| given.trim().eq_ignore_ascii_case(name))
}

/// The pairs of `sasl.oauthbearer.config`. Commas stand between them, and `\,` is a comma in a value.
pub(crate) fn config_pairs(login: &mut LoginProperties) -> crate::Result<Vec<(String, String)>> {
    let text = login.get("sasl.oauthbearer.config").unwrap_or_default().replace("\\,", "\0");
    let pairs = text.split(',').map(str::trim).filter(|pair| !pair.is_empty()).map(|pair| {
        let (name, value) = pair.split_once('=')?;
        Some((name.to_owned(), value.replace('\0', ",")))
    });
    let pairs = pairs.collect::<Option<_>>();
    Ok(pairs.ok_or(
        "`sasl.oauthbearer.config` must be name=value, or several with commas between them",
    )?)
}
