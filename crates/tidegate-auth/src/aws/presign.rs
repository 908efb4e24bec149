//! The request that proves an identity to MSK: a SigV4 presignature of `kafka-cluster:Connect`.
//!
//! reqsign presigns as S3 wants, without the hash of the empty body, so this is signed here.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqsign_aws_v4::{Credential, EMPTY_STRING_SHA256};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::hash::{hex_hmac_sha256, hex_sha256};
use reqsign_core::time::Timestamp;
use serde_json::{Map, Value};
use tidegate::security::Token;

use crate::Result;
use crate::crypto::Crypto;
use crate::http::AGENT;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const LIFETIME: Duration = Duration::from_secs(900);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) struct SignedRequest {
    host: String,
    parameters: Vec<(&'static str, String)>,
    /// When the signature or its credentials expire, whichever is first.
    expires: SystemTime,
}

impl SignedRequest {
    pub(super) fn new(
        host: &str,
        region: &str,
        credentials: &Credential,
        now: Timestamp,
    ) -> Result<Self> {
        let time = now.format_iso8601();
        let scope_parts =
            [&*now.format_date(), region, "kafka-cluster", "aws4_request"].map(str::to_owned);
        let scope = scope_parts.join("/");
        // In the order of their names, as they are signed.
        let mut parameters = vec![
            ("Action", "kafka-cluster:Connect".into()),
            ("X-Amz-Algorithm", ALGORITHM.into()),
            ("X-Amz-Credential", format!("{}/{scope}", credentials.access_key_id)),
            ("X-Amz-Date", time.clone()),
            ("X-Amz-Expires", LIFETIME.as_secs().to_string()),
        ];
        parameters
            .extend(credentials.session_token.clone().map(|token| ("X-Amz-Security-Token", token)));
        parameters.push(("X-Amz-SignedHeaders", "host".into()));

        let request =
            format!("GET\n/\n{}\nhost:{host}\n\nhost\n{EMPTY_STRING_SHA256}", query(&parameters));
        let text =
            format!("{ALGORITHM}\n{time}\n{scope}\n{}", hex_sha256(&Crypto, request.as_bytes())?);
        let mut key = format!("AWS4{}", credentials.secret_access_key).into_bytes();
        for part in scope_parts {
            key = Crypto.hmac_sha256(&key, part.as_bytes())?.into();
        }
        parameters.push(("X-Amz-Signature", hex_hmac_sha256(&Crypto, &key, text.as_bytes())?));
        parameters.push(("User-Agent", AGENT.into()));

        let expires = credentials.expires_in.into_iter().fold(now + LIFETIME, Timestamp::min);
        Ok(Self { host: host.into(), parameters, expires: expires.as_system_time() })
    }

    /// The message of `AWS_MSK_IAM`.
    pub(super) fn to_json(&self) -> String {
        let parameters = self.parameters.iter().map(|(name, value)| (*name, &**value));
        let fields =
            [("version", "2020_10_22"), ("host", &self.host)].into_iter().chain(parameters);
        let fields: Map<_, _> =
            fields.map(|(name, value)| (name.to_lowercase(), value.into())).collect();
        Value::Object(fields).to_string()
    }

    pub(super) fn to_token(&self) -> Token {
        Token::new(BASE64_URL_SAFE_NO_PAD.encode(self.to_url()), self.expires)
    }

    fn to_url(&self) -> String {
        format!("https://{}/?{}", self.host, query(&self.parameters))
    }
}

fn query(parameters: &[(&str, String)]) -> String {
    let pairs = parameters
        .iter()
        .map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, RESERVED)));
    pairs.collect::<Vec<_>>().join("&")
}

#[cfg(test)]
mod tests;
