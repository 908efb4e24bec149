//! Tokens that STS signs for other services, such as Confluent Cloud: librdkafka's `aws_iam`.

use std::sync::Arc;

use hyper::Request;
use reqsign_core::hash::hex_sha256;
use reqsign_core::time::Timestamp;
use serde::Deserialize;
use tidegate::security::{Sasl, Token};

use super::{MskIam, credentials, region};
use crate::crypto::Crypto;
use crate::{Result, context, http};

/// A call of `GetWebIdentityToken`.
pub(super) struct WebIdentity {
    pub(super) settings: MskIam,
    pub(super) audience: String,
    pub(super) seconds: String,
    pub(super) algorithm: String,
    pub(super) tags: Vec<(String, String)>,
    pub(super) endpoint: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Reply {
    get_web_identity_token_result: Issued,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Issued {
    web_identity_token: String,
    expiration: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ErrorReply {
    error: Refusal,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Refusal {
    code: String,
    message: String,
}

impl WebIdentity {
    pub(super) fn sasl(self) -> Sasl {
        let call = Arc::new(self);
        Sasl::oauth_bearer_for_host(move |host| {
            let call = Arc::clone(&call);
            async move { call.token(&host).await }
        })
    }

    async fn token(&self, broker: &str) -> Result<Token> {
        let region = region::find(&self.settings, broker).await?;
        let credentials = self.settings.source.load(&region).await?;
        let (mut head, body) = http::post_form(&self.url(&region), &self.fields())?.into_parts();
        head.headers.insert("x-amz-content-sha256", hex_sha256(&Crypto, &body)?.parse()?);
        let context = context::new(self.settings.source.environment.clone());
        let signed =
            credentials::sts_signer(&credentials, &region, &context).sign(&mut head, None).await;
        signed.map_err(|error| context::failure("cannot sign the request to STS", &error))?;

        let reply = http::send(Request::from_parts(head, body)).await?;
        let text = String::from_utf8_lossy(reply.body());
        if !reply.status().is_success() {
            let reason = quick_xml::de::from_str(&text)
                .map(|ErrorReply { error }| format!("{}, {}", error.code, error.message));
            return Err(http::refusal("STS", reply.status(), &reason.unwrap_or_default()));
        }
        let reply: Reply =
            quick_xml::de::from_str(&text).map_err(|_| "STS's reply has no token")?;
        let issued = reply.get_web_identity_token_result;
        let expires: Timestamp = issued.expiration.parse()?;
        Ok(Token::new(issued.web_identity_token, expires.as_system_time()))
    }

    fn url(&self, region: &str) -> String {
        let environment = &self.settings.source.environment;
        let stated = self.endpoint.as_deref().or(environment.get("AWS_ENDPOINT_URL_STS"));
        let suffix = if region.starts_with("cn-") { ".cn" } else { "" };
        match stated.or(environment.get("AWS_ENDPOINT_URL")) {
            Some(url) => url.into(),
            None => format!("https://sts.{region}.amazonaws.com{suffix}/"),
        }
    }

    fn fields(&self) -> Vec<(String, &str)> {
        let mut fields = vec![
            ("Action".into(), "GetWebIdentityToken"),
            ("Version".into(), "2011-06-15"),
            ("Audience.member.1".into(), &*self.audience),
            ("DurationSeconds".into(), &*self.seconds),
            ("SigningAlgorithm".into(), &*self.algorithm),
        ];
        for (number, (key, value)) in (1..).zip(&self.tags) {
            fields.push((format!("Tags.member.{number}.Key"), key));
            fields.push((format!("Tags.member.{number}.Value"), value));
        }
        fields
    }
}
