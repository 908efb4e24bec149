//! The JAAS options of Amazon's library for Java, and librdkafka's `aws_iam`.

use reqsign_aws_v4::Credential;
use tidegate::properties::LoginProperties;
use tidegate::security::Sasl;

use super::credentials::CredentialSource;
use super::web_identity::WebIdentity;
use super::{MskIam, region};
use crate::Result;
use crate::environment::Environment;
use crate::oauth_properties::{config_pairs, has_handler, has_metadata_type};

/// The client has its own rules for retries, and never falls back to another principal.
const WITHOUT_EFFECT: [&str; 4] =
    ["awsAddDefaultProviders", "awsDebugCreds", "awsMaxBackOffTimeMs", "awsMaxRetries"];

pub(crate) fn read_properties(
    login: &mut LoginProperties,
    environment: &Environment,
) -> Result<Option<Sasl>> {
    let has_token_handler = has_handler(login, "IAMOAuthBearerLoginCallbackHandler");
    Ok(Some(match &*login.mechanism().to_owned() {
        "AWS_MSK_IAM" => read_options(login, environment)?.sasl(),
        "OAUTHBEARER" if has_token_handler => read_options(login, environment)?.oauth_bearer(),
        "OAUTHBEARER" if has_metadata_type(login, "aws_iam") => read_config(login, environment)?,
        _ => return Ok(None),
    }))
}

fn read_options(login: &mut LoginProperties, environment: &Environment) -> Result<MskIam> {
    for name in WITHOUT_EFFECT {
        login.take_option(name);
    }
    if login.take_option("awsShouldUseFips").is_some_and(|flag| flag == "true") {
        return Err(
            "`awsShouldUseFips` is not supported; name the endpoint in AWS_ENDPOINT_URL_STS".into(),
        );
    }
    if login.take_option("awsMskRegionProvider").is_some() {
        return Err(
            "`awsMskRegionProvider` names a class, which cannot run here; set AWS_REGION".into()
        );
    }
    let mut source = CredentialSource {
        profile: login.take_option("awsProfileName"),
        keys: read_keys(login)?,
        role_arn: login.take_option("awsRoleArn"),
        // Java's default, so that the principal is the one that policies know.
        role_session_name: login
            .take_option("awsRoleSessionName")
            .unwrap_or("aws-msk-iam-auth".into()),
        role_external_id: login.take_option("awsRoleExternalId"),
        sts_region: login.take_option("awsStsRegion").filter(|region| region != "aws-global"),
        ..CredentialSource::new(environment.clone())
    };
    source.sts_region.as_deref().map(region::check).transpose()?;
    // In Java a profile comes before a role, and the keys serve only to assume one.
    if source.profile.is_some() || source.role_arn.is_none() {
        source.role_arn = None;
        source.keys = None;
    }
    Ok(MskIam { source, region: None })
}

fn read_keys(login: &mut LoginProperties) -> Result<Option<Credential>> {
    let session_token = login.take_option("awsRoleSessionToken");
    match (login.take_option("awsRoleAccessKeyId"), login.take_option("awsRoleSecretAccessKey")) {
        (Some(access_key_id), Some(secret_access_key)) => Ok(Some(Credential {
            access_key_id,
            secret_access_key,
            session_token,
            expires_in: None,
        })),
        (None, None) => Ok(None),
        _ => Err("`awsRoleAccessKeyId` and `awsRoleSecretAccessKey` need each other".into()),
    }
}

/// With an audience the token is STS's, as in Confluent's clients. Without one it is MSK's.
fn read_config(login: &mut LoginProperties, environment: &Environment) -> Result<Sasl> {
    let mut call = WebIdentity {
        settings: MskIam { source: CredentialSource::new(environment.clone()), region: None },
        audience: String::new(),
        seconds: "300".into(),
        algorithm: "ES384".into(),
        tags: Vec::new(),
        endpoint: None,
    };
    let mut is_for_sts = false;
    for (name, value) in config_pairs(login)? {
        is_for_sts |= !["region", "aws_debug"].contains(&&*name);
        match (&*name, name.strip_prefix("tag_")) {
            ("region", _) => call.settings.region = Some(value),
            ("audience", _) => call.audience = value,
            ("duration_seconds", _) => call.seconds = value,
            ("signing_algorithm", _) => call.algorithm = value,
            ("sts_endpoint", _) => call.endpoint = Some(value),
            ("aws_debug", _) => {}
            (_, Some(tag)) => call.tags.push((tag.into(), value)),
            _ => {
                return Err(
                    "`sasl.oauthbearer.config` may have only region, audience, duration_seconds, \
                            signing_algorithm, sts_endpoint, aws_debug and tag_NAME"
                        .into(),
                );
            }
        }
    }
    match (is_for_sts, call.audience.is_empty()) {
        (false, _) => Ok(call.settings.oauth_bearer()),
        (true, false) => Ok(call.sasl()),
        (true, true) => Err("`sasl.oauthbearer.config` needs an `audience`".into()),
    }
}
