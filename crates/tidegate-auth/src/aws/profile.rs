//! Credentials from a profile of the shared files.

use reqsign_aws_v4::{
    Credential, DefaultCredentialProvider, ProcessCredentialProvider, SharedConfig,
};
use reqsign_core::{Context, Error, ProvideCredential, Result};

/// A profile with one of these is meant to give credentials.
const CREDENTIAL_KEYS: [&str; 4] =
    ["aws_access_key_id", "aws_secret_access_key", "sso_session", "sso_start_url"];

/// Gives `None` only if no profile is set up. reqsign's providers also do so for one that is broken.
#[derive(Debug)]
pub(super) struct ProfileProvider {
    /// In place of `AWS_PROFILE`.
    pub(super) name: Option<String>,
}

impl ProvideCredential for ProfileProvider {
    type Credential = Credential;

    async fn provide_credential(&self, context: &Context) -> Result<Option<Credential>> {
        let config = self.name.iter().fold(SharedConfig::new(), SharedConfig::with_profile);
        let profile = config.load(context).await?;
        let files = DefaultCredentialProvider::builder()
            .no_env()
            .no_web_identity()
            .no_process()
            .no_ecs()
            .no_imds()
            .with_profile(profile.name())
            .build();
        if let Some(credentials) = files.provide_credential(context).await? {
            return Ok(Some(credentials));
        }
        if let Some(command) = profile.get("credential_process") {
            let process = ProcessCredentialProvider::new().with_command(command);
            return process.provide_credential(context).await;
        }
        let is_named = self.name.is_some() || context.env_var("AWS_PROFILE").is_some();
        if is_named || CREDENTIAL_KEYS.iter().any(|key| profile.get(key).is_some()) {
            return Err(Error::config_invalid(format!(
                "the profile `{}` is absent, or has no complete credentials",
                profile.name()
            )));
        }
        Ok(None)
    }
}
