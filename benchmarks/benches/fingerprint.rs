//! A refused duplicate on the memory store, which for a large body is the cost of its fingerprint.

use divan::counter::BytesCount;
use divan::{AllocProfiler, Bencher};
use idempot_axum::Idempot;
use idempot_axum::idempot::http::{HeaderMap, Method, Uri};
use idempot_axum::idempot::integration::{Bytes, Call, RequestHead, Route, RouteBuilder};
use idempot_axum::idempot::store::memory::MemoryStore;

#[global_allocator]
static ALLOCATOR: AllocProfiler = AllocProfiler::system();

const SIZES: [usize; 4] = [1 << 10, 64 << 10, 1 << 20, 16 << 20];

fn body(size: usize) -> Bytes {
    let item = r#"{"sku":"book-0042","quantity":2,"price":19.99,"meta":{"ts":1767225600}}"#;
    format!(
        r#"{{"items":[{}]}}"#,
        vec![item; (size - 12) / (item.len() + 1)].join(",")
    )
    .into()
}

fn bench(bencher: Bencher<'_, '_>, size: usize, options: fn(RouteBuilder) -> RouteBuilder) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    let (idempot, body) = (Idempot::new(MemoryStore::new()), body(size));
    let route = options(Route::builder("").lease("1h")).build().unwrap();
    let headers = [
        ("content-type", "application/json"),
        ("idempotency-key", "8e03978e-40d5-43e8-bc93-6894a57f9324"),
    ];
    let headers: HeaderMap = headers
        .into_iter()
        .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
        .collect();
    let admit = || {
        let mut call = Call::new(
            &route,
            RequestHead::new(Method::POST, Uri::from_static("/"), &headers),
            None,
        );
        call.with(&idempot);
        call.set_body(body.clone());
        runtime.block_on(call.admit())
    };
    let _first = admit().unwrap();
    bencher
        .counter(BytesCount::new(body.len()))
        .bench_local(|| assert_eq!(admit().unwrap_err().status(), 409));
}

#[divan::bench(args = SIZES, sample_count = 15)]
fn whole(bencher: Bencher<'_, '_>, size: usize) {
    bench(bencher, size, |route| route);
}

#[divan::bench(args = SIZES, sample_count = 15)]
fn with_exclude(bencher: Bencher<'_, '_>, size: usize) {
    bench(bencher, size, |route| route.exclude("$..ts"));
}

fn main() {
    divan::main();
}
