//! Finding credentials, and assuming a role with them.

use std::sync::OnceLock;

use reqsign_aws_v4::{
    AssumeRoleCredentialProvider, AssumeRoleWithWebIdentityCredentialProvider, Credential,
    ECSCredentialProvider, EnvCredentialProvider, IMDSv2CredentialProvider, RequestSigner,
    StaticCredentialProvider,
};
use reqsign_core::{Context, ProvideCredential, ProvideCredentialDyn, Signer};
use tidegate::security::PermanentError;

use super::profile::ProfileProvider;
use crate::environment::Environment;
use crate::{Result, context};

/// What to call a provider in an error, and the provider.
type Link = (&'static str, Box<dyn ProvideCredentialDyn<Credential = Credential>>);

#[derive(Clone, Debug)]
pub(super) struct CredentialSource {
    pub(super) environment: Environment,
    pub(super) profile: Option<String>,
    /// In place of the chain.
    pub(super) keys: Option<Credential>,
    pub(super) role_arn: Option<String>,
    /// It never changes, since a broker refuses to renew a session for another principal.
    pub(super) role_session_name: String,
    pub(super) role_external_id: Option<String>,
    pub(super) sts_region: Option<String>,
    /// The place in the chain of the provider that first served. No other is asked after that.
    pub(super) chosen: OnceLock<usize>,
}

impl CredentialSource {
    pub(super) fn new(environment: Environment) -> Self {
        Self {
            environment,
            profile: None,
            keys: None,
            role_arn: None,
            role_session_name: "tidegate".into(),
            role_external_id: None,
            sts_region: None,
            chosen: OnceLock::new(),
        }
    }

    /// STS is asked in `region`, unless something names another.
    pub(super) async fn load(&self, region: &str) -> Result<Credential> {
        let region = self.sts_region.as_deref().unwrap_or(region);
        let environment = self.environment.clone().with_default("AWS_REGION", region);
        let context =
            context::new(environment.with_default("AWS_STS_REGIONAL_ENDPOINTS", "regional"));
        let own = match &self.keys {
            Some(keys) => keys.clone(),
            None => self.first_in_chain(&context).await?,
        };
        match &self.role_arn {
            Some(arn) => self.assume_role(arn, &own, region, &context).await,
            None => Ok(own),
        }
    }

    /// reqsign's own chain passes over a provider that fails, which would hide the cause and change the principal.
    async fn first_in_chain(&self, context: &Context) -> Result<Credential> {
        let chosen = self.chosen.get().copied();
        for (index, (name, provider)) in self.chain().into_iter().enumerate() {
            if chosen.is_some_and(|chosen| chosen != index) {
                continue;
            }
            let found = provider.provide_credential_dyn(context).await;
            if let Some(credentials) = found.map_err(|error| context::failure(name, &error))? {
                self.chosen.get_or_init(|| index);
                return Ok(credentials);
            }
        }
        if chosen.is_some() {
            // Another program may be rewriting the file.
            return Err("the source of the earlier AWS credentials now has none".into());
        }
        let message =
            "found no AWS credentials in the environment, a profile, the container or the instance";
        Err(PermanentError::new(message).into())
    }

    /// In the order of Amazon's library for MSK.
    fn chain(&self) -> Vec<Link> {
        let profile: Link = (
            "cannot use the AWS profile",
            Box::new(ProfileProvider { name: self.profile.clone() }),
        );
        if self.profile.is_some() {
            return vec![profile];
        }
        vec![
            ("cannot use AWS_ACCESS_KEY_ID", Box::new(EnvCredentialProvider::new())),
            (
                "cannot use the AWS web identity",
                Box::new(AssumeRoleWithWebIdentityCredentialProvider::new()),
            ),
            profile,
            ("cannot get the container's AWS credentials", Box::new(ECSCredentialProvider::new())),
            (
                "found no AWS credentials in the environment, a profile or the container, and cannot get the instance's",
                Box::new(IMDSv2CredentialProvider::new()),
            ),
        ]
    }

    async fn assume_role(
        &self,
        arn: &str,
        own: &Credential,
        region: &str,
        context: &Context,
    ) -> Result<Credential> {
        let mut provider =
            AssumeRoleCredentialProvider::new(arn.into(), sts_signer(own, region, context))
                .with_role_session_name(self.role_session_name.clone())
                .with_region(region.into())
                .with_regional_sts_endpoint();
        if let Some(id) = &self.role_external_id {
            provider = provider.with_external_id(id.clone());
        }
        let what = format!("cannot assume the role `{arn}`");
        let assumed = provider.provide_credential(context).await;
        Ok(assumed.map_err(|error| context::failure(&what, &error))?.ok_or(what)?)
    }
}

pub(super) fn sts_signer(
    credentials: &Credential,
    region: &str,
    context: &Context,
) -> Signer<Credential> {
    let mut keys =
        StaticCredentialProvider::new(&credentials.access_key_id, &credentials.secret_access_key);
    if let Some(token) = &credentials.session_token {
        keys = keys.with_session_token(token);
    }
    Signer::new(context.clone(), keys, RequestSigner::new("sts", region))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[deadline::test]
    async fn a_source_that_has_served_is_waited_for_while_it_is_empty() {
        const KEYS: &str = "[default]\naws_access_key_id = user\naws_secret_access_key = secret\n";

        let file = tempfile::NamedTempFile::new().unwrap();
        let source = CredentialSource::new(Environment::of([
            ("AWS_SHARED_CREDENTIALS_FILE", file.path().to_str().unwrap()),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ]));
        let load = async |content: &str| {
            fs::write(&file, content).unwrap();
            source.load("eu-west-1").await.map(|found| found.access_key_id)
        };
        assert_eq!(load(KEYS).await.unwrap(), "user");
        let error = load("").await.unwrap_err();
        assert!(error.to_string().contains("now has none") && !error.is::<PermanentError>());
        assert_eq!(load(KEYS).await.unwrap(), "user");
    }
}
