//! The request for a token that each kind of identity makes.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use hyper::Request;
use serde_json::Value;
use tidegate::security::{PermanentError, Token};

use super::Entra;
use crate::environment::Environment;
use crate::{Result, http};

pub(super) const INSTANCE_PATH: &str = "/metadata/identity/oauth2/token";
const INSTANCE_HOST: &str = "http://169.254.169.254";
const AUTHORITY_HOST: &str = "https://login.microsoftonline.com";
const JWT_ASSERTION: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

pub(super) struct TokenRequest {
    /// For errors.
    service: &'static str,
    request: Request<Bytes>,
}

pub(super) async fn for_identity(settings: &Entra, scope: &str) -> Result<TokenRequest> {
    let environment = &settings.environment;
    let client_id = settings.client_id.as_deref().or(environment.get("AZURE_CLIENT_ID"));
    if settings.is_managed {
        return for_managed_identity(environment, client_id, scope);
    }
    if let Some(secret) =
        settings.client_secret.as_deref().or(environment.get("AZURE_CLIENT_SECRET"))
    {
        return for_application(settings, client_id, scope, &[("client_secret", secret)]);
    }
    let Some(path) = environment.get("AZURE_FEDERATED_TOKEN_FILE") else {
        return for_managed_identity(environment, client_id, scope);
    };
    // Kubernetes replaces the file, so it is read each time.
    let assertion = tokio::fs::read_to_string(path).await.map_err(|cause| {
        PermanentError::new(format!("cannot read AZURE_FEDERATED_TOKEN_FILE, `{path}`: {cause}"))
    })?;
    let proof = [("client_assertion_type", JWT_ASSERTION), ("client_assertion", assertion.trim())];
    for_application(settings, client_id, scope, &proof)
}

fn for_application(
    settings: &Entra,
    client_id: Option<&str>,
    scope: &str,
    proof: &[(&str, &str)],
) -> Result<TokenRequest> {
    let is_tenant =
        |id: &&str| id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '.');
    let tenant = settings.tenant_id.as_deref().or(settings.environment.get("AZURE_TENANT_ID"));
    let (Some(tenant), Some(client_id)) = (tenant.filter(is_tenant), client_id) else {
        let problem = "a secret or a workload identity needs a tenant's id or domain in AZURE_TENANT_ID, \
                       and AZURE_CLIENT_ID";
        return Err(PermanentError::new(problem).into());
    };
    let authority = settings.environment.get("AZURE_AUTHORITY_HOST").unwrap_or(AUTHORITY_HOST);
    let scheme = if authority.contains("://") { "" } else { "https://" };
    let url = format!("{scheme}{}/{tenant}/oauth2/v2.0/token", authority.trim_end_matches('/'));
    let fields = [("grant_type", "client_credentials"), ("client_id", client_id), ("scope", scope)];
    Ok(TokenRequest {
        service: "Microsoft Entra",
        request: http::post_form(&url, &[&fields, proof].concat())?,
    })
}

fn for_managed_identity(
    environment: &Environment,
    client_id: Option<&str>,
    scope: &str,
) -> Result<TokenRequest> {
    let query = |version| {
        form_urlencoded::Serializer::new(String::new())
            .append_pair("api-version", version)
            .append_pair("resource", scope.strip_suffix("/.default").unwrap_or(scope))
            .extend_pairs(client_id.map(|id| ("client_id", id)))
            .finish()
    };
    let (Some(endpoint), Some(secret)) =
        (environment.get("IDENTITY_ENDPOINT"), environment.get("IDENTITY_HEADER"))
    else {
        return for_instance(&format!(
            "{}?{}",
            instance_endpoint(environment),
            query("2018-02-01")
        ));
    };
    let request = Request::get(format!("{endpoint}?{}", query("2019-08-01")))
        .header("X-IDENTITY-HEADER", secret);
    let request = request.body(Bytes::new()).map_err(|cause| {
        PermanentError::new(format!("IDENTITY_ENDPOINT or IDENTITY_HEADER is unusable: {cause}"))
    })?;
    Ok(TokenRequest { service: "Azure's IDENTITY_ENDPOINT", request })
}

pub(super) fn instance_endpoint(environment: &Environment) -> String {
    let host = environment.get("AZURE_POD_IDENTITY_AUTHORITY_HOST").unwrap_or(INSTANCE_HOST);
    format!("{}{INSTANCE_PATH}", host.trim_end_matches('/'))
}

pub(super) fn for_instance(url: &str) -> Result<TokenRequest> {
    let request = Request::get(url).header("Metadata", "true").body(Bytes::new());
    let request = request.map_err(|cause| {
        PermanentError::new(format!("the URL of Azure's metadata service is unusable: {cause}"))
    })?;
    Ok(TokenRequest { service: "Azure's metadata service", request })
}

impl TokenRequest {
    pub(super) async fn send(self) -> Result<Token> {
        let Self { service, request } = self;
        let reply =
            http::send(request).await.map_err(|cause| format!("cannot ask {service}: {cause}"))?;
        let body: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
        if !reply.status().is_success() {
            let reason = ["error_description", "message", "error"]
                .into_iter()
                .find_map(|name| body[name].as_str());
            return Err(http::refusal(service, reply.status(), reason.unwrap_or_default()));
        }
        match (body["access_token"].as_str(), expiry(&body)) {
            (Some(token), Some(expires)) => Ok(Token::new(token, expires)),
            _ => Err(format!("the reply of {service} has no token, or no expiry").into()),
        }
    }
}

/// A metadata service caches tokens, and its `expires_in` may count from when one was issued.
fn expiry(reply: &Value) -> Option<SystemTime> {
    let seconds = |name: &str| {
        let number = reply[name].as_u64().or_else(|| reply[name].as_str()?.parse().ok());
        number.map(Duration::from_secs)
    };
    match seconds("expires_on") {
        Some(since_epoch) => SystemTime::UNIX_EPOCH.checked_add(since_epoch),
        None => SystemTime::now().checked_add(seconds("expires_in")?),
    }
}
