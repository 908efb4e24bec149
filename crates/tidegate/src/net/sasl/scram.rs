//! SCRAM, as in RFC 5802, without channel binding.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::{digest, hmac};
use tokio::sync::Mutex;

use super::{Authenticator, auth_error, extensions};
use crate::config::security::{Login, Sasl, ScramHash, Secret, random_text};
use crate::error::{Error, Result};
use crate::runtime::{Blocking, Executor};

/// Fewer would give an impostor a proof that is cheap to crack, and more would let one tie a thread up.
const ITERATIONS: RangeInclusive<u32> = 4096..=1 << 20;

/// No channel binding, and no other identity to act as.
const HEADER: &str = "n,,";

pub(super) async fn log_in(
    authenticator: &mut Authenticator<'_>,
    sasl: &Sasl,
    hash: ScramHash,
    login: &Login,
) -> Result<()> {
    let connector = authenticator.channel.connector;
    let nonce = random_text()?;
    let first = first_message(&login.user, &nonce) + &extensions(sasl, ',');

    authenticator.sasl_handshake(sasl).await?;
    let reply = authenticator.sasl_authenticate(format!("{HEADER}{first}")).await?;
    let server_first = ServerFirst::parse(&reply, &nonce)?;
    let salted =
        connector.sasl.salted.get(hash, login, &server_first.params, &connector.executor).await?;
    let proof = ClientFinal::new(hash, &salted, &first, &server_first);
    proof.verify(&authenticator.sasl_authenticate(proof.message.clone()).await?)
}

pub(crate) fn first_message(user: &str, nonce: &str) -> String {
    format!("n={},r={nonce}", user.replace('=', "=3D").replace(',', "=2C"))
}

/// The broker's first message.
pub(crate) struct ServerFirst<'a> {
    text: &'a str,
    nonce: &'a str,
    params: HashParams,
}

#[derive(Clone, Debug, PartialEq)]
struct HashParams {
    salt: Vec<u8>,
    iterations: NonZeroU32,
}

impl<'a> ServerFirst<'a> {
    pub(crate) fn parse(message: &'a [u8], our_nonce: &str) -> Result<Self> {
        let server_first = Self::fields(message).ok_or_else(malformed)?;
        let iterations = server_first.params.iterations.get();
        if server_first.nonce.strip_prefix(our_nonce).is_none_or(str::is_empty) {
            return Err(auth_error("the broker's nonce does not extend the client's"));
        }
        if !ITERATIONS.contains(&iterations) {
            return Err(auth_error(format!(
                "the broker asks for {iterations} iterations, outside {ITERATIONS:?}"
            )));
        }
        Ok(server_first)
    }

    fn fields(message: &'a [u8]) -> Option<Self> {
        let text = str::from_utf8(message).ok()?;
        let mut fields = text.split(',');
        let mut field = |name| fields.next()?.strip_prefix(name);
        let (nonce, salt, iterations) = (field("r=")?, field("s=")?, field("i=")?);
        let params = HashParams {
            salt: BASE64_STANDARD.decode(salt).ok()?,
            iterations: iterations.parse().ok()?,
        };
        Some(Self { text, nonce, params })
    }
}

/// The client's last message, and what it takes to check the broker's.
pub(crate) struct ClientFinal {
    pub(crate) message: String,
    auth_message: String,
    server_key: hmac::Key,
}

impl ClientFinal {
    pub(crate) fn new(
        hash: ScramHash,
        salted: &Secret<Vec<u8>>,
        first: &str,
        server_first: &ServerFirst<'_>,
    ) -> Self {
        let key = |bytes: &[u8]| hmac::Key::new(hash.hmac(), bytes);
        let without_proof =
            format!("c={},r={}", BASE64_STANDARD.encode(HEADER), server_first.nonce);
        let auth_message = format!("{first},{},{without_proof}", server_first.text);

        let salted = key(salted.expose());
        let client_key = hmac::sign(&salted, b"Client Key");
        let stored_key = digest::digest(hash.hmac().digest_algorithm(), client_key.as_ref());
        let signature = hmac::sign(&key(stored_key.as_ref()), auth_message.as_bytes());
        let proof: Vec<_> =
            client_key.as_ref().iter().zip(signature.as_ref()).map(|(a, b)| a ^ b).collect();
        Self {
            message: format!("{without_proof},p={}", BASE64_STANDARD.encode(proof)),
            auth_message,
            server_key: key(hmac::sign(&salted, b"Server Key").as_ref()),
        }
    }

