//! Requests without a framework or a socket. The fuzzers use this file too.

use std::borrow::Cow;
use std::convert::Infallible;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use http::header::CONTENT_TYPE;
use http::{HeaderMap, Request, Response, StatusCode};
use http_body::{Body, Frame};
use idempot::integration::{Bytes, Call, Reply, RequestHead, ResponseBody, Route, RouteBuilder};
use idempot::store::memory::MemoryStore;
use idempot::store::{Owner, Record, Store, Write};
use idempot::{Builder, Hasher, Idempot, Name, RecordId, Sha256, State, Token, Ttl};
use tokio::runtime::Runtime;

pub const KEY: &str = "8e03978e-40d5-43e8-bc93-6894a57f9324";
pub const JSON: &str = "application/json";

pub fn route() -> RouteBuilder {
    Route::builder("the rig gives each call its handle")
}

/// A request with [`KEY`].
pub fn post(uri: &str, content_type: &str, body: impl AsRef<[u8]>) -> Request<Bytes> {
    Request::post(uri)
        .header("idempotency-key", KEY)
        .header(CONTENT_TYPE, content_type)
        .body(Bytes::copy_from_slice(body.as_ref()))
        .unwrap()
}

/// The `code` of a refusal.
pub fn code(response: &Response<Bytes>) -> String {
    let problem: serde_json::Value = serde_json::from_slice(response.body()).unwrap();
    problem["code"].as_str().unwrap().to_owned()
}

pub fn is_replay(response: &Response<Bytes>) -> bool {
    response.headers().contains_key("idempotent-replayed")
}

/// SHA-256, which keeps its last input.
#[derive(Clone, Default)]
pub struct Witness(Arc<Mutex<Option<Vec<u8>>>>);

impl Witness {
    pub fn take(&self) -> Option<Vec<u8>> {
        self.0.lock().unwrap().take()
    }
}

impl Hasher for Witness {
    fn digest(&self, pieces: &[&[u8]]) -> [u8; 32] {
        *self.0.lock().unwrap() = Some(pieces.concat());
        Sha256.digest(pieces)
    }
}

pub struct Rig {
    pub runtime: Runtime,
    pub idempot: Idempot,
    witness: Witness,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(MemoryStore::new(), |builder| builder)
    }

    pub fn with(store: MemoryStore, configure: impl FnOnce(Builder) -> Builder) -> Self {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().build().unwrap();
        let witness = Witness::default();
        let builder = configure(Idempot::builder(store).hasher(witness.clone()));
        Self {
            idempot: runtime.block_on(async { builder.build() }).unwrap(),
            runtime,
            witness,
        }
    }

    pub fn call(&self, route: &Route, request: Request<Bytes>) -> Call {
        let (head, body) = request.into_parts();
        let head = RequestHead::new(head.method, head.uri, &head.headers);
        let mut call = Call::new(route, head, None);
        call.with(&self.idempot);
        call.set_body(body);
        call
    }

    /// Runs the call on a handler that answers 201.
    pub fn finish(&self, call: Call) -> Response<Bytes> {
        let answer = self
            .runtime
            .block_on(async { call.run(|_| async { created() }).await });
        answer.map_or_else(|instead| instead, |Handled(response)| response)
    }

    pub fn send(&self, route: &Route, request: Request<Bytes>) -> Response<Bytes> {
        self.finish(self.call(route, request))
    }

    /// What the fingerprint's hash is given, or the code of the refusal that comes before it.
    pub fn hashed(&self, route: &Route, request: Request<Bytes>) -> Result<Vec<u8>, String> {
        self.hashed_call(self.call(route, request))
    }

    pub fn hashed_call(&self, call: Call) -> Result<Vec<u8>, String> {
        self.witness.take();
        let response = self.finish(call);
        self.witness.take().ok_or_else(|| code(&response))
    }

    /// The canonical text of a JSON body; `None` where it is compared as bytes.
    pub fn canonical(
        &self,
        route: &Route,
        body: impl AsRef<[u8]>,
    ) -> Result<Option<String>, String> {
        let hashed = self.hashed(route, post("/", JSON, &body))?;
        Ok(match hashed.strip_prefix(b"\x04POST\x01/\x00").unwrap() {
            [2, text @ ..] => Some(str::from_utf8(text).unwrap().to_owned()),
            other => {
                assert_eq!(other, [&[1], body.as_ref()].concat());
                None
            }
        })
    }

    pub fn id(&self, name: Name) -> RecordId {
        self.idempot.entry(name).unwrap().id()
    }

    pub fn record(&self, id: RecordId) -> Option<Record> {
        self.runtime.block_on(self.idempot.store().get(id)).unwrap()
    }

    /// Puts a record in the store, in place of any that is there.
    pub fn plant(&self, id: RecordId, state: State, fingerprint: &[u8], payload: &[u8]) {
        let store: &dyn Store = self.idempot.store();
        let token = self.record(id).map_or_else(Token::random, |old| old.token);
        let [fingerprint, payload] = [fingerprint, payload].map(Bytes::copy_from_slice);
        let owner = Owner::new(id, token);
        let write = Write::new(owner, state, fingerprint, payload, Ttl::FOREVER);
        self.runtime.block_on(async {
            store.delete(owner).await.unwrap();
            assert!(store.claim(&write).await.unwrap().taken().is_none());
        });
    }
}

pub struct Handled(Response<Bytes>);

pub fn created() -> Handled {
    let response = Response::builder()
        .status(201)
        .header("location", "/orders/7");
    Handled(response.body(Bytes::from_static(b"made")).unwrap())
}

impl Reply for Handled {
    type Body = NeverStreamed;

    fn head(&self) -> Option<(StatusCode, Cow<'_, HeaderMap>)> {
        Some((self.0.status(), Cow::Borrowed(self.0.headers())))
    }

    fn take_body(&mut self) -> ResponseBody<NeverStreamed> {
        std::mem::take(self.0.body_mut()).into()
    }

    fn set_body(&mut self, body: ResponseBody<NeverStreamed>) {
        *self.0.body_mut() = body.into_bytes().unwrap();
    }
}

pub enum NeverStreamed {}

impl Body for NeverStreamed {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        match *self {}
    }
}
