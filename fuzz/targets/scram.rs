//! A SCRAM login against a broker that says anything.
//!
//! The input's lines are the user's name and the broker's two messages. In the first message `$`
//! stands for the client's nonce, and in the second for the true signature.

#![no_main]

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::{digest, hmac};
use tidegate::{ErrorKind, fuzzing};

/// Deriving this from the password would take nearly all of the time.
const SALTED: [u8; 32] = [7; 32];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [user, server_first, server_final] =
        Vec::from_iter(input.splitn(3, |&byte| byte == b'\n'))[..]
    else {
        return;
    };
    let use_sha_512 = user.len() % 2 == 1;
    let user = &String::from_utf8_lossy(user);
    let mut broker = Broker {
        user,
        hash: if use_sha_512 { hmac::HMAC_SHA512 } else { hmac::HMAC_SHA256 },
        server_first,
        server_final,
        transcript: None,
        has_signed: false,
    };
    match fuzzing::scram_exchange(user, use_sha_512, &SALTED, |message| broker.answer(message)) {
        Ok(()) => assert!(broker.has_signed, "an impostor was trusted"),
        Err(error) => {
            assert!(!broker.has_signed, "{error}");
            assert_eq!(error.kind(), ErrorKind::Authentication);
            assert!(!error.to_string().contains(char::is_control), "{error:?}");
        }
    }
});

struct Broker<'a> {
    user: &'a str,
    hash: hmac::Algorithm,
    server_first: &'a [u8],
    server_final: &'a [u8],
    /// The client's nonce, its first message, and the challenge.
    transcript: Option<(String, String, Vec<u8>)>,
    has_signed: bool,
}

impl Broker<'_> {
    fn answer(&mut self, message: &str) -> Vec<u8> {
        match self.transcript.take() {
            None => self.challenge(message),
            Some((nonce, first, challenge)) => {
                let challenge = String::from_utf8(challenge).unwrap();
                assert_is_sound(&challenge, &nonce);
                self.verify_proof(&format!("{first},{challenge}"), message)
            }
        }
    }

    fn challenge(&mut self, first: &str) -> Vec<u8> {
        let (user, nonce) = first.split_once(',').unwrap();
        let user = user.strip_prefix("n=").unwrap().replace("=2C", ",").replace("=3D", "=");
        assert_eq!(user, self.user);
        let nonce = nonce.strip_prefix("r=").unwrap();
        let challenge = fill(self.server_first, nonce);
        self.transcript = Some((nonce.into(), first.into(), challenge.clone()));
        challenge
    }

    /// Checks the proof as RFC 5802 has a server do it.
    fn verify_proof(&mut self, earlier: &str, last: &str) -> Vec<u8> {
        let hash = self.hash;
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
        let reply = fill(self.server_final, &signature);
        let signed = |text: &str| text.split(',').next() == Some(&format!("v={signature}"));
        self.has_signed = str::from_utf8(&reply).is_ok_and(signed);
        reply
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
