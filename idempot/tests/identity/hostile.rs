//! Input that is built to cost, and records that are damaged: each gets a result or a refusal.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use http_body::{Body, Frame};
use idempot::integration::{Bytes, Tee};
use idempot::store::memory::{Clock, MemoryStore};
use idempot::{Name, State};

use crate::callers::with_headers;
use crate::forms::{FORM, MULTIPART};
use crate::rig::{JSON, KEY, Rig, code, is_replay, post, route};

fn refused<T>() -> Result<T, String> {
    Err("body-invalid".to_owned())
}

fn array(item: &str, count: usize) -> String {
    format!("[{}]", vec![item; count].join(","))
}

#[test]
fn nesting_is_refused_from_level_257_and_leaves_no_record() {
    for path in ["$..a.b", "$..[?@ == 2]"] {
        let (rig, route) = (Rig::new(), route().exclude(path).build().unwrap());
        for (open, close) in [("[", "]"), ("{\"a\":", "}")] {
            let nested = |levels| format!("{}1{}", open.repeat(levels), close.repeat(levels));
            assert_eq!(rig.canonical(&route, nested(257)), refused());
            assert_eq!(rig.canonical(&route, open.repeat(1_000_000)), refused());
        }
        assert!(rig.record(rig.id(Name::header_key(KEY))).is_none());
        let deepest = format!("{}1{}", "[{\"a\":".repeat(128), "}]".repeat(128));
        assert_eq!(rig.canonical(&route, &deepest), Ok(Some(deepest)));
    }
}

#[test]
fn a_huge_exponent_is_not_expanded() {
    let (rig, route) = (Rig::new(), route().build().unwrap());
    let zeros = "0".repeat(100_000);
    for (body, canonical) in [
        ("1e999999999999", Some("1e999999999999")),
        ("10e9223372036854775807", Some("1e9223372036854775808")),
        ("-0.1e-9223372036854775808", Some("-1e-9223372036854775809")),
        ("1e9223372036854775808", None),
        (&format!("1{zeros}"), Some("1e100000")),
        (&format!("0.{zeros}1e{zeros}100001"), Some("1")),
        (&format!("1e1{zeros}"), None),
    ] {
        assert_eq!(rig.canonical(&route, body).unwrap().as_deref(), canonical);
    }
}

#[test]
fn a_million_members_are_sorted_and_filtered() {
    let (rig, route) = (Rig::new(), route().exclude("$..ts").build().unwrap());
    let members: Vec<_> = (0..1_000_000).map(|n| format!("\"{n:06}\":1")).collect();
    let reversed = Vec::from_iter(members.iter().rev().map(|member| &**member));
    let canonical = rig.canonical(&route, format!("{{{},\"ts\":1}}", reversed.join(",")));
    assert!(canonical == Ok(Some(format!("{{{}}}", members.join(",")))));
}

#[test]
fn a_costly_path_is_refused_before_it_runs_and_works_on_an_ordinary_body() {
    let rig = Rig::new();
    let chain = format!("{}1{}", "[".repeat(250), "]".repeat(250));
    let long_note = format!("[\"{}\",{}]", "a".repeat(1 << 20), array("1", 4000));
    for (path, costly) in [
        ("$[-1]", array("1", 250_000)),
        ("$..*..*..[?@.a]", array(&chain, 10)),
        ("$[?count($[*]) > 1]", array("1", 10_000)),
        ("$[?$['=', *]]", array("1", 10_000)),
        ("$[?match(@, '[a-z]+')]", array("\"a\"", 20_000)),
        ("$[1][?length($[0]) > 1]", long_note),
    ] {
        let route = route().exclude(path).build().unwrap();
        assert!(rig.canonical(&route, costly) == refused(), "{path}");
        assert!(rig.canonical(&route, array("[[1]]", 100)).is_ok(), "{path}");
    }
}

#[test]
fn simple_paths_have_no_limit_however_often_they_descend() {
    let (rig, route) = (
        Rig::new(),
        route().exclude("$..*..*..*..*..a").build().unwrap(),
    );
    let body = array(&format!("{}1{}", "[".repeat(250), "]".repeat(250)), 1200);
    assert!(rig.canonical(&route, &body) == Ok(Some(body)));
}

