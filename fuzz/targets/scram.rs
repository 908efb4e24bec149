//! A SCRAM login against a broker that says anything.
//!
//! The input's lines are the user's name and the broker's two messages. In the first message `$`
//! stands for the client's nonce, and in the second for the true signature.

#![no_main]

#[allow(dead_code, unused_imports)]
#[path = "../../crates/tidegate/src"]
mod client {
    pub(crate) mod config;
    pub(crate) mod error;
    pub(crate) mod position;
    pub(crate) mod time;
    pub(crate) mod topic;
}
#[path = "../../crates/tidegate/src/net/sasl/scram.rs"]
mod scram;

use base64::prelude::{BASE64_STANDARD, Engine};
use client::*;
use config::security::{Login, Sasl, ScramHash, Secret};
use error::{Error, ErrorKind, Result};
use futures_util::FutureExt;
use ring::{digest, hmac};

/// Deriving this from the password would take nearly all of the time.
const SALTED: [u8; 32] = [7; 32];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [user, challenge, verdict] = Vec::from_iter(input.splitn(3, |&byte| byte == b'\n'))[..]
    else {
        return;
    };
    let login = Login { user: String::from_utf8_lossy(user).into(), password: Secret::new("p") };
    let sasl = Sasl::scram_sha_256("", "");
    let hash = if user.len() % 2 == 0 { ScramHash::Sha256 } else { ScramHash::Sha512 };
    let mut broker = Conversation {
        dialogue: Dialogue { connector: &Connector::default() },
        script: Script { user: &login.user, hash: hash.hmac(), challenge, verdict },
        transcript: None,
        has_signed: false,
    };
    match scram::log_in(&mut broker, &sasl, hash, &login).now_or_never().unwrap() {
        Ok(()) => assert!(broker.has_signed, "an impostor was trusted"),
        Err(error) => {
            assert!(!broker.has_signed, "{error}");
            assert_eq!(error.kind(), ErrorKind::Authentication);
            assert!(!error.to_string().contains(char::is_control), "{error:?}");
        }
    }
});

struct Script<'a> {
    user: &'a str,
    hash: hmac::Algorithm,
    challenge: &'a [u8],
    verdict: &'a [u8],
}

/// The broker, in place of the client's connection to it.
struct Conversation<'a> {
    dialogue: Dialogue<'a>,
    script: Script<'a>,
    /// The client's nonce, its first message, and the challenge.
    transcript: Option<(String, String, Vec<u8>)>,
    has_signed: bool,
}

impl Conversation<'_> {
    async fn begin(&mut self, _: &Sasl) -> Result<()> {
        Ok(())
    }

    async fn say(&mut self, message: String) -> Result<Vec<u8>> {
        Ok(match self.transcript.take() {
            None => self.challenge(message.strip_prefix("n,,").unwrap()),
            Some((nonce, first, challenge)) => {
                let challenge = String::from_utf8(challenge).unwrap();
                assert_is_sound(&challenge, &nonce);
                self.verdict(&format!("{first},{challenge}"), &message)
            }
        })
    }

    fn challenge(&mut self, first: &str) -> Vec<u8> {
        let (user, nonce) = first.split_once(',').unwrap();
        let user = user.strip_prefix("n=").unwrap().replace("=2C", ",").replace("=3D", "=");
        assert_eq!(user, self.script.user);
        let nonce = nonce.strip_prefix("r=").unwrap();
        let challenge = fill(self.script.challenge, nonce);
        self.transcript = Some((nonce.into(), first.into(), challenge.clone()));
        challenge
    }

    /// Checks the proof as RFC 5802 has a server do it.
    fn verdict(&mut self, earlier: &str, last: &str) -> Vec<u8> {
        let hash = self.script.hash;
        let sign = |key: &[u8], text: &str| {
            hmac::sign(&hmac::Key::new(hash, key), text.as_bytes()).as_ref().to_vec()
        };
        let (unproven, proof) = last.rsplit_once(",p=").unwrap();
        let transcript = format!("{earlier},{unproven}");
        let client_key = sign(&SALTED, "Client Key");
        let mask = sign(digest::digest(hash.digest_algorithm(), &client_key).as_ref(), &transcript);
        let proof = BASE64_STANDARD.decode(proof).unwrap();
        assert!(proof.iter().zip(mask).map(|(a, b)| a ^ b).eq(client_key));

        let signature = BASE64_STANDARD.encode(sign(&sign(&SALTED, "Server Key"), &transcript));
        let verdict = fill(self.script.verdict, &signature);
        let signed = |text: &str| text.split(',').next() == Some(&format!("v={signature}"));
        self.has_signed = str::from_utf8(&verdict).is_ok_and(signed);
        verdict
    }
}

/// A proof is given only for a fresh challenge whose cost is neither trifling nor ruinous.
fn assert_is_sound(challenge: &str, nonce: &str) {
    let fields = Vec::from_iter(challenge.split(','));
    assert!(!fields[0].strip_prefix(&format!("r={nonce}")).unwrap().is_empty());
    let iterations: u32 = fields[2].strip_prefix("i=").unwrap().parse().unwrap();
    assert!((4096..=1 << 20).contains(&iterations));
}

fn fill(template: &[u8], text: &str) -> Vec<u8> {
    Vec::from_iter(template.split(|&byte| byte == b'$')).join(text.as_bytes())
}

// The rest stands in for what `scram` takes from its neighbours.

struct Dialogue<'a> {
    connector: &'a Connector,
}

#[derive(Default)]
struct Connector {
    sasl: Cache,
    executor: runtime::Executor,
}

#[derive(Default)]
struct Cache {
    salted: scram::Salted,
}

fn extensions(_: &Sasl, _: char) -> String {
    String::new()
}

fn failure(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Authentication, message)
}

mod runtime {
    use super::{Result, SALTED, Secret};

    pub(crate) enum Blocking {
        Compute,
    }

    #[derive(Default)]
    pub(crate) struct Executor;

    impl Executor {
        pub(crate) async fn blocking<F>(&self, _: Blocking, _: F) -> Result<Secret<Vec<u8>>> {
            Ok(Secret::new(SALTED))
        }
    }
}
