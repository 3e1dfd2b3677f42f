//! A Redis that freezes, and fingerprints that take seconds.

use std::time::Duration;

use idempot_test_support::new_key;
use tokio::time::sleep;

use super::{Sent, Size, answers, assert_all_kept, blip, hold};
use crate::rig::{App, Redis};

const MEBIBYTE: u64 = 1 << 20;

pub async fn redis_blip(size: Size, app: impl Fn(&str) -> App) {
    let mut redis = Redis::start(&[]).await;
    blip(size, &app(&redis.url()), async {
        redis.process.freeze();
        sleep(Duration::from_secs(3)).await;
        redis.process.thaw();
    })
    .await;
}

/// Retries on a second server get a 503 during a freeze, and their claims land when it ends.
pub async fn refused_rivals(size: Size, app: impl Fn(&str) -> App) {
    let lease = Duration::from_secs(size.pick(4, 2));
    let mut redis = Redis::start(&["--user", "second", "on", ">second", "~*", "+@all"]).await;
    let app = app(&redis.url()).with("LEASE", format!("{lease:?}"));
    let mut owner = app.start(0).await;
    let as_second = redis.url().replace("://", "://second:second@");
    let app = app.with("STORE", as_second).with("RELEASED", "1");
    let second = app.start(1).await;
    let held = hold(&app, &owner, "", 8).await;

    // Its releases are scripts. Refusing those for a while settles the race against the owner.
    let scripts = async |redis: &Redis, rule| {
        let () = redis
            .ask(&["ACL", "SETUSER", "second", rule])
            .await
            .unwrap();
    };
    scripts(&redis, "-@scripting").await;
    redis.process.freeze();
    sleep(lease).await;
    let retry = |first: &Sent| Sent::new(first.call.clone().to(second.address()));
    for (.., reply) in answers(held.iter().map(retry).collect()).await {
        reply.refused(503, "store-unavailable");
    }
    // So that the refused claims land before the owner can claim again.
    owner.process.freeze();
    redis.process.thaw();
    redis.wait_until_serving().await;
    owner.process.thaw();
    owner.release();
    let answered = answers(held).await;
    scripts(&redis, "+@scripting").await;

    assert!(owner.process.terminate().await.success(), "{}", owner.log());
    println!("  {} owners met a rival", owner.events("lease_lost"));
    assert_eq!(owner.events("lease_lost"), 8);
    assert_all_kept(&app, &second, &answered).await;
}

/// Forty responses of 1 MB end while the store is frozen.
pub async fn large_responses(size: Size, app: impl Fn(&str) -> App) {
    let mut redis = Redis::start(&[]).await;
    let app = app(&redis.url()).with("LEASE", "1m");
    let mut node = app.start(0).await;
    let held = hold(&app, &node, "&size=1000000", 40).await;
    let before = node.process.memory("VmRSS");
    redis.process.freeze();
    node.release();
    let frozen = sleep(Duration::from_secs(size.pick(20, 5)));
    let (answered, ()) = tokio::join!(answers(held), frozen);
    let grown = node.process.memory("VmHWM").saturating_sub(before);
    redis.process.thaw();

    println!("  the server grew by {} MiB at most", grown / MEBIBYTE);
    assert!(grown <= 64 * MEBIBYTE);
    assert!(node.process.terminate().await.success(), "{}", node.log());
    // It reads all 40 MB at once, which a busy machine may not manage in the default time.
    let app = app.with("STORE_TIMEOUT", size.pick("", "5s"));
    assert_all_kept(&app, &app.start(0).await, &answered).await;
}

/// Six forms of 4 MiB, while other callers' handlers run and are retried on a second server.
pub async fn large_forms(_: Size, app: impl Fn(&str) -> App) {
    let redis = Redis::start(&[]).await;
    let app = app(&redis.url()).with("LEASE", "5s");
    let mut node = app.start(0).await;
    let app = app.with("RELEASED", "1");
    let second = app.start(1).await;
    let held = hold(&app, &node, "", 8).await;

    let fields = (0..).flat_map(|_| format!("{:x}&", fastrand::u16(..)).into_bytes());
    let form: Vec<_> = fields.take(4 << 20).collect();
    let send = |_| Sent::new(node.post("/orders", &new_key()).form(&form));
    let forms: Vec<_> = (0..6).map(send).collect();
    while !forms.iter().all(|form| form.reply.is_finished()) {
        for first in &held {
            let retry = first.call.clone().to(second.address());
            retry.send().await.refused(409, "in-flight");
        }
        sleep(Duration::from_millis(200)).await;
    }
    println!("  the forms took {:.1?}", forms[0].at.elapsed());
    node.release();
    assert!(
        answers(forms)
            .await
            .iter()
            .all(|(.., reply)| reply.status == 201)
    );
    assert_all_kept(&app, &second, &answers(held).await).await;
    assert_eq!(node.events("lease_lost"), 0);
}
