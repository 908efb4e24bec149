//! The curve P-521, which ring lacks, from the `p521` crate.

use std::sync::Arc;

use p521::ecdh::EphemeralSecret;
use p521::ecdsa::signature::Signer as _;
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use p521::ecdsa::{self, Signature, VerifyingKey};
use p521::elliptic_curve::Generate;
use p521::{PublicKey, SecretKey};
use ring::digest;
use rustls::crypto::{
    ActiveKeyExchange, CryptoProvider, KeyProvider, SharedSecret, SupportedKxGroup,
    WebPkiSupportedAlgorithms,
};
use rustls::pki_types::{
    AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm,
    SubjectPublicKeyInfoDer, alg_id,
};
use rustls::sign::{self, Signer, SigningKey};
use rustls::{Error, NamedGroup, PeerMisbehaved, SignatureAlgorithm, SignatureScheme};

const SCHEME: SignatureScheme = SignatureScheme::ECDSA_NISTP521_SHA512;

static SHA256: Ecdsa = Ecdsa(alg_id::ECDSA_SHA256, &digest::SHA256);
static SHA384: Ecdsa = Ecdsa(alg_id::ECDSA_SHA384, &digest::SHA384);
static SHA512: Ecdsa = Ecdsa(alg_id::ECDSA_SHA512, &digest::SHA512);

/// Everything is added last, so that it is chosen only when nothing else will do. This leaks a few lists.
pub(super) fn add_to(mut provider: CryptoProvider) -> CryptoProvider {
    let WebPkiSupportedAlgorithms { all, mapping } = provider.signature_verification_algorithms;
    // In TLS 1.2 a scheme names only the hash, and the key may be on any curve.
    let mapping = mapping.iter().map(|&(scheme, algorithms)| match scheme {
        SignatureScheme::ECDSA_NISTP256_SHA256 => (scheme, joined(algorithms, &[&SHA256])),
        SignatureScheme::ECDSA_NISTP384_SHA384 => (scheme, joined(algorithms, &[&SHA384])),
        _ => (scheme, algorithms),
    });
    provider.signature_verification_algorithms = WebPkiSupportedAlgorithms {
        all: joined(all, &[&SHA256, &SHA384, &SHA512]),
        mapping: Vec::from_iter(mapping.chain([(SCHEME, joined(&[], &[&SHA512]))])).leak(),
    };
    // In TLS 1.2 a server shows a certificate only if its curve is also offered for the key exchange.
    provider.kx_groups.push(&Group);
    provider.key_provider = Box::leak(Box::new(Keys { others: provider.key_provider }));
    provider
}

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

fn joined(first: &[Algorithm], second: &[Algorithm]) -> &'static [Algorithm] {
    [first, second].concat().leak()
}

#[derive(Debug)]
struct Ecdsa(AlgorithmIdentifier, &'static digest::Algorithm);

impl SignatureVerificationAlgorithm for Ecdsa {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let key = VerifyingKey::from_sec1_bytes(public_key).map_err(|_| InvalidSignature)?;
        let signature = Signature::from_der(signature).map_err(|_| InvalidSignature)?;
        let hash = digest::digest(self.1, message);
        key.verify_prehash(hash.as_ref(), &signature).map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.0
    }
}

#[derive(Debug)]
struct Keys {
    others: &'static dyn KeyProvider,
}

impl KeyProvider for Keys {
    fn load_private_key(&self, der: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, Error> {
        // Tried second, since a short key that names no curve would pass for one on this curve.
        self.others.load_private_key(der.clone_key()).or_else(|error| {
            let key = SecretKey::from_der(der.secret_der()).map_err(|_| error)?;
            Ok(Arc::new(Key(key.into())) as _)
        })
    }
}

/// Its `Debug` shows nothing of the key.
#[derive(Clone, Debug)]
struct Key(ecdsa::SigningKey);

impl SigningKey for Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&SCHEME).then(|| Box::new(self.clone()) as _)
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        let point = self.0.verifying_key().to_sec1_bytes();
        Some(sign::public_key_to_spki(&alg_id::ECDSA_P521, point))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let signature: Signature =
            self.0.try_sign(message).map_err(|error| Error::General(error.to_string()))?;
        Ok(signature.to_der().as_bytes().to_vec())
    }

    fn scheme(&self) -> SignatureScheme {
        SCHEME
    }
}

#[derive(Debug)]
struct Group;

impl SupportedKxGroup for Group {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let secret = EphemeralSecret::try_generate().map_err(|_| Error::FailedToGetRandomBytes)?;
        Ok(Box::new(Exchange { public: secret.public_key().to_sec1_bytes(), secret }))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}

struct Exchange {
    secret: EphemeralSecret,
    public: Box<[u8]>,
}

impl ActiveKeyExchange for Exchange {
    fn complete(self: Box<Self>, theirs: &[u8]) -> Result<SharedSecret, Error> {
        let theirs =
            PublicKey::from_sec1_bytes(theirs).map_err(|_| PeerMisbehaved::InvalidKeyShare)?;
        Ok(self.secret.diffie_hellman(&theirs).raw_secret_bytes()[..].into())
    }

    fn pub_key(&self) -> &[u8] {
        &self.public
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}
