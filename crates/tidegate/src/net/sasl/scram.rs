//! SCRAM, as in RFC 5802, without channel binding.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::{digest, hmac};
use tokio::sync::Mutex;

use super::{Conversation, extensions, failure};
use crate::config::security::{Login, Sasl, ScramHash, Secret, random_text};
use crate::error::{Error, Result};
use crate::runtime::{Blocking, Executor};

/// Fewer would give an impostor a proof that is cheap to crack, and more would let one tie a thread up.
const ITERATIONS: RangeInclusive<u32> = 4096..=1 << 20;

/// No channel binding, and no other identity to act as.
const HEADER: &str = "n,,";

pub(super) async fn log_in(
    conversation: &mut Conversation<'_>,
    sasl: &Sasl,
    hash: ScramHash,
    login: &Login,
) -> Result<()> {
    let connector = conversation.dialogue.connector;
    let nonce = random_text()?;
    let first = first_message(&login.user, &nonce) + &extensions(sasl, ',');

    conversation.begin(sasl).await?;
    let reply = conversation.say(format!("{HEADER}{first}")).await?;
    let challenge = Challenge::parse(&reply, &nonce)?;
    let salted =
        connector.sasl.salted.get(hash, login, &challenge.recipe, &connector.executor).await?;
    let proof = Proof::new(hash, &salted, &first, &challenge);
    proof.verify(&conversation.say(proof.message.clone()).await?)
}

fn first_message(user: &str, nonce: &str) -> String {
    format!("n={},r={nonce}", user.replace('=', "=3D").replace(',', "=2C"))
}

/// The broker's first message.
struct Challenge<'a> {
    text: &'a str,
    nonce: &'a str,
    recipe: Recipe,
}

#[derive(Clone, Debug, PartialEq)]
struct Recipe {
    salt: Vec<u8>,
    iterations: NonZeroU32,
}

impl<'a> Challenge<'a> {
    fn parse(message: &'a [u8], our_nonce: &str) -> Result<Self> {
        let challenge = Self::fields(message).ok_or_else(malformed)?;
        let iterations = challenge.recipe.iterations.get();
        if challenge.nonce.strip_prefix(our_nonce).is_none_or(str::is_empty) {
            return Err(failure("the broker's nonce does not extend the client's"));
        }
        if !ITERATIONS.contains(&iterations) {
            return Err(failure(format!(
                "the broker asks for {iterations} iterations, outside {ITERATIONS:?}"
            )));
        }
        Ok(challenge)
    }

    fn fields(message: &'a [u8]) -> Option<Self> {
        let text = str::from_utf8(message).ok()?;
        let mut fields = text.split(',');
        let mut field = |name| fields.next()?.strip_prefix(name);
        let (nonce, salt, iterations) = (field("r=")?, field("s=")?, field("i=")?);
        let recipe = Recipe {
            salt: BASE64_STANDARD.decode(salt).ok()?,
            iterations: iterations.parse().ok()?,
        };
        Some(Self { text, nonce, recipe })
    }
}

/// The client's last message, and what it takes to check the broker's.
struct Proof {
    message: String,
    transcript: String,
    server_key: hmac::Key,
}

impl Proof {
    fn new(
        hash: ScramHash,
        salted: &Secret<Vec<u8>>,
        first: &str,
        challenge: &Challenge<'_>,
    ) -> Self {
        let key = |bytes: &[u8]| hmac::Key::new(hash.hmac(), bytes);
        let unproven = format!("c={},r={}", BASE64_STANDARD.encode(HEADER), challenge.nonce);
        let transcript = format!("{first},{},{unproven}", challenge.text);

        let salted = key(salted.expose());
        let client_key = hmac::sign(&salted, b"Client Key");
        let stored_key = digest::digest(hash.hmac().digest_algorithm(), client_key.as_ref());
        let signature = hmac::sign(&key(stored_key.as_ref()), transcript.as_bytes());
        let proof: Vec<_> =
            client_key.as_ref().iter().zip(signature.as_ref()).map(|(a, b)| a ^ b).collect();
        Self {
            message: format!("{unproven},p={}", BASE64_STANDARD.encode(proof)),
            transcript,
            server_key: key(hmac::sign(&salted, b"Server Key").as_ref()),
        }
    }

    fn verify(&self, reply: &[u8]) -> Result<()> {
        let verdict =
            str::from_utf8(reply).ok().and_then(|text| text.split(',').next()?.split_once('='));
        let signature = match verdict {
            Some(("v", signature)) => BASE64_STANDARD.decode(signature).map_err(|_| malformed())?,
            Some(("e", reason)) => {
                return Err(failure(format!(
                    "the credentials were refused ({})",
                    reason.escape_debug()
                )));
            }
            _ => return Err(malformed()),
        };
        hmac::verify(&self.server_key, self.transcript.as_bytes(), &signature).map_err(|_| {
            failure("the broker's signature is wrong, so it does not know the password")
        })
    }
}

fn malformed() -> Error {
    failure("the broker's SCRAM message is malformed")
}

/// The salted password. Every broker of a cluster has the same salt, so one is enough.
#[derive(Debug, Default)]
pub(super) struct Salted(Mutex<Option<(Recipe, Secret<Vec<u8>>)>>);

impl Salted {
    async fn get(
        &self,
        hash: ScramHash,
        login: &Login,
        recipe: &Recipe,
        executor: &Executor,
    ) -> Result<Secret<Vec<u8>>> {
        let mut slot = self.0.lock().await;
        if let Some((_, salted)) = slot.as_ref().filter(|(known, _)| known == recipe) {
            return Ok(salted.clone());
        }
        let (password, Recipe { salt, iterations }) = (login.password.clone(), recipe.clone());
        let derive = move || hash.salted_password(password.expose(), &salt, iterations);
        let salted = executor.blocking(Blocking::Compute, derive).await?;
        *slot = Some((recipe.clone(), salted.clone()));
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
        assert!(Challenge::parse(b"r=ab,s=c2FsdA==,i=4096,x=later", "a").is_ok());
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
            let error = Challenge::parse(message.as_bytes(), "a").err().unwrap();
            assert!(error.to_string().contains(words), "{message}: {error}");
        }
    }

    #[test]
    fn the_brokers_nonce_is_echoed_and_only_its_true_signature_passes() {
        let challenge = Challenge::parse(b"r=ab,s=c2FsdA==,i=4096", "a").unwrap();
        let proof = Proof::new(ScramHash::Sha256, &Secret::new([7; 32]), "n=u,r=a", &challenge);
        assert!(proof.message.starts_with("c=biws,r=ab,p="), "{}", proof.message);

        let signed = |text: &str| {
            format!("v={}", BASE64_STANDARD.encode(hmac::sign(&proof.server_key, text.as_bytes())))
        };
        assert!(proof.verify(signed(&proof.transcript).as_bytes()).is_ok());
        for forged in [&signed("another login"), "v=", "", "e=invalid-proof"] {
            assert!(proof.verify(forged.as_bytes()).is_err(), "{forged}");
        }
    }
}
