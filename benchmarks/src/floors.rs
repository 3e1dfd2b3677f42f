//! The least that a hand-written layer does: one hash, and the calls that no layer can avoid.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Json;
use axum::body::{Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, post};
use idempot_axum::idempot::store::postgres::{PostgresStore, sqlx};
use idempot_axum::idempot::store::redis::redis::{self, aio::MultiplexedConnection};

use crate::contenders::create;

const HASH: usize = 32;

type Records = Arc<Mutex<HashMap<Vec<u8>, Bytes>>>;

/// The key, the body and its hash.
async fn read(request: Request) -> (Vec<u8>, Bytes, [u8; HASH]) {
    let key = request.headers()["idempotency-key"].as_bytes().to_vec();
    let body = to_bytes(request.into_body(), 2 << 20).await.unwrap();
    let hash = blake3::hash(&body).into();
    (key, body, hash)
}

/// The record: the hash, then the response's body.
async fn run(body: &[u8], hash: &[u8]) -> Bytes {
    let response = create(Json::from_bytes(body).unwrap())
        .await
        .into_response();
    [
        hash,
        &to_bytes(response.into_body(), usize::MAX).await.unwrap(),
    ]
    .concat()
    .into()
}

fn answer(record: Bytes, hash: &[u8]) -> Response {
    if !record.starts_with(hash) || record.len() == HASH {
        return StatusCode::CONFLICT.into_response();
    }
    (
        StatusCode::CREATED,
        [("content-type", "application/json")],
        record.slice(HASH..),
    )
        .into_response()
}

pub fn memory() -> MethodRouter {
    async fn handle(State(records): State<Records>, request: Request) -> Response {
        let (key, body, hash) = read(request).await;
        if let Some(record) = records.lock().unwrap().get(&key) {
            return answer(record.clone(), &hash);
        }
        let record = run(&body, &hash).await;
        records.lock().unwrap().insert(key, record.clone());
        answer(record, &hash)
    }
    post(handle).with_state(Arc::default())
}

pub async fn redis(url: &str) -> MethodRouter {
    async fn handle(State(mut redis): State<MultiplexedConnection>, request: Request) -> Response {
        let (key, body, hash) = read(request).await;
        let mut claim = redis::cmd("SET");
        claim
            .arg(&key)
            .arg(&hash[..])
            .arg(&["NX", "GET", "PX", "30000"]);
        if let Some(record) = claim
            .query_async::<Option<Vec<u8>>>(&mut redis)
            .await
            .unwrap()
        {
            return answer(record.into(), &hash);
        }
        let record = run(&body, &hash).await;
        let mut complete = redis::cmd("SET");
        complete
            .arg(&key)
            .arg(&record[..])
            .arg(&["PX", "86400000"])
            .exec_async(&mut redis)
            .await
            .unwrap();
        answer(record, &hash)
    }
    let connection = redis::Client::open(url)
        .unwrap()
        .get_multiplexed_async_connection()
        .await;
    post(handle).with_state(connection.unwrap())
}

const CLAIM: &str = "WITH live AS (
    SELECT token, payload FROM floor WHERE id = $1 AND expires_at > statement_timestamp()
), written AS (
    INSERT INTO floor AS old SELECT $1, $2, 0, $3, $3, statement_timestamp() + '30s'
    WHERE NOT EXISTS (SELECT FROM live)
    ON CONFLICT (id) DO UPDATE SET
        token = CASE WHEN old.expires_at > statement_timestamp() THEN old.token ELSE $2 END,
        payload = CASE WHEN old.expires_at > statement_timestamp() THEN old.payload ELSE $3 END,
        expires_at = CASE WHEN old.expires_at > statement_timestamp() THEN old.expires_at ELSE excluded.expires_at END
    RETURNING token, payload
) SELECT * FROM live UNION ALL SELECT * FROM written";

const COMPLETE: &str =
    "INSERT INTO floor AS old VALUES ($1, $2, 1, $3, $4, statement_timestamp() + '24h')
    ON CONFLICT (id) DO UPDATE SET state = 1, payload = $4, expires_at = excluded.expires_at
    WHERE old.token = $2 OR old.expires_at <= statement_timestamp()";

pub async fn postgres(url: &str) -> MethodRouter {
    async fn handle(State(pool): State<sqlx::PgPool>, request: Request) -> Response {
        let (key, body, hash) = read(request).await;
        let token = *idempot_axum::idempot::Token::random().as_bytes();
        let claim = sqlx::query_as(CLAIM).bind(&key).bind(token).bind(hash);
        let (owner, record): ([u8; 16], Vec<u8>) = claim.fetch_one(&pool).await.unwrap();
        if owner != token {
            return answer(record.into(), &hash);
        }
        let record = run(&body, &hash).await;
        let complete = sqlx::query(COMPLETE)
            .bind(&key)
            .bind(token)
            .bind(hash)
            .bind(&record[..]);
        complete.execute(&pool).await.unwrap();
        answer(record, &hash)
    }
    let pool = sqlx::postgres::PgPoolOptions::new()
        .test_before_acquire(false)
        .connect(url)
        .await
        .unwrap();
    PostgresStore::builder(pool.clone())
        .table("floor")
        .build()
        .await
        .unwrap();
    post(handle).with_state(pool)
}
