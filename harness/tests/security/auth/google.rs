use std::fs;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use harness::Result;
use serde_json::{Value, json};
use tidegate_auth::google::ManagedKafka;

use super::cloud::{BRIEF, Cloud, HOUR, Request, SECRET};

const JAVA_FILE: &str = "\
security.protocol=SASL_SSL
sasl.mechanism=OAUTHBEARER
sasl.login.callback.handler.class=com.google.cloud.hosted.kafka.auth.GcpLoginCallbackHandler
sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;";

const CREDENTIALS: &str = "GOOGLE_APPLICATION_CREDENTIALS";
const ACCOUNT: &str = "orders@shop.iam.gserviceaccount.com";
const INSTANCE: &str = "/computeMetadata/v1/instance/service-accounts/default/";

#[deadline::test]
#[ignore = "needs Java"]
async fn an_instances_account_outlasts_its_tokens() -> Result<()> {
    let cloud = Cloud::start(endpoints, BRIEF).await?;
    let sasl = ManagedKafka::new().environment(cloud.environment(&[])).sasl();
    cloud.rotates(cloud.config().sasl(sasl), "google", "instance@shop.test").await
}

#[deadline::test]
#[ignore = "needs Java"]
async fn each_kind_of_default_credentials_names_its_principal() -> Result<()> {
    let cloud = Cloud::start(endpoints, HOUR).await?;
    let user = json!({
        "type": "authorized_user", "client_id": "gcloud", "client_secret": SECRET, "refresh_token": SECRET,
        "token_uri": cloud.url("/token"),
    });
    cloud.file(".config/gcloud/application_default_credentials.json", user.to_string());
    cloud.accepts(cloud.load(JAVA_FILE, &[])?, "google", "user@shop.test").await?;
    cloud
        .accepts(
            cloud.load(JAVA_FILE, &[(CREDENTIALS, &service_account(&cloud)?)])?,
            "google",
            ACCOUNT,
        )
        .await?;

    let federated = json!({
        "type": "external_account", "token_url": cloud.url("/exchange"),
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/k",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "credential_source": {"file": cloud.file("subject", "pod")},
    });
    let federated = (CREDENTIALS, &*cloud.file("federated.json", federated.to_string()));
    cloud
        .refuses(cloud.load(JAVA_FILE, &[federated])?, "GOOGLE_MANAGED_KAFKA_AUTH_PRINCIPAL")
        .await;
    let named = [federated, ("GOOGLE_MANAGED_KAFKA_AUTH_PRINCIPAL", "principal://pod")];
    cloud.accepts(cloud.load(JAVA_FILE, &named)?, "google", "principal://pod").await?;

    let broken =
        cloud.file("broken.json", r#"{"type": "service_account", "private_key": ["hunter2"]}"#);
    cloud.refuses(cloud.load(JAVA_FILE, &[(CREDENTIALS, &broken)])?, "broken.json").await;
    cloud.refuses(cloud.load(JAVA_FILE, &[(CREDENTIALS, &user.to_string())])?, "cannot read").await;
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn tokens_equal_those_of_the_vendors_own_library() -> Result<()> {
    let cloud = Cloud::start(endpoints, HOUR).await?;
    let account = service_account(&cloud)?;
    let variables = [(CREDENTIALS, &*account)];
    let environment = cloud.environment(&variables);
    let handler = move || {
        let mut java = harness::vendors_command()?;
        anyhow::Ok(java.arg("google").envs(environment).stderr(Stdio::inherit()).output()?.stdout)
    };
    let theirs = String::from_utf8(tokio::task::spawn_blocking(handler).await??)?;
    let ours = cloud.accepts(cloud.load(JAVA_FILE, &variables)?, "google", ACCOUNT).await?.token;

    // Only the times and the access token may differ.
    let form = |token: &str| {
        let parts: Vec<_> = token.split('.').map(decode).collect();
        let [header, claims, access_token] = &parts[..] else { panic!("{token}") };
        let claims = claims.replace(|c: char| c.is_ascii_digit(), "0");
        (header.clone(), claims, cloud.principal_of(access_token).unwrap())
    };
    assert_eq!(form(&ours), form(&theirs));
    Ok(())
}

/// Gives the path of a new key file.
fn service_account(cloud: &Cloud) -> Result<String> {
    let key = String::from_utf8(
        Command::new("openssl").args(["genpkey", "-algorithm", "RSA"]).output()?.stdout,
    )?;
    cloud.file("key.pem", &key);
    let account = json!({
        "type": "service_account", "client_email": ACCOUNT, "client_id": "1", "private_key_id": "1",
        "private_key": key, "token_uri": cloud.url("/token"),
    });
    Ok(cloud.file("account.json", account.to_string()))
}

fn endpoints(cloud: &Cloud, request: &Request) -> Result<String, String> {
    let grant = |principal: &str| {
        let (token, _) = cloud.issue(principal, None);
        Ok(json!({"access_token": token, "expires_in": cloud.life.as_secs(), "token_type": "Bearer"}).to_string())
    };
    let on_instance = request
        .path
        .strip_prefix(INSTANCE)
        .filter(|_| request.header("metadata-flavor") == "Google");
    match (&*request.path, on_instance) {
        (_, Some("token")) => grant("instance@shop.test"),
        (_, Some("email")) => Ok("instance@shop.test".into()),
        ("/token", _) if request.body.contains("refresh_token") => grant("user@shop.test"),
        ("/token", _) => grant(&signer(cloud, request.field("assertion")).ok_or("{}")?),
        ("/tokeninfo", _) => {
            Ok(json!({"email": cloud.principal_of(request.field("access_token"))}).to_string())
        }
        ("/exchange", _) if request.body.contains("pod") => grant("principal://pod"),
        _ => Err(String::new()),
    }
}

/// The issuer of an assertion, if OpenSSL makes the same signature with the account's key.
fn signer(cloud: &Cloud, assertion: &str) -> Option<String> {
    let (signed, signature) = assertion.rsplit_once('.')?;
    let signed_file = fs::File::open(cloud.file("signed", signed)).ok()?;
    let mut openssl = Command::new("openssl");
    openssl.args(["dgst", "-sha256", "-sign"]).arg(cloud.home.join("key.pem")).stdin(signed_file);
    let is_genuine = BASE64_URL_SAFE_NO_PAD.encode(openssl.output().ok()?.stdout) == signature;
    let claims: Value = serde_json::from_str(&decode(signed.split_once('.')?.1)).ok()?;
    let is_scoped = claims["scope"] == "https://www.googleapis.com/auth/cloud-platform";
    claims["iss"].as_str().filter(|_| is_genuine && is_scoped).map(str::to_owned)
}

fn decode(part: &str) -> String {
    String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(part).unwrap()).unwrap()
}
