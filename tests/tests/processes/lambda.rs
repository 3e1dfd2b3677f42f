//! `probe-lambda` under a Runtime API that freezes and kills it.

use std::time::{Duration, UNIX_EPOCH};

use idempot::{Idempot, Name, State};
use idempot_test_support::{Reply, eventually, new_key};
use idempot_tests::rig::{App, Function, Gateway, Relay};
use tokio::time::sleep;

use crate::site::Site;

const AMPLE: Duration = Duration::from_secs(60);

fn app(store: &str) -> App {
    App::new(&[env!("CARGO_BIN_EXE_probe-lambda")], store).with("TTL", "10m")
}

async fn post(function: &mut Function, target: &str, key: &str, time: Duration) -> Option<Reply> {
    let event = Gateway::FunctionUrl.event(target, key, "{}");
    Some(Gateway::reply(&function.invoke(&event, time).await?))
}

#[tokio::test]
async fn a_request_through_each_gateway_equals_its_retry() {
    let app = app("memory://");
    let mut function = Function::new(&app);
    for gateway in Gateway::ALL {
        let mut send = async |query: &str, key: &str, body: &str| {
            let event = gateway.event(&format!("/orders?cookies=1&binary=1&{query}"), key, body);
            Gateway::reply(&function.invoke(&event, AMPLE).await.unwrap())
        };
        let (key, query) = (new_key(), "tag=b&tag=a&note=caf%C3%A9+x%2By&z=1&y=2");
        let first = send(query, &key, r#"{"n":1}"#).await.ran(201);
        assert_eq!(first.headers.get_all("set-cookie").iter().count(), 2);
        // `lambda_http` rebuilds some queries from a map, in a new order each time.
        for _ in 0..20 {
            send(query, &key, r#"{"n":1}"#).await.replays(&first);
        }
        (send(query, &key, r#"{"n":2}"#).await).refused(422, "key-reused");
        let other = query.replace("z=1", "z=2");
        (send(&other, &key, r#"{"n":1}"#).await).refused(422, "key-reused");
    }
    assert_eq!(app.effects().values().sum::<usize>(), Gateway::ALL.len());
}

#[tokio::test]
async fn a_deadline_in_the_past_falls_back_to_the_options() {
    let app = app("memory://");
    let mut function = Function::new(&app);
    let event = Gateway::Http.event("/orders?sleep_ms=300", &new_key(), "{}");
    let mut send = async || {
        let answer = function
            .invoke_until(&event, UNIX_EPOCH + AMPLE, AMPLE)
            .await;
        Gateway::reply(&answer.unwrap())
    };
    let first = send().await.ran(201);
    send().await.replays(&first);
}

on_every_store! {
    async fn a_killed_functions_key_is_free_after_its_deadline(site) {
        let app = app(&site.url).with("LEASE", "10m").with("STORE_TIMEOUT", "20s");
        let (mut killed, key) = (Function::new(&app), new_key());
        let app = app.with("RELEASED", "1");
        let mut other = Function::new(&app);
        other.warm().await;
        let retry = async |other: &mut Function| post(other, "/orders?hold=1", &key, AMPLE).await.unwrap();
        let idempot = Idempot::connect(&site.url).await.unwrap();
        let entry = idempot.entry(Name::header_key(&key)).unwrap();

        let dying = post(&mut killed, "/orders?hold=1", &key, Duration::from_secs(5));
        let (answer, ()) = tokio::join!(dying, async {
            eventually("it has its claim", async || entry.exists().await.unwrap_or(false)).await;
            retry(&mut other).await.refused(409, "in-flight");
        });
        // It stops its handler at the deadline, and may get an answer out before the kill.
        if let Some(answer) = answer {
            assert_eq!(answer.refused(504, "timed-out").json()["retryable"], true);
        }
        sleep(Duration::from_millis(400) + site.grace()).await;
        let first = retry(&mut other).await.ran(201);
        retry(&mut other).await.replays(&first);
    }
}

#[cfg(feature = "redis")]
#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn the_answer_waits_for_a_late_completion_on_redis() {
    let site = Site::open("redis").await;
    let (relay, url) = Relay::before(&site.url, 0).await;
    let (app, key) = (app(url.as_str()), new_key());
    let mut function = Function::new(&app);
    let running = post(&mut function, "/orders?sleep_ms=1000", &key, AMPLE);
    let outage = async {
        eventually("it runs", async || app.runs(&key, "/orders") == 1).await;
        let nobody = idempot_tests::rig::Port::reserve();
        relay.lead_to(&format!("redis://{}", nobody.address()));
        relay.sever();
        // Longer than the handler and all the attempts at one call.
        sleep(Duration::from_secs(5)).await;
        relay.lead_to(&site.url);
    };
    let first = tokio::join!(running, outage).0.unwrap().ran(201);
    function.retire();

    let idempot = Idempot::connect(&site.url).await.unwrap();
    let record = idempot.entry(Name::header_key(&key)).unwrap().get().await;
    assert_eq!(record.unwrap().unwrap().state(), State::Completed);
    (post(&mut function, "/orders?sleep_ms=1000", &key, AMPLE)
        .await
        .unwrap())
    .replays(&first);
}

async fn connections_that_die_in_a_freeze_cost_no_request(site: &Site) {
    let (relay, url) = Relay::before(&site.url, 0).await;
    let app = app(url.as_str()).with("LEASE", "1s");
    let mut function = Function::new(&app);
    for die in [Relay::sever, Relay::silence] {
        // Renewals and a transaction leave more than one connection behind.
        let is_sql = site.url.starts_with("postgres") || site.url.starts_with("mysql");
        let target = if is_sql {
            "/ledger?sleep_ms=500"
        } else {
            "/orders?sleep_ms=500"
        };
        post(&mut function, target, &new_key(), AMPLE)
            .await
            .unwrap()
            .ran(201);
        sleep(Duration::from_millis(1100)).await;
        die(&relay);
        let key = new_key();
        let first = post(&mut function, target, &key, AMPLE)
            .await
            .unwrap()
            .ran(201);
        post(&mut function, target, &key, AMPLE)
            .await
            .unwrap()
            .replays(&first);
    }
}

mod connections_that_die_in_a_freeze_cost_no_request {
    on_servers! {
        connections_that_die_in_a_freeze_cost_no_request:
        "redis" redis, "sql" postgres, "sql" mariadb, "memcached" memcached, "hosted" mongodb,
        "hosted" d1
    }
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn requests_purge_in_passing() {
    use idempot::store::sqlite::rusqlite::Connection;

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("keys.db");
    let app = app(&format!("sqlite://{}?purge_interval=1h", file.display())).with("TTL", "1ms");
    let mut function = Function::new(&app);
    let rows = || {
        let count = "SELECT count(*) FROM idempot_records";
        let database = Connection::open(&file).unwrap();
        database
            .query_row(count, [], |row| row.get::<_, i64>(0))
            .unwrap()
    };
    for requests in 1..=2000 {
        post(&mut function, "/orders", &new_key(), AMPLE)
            .await
            .unwrap()
            .ran(201);
        if rows() < requests {
            return;
        }
    }
    panic!("no expired record was freed");
}

/// Each event comes twice, and again after a kill or a refusal, as from a queue.
#[cfg(feature = "sql")]
async fn events_that_come_twice_leave_one_row_each(site: &Site) {
    use std::cell::{Cell, RefCell};
    use std::collections::{HashMap, VecDeque};
    use std::time::Instant;

    use idempot_probe::apps::ledger::Database;

    const EVENTS: usize = 1000;
    // A deadline that has passed on arrival counts as none, and the key is then held for a lease.
    let (app, prefix) = (app(&site.url).with("LEASE", "5s"), new_key());
    let keys: Vec<_> = (0..EVENTS)
        .map(|nth| format!("{prefix}-{nth:04}"))
        .collect();
    let queue = RefCell::new(VecDeque::from_iter(keys.iter().flat_map(|key| [key, key])));
    let (bodies, kills) = (RefCell::new(HashMap::new()), Cell::new(0));

    let consume = async |seed| {
        let (mut function, mut random) = (Function::new(&app), fastrand::Rng::with_seed(seed));
        let mut last_run = Duration::from_millis(15);
        while let Some(key) = { || queue.borrow_mut().pop_front() }() {
            // A deadline that falls anywhere in the claim, the handler or the commit, however busy
            // the machine is.
            let time = match random.u8(..20) {
                0 => last_run.mul_f64(random.f64()),
                _ => AMPLE,
            };
            let start = Instant::now();
            match post(&mut function, "/ledger?sleep_ms=5", key, time).await {
                Some(reply) if reply.status == 201 => {
                    if !reply.is_replay() {
                        last_run = start.elapsed();
                    }
                    let mut bodies = bodies.borrow_mut();
                    assert_eq!(*bodies.entry(key).or_insert(reply.body.clone()), reply.body);
                    if random.u8(..200) == 0 {
                        function.retire();
                    }
                }
                other => {
                    let is_passing = |reply: &Reply| reply.json()["retryable"] == true;
                    assert!(other.iter().all(is_passing), "{other:?}");
                    kills.set(kills.get() + usize::from(other.is_none()));
                    queue.borrow_mut().push_back(key);
                    // The last events would otherwise keep both cores busy until their leases lapse.
                    sleep(Duration::from_millis(20)).await;
                }
            }
        }
    };
    tokio::join!(consume(1), consume(2), consume(3));

    let database = Database::of(&site.url).unwrap();
    assert_eq!(database.keys(&site.url, &prefix).await, keys);
    let (kills, runs) = (kills.get(), app.effects().values().sum::<usize>());
    println!("{kills} kills, {runs} runs, {EVENTS} rows");
    assert!(kills > 0 && runs > EVENTS, "no kill has met a handler");
}

#[cfg(feature = "sql")]
mod events_that_come_twice_leave_one_row_each {
    on_servers!(events_that_come_twice_leave_one_row_each: "sql" postgres);
}
