//! The HTTP client for apps that bring none.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use idempot_store::{Result, StoreError};
use reqwest::Client;
use reqwest::redirect::Policy;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use url::Url;

/// A client that talks to the target alone: it follows no redirect and uses no proxy.
pub(crate) fn for_target(target: &Url) -> Result<Client> {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but needs no aws-lc build"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let tls = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .map_err(failed)?;
    let tls = match target.scheme() {
        "https" => tls.with_platform_verifier().map_err(failed)?,
        // Plain HTTP is to work on a machine with no certificates.
        _ => tls.with_root_certificates(RootCertStore::empty()),
    };
    Client::builder()
        .tls_backend_preconfigured(tls.with_no_client_auth())
        .no_proxy()
        .redirect(Policy::none())
        .user_agent(concat!("idempot-d1/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(5))
        .build()
        .map_err(failed)
}

fn failed(error: impl Error + Send + Sync + 'static) -> StoreError {
    StoreError::misconfigured(format!("could not set up HTTPS for D1: {error}")).with_source(error)
}
