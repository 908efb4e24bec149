//! The certificates that the client can show.

use std::sync::Arc;

use der::asn1::{Any, BitStringRef, OctetStringRef};
use der::{Decode, Encode, Sequence};
use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::sign::CertifiedKey;
use x509_cert::spki::SubjectPublicKeyInfoOwned;

use super::certificate::Certificate;
use super::contents::{Key, Purpose, Reason, StoreContents};
use super::files::FileContents;
use crate::config::security::Tls;
use crate::error::{Error, Result};

/// The most bits of an RSA key with which ring signs.
const MAX_RSA_BITS: usize = 4096;

/// In the order of their store. There is none if no certificate is set.
#[derive(Debug)]
pub(super) struct Identities(Vec<Identity>);

#[derive(Debug)]
struct Identity {
    key: Arc<CertifiedKey>,
    leaf: Certificate,
    /// The encoded name of each certificate's issuer.
    issuers: Vec<Vec<u8>>,
}

impl Identities {
    /// The keys come from the last material. Their chain is their own in a store, and otherwise the first material.
    pub(super) fn load(tls: &Tls, files: &FileContents, provider: &CryptoProvider) -> Result<Self> {
        let purpose = Purpose::Identity {
            key_password: tls.key_password.as_ref().map(|password| password.expose().as_str()),
        };
        let materials = tls.identity.iter().zip(&files.identity);
        let parsed =
            materials.map(|(material, bytes)| StoreContents::parse(material, bytes, purpose));
        let mut stores = parsed.collect::<Result<Vec<_>>>()?;
        let Some(keys) = stores.last_mut().map(|last| std::mem::take(&mut last.keys)) else {
            return Ok(Self(Vec::new()));
        };
        let first = stores.swap_remove(0);
        let shared_chain = match first.keys.into_iter().next() {
            Some(key) if !key.chain.is_empty() => key.chain,
            _ => first.certificates,
        };

        let (mut usable, mut first_problem) = (Vec::new(), None);
        for Key { der, chain } in keys {
            let chain = if chain.is_empty() { shared_chain.clone() } else { chain };
            match Identity::new(der, chain, provider) {
                Ok(identity) => usable.push(identity),
                Err(problem) => first_problem = first_problem.or(Some(problem)),
            }
        }
        if !usable.is_empty() {
            return Ok(Self(usable));
        }
        let mut sources = Vec::from_iter(tls.identity.iter().map(|it| it.source.to_string()));
        sources.dedup();
        Err(Error::config(format!(
            "cannot use the client certificate in {}: {}",
            sources.join(" and "),
            first_problem.as_deref().unwrap_or("there are 0 private keys, and one is needed")
        )))
    }

    /// What is likely to be wrong, when a server has refused the client.
    pub(super) fn diagnosis(&self) -> String {
        let describe = |Identity { leaf, .. }: &Identity| {
            let problem = match leaf.date_problem(UnixTime::now()) {
                Some(problem) => problem,
                None if !leaf.is_for_clients() => {
                    "is not for clients: its extended key usage lacks clientAuth".to_owned()
                }
                None => format!(
                    "is issued by {}, which the server must trust or be sent the chain to",
                    leaf.shown_issuer()
                ),
            };
            format!("the client certificate {} {problem}", leaf.shown_subject())
        };
        if self.0.is_empty() {
            return "no client certificate is set".to_owned();
        }
        Vec::from_iter(self.0.iter().map(describe)).join(", and ")
    }
}

impl ResolvesClientCert for Identities {
    /// One is shown even if none fits, since a server need not name every authority that it trusts.
    fn resolve(
        &self,
        authorities: &[&[u8]],
        schemes: &[SignatureScheme],
    ) -> Option<Arc<CertifiedKey>> {
        let now = UnixTime::now();
        let drawbacks = |Identity { key, leaf, issuers }: &&Identity| {
            let cannot_sign = key.key.choose_scheme(schemes).is_none();
            let is_foreign = !issuers.iter().any(|issuer| authorities.contains(&&issuer[..]));
            (cannot_sign, is_foreign, !leaf.is_for_clients(), leaf.date_problem(now).is_some())
        };
        self.0.iter().min_by_key(drawbacks).map(|identity| Arc::clone(&identity.key))
    }

    fn has_certs(&self) -> bool {
        !self.0.is_empty()
    }
}

impl Identity {
    /// rustls would match the key to the certificate itself, but only to one of version 3.
    fn new(
        key: PrivateKeyDer<'static>,
        chain: Vec<CertificateDer<'static>>,
        provider: &CryptoProvider,
    ) -> Result<Self, Reason> {
        const MISMATCH: &str = "the private key does not belong to the first certificate";

        let leaf = Certificate::parse(chain.first().ok_or("there is no certificate")?)
            .map_err(|_| "the first certificate is damaged")?;
        let key = with_public_key(&key, &leaf).unwrap_or(key);
        let key = provider.key_provider.load_private_key(key).map_err(|_| {
            match (leaf.unusable_key(), leaf.rsa_bits()) {
                (Some(key), _) => format!("it has {key}"),
                (None, Some(bits)) if bits > MAX_RSA_BITS || bits % 1024 != 0 => {
                    format!("it has an RSA key of {bits} bits, where 2048, 3072 or 4096 are needed")
                }
                (None, _) => format!("{MISMATCH}, or is damaged"),
            }
        })?;
        let public =
            key.public_key().and_then(|der| SubjectPublicKeyInfoOwned::from_der(&der).ok());
        if public.is_some_and(|it| it.subject_public_key != leaf.public_key.subject_public_key) {
            return Err(MISMATCH.into());
        }
        let issuers =
            chain.iter().filter_map(|der| Certificate::parse(der).ok()?.issuer.to_der().ok());
        let issuers = issuers.collect();
        Ok(Self { key: Arc::new(CertifiedKey::new(chain, key)), leaf, issuers })
    }
}

/// RFC 5915.
#[derive(Sequence)]
struct EcPrivateKey<'a> {
    version: u8,
    private_key: &'a OctetStringRef,
    #[asn1(context_specific = "0", optional = "true")]
    curve: Option<Any>,
    #[asn1(context_specific = "1", optional = "true")]
    public_key: Option<BitStringRef<'a>>,
}

/// Java writes an elliptic-curve key without its public half, which ring needs, and then checks.
fn with_public_key(key: &PrivateKeyDer<'_>, leaf: &Certificate) -> Option<PrivateKeyDer<'static>> {
    let sec1 = match key {
        PrivateKeyDer::Pkcs8(_) => {
            Vec::<der::AnyRef<'_>>::from_der(key.secret_der()).ok()?.get(2)?.value()
        }
        _ => key.secret_der(),
    };
    let mut key = EcPrivateKey::from_der(sec1).ok().filter(|key| key.public_key.is_none())?;
    key.public_key = BitStringRef::from_bytes(leaf.public_key.subject_public_key.raw_bytes()).ok();
    Some(PrivateKeyDer::Sec1(key.to_der().ok()?.into()))
}
