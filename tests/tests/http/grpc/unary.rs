use std::future::pending;

use idempot::http::Keep;
use idempot::store::StoreErrorKind;
use idempot::{Name, State};
use idempot_probe::apps;
use idempot_test_support::new_key;
use idempot_tower::IdempotLayer;
use tonic::Code;

use super::{
    assert_shipped_again_and_charged_once, client, create, is_replay, keyed, refusal, text,
};
use crate::server::Server;

/// Moves the server to a layer of the test's own.
fn put_behind(server: &mut Server, layer: IdempotLayer) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    server.address = listener.local_addr().unwrap();
    tokio::spawn(apps::tonic::serve(
        server.probe.clone(),
        layer,
        listener,
        Box::pin(pending()),
    ));
}

/// The codes whose retry is a replay.
async fn kept(server: &Server) -> Vec<i32> {
    let mut kept = Vec::new();
    for code in 1..=16 {
        let (key, query) = (new_key(), format!("status={code}"));
        let first = create(server, &key, &query).await.unwrap_err();
        let second = create(server, &key, &query).await.unwrap_err();
        assert_eq!([first.code(), second.code()], [Code::from_i32(code); 2]);
        kept.extend((first.message() == second.message()).then_some(code));
    }
    kept
}

#[tokio::test]
async fn a_call_runs_once_and_replays_with_its_status() {
    let (server, key) = (Server::start("tonic").await, new_key());
    let first = create(&server, &key, "").await.unwrap();
    let replay = create(&server, &key, "").await.unwrap();
    assert_eq!(
        (is_replay(&first), is_replay(&replay), server.runs()),
        (false, true, 1)
    );
    assert_eq!(replay.metadata().get("grpc-status").unwrap(), "0");
    assert_eq!(first.into_inner(), replay.into_inner());
}

#[tokio::test]
async fn the_grpc_status_decides_what_is_kept() {
    use Code::{AlreadyExists, FailedPrecondition, InvalidArgument, NotFound, OutOfRange};

    let mut server = Server::start("tonic").await;
    let wanted = [
        InvalidArgument,
        NotFound,
        AlreadyExists,
        FailedPrecondition,
        OutOfRange,
    ];
    assert_eq!(kept(&server).await, wanted.map(i32::from));
    for (keep, count) in [(Keep::success(), 0), (Keep::all(), 16)] {
        let layer = IdempotLayer::builder(server.probe.idempot.clone()).keep(keep);
        put_behind(&mut server, layer.build().unwrap());
        assert_eq!(kept(&server).await.len(), count);
    }
}

#[tokio::test]
async fn refusals_are_statuses() {
    let (server, key) = (Server::start("tonic").await, new_key());
    let is = |code, ours: &str| (code, ours.to_owned());
    let keyless = client(&server).await.create(text("")).await;
    assert_eq!(
        refusal(keyless),
        is(Code::InvalidArgument, "key-missing -1")
    );
    assert_eq!(
        refusal(create(&server, "short", "").await),
        is(Code::InvalidArgument, "key-invalid -1")
    );

    let meanwhile = async {
        server.until_runs(1).await;
        assert_eq!(
            refusal(create(&server, &key, "hold=1").await),
            is(Code::Unavailable, "in-flight 1000")
        );
        assert_eq!(
            refusal(create(&server, &key, "other").await),
            is(Code::InvalidArgument, "key-reused -1")
        );
        server.probe.release();
    };
    tokio::join!(create(&server, &key, "hold=1"), meanwhile)
        .0
        .unwrap();

    let (key, large) = (new_key(), "size=2000000");
    assert_eq!(
        create(&server, &key, large)
            .await
            .unwrap()
            .get_ref()
            .text
            .len(),
        2_000_000
    );
    assert_eq!(
        refusal(create(&server, &key, large).await),
        is(Code::FailedPrecondition, "not-replayable -1")
    );

    server.store.fail("claim", StoreErrorKind::Unavailable);
    assert_eq!(
        refusal(create(&server, &new_key(), "").await),
        is(Code::Unavailable, "store-unavailable 1000")
    );
    assert_eq!(server.runs(), 2);
}

#[tokio::test]
async fn a_call_whose_client_has_left_ends_and_is_replayed() {
    let (server, key) = (Server::start("tonic").await, new_key());
    tokio::select! {
        _ = create(&server, &key, "hold=1") => unreachable!("it is held"),
        () = server.until_runs(1) => {}
    }
    refusal(create(&server, &key, "hold=1").await);
    server.probe.release();
    server.probe.idempot.drain().await;
    assert!(is_replay(&create(&server, &key, "hold=1").await.unwrap()));
    assert_eq!(server.runs(), 1);
}

