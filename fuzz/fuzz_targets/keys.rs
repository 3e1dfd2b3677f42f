//! A header's key is what a plain reading of RFC 9651 says, and its refusal is well-formed.
#![no_main]

#[allow(dead_code, reason = "each fuzzer uses a part")]
#[path = "../../idempot/tests/identity/rig.rs"]
mod rig;

use http::HeaderValue;
use idempot::Name;
use idempot::integration::Route;
use rig::{JSON, Rig, code, is_replay, post};

thread_local! {
    static RIG: (Rig, Route) =
        (Rig::new(), rig::route().key_length(1..=40).global_scope().build().unwrap());
}

/// The key, and whether parameters follow it, which this reading does not judge.
fn read(value: &[u8]) -> Option<(String, bool)> {
    let text = str::from_utf8(value.trim_ascii()).ok()?;
    if !text.chars().all(|c| matches!(c, ' '..='~')) {
        return None;
    }
    let Some(quoted) = text.strip_prefix('"') else {
        return (!text.contains(',')).then(|| (text.to_owned(), false));
    };
    let (mut key, mut rest) = (String::new(), quoted.chars());
    loop {
        key.push(match rest.next()? {
            '"' => break,
            '\\' => rest.next().filter(|c| matches!(c, '"' | '\\'))?,
            plain => plain,
        });
    }
    match rest.next() {
        None => Some((key, false)),
        Some(';') => Some((key, true)),
        Some(_) => None,
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(value) = HeaderValue::from_bytes(data) else {
        return;
    };
    RIG.with(|(rig, route)| {
        let send = |key: HeaderValue| {
            let mut request = post("/", JSON, "1");
            request.headers_mut().insert("idempotency-key", key);
            rig.send(route, request)
        };
        let response = send(value);
        let expected = read(data).filter(|(key, _)| (1..=40).contains(&key.len()));
        if response.status() != 201 {
            assert_eq!(code(&response), "key-invalid");
            assert!(expected.is_none_or(|(_, parameters)| parameters));
            return;
        }
        assert!(!is_replay(&response));
        let (key, _) = expected.unwrap();
        let quoted = format!("\"{}\"", key.replace('\\', r"\\").replace('"', "\\\""));
        assert!(is_replay(&send(quoted.parse().unwrap())));
        let entry = rig.idempot.entry(Name::header_key(quoted)).unwrap();
        assert!(rig.runtime.block_on(entry.forget()).unwrap());
    });
});
