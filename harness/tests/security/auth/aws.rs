use harness::Result;
use jiff::Timestamp;
use serde_json::json;
use tidegate_auth::aws::MskIam;

use super::cloud::{BRIEF, Cloud, HOUR, Request, SECRET, SESSION_TOKEN};

const ROLE: &str = "arn:aws:iam::123456789012:role/orders";
const INSTANCE_ROLES: &str = "/latest/meta-data/iam/security-credentials/";

fn iam_file(options: &str) -> String {
    format!(
        "security.protocol = SASL_SSL\nsasl.mechanism = AWS_MSK_IAM\n\
         sasl.jaas.config = software.amazon.msk.auth.iam.IAMLoginModule required {options};\n\
         sasl.client.callback.handler.class = software.amazon.msk.auth.iam.IAMClientCallbackHandler"
    )
}

const TOKEN_FILE: &str = "\
security.protocol=SASL_SSL
sasl.mechanism=OAUTHBEARER
sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;
sasl.login.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler
sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler";

const LIBRDKAFKA_FILE: &str = "\
security.protocol=SASL_SSL
sasl.mechanisms=OAUTHBEARER
sasl.oauthbearer.method=oidc
sasl.oauthbearer.metadata.authentication.type=aws_iam
";

#[deadline::test]
#[ignore = "needs Java"]
async fn the_iam_mechanism_outlasts_a_roles_credentials() -> Result<()> {
    let cloud = Cloud::start(endpoints, BRIEF).await?;
    let (key, _) = cloud.issue("user", None);
    let environment =
        cloud.environment(&[("AWS_ACCESS_KEY_ID", &key), ("AWS_SECRET_ACCESS_KEY", SECRET)]);
    let sasl = MskIam::new().environment(environment).role(ROLE).sasl();
    cloud.rotates(cloud.config().sasl(sasl), "AWS_MSK_IAM", "user as orders/tidegate").await
}

#[deadline::test]
#[ignore = "needs Java"]
async fn signed_tokens_outlast_a_containers_credentials() -> Result<()> {
    let cloud = Cloud::start(endpoints, BRIEF).await?;
    let variables = [
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &*cloud.url("/container")),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", &cloud.file("pod-token", "pod\n")),
    ];
    cloud.rotates(cloud.load(TOKEN_FILE, &variables)?, "signed-url", "container").await
}