#[tokio::test]
async fn methods_that_are_not_named_pass_through() {
    let mut server = Server::start("tonic").await;
    let builder = || IdempotLayer::builder(server.probe.idempot.clone());
    let mistake = builder().grpc_methods("Create, Pay").build().unwrap_err();
    assert!(mistake.to_string().contains("grpc_methods"));
    let layer = builder().grpc_methods("probe.Orders/Pay").build().unwrap();
    put_behind(&mut server, layer);

    let mut client = client(&server).await;
    client.create(text("")).await.unwrap();
    assert_eq!(refusal(client.pay(text("")).await).1, "key-missing -1");
    assert!(server.store.take_calls().is_empty());
}

#[tokio::test]
async fn without_a_fingerprint_an_oversized_message_still_leaves_the_key_unused() {
    let (mut server, key) = (Server::start("tonic").await, new_key());
    let layer = IdempotLayer::builder(server.probe.idempot.clone()).max_body("8MiB");
    put_behind(&mut server, layer.no_fingerprint().build().unwrap());
    assert_eq!(
        refusal(create(&server, &key, &"x".repeat(5 << 20)).await).1,
        "body-too-large -1"
    );
    assert!(!is_replay(&create(&server, &key, "one").await.unwrap()));
    assert!(is_replay(&create(&server, &key, "another").await.unwrap()));
}

#[tokio::test]
async fn a_retry_skips_the_steps_that_have_finished() {
    let (server, key) = (Server::start("tonic").await, new_key());
    let pay = async |query| client(&server).await.pay(keyed(&key, text(query))).await;
    assert_eq!(pay("fail=1").await.unwrap_err().code(), Code::Internal);
    assert_eq!(refusal(pay("other").await).1, "key-reused -1");
    server.probe.release();
    pay("fail=1").await.unwrap();
    assert_shipped_again_and_charged_once(&server, &key);
}

#[cfg(feature = "drivers")]
#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn steps_commit_their_rows_on_postgres() {
    use idempot_probe::apps::ledger::Database;

    let (url, key) = (
        std::env::var("IDEMPOT_TEST_POSTGRES_URL").unwrap(),
        new_key(),
    );
    let store = idempot::store::connect(&url).await.unwrap();
    let mut server = Server::on(
        "tonic",
        store,
        idempot::store::memory::Clock::manual(),
        |builder| builder,
    )
    .await;
    Database::create_table(server.probe.idempot.store())
        .await
        .unwrap();
    (server.probe.ledger, server.probe.driver) =
        (Some(Database::Postgres), Some(apps::payment::Driver::Own));
    let layer = IdempotLayer::new(server.probe.idempot.clone());
    put_behind(&mut server, layer);

    let pay = async || {
        client(&server)
            .await
            .pay(keyed(&key, text("")))
            .await
            .unwrap()
    };
    let first = pay().await;
    // As after a crash before the response was stored.
    let entry = server.probe.idempot.entry(Name::header_key(&key)).unwrap();
    entry.forget().await.unwrap();
    assert_eq!(pay().await.into_inner(), first.into_inner());
    assert_eq!(
        (
            server.runs(),
            Database::Postgres.keys(&url, &key).await.len()
        ),
        (2, 2)
    );
}

#[tokio::test]
async fn a_record_with_trailers_is_of_a_version_that_older_builds_refuse() {
    let (server, key) = (Server::start("tonic").await, new_key());
    create(&server, &key, "size=1").await.unwrap();
    let (idempot, name) = (&server.probe.idempot, Name::header_key(&key));
    let id = idempot.entry(name).unwrap().id();
    let record = idempot.store().get(id).await.unwrap().unwrap();
    let head = b"\x19POST /probe.Orders/Create\0\0\0";
    let headers = b"\x00\xc8\x0ccontent-type\x10application/grpc\0";
    let (trailers, message) = (
        b"\x0bgrpc-status\x010\0",
        &record.payload[record.payload.len() - 8..],
    );
    assert_eq!((record.payload[0], record.state), (2, State::Completed));
    assert_eq!(
        record.payload[9..],
        [&head[..], &[5], headers, trailers, message].concat()
    );

    // The first release stored the same call without its trailers.
    let old = [
        &[1],
        &record.payload[1..9],
        &head[..],
        &[1],
        headers,
        message,
    ]
    .concat();
    let ttl = idempot::Ttl::FOREVER;
    let write = idempot::store::Write::new(
        record.owner(),
        record.state,
        record.fingerprint.clone(),
        old.into(),
        ttl,
    );
    assert!(idempot.store().complete(&write).await.unwrap().is_held());
    assert_eq!(
        refusal(create(&server, &key, "size=1").await).1,
        "not-replayable -1"
    );
}
