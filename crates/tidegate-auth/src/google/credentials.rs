//! An access token from the application default credentials, and whose it is.

use std::io;
use std::path::PathBuf;

use bytes::Bytes;
use hyper::Request;
use reqsign_core::time::Timestamp;
use reqsign_core::{Context, Env, ProvideCredential};
use reqsign_google::{
    AuthorizedUserCredentialProvider, Credential, ServiceAccountTokenCredentialProvider,
    StaticCredentialProvider, VmMetadataCredentialProvider,
};
use serde_json::Value;
use tidegate::security::PermanentError;

use crate::environment::Environment;
use crate::{Result, context, http};

const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
const METADATA_HOST: &str = "metadata.google.internal";

pub(super) struct AccessToken {
    pub(super) value: String,
    pub(super) expires: Timestamp,
    owner: Owner,
}

/// How to learn the principal.
enum Owner {
    ServiceAccount(String),
    Instance { metadata_host: String },
    User { token_url: String },
    Federated,
}

/// reqsign's own chain passes over a file that fails, which would hide the cause and change the principal.
pub(super) async fn access_token(environment: &Environment) -> Result<AccessToken> {
    let context = context::new(environment.clone());
    let (what, found) = match read_file(environment).await? {
        Some((path, text)) => (
            format!("cannot use the Google credentials in `{}`", path.display()),
            from_file(&text, &context).await,
        ),
        None => (
            "found no file of Google credentials, and cannot get the metadata server's".into(),
            from_instance(environment, &context).await,
        ),
    };
    let (credential, owner) = found.map_err(|error| context::failure(&what, &error))?;
    let no_token = || format!("{what}: no token with an expiry was granted");
    let credential = credential.ok_or_else(no_token)?;
    let token = credential.token.ok_or_else(no_token)?;
    Ok(AccessToken {
        value: token.access_token,
        expires: token.expires_at.ok_or_else(no_token)?,
        owner: credential.signer_email.map_or(owner, Owner::ServiceAccount),
    })
}

async fn read_file(environment: &Environment) -> Result<Option<(PathBuf, String)>> {
    let named = environment.get("GOOGLE_APPLICATION_CREDENTIALS");
    let Some(path) = named.map(PathBuf::from).or_else(|| gcloud_file(environment)) else {
        return Ok(None);
    };
    match tokio::fs::read_to_string(&path).await {
        Ok(text) => Ok(Some((path, text))),
        Err(error) if named.is_none() && error.kind() == io::ErrorKind::NotFound => Ok(None),
        // The variable may hold the key itself, by mistake.
        Err(error) => {
            let file = if named.is_some() {
                "GOOGLE_APPLICATION_CREDENTIALS names"
            } else {
                "gcloud keeps credentials in"
            };
            Err(PermanentError::new(format!("cannot read the file that {file}: {error}")).into())
        }
    }
}

fn gcloud_file(environment: &Environment) -> Option<PathBuf> {
    let directory = match environment.get("CLOUDSDK_CONFIG") {
        Some(directory) => directory.into(),
        None if cfg!(windows) => PathBuf::from(environment.get("APPDATA")?).join("gcloud"),
        None => environment.home_dir()?.join(".config/gcloud"),
    };
    Some(directory.join("application_default_credentials.json"))
}

async fn from_file(
    text: &str,
    context: &Context,
) -> reqsign_core::Result<(Option<Credential>, Owner)> {
    // A parser's own message could quote a secret.
    let malformed = |_| {
        reqsign_core::Error::config_invalid("it is not JSON with the fields that its type needs")
    };
    let file: Value = serde_json::from_str(text).map_err(malformed)?;
    let token_url = file["token_uri"].as_str().unwrap_or(TOKEN_URL);
    Ok(match file["type"].as_str() {
        Some("service_account") => {
            let provider = ServiceAccountTokenCredentialProvider::new(
                serde_json::from_str(text).map_err(malformed)?,
            );
            (
                provider.with_token_uri(token_url)?.provide_credential(context).await?,
                Owner::Federated,
            )
        }
        Some("authorized_user") => {
            let provider = AuthorizedUserCredentialProvider::new(
                serde_json::from_str(text).map_err(malformed)?,
            );
            let credential =
                provider.with_token_uri(token_url)?.provide_credential(context).await?;
            (credential, Owner::User { token_url: token_url.into() })
        }
        _ => (
            StaticCredentialProvider::new(text).provide_credential(context).await?,
            Owner::Federated,
        ),
    })
}

async fn from_instance(
    environment: &Environment,
    context: &Context,
) -> reqsign_core::Result<(Option<Credential>, Owner)> {
    let host = environment.get("GCE_METADATA_HOST").unwrap_or(METADATA_HOST);
    let credential =
        VmMetadataCredentialProvider::new().with_endpoint(host).provide_credential(context).await?;
    Ok((credential, Owner::Instance { metadata_host: host.into() }))
}

impl AccessToken {
    pub(super) async fn principal(&self) -> Result<String> {
        let email = match &self.owner {
            Owner::ServiceAccount(email) => Some(email.clone()),
            Owner::Instance { metadata_host } => {
                let url = format!(
                    "http://{metadata_host}/computeMetadata/v1/instance/service-accounts/default/email"
                );
                let request =
                    Request::get(url).header("Metadata-Flavor", "Google").body(Bytes::new())?;
                Some(ask("Google's metadata server", request).await?.trim().to_owned())
            }
            Owner::User { token_url } => {
                let request =
                    http::post_form(&format!("{token_url}info"), &[("access_token", &self.value)])?;
                let info: Value = serde_json::from_str(&ask("Google's tokeninfo", request).await?)
                    .unwrap_or_default();
                info["email"].as_str().map(str::to_owned)
            }
            Owner::Federated => None,
        };
        let unknown =
            "the Google credentials name no account; set GOOGLE_MANAGED_KAFKA_AUTH_PRINCIPAL";
        Ok(email.ok_or_else(|| PermanentError::new(unknown))?)
    }
}

async fn ask(service: &str, request: Request<Bytes>) -> Result<String> {
    let reply = http::send(request).await?;
    if !reply.status().is_success() {
        return Err(http::refusal(
            service,
            reply.status(),
            "cannot learn the account's email address",
        ));
    }
    Ok(String::from_utf8_lossy(reply.body()).into_owned())
}