#[deadline::test]
#[ignore = "needs Java"]
async fn each_source_of_credentials_serves_in_its_turn() -> Result<()> {
    let cloud = Cloud::start(endpoints, HOUR).await?;
    let accepts = async |options: &str, variables: &[(&str, &str)], principal: &str| {
        cloud.accepts(cloud.load(&iam_file(options), variables)?, "AWS_MSK_IAM", principal).await
    };
    let mut variables = vec![("AWS_EC2_METADATA_DISABLED", "")];
    accepts("", &variables, "instance").await?;

    let container = cloud.url("/container");
    variables.extend([
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &*container),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN", "pod"),
    ]);
    accepts("", &variables, "container").await?;

    let printed = json!({"Version": 1, "AccessKeyId": cloud.issue("process", None).0, "SecretAccessKey": SECRET});
    let printed = cloud.file("printed", printed.to_string());
    cloud.file(".aws/config", format!("[profile tool]\ncredential_process = cat {printed}"));
    cloud.file(".aws/credentials", profile(&cloud, "default").1 + &profile(&cloud, "named").1);
    accepts("", &variables, "default").await?;

    let token = cloud.file("web-token", "service account");
    variables.extend([
        ("AWS_ROLE_ARN", ROLE),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", &*token),
        ("AWS_ROLE_SESSION_NAME", "pod"),
    ]);
    accepts("", &variables, "service account as orders/pod").await?;

    let (key, _) = cloud.issue("user", None);
    variables.extend([("AWS_ACCESS_KEY_ID", &*key), ("AWS_SECRET_ACCESS_KEY", SECRET)]);
    let (other, _) = cloud.issue("other", None);
    for (options, principal) in [
        ("awsDebugCreds=true awsMaxRetries=\"7\"".into(), "user"),
        ("awsProfileName=\"named\"".into(), "named"),
        ("awsProfileName=\"tool\"".into(), "process"),
        (format!("awsRoleArn=\"{ROLE}\""), "user as orders/aws-msk-iam-auth"),
        (
            format!(
                "awsRoleArn=\"{ROLE}\" awsRoleSessionName=\"app\" awsStsRegion=\"eu-west-1\" awsRoleExternalId=\"-42\" \
                 awsRoleAccessKeyId=\"{other}\" awsRoleSecretAccessKey=\"{SECRET}\""
            ),
            "other as orders/app-42",
        ),
    ] {
        accepts(&options, &variables, principal).await?;
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn librdkafkas_aws_iam_gives_a_token_of_sts_or_of_msk() -> Result<()> {
    let cloud = Cloud::start(endpoints, HOUR).await?;
    let (key, _) = cloud.issue("user", None);
    let load = |config: &str, key: &str| {
        let file = format!("{LIBRDKAFKA_FILE}sasl.oauthbearer.config={config}");
        cloud.load(&file, &[("AWS_ACCESS_KEY_ID", key), ("AWS_SECRET_ACCESS_KEY", SECRET)])
    };
    let for_sts = "region=eu-west-1,audience=https://a.test/oidc, tag_team=x&y";
    cloud.accepts(load(for_sts, &key)?, "bearer", "user to https://a.test/oidc, team=x&y").await?;
    cloud.accepts(load("region=eu-west-1", &key)?, "signed-url", "user").await?;
    cloud.refuses(load(for_sts, "unknown")?, "AccessDenied").await;
    assert!(load("audiense=a", &key).unwrap_err().to_string().contains("may have only"));
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_source_that_fails_is_named_and_no_other_takes_its_place() -> Result<()> {
    let cloud = Cloud::start(endpoints, HOUR).await?;
    let (key, _) = cloud.issue("user", None);
    let instance = ("AWS_EC2_METADATA_DISABLED", "");
    let web = [instance, ("AWS_ROLE_ARN", ROLE), ("AWS_WEB_IDENTITY_TOKEN_FILE", "/absent")];
    let wrong = [("AWS_ACCESS_KEY_ID", &*key), ("AWS_SECRET_ACCESS_KEY", "hunter2")];
    let unknown = [("AWS_ACCESS_KEY_ID", "unknown"), wrong[1]];
    for (options, variables, words) in [
        ("", &[][..], "found no AWS credentials"),
        ("", &[("AWS_REGION", "")], "set AWS_REGION"),
        ("", &web, "web identity token file"),
        ("awsProfileName=absent", &[instance], "profile `absent`"),
        ("", &[instance, ("AWS_PROFILE", "prdo")], "profile `prdo`"),
        (&format!("awsRoleArn={ROLE}"), &unknown, "cannot assume the role"),
        ("", &wrong, "Access denied"),
    ] {
        cloud.refuses(cloud.load(&iam_file(options), variables)?, words).await;
    }
    cloud.refuses(cloud.load(TOKEN_FILE, &wrong)?, "invalid_token").await;
    for (file, words) in [
        ("[default", "failed to parse"),
        ("[default]\naws_access_key_id = half", "no complete credentials"),
        ("[default]\ncredential_process = /absent", "cannot run `/absent`"),
    ] {
        cloud.file(".aws/credentials", file);
        cloud.refuses(cloud.load(&iam_file(""), &[instance])?, words).await;
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_key_that_is_replaced_in_its_file_is_taken_up() -> Result<()> {
    let cloud = Cloud::start(endpoints, HOUR).await?;
    let (old, text) = profile(&cloud, "default");
    cloud.file(".aws/credentials", text);
    let client = tidegate::Client::connect(cloud.load(&iam_file(""), &[])?).await?;
    cloud.revoke(&old);
    let (new, text) = profile(&cloud, "default");
    cloud.file(".aws/credentials", text);
    client.producer().build().await?.send(tidegate::Record::to("replaced-key")).await?.await?;
    assert!(cloud.logins().iter().any(|login| login.id == new));
    Ok(())
}

/// A new key's id, and its section of the shared file.
fn profile(cloud: &Cloud, name: &str) -> (String, String) {
    let (key, _) = cloud.issue(name, None);
    let section =
        format!("[{name}]\naws_access_key_id = {key}\naws_secret_access_key = {SECRET}\n");
    (key, section)
}

fn endpoints(cloud: &Cloud, request: &Request) -> Result<String, String> {
    let temporary = |principal| {
        let (key, expires) = cloud.issue(principal, Some(SESSION_TOKEN));
        let reply = json!({
            "Code": "Success", "AccessKeyId": key, "SecretAccessKey": SECRET, "Token": SESSION_TOKEN,
            "Expiration": time(expires),
        });
        Ok(reply.to_string())
    };
    let has_session = request.header("x-aws-ec2-metadata-token") == "session";
    match (&*request.path, request.path.strip_prefix(INSTANCE_ROLES)) {
        ("/container", _) if request.header("authorization") == "pod" => temporary("container"),
        ("/latest/api/token", _) if request.method == "PUT" => Ok("session".into()),
        (_, Some("")) if has_session => Ok("node".into()),
        (_, Some("node")) if has_session => temporary("instance"),
        ("/sts" | "/sts/", _) => sts(cloud, request).ok_or_else(|| {
            "<ErrorResponse><Error><Code>AccessDenied</Code><Message>no</Message></Error></ErrorResponse>".into()
        }),
        _ => Err(String::new()),
    }
}

/// The principal that it issues to says what was asked, and by whom.
fn sts(cloud: &Cloud, request: &Request) -> Option<String> {
    let action = request.field("Action");
    let caller = if action == "AssumeRoleWithWebIdentity" {
        request.field("WebIdentityToken").to_owned()
    } else {
        let (_, scope) = request.header("authorization").split_once("Credential=")?;
        let (key, _) =
            scope.split_once('/').filter(|(_, rest)| rest.contains("/eu-west-1/sts/"))?;
        cloud.principal_of(key)?
    };
    let result = if action == "GetWebIdentityToken" {
        let [audience, tag, value] =
            ["Audience.member.1", "Tags.member.1.Key", "Tags.member.1.Value"]
                .map(|name| request.field(name));
        let (token, expires) = cloud.issue(&format!("{caller} to {audience}, {tag}={value}"), None);
        format!(
            "<WebIdentityToken>{token}</WebIdentityToken><Expiration>{}</Expiration>",
            time(expires)
        )
    } else {
        let (_, role) = request.field("RoleArn").split_once('/')?;
        let session = [request.field("RoleSessionName"), request.field("ExternalId")].concat();
        let (key, expires) =
            cloud.issue(&format!("{caller} as {role}/{session}"), Some(SESSION_TOKEN));
        format!(
            "<Credentials><AccessKeyId>{key}</AccessKeyId><SecretAccessKey>{SECRET}</SecretAccessKey>\
             <SessionToken>{SESSION_TOKEN}</SessionToken><Expiration>{}</Expiration></Credentials>",
            time(expires)
        )
    };
    Some(format!("<{action}Response><{action}Result>{result}</{action}Result></{action}Response>"))
}

fn time(seconds: u64) -> String {
    Timestamp::from_second(seconds as i64).unwrap().to_string()
}