    pub(crate) fn verify(&self, reply: &[u8]) -> Result<()> {
        let attribute =
            str::from_utf8(reply).ok().and_then(|text| text.split(',').next()?.split_once('='));
        let signature = match attribute {
            Some(("v", signature)) => BASE64_STANDARD.decode(signature).map_err(|_| malformed())?,
            Some(("e", reason)) => {
                return Err(auth_error(format!(
                    "the credentials were refused ({})",
                    reason.escape_debug()
                )));
            }
            _ => return Err(malformed()),
        };
        hmac::verify(&self.server_key, self.auth_message.as_bytes(), &signature).map_err(|_| {
            auth_error("the broker's signature is wrong, so it does not know the password")
        })
    }
}

fn malformed() -> Error {
    auth_error("the broker's SCRAM message is malformed")
}

/// The salted password. Every broker of a cluster has the same salt, so one is enough.
#[derive(Debug, Default)]
pub(super) struct SaltedPasswordCache(Mutex<Option<(HashParams, Secret<Vec<u8>>)>>);

impl SaltedPasswordCache {
    async fn get(
        &self,
        hash: ScramHash,
        login: &Login,
        params: &HashParams,
        executor: &Executor,
    ) -> Result<Secret<Vec<u8>>> {
        let mut cached = self.0.lock().await;
        if let Some((_, salted)) = cached.as_ref().filter(|(known, _)| known == params) {
            return Ok(salted.clone());
        }
        let (password, HashParams { salt, iterations }) = (login.password.clone(), params.clone());
        let derive = move || hash.salted_password(password.expose(), &salt, iterations);
        let salted = executor.blocking(Blocking::Compute, derive).await?;
        *cached = Some((params.clone(), salted.clone()));
        Ok(salted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_and_equals_signs_in_a_user_name_are_escaped() {
        assert_eq!(first_message("a=2C,b", "x"), "n=a=3D2C=2Cb,r=x");
    }

    #[test]
    fn a_challenge_that_is_weak_costly_replayed_or_malformed_is_refused() {
        assert!(ServerFirst::parse(b"r=ab,s=c2FsdA==,i=4096,x=later", "a").is_ok());
        for (message, words) in [
            ("r=ab,s=c2FsdA==,i=4095", "4095 iterations"),
            ("r=ab,s=c2FsdA==,i=4000000000", "4000000000 iterations"),
            ("r=ba,s=c2FsdA==,i=4096", "nonce"),
            ("r=a,s=c2FsdA==,i=4096", "nonce"),
            ("m=must,r=ab,s=c2FsdA==,i=4096", "malformed"),
            ("r=ab,s=?,i=4096", "malformed"),
            ("r=ab,s=c2FsdA==,i=0", "malformed"),
            ("", "malformed"),
        ] {
            let error = ServerFirst::parse(message.as_bytes(), "a").err().unwrap();
            assert!(error.to_string().contains(words), "{message}: {error}");
        }
    }

    #[test]
    fn the_brokers_nonce_is_echoed_and_only_its_true_signature_passes() {
        let server_first = ServerFirst::parse(b"r=ab,s=c2FsdA==,i=4096", "a").unwrap();
        let proof =
            ClientFinal::new(ScramHash::Sha256, &Secret::new([7; 32]), "n=u,r=a", &server_first);
        assert!(proof.message.starts_with("c=biws,r=ab,p="), "{}", proof.message);

        let signed = |text: &str| {
            format!("v={}", BASE64_STANDARD.encode(hmac::sign(&proof.server_key, text.as_bytes())))
        };
        assert!(proof.verify(signed(&proof.auth_message).as_bytes()).is_ok());
        for forged in [&signed("another login"), "v=", "", "e=invalid-proof"] {
            assert!(proof.verify(forged.as_bytes()).is_err(), "{forged}");
        }
    }
}
