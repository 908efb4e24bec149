use harness::Result;
use serde_json::json;
use tidegate_auth::azure::Entra;

use super::cloud::{BRIEF, Cloud, HOUR, Request, SECRET};

const INSTANCE: &str = "/metadata/identity/oauth2/token";

fn java_file(options: &str) -> String {
    format!(
        "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\n\
         sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required {options};\n\
         sasl.login.callback.handler.class=\
         com.azure.spring.cloud.service.implementation.kafka.KafkaOAuth2AuthenticateCallbackHandler"
    )
}

const LIBRDKAFKA_FILE: &str = "\
security.protocol=SASL_SSL
sasl.mechanisms=OAUTHBEARER
sasl.oauthbearer.method=oidc
sasl.oauthbearer.metadata.authentication.type=azure_imds
sasl.oauthbearer.extensions=logicalCluster=lkc-1
";

#[deadline::test]
#[ignore = "needs Java"]
async fn a_workload_identity_outlasts_its_tokens_and_its_file() -> Result<()> {
    let cloud = Cloud::start(endpoints, BRIEF).await?;
    let environment = cloud.environment(&[
        ("AZURE_TENANT_ID", "tenant"),
        ("AZURE_CLIENT_ID", "app"),
        ("AZURE_FEDERATED_TOKEN_FILE", &cloud.file("assertion", "first\n")),
    ]);
    let config = cloud.config().sasl(Entra::new().environment(environment).sasl());
    cloud.rotates(config, "bearer", "workload app for https://127.0.0.1/.default").await
}

#[deadline::test]
#[ignore = "needs Java"]
async fn each_kind_of_identity_serves_in_its_turn() -> Result<()> {
    let cloud = Cloud::start(endpoints, HOUR).await?;
    let accepts = async |options: &str, variables: &[(&str, &str)], principal: &str| {
        cloud.accepts(cloud.load(&java_file(options), variables)?, "bearer", principal).await
    };
    accepts("", &[], "instance  for https://127.0.0.1").await?;

    let endpoint = cloud.url("/app-service");
    let mut variables = vec![
        ("IDENTITY_ENDPOINT", &*endpoint),
        ("IDENTITY_HEADER", SECRET),
        ("AZURE_CLIENT_ID", "a&b"),
    ];
    accepts("scope=\"api://kafka/.default\"", &variables, "service a&b for api://kafka").await?;

    variables.extend([("AZURE_TENANT_ID", "tenant"), ("AZURE_CLIENT_SECRET", SECRET)]);
    accepts("azure.configured=\"true\"", &variables, "secret a&b for https://127.0.0.1/.default")
        .await?;
    let managed =
        "azure.credential.managed-identity-enabled=\"true\" azure.credential.client-id=\"own\"";
    accepts(managed, &variables, "service own for https://127.0.0.1").await?;

    variables.push(("AZURE_CLIENT_SECRET", "hunter2"));
    cloud.refuses(cloud.load(&java_file(""), &variables)?, "403 Forbidden: AADSTS700016").await;
    variables.push(("AZURE_TENANT_ID", "../other"));
    cloud.refuses(cloud.load(&java_file(""), &variables)?, "AZURE_TENANT_ID").await;
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn librdkafkas_azure_imds_sends_its_query() -> Result<()> {
    let cloud = Cloud::start(endpoints, HOUR).await?;
    let query = "api-version=2025-04-07&resource=api://kafka&client_id=own";
    for (keys, principal) in [
        (format!("sasl.oauthbearer.config=query={query}"), "instance own for api://kafka"),
        (
            format!("sasl.oauthbearer.token.endpoint.url={}?{query}", cloud.url(INSTANCE)),
            "instance own for api://kafka",
        ),
        (String::new(), "instance  for https://127.0.0.1"),
    ] {
        cloud
            .accepts(cloud.load(&format!("{LIBRDKAFKA_FILE}{keys}"), &[])?, "bearer", principal)
            .await?;
    }
    Ok(())
}

/// The principal that they issue to says what was asked, and by whom.
fn endpoints(cloud: &Cloud, request: &Request) -> Result<String, String> {
    let is_versioned = !request.field("api-version").is_empty();
    let is_grant = request.field("grant_type") == "client_credentials";
    let kind = match &*request.path {
        INSTANCE if is_versioned && request.header("metadata") == "true" => "instance",
        "/app-service" if is_versioned && request.header("x-identity-header") == SECRET => {
            "service"
        }
        "/tenant/oauth2/v2.0/token" if is_grant && request.field("client_secret") == SECRET => {
            "secret"
        }
        "/tenant/oauth2/v2.0/token" if is_grant && uses_up_assertion(cloud, request) => "workload",
        _ => {
            return Err(json!({"error_description": "AADSTS700016: no\r\nTrace ID: 1"}).to_string());
        }
    };
    let target = request.field(if is_grant { "scope" } else { "resource" });
    let (token, expires) =
        cloud.issue(&format!("{kind} {} for {target}", request.field("client_id")), None);
    Ok(if is_grant {
        json!({"access_token": token, "expires_in": cloud.life.as_secs()}).to_string()
    } else {
        json!({"access_token": token, "expires_on": expires.to_string()}).to_string()
    })
}

/// Each assertion serves once, and the file then has another.
fn uses_up_assertion(cloud: &Cloud, request: &Request) -> bool {
    let current = std::fs::read_to_string(cloud.home.join("assertion")).unwrap_or_default();
    cloud.file("assertion", harness::unique("assertion"));
    request.field("client_assertion_type").ends_with(":jwt-bearer")
        && request.field("client_assertion") == current.trim()
}
