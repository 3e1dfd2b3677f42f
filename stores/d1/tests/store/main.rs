//! The contract by both routes to D1, and what is particular to it.

mod d1_set_up;
mod d1_worker;
mod replies;

use std::env;

use idempot_d1::reqwest::Client;
use idempot_d1::{D1Store, D1StoreBuilder};
use idempot_store::{Owner, RecordId, State, StoreError, StoreErrorKind, Token, Ttl, Write};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use url::Url;

const API: &str = "IDEMPOT_TEST_D1_URL";
const PROXY: &str = "IDEMPOT_TEST_D1_PROXY_URL";

idempot_store::conformance!(
    #[ignore = "needs a server: use tests/run"]
    d1_api,
    D1Store::connect(&variable(API)).await.unwrap()
);

idempot_store::conformance!(
    #[ignore = "needs a server: use tests/run"]
    d1_proxy,
    D1Store::connect(&variable(PROXY)).await.unwrap()
);

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set: use tests/run"))
}

/// An app's own client, which trusts these authorities alone.
fn client(roots: RootCertStore) -> Client {
    #[allow(deprecated, reason = "ring is the one provider in this build")]
    let provider = rustls::crypto::ring::default_provider();
    let tls = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let builder = Client::builder().no_proxy().tls_backend_preconfigured(tls);
    // The local runtime closes a connection whose request it has refused unread, without saying so.
    builder.pool_max_idle_per_host(0).build().unwrap()
}

/// A client that trusts the local Worker's certificate.
fn trusting_client() -> Client {
    let authority = CertificateDer::from_pem_file(variable("IDEMPOT_TEST_D1_CA"));
    let mut roots = RootCertStore::empty();
    roots.add(authority.unwrap()).unwrap();
    client(roots)
}

/// For the local Worker's `d1://` URL, with the app's own client.
fn builder(url: &Url) -> D1StoreBuilder {
    let worker = format!("https://127.0.0.1:{}", url.port().unwrap());
    D1Store::builder(worker, url.password().unwrap()).client(trusting_client())
}

fn fresh(payload_len: usize) -> Write {
    Write::new(
        Owner::new(RecordId::random(), Token::random()),
        State::Completed,
        "print".into(),
        vec![7; payload_len].into(),
        Ttl::from_millis(3_600_000),
    )
}

#[track_caller]
fn assert_error(error: &StoreError, kind: StoreErrorKind, cause: &str) {
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(cause), "{error}");
    assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
}
