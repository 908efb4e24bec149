//! What the fuzz target reaches of keys and certificates.

use std::time::Duration;

use rustls::pki_types::UnixTime;

use super::certificate::Certificate;
use super::contents::{Purpose, StoreContents};
use super::files::FileContents;
use super::identity::Identities;
use super::legacy::Restated;
use super::provider;
use crate::config::security::Tls;
use crate::error::Result;

/// Reads a file of any format as an identity and as roots. Gives what messages would say of its certificates.
#[doc(hidden)]
pub fn describe_tls_file(bytes: &[u8]) -> Result<Vec<String>> {
    let tls = Tls::new().trust_pem(bytes).identity_pem(bytes, bytes);
    let files = FileContents::read(&tls)?;
    let _ = Identities::load(&tls, &files, &*provider::choose(&tls)?);

    let now = UnixTime::since_unix_epoch(Duration::from_secs(1 << 31));
    let mut shown = Vec::new();
    for der in StoreContents::parse(&tls.roots[0], &files.roots[0], Purpose::Roots)?.certificates {
        let Ok(certificate) = Certificate::parse(&der) else { continue };
        let _ = (Restated::new(&der), certificate.is_marked_not_ca(), certificate.is_for_clients());
        shown.extend([certificate.shown_subject(), certificate.shown_issuer()]);
        shown.extend(certificate.date_problem(now).into_iter().chain(certificate.unusable_key()));
    }
    Ok(shown)
}
