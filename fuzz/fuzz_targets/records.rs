//! Whatever a store holds, the handler does not run again, and no stranger gets a replay.
#![no_main]

#[allow(dead_code, reason = "each fuzzer uses a part")]
#[path = "../../idempot/tests/identity/rig.rs"]
mod rig;

use idempot::integration::{Bytes, Route};
use idempot::store::{Record, packed};
use idempot::{Name, State};
use rig::{JSON, KEY, Rig, is_replay, post};

thread_local! {
    static RIG: (Rig, Route, Record) = {
        let (rig, route) = (Rig::new(), rig::route().fail_open(true).build().unwrap());
        rig.send(&route, post("/", JSON, "1"));
        let sound = rig.record(rig.id(Name::header_key(KEY))).unwrap();
        (rig, route, sound)
    };
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    RIG.with(|(rig, route, sound)| {
        let Ok(record) = packed::unpack(sound.id, Bytes::copy_from_slice(data)) else {
            return;
        };
        // A fuzzer cannot guess a digest, so `=` stands for the right one.
        let fingerprint = match &record.fingerprint[..] {
            [b'=', caller @ ..] if caller.len() <= 16 => [&sound.fingerprint, caller].concat(),
            other => other.to_vec(),
        };
        rig.plant(sound.id, record.state, &fingerprint, &record.payload);

        let response = rig.send(route, post("/", JSON, "1"));
        if is_replay(&response) {
            assert!(fingerprint.is_empty() || fingerprint == sound.fingerprint);
            assert!(record.state != State::Pending && record.payload.ends_with(response.body()));
        } else {
            assert!([409, 410, 422, 503, 504].contains(&response.status().as_u16()));
        }

        let entry = rig.idempot.entry(sound.id).unwrap();
        match rig.runtime.block_on(entry.get()) {
            Ok(snapshot) => {
                let snapshot = snapshot.unwrap();
                let value = snapshot.value::<serde_json::Value>();
                assert!(value.is_err() || snapshot.response().is_none());
                std::hint::black_box((
                    format!("{snapshot:?}"),
                    snapshot.started(),
                    snapshot.payload(),
                ));
            }
            Err(_) => assert_eq!(response.status(), 503),
        }
    });
});
