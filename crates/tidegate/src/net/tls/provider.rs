//! The cryptography under rustls.

use std::sync::{Arc, LazyLock};

use rustls::crypto::CryptoProvider;

use crate::config::security::Tls;
use crate::error::{Error, Result};

static BUILT_IN: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, and builds in a fifth of the time"
    )]
    let provider = rustls::crypto::ring::default_provider();
    #[cfg(feature = "p521")]
    let provider = super::secp521r1::add_to(provider);
    Arc::new(provider)
});

/// The process's provider is used only when asked for, since any library may have installed it.
pub(super) fn choose(tls: &Tls) -> Result<Arc<CryptoProvider>> {
    if !tls.installed_provider {
        return Ok(Arc::clone(&BUILT_IN));
    }
    CryptoProvider::get_default().cloned().ok_or_else(|| {
        Error::config(
            "Tls::use_installed_provider is set, and no provider of rustls 0.23 is installed; call \
             `install_default` on one before connecting",
        )
    })
}
