//! librdkafka's `azure_imds`, and the JAAS options of the callback handlers for Java.

use tidegate::properties::LoginProperties;
use tidegate::security::Sasl;

use super::{Entra, request};
use crate::Result;
use crate::environment::Environment;
use crate::oauth_properties::{config_pairs, has_handler, has_metadata_type};

/// Spring Cloud Azure's, whose name Microsoft's samples use too, and Conduktor's.
const HANDLERS: [&str; 2] =
    ["KafkaOAuth2AuthenticateCallbackHandler", "AzureManagedIdentityCallbackHandler"];

pub(crate) fn read_properties(
    login: &mut LoginProperties,
    environment: &Environment,
) -> Result<Option<Sasl>> {
    if login.mechanism() != "OAUTHBEARER" {
        return Ok(None);
    }
    let endpoint = login.get("sasl.oauthbearer.token.endpoint.url");
    let names_instance = endpoint.as_ref().is_some_and(|url| url.contains(request::INSTANCE_PATH));
    if has_metadata_type(login, "azure_imds") || names_instance {
        return read_instance(login, endpoint, environment).map(Some);
    }
    // With an endpoint of their own, the properties are for the client's OIDC.
    if endpoint.is_some() || !HANDLERS.iter().any(|name| has_handler(login, name)) {
        return Ok(None);
    }
    Ok(Some(read_options(login, environment)?.sasl()))
}

fn read_instance(
    login: &mut LoginProperties,
    endpoint: Option<String>,
    environment: &Environment,
) -> Result<Sasl> {
    let mut query = None;
    for (name, value) in config_pairs(login)? {
        // librdkafka reads the first, and its manual's example has the second.
        if name != "query" && name != "params" {
            return Err("`sasl.oauthbearer.config` may have only `query`".into());
        }
        query = Some(value);
    }
    let url = match (endpoint.as_deref().map(str::trim), query) {
        (Some(url), None) => url.to_owned(),
        (Some(url), Some(query)) => {
            format!("{}?{query}", url.split_once('?').map_or(url, |(base, _)| base))
        }
        (None, Some(query)) => format!("{}?{query}", request::instance_endpoint(environment)),
        (None, None) => {
            return Ok(Entra { is_managed: true, ..read_options(login, environment)? }.sasl());
        }
    };
    request::for_instance(&url)?;
    Ok(Sasl::oauth_bearer(move || {
        let request = request::for_instance(&url);
        async { request?.send().await }
    }))
}

fn read_options(login: &mut LoginProperties, environment: &Environment) -> Result<Entra> {
    let scope = login.get("sasl.oauthbearer.scope");
    let client_id = login.get("sasl.oauthbearer.client.id");
    let mut option =
        |names: &[&'static str]| names.iter().filter_map(|name| login.take_option(name)).last();
    option(&["azure.configured"]);
    let kind = option(&["azureAuthType"]).unwrap_or_default().to_lowercase();
    if kind.contains("certificate")
        || option(&["certificate", "azure.credential.client-certificate-path"]).is_some()
    {
        return Err("Microsoft Entra's certificates are not supported; use a secret, or a managed or workload identity".into());
    }
    let is_managed = option(&["azure.credential.managed-identity-enabled"]);
    Ok(Entra {
        environment: environment.clone(),
        scope: scope.or(option(&["scope"])),
        client_id: client_id.or(option(&["clientId", "azure.credential.client-id"])),
        tenant_id: option(&["tenantId", "azure.profile.tenant-id"]),
        client_secret: option(&["clientSecret", "azure.credential.client-secret"]),
        is_managed: is_managed.is_some_and(|flag| flag.eq_ignore_ascii_case("true")),
    })
}
