use std::time::{Duration, Instant};

use idempot_test_support::{Call, Opened, Reply, eventually, new_key};
use idempot_tests::rig::{App, Node};

use crate::leases::{LEASE, first_past_409, lapse};
use crate::site::{Site, assert_replays};

/// Of three events, each with an id, two lines of data and an empty one.
const LINES: usize = 3 * 4;
const SHAPE: &str = "count=6&hold_at=4&gap_ms=60&crlf=1&rows=2&split=9";

on_every_store! {
    /// These mostly wait, so they do it together.
    async fn a_stream_is_one_run_for_two_servers(site) {
        tokio::join!(
            it_is_followed_resumed_and_replayed(site),
            it_breaks_with_its_owner_and_runs_anew(site),
            without_takeover_it_breaks_and_stays_refused(site),
        );
    }
}

async fn start(site: &Site) -> (App, Node, Node) {
    let app = site.app().with("LEASE", format!("{LEASE:?}"));
    let owner = site.first(&app).await;
    let app = app.with("RELEASED", "1");
    let other = site.second(&app).await;
    (app, owner, other)
}

fn resume(call: &Call, id: &str) -> Call {
    call.clone().header("last-event-id", id)
}

/// A slow store may not have the stream's head yet.
async fn follow(call: &Call) -> Opened {
    let mut opened = None;
    eventually("it can be followed", async || {
        opened.insert(call.open().await).so_far().status != 409
    })
    .await;
    opened.unwrap()
}

fn after_event_3(whole: &Reply) -> Reply {
    Reply {
        body: whole.body.slice(whole.text().find("id: 4").unwrap()..),
        ..whole.clone()
    }
}

async fn it_is_followed_resumed_and_replayed(site: &Site) {
    let ((app, mut owner, other), key) = (start(site).await, new_key());
    let call = owner.post(&format!("/stream?{SHAPE}"), &key);
    let seen = call.open().await.until_lines(LINES).await.ran(200);

    let retry = call.to(other.address());
    let mut following = follow(&retry).await;
    assert_replays(&following.until_lines(LINES).await, &seen);
    let resumed = resume(&retry, "3").open().await;
    resume(&retry, "9")
        .send()
        .await
        .refused(410, "not-resumable");

    // These end in ways that leave a marker, or free the key.
    let ending = |target| owner.post(target, &new_key());
    let (broken, large) = (
        ending("/stream?hold_at=2&break_at=3"),
        ending("/stream/small?hold_at=2&count=99"),
    );
    let firsts = [broken.open().await, large.open().await];
    let [broken, large] = [broken, large].map(|call| call.to(other.address()));
    let followers = [follow(&broken).await, follow(&large).await];
    let empty = ending("/stream?break_at=1");
    empty.open().await.breaks().await;
    empty
        .to(other.address())
        .open()
        .await
        .breaks()
        .await
        .ran(200);

    tokio::time::sleep(LEASE + site.grace()).await;
    owner.release();
    let whole = following.finish().await;
    assert!(whole.body.starts_with(&seen.body) && whole.text().matches("id: ").count() == 6);
    for rest in [resumed.finish().await, resume(&retry, "3").send().await] {
        assert_replays(&rest, &after_event_3(&whole));
    }
    assert_replays(&retry.send().await, &whole);
    assert_eq!(app.runs(&key, "/stream"), 1);

    let [first_of_broken, first_of_large] = firsts;
    first_of_broken.breaks().await;
    assert!(first_of_large.finish().await.text().contains("id: 99\n"));
    for (follower, retry) in followers.into_iter().zip([broken, large]) {
        follower.breaks().await;
        retry.send().await.refused(410, "not-replayable");
    }
}

async fn it_breaks_with_its_owner_and_runs_anew(site: &Site) {
    let ((app, mut owner, other), key) = (start(site).await, new_key());
    let sent = Instant::now();
    let call = owner.post(&format!("/stream?{SHAPE}"), &key);
    let (first, retry) = (call.open().await, call.to(other.address()));
    let mut following = follow(&retry).await;
    let seen = following.until_lines(LINES).await;
    let resumed = resume(&retry, "3").open().await;

    owner.process.kill();
    let lapse = lapse(site);
    first.breaks().await;
    assert_eq!(following.breaks().await.body, seen.body);
    assert!(resumed.breaks().await.body.is_empty());
    resume(&retry, "3")
        .send()
        .await
        .refused(410, "not-resumable");

    let second = first_past_409(&retry, lapse).await.ran(200);
    assert!(sent.elapsed() >= LEASE && !second.body.starts_with(&seen.body));
    assert_replays(&retry.send().await, &second);
    resume(&retry, "3")
        .send()
        .await
        .refused(410, "not-resumable");
    assert_eq!(app.runs(&key, "/stream"), 2);
}

async fn without_takeover_it_breaks_and_stays_refused(site: &Site) {
    let ((app, mut owner, other), key) = (start(site).await, new_key());
    let call = owner.post(&format!("/stream/once?{SHAPE}"), &key);
    let (_first, retry) = (call.open().await, call.to(other.address()));
    let mut following = follow(&retry).await;
    following.until_lines(LINES).await;
    let outlasting = tokio::time::timeout(
        LEASE + Duration::from_secs(1),
        following.until_lines(LINES + 1),
    );
    assert!(
        outlasting.await.is_err(),
        "a quiet stream is not a dead one"
    );

    owner.process.kill();
    following.breaks().await;
    retry.send().await.refused(409, "in-flight");
    assert_eq!(app.runs(&key, "/stream/once"), 1);
}