#[test]
fn a_client_cannot_supply_a_pattern() {
    let error = route().exclude("$[?match(@.a, @.b)]").build().unwrap_err();
    assert!(
        error.to_string().contains("written out in quotes"),
        "{error}"
    );
}

#[test]
fn the_last_field_of_a_huge_form_counts() {
    let (rig, route) = (Rig::new(), route().build().unwrap());
    let part = "--b\r\nContent-Disposition: form-data; name=a\r\n\r\n";
    let parts = format!("{part}\r\n").repeat(5000);
    for (content_type, before, after) in [
        (FORM, "a&".repeat(200_000) + "a=", ""),
        (MULTIPART, parts + part, "\r\n--b--"),
    ] {
        let hashed = |last| {
            rig.hashed(
                &route,
                post("/", content_type, format!("{before}{last}{after}")),
            )
        };
        let (first, second) = (hashed(1).unwrap(), hashed(2).unwrap());
        assert!(first.ends_with(b"1") && second.ends_with(b"2"));
    }
}

#[test]
fn a_body_that_stalls_is_refused_and_leaves_no_record() {
    struct Stalled;
    impl Body for Stalled {
        type Data = Bytes;
        type Error = Infallible;

        fn poll_frame(
            self: Pin<&mut Self>,
            _: &mut Context<'_>,
        ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
            Poll::Pending
        }
    }
    let (rig, route) = (Rig::new(), route().build().unwrap());
    let mut call = rig.call(&route, post("/", JSON, ""));
    rig.runtime.block_on(async {
        tokio::time::pause();
        let (tee, _unread) = Tee::new(&call, Stalled);
        tee.finish(&mut call).await;
    });
    assert_eq!(code(&rig.finish(call)), "body-invalid");
    assert!(rig.record(rig.id(Name::header_key(KEY))).is_none());
}

#[test]
fn a_flood_of_keys_fills_the_store_and_evicts_nothing() {
    let clock = Clock::default();
    let store = MemoryStore::builder()
        .max_bytes(256 << 10)
        .clock(clock.clone());
    let (rig, route) = (
        Rig::with(store.build(), |builder| builder),
        route().build().unwrap(),
    );
    let send = |n: usize| {
        rig.send(
            &route,
            with_headers(&[("idempotency-key", &format!("{n:021}"))]),
        )
    };
    let (ran, turned_away): (Vec<_>, Vec<_>) = (0..4000).partition(|&n| send(n).status() == 201);
    assert!(
        ran.len() > 100 && turned_away.len() > 100,
        "{} ran",
        ran.len()
    );
    assert_eq!(code(&send(turned_away[0])), "store-unavailable");
    for n in ran {
        let again = send(n);
        assert!(
            is_replay(&again) || code(&again) == "not-replayable",
            "key {n}"
        );
    }
    clock.advance(Duration::from_secs(25 * 3600));
    assert_eq!(send(turned_away[0]).status(), 201);
}

#[test]
fn a_damaged_record_is_refused_and_never_runs_again() {
    let (rig, route) = (Rig::new(), route().fail_open(true).build().unwrap());
    let send = || rig.send(&route, post("/", JSON, "1"));
    assert_eq!(send().status(), 201);
    let whole = rig.record(rig.id(Name::header_key(KEY))).unwrap();
    let refusal = |state, fingerprint: &[u8], payload: &[u8]| {
        rig.plant(whole.id, state, fingerprint, payload);
        let response = send();
        assert_eq!(response.status(), 503);
        assert_eq!(code(&response), "store-unavailable");
    };
    for len in 0..whole.payload.len() - b"made".len() {
        refusal(whole.state, &whole.fingerprint, &whole.payload[..len]);
    }
    refusal(
        whole.state,
        &whole.fingerprint,
        &[&[2], &whole.payload[1..]].concat(),
    );
    refusal(State::Pending, &whole.fingerprint, &whole.payload);
    for len in 1..whole.fingerprint.len() {
        refusal(whole.state, &whole.fingerprint[..len], &whole.payload);
    }
}
