//! Keys, scopes and credentials.

use http::{HeaderValue, Request};
use idempot::integration::Bytes;
use idempot::store::memory::MemoryStore;
use idempot::{ErrorKind, Name};

use crate::property::{one_to_one, pick, several};
use crate::rig::{JSON, KEY, Rig, code, is_replay, post, route};

type Headers<'a> = &'a [(&'static str, &'a str)];

pub fn with_headers(headers: Headers<'_>) -> Request<Bytes> {
    let mut request = post("/orders", JSON, "1");
    for (name, _) in headers {
        request.headers_mut().remove(*name);
    }
    for (name, value) in headers {
        request
            .headers_mut()
            .append(*name, HeaderValue::from_bytes(value.as_bytes()).unwrap());
    }
    request
}

#[test]
fn kinds_namespaces_scopes_and_keys_never_run_together() {
    let rig = Rig::new();
    one_to_one(4000, |rng| {
        let text = |rng: &mut _| pick(rng, &["a", "a:a", "\u{1}a"]);
        let (runner, namespace) = (rng.bool(), pick(rng, &[None, Some(""), Some("a")]));
        let (scope, key) = (several(rng, 2, text), (text(rng), several(rng, 1, |_| "")));
        let name = match (runner, &key) {
            (true, (first, rest)) if rest.is_empty() => Name::key(first),
            (true, (first, rest)) => Name::key((first, rest[0])),
            (false, (first, rest)) if rest.is_empty() => Name::expression_key(first),
            (false, (first, rest)) => Name::expression_key((first, rest[0])),
        };
        let name = match scope[..] {
            [only] => name.scope(only),
            [first, second] => name.scope((first, second)),
            _ => name,
        };
        let name = namespace.into_iter().fold(name, Name::namespace);
        (
            (runner, namespace, scope, key),
            rig.id(name).as_bytes().to_vec(),
        )
    });
}

#[test]
fn a_key_is_its_text_and_cannot_be_empty() {
    let rig = Rig::new();
    assert_eq!(rig.id(Name::key(42_u8)), rig.id(Name::key("42")));
    for name in [
        Name::key(""),
        Name::expression_key(("", "")),
        Name::header_key("\"\""),
    ] {
        assert_eq!(
            rig.idempot.entry(name).unwrap_err().kind(),
            ErrorKind::KeyInvalid
        );
    }
}

#[test]
fn the_spellings_of_a_header_key_are_one_key() {
    let (rig, route) = (Rig::new(), route().build().unwrap());
    let send = |key: &str| rig.send(&route, with_headers(&[("idempotency-key", key)]));
    assert!(!is_replay(&send(&format!(r#"{KEY}\"'"#))));
    for spelling in [
        format!(r#""{KEY}\\\"'""#),
        format!("\t\"{KEY}\\\\\\\"'\";a=1;b "),
    ] {
        assert!(is_replay(&send(&spelling)), "{spelling}");
    }
    for malformed in [
        "\"K",
        "\"K\"x",
        "\"K\", \"K\"",
        "K,K",
        "\"K\\n\"",
        "K\tK",
        "Ké",
        "\"K\" ;a",
    ] {
        assert_eq!(
            code(&send(&malformed.replace('K', KEY))),
            "key-invalid",
            "{malformed}"
        );
    }
}

fn same_caller(rig: &Rig, first: Headers<'_>, second: Headers<'_>) -> bool {
    let (route, key) = (route().build().unwrap(), idempot_test_support::new_key());
    let [first, second] = [first, second].map(|headers| {
        rig.send(
            &route,
            with_headers(&[headers, &[("idempotency-key", &key)]].concat()),
        )
    });
    assert_eq!(first.status(), 201);
    assert!(is_replay(&second) || code(&second) == "credentials-changed");
    is_replay(&second)
}

#[test]
fn a_record_is_bound_to_all_of_the_credentials_and_to_nothing_else() {
    let rig = Rig::new();
    let callers: &[Headers<'_>] = &[
        &[],
        &[("authorization", "a")],
        &[("authorization", "a"), ("authorization", "b")],
        &[("authorization", "b"), ("authorization", "a")],
        &[("authorization", "a"), ("x-api-key", "b")],
        &[("x-api-key", "a")],
        &[("cookie", "a")],
        &[("cookie", "s=1; s=2")],
        &[("cookie", "s=2; s=1")],
        &[("cookie", "s=3"), ("authorization", "")],
        &[("cookie", "s=4"), ("authorization", "")],
    ];
    for (index, first) in callers.iter().enumerate() {
        for (other, second) in callers.iter().enumerate() {
            assert_eq!(
                same_caller(&rig, first, second),
                index == other,
                "{first:?}, {second:?}"
            );
        }
    }
    assert!(same_caller(
        &rig,
        &[("cookie", "a=1; b=2")],
        &[("cookie", "b=2"), ("cookie", "a=1")]
    ));
    assert!(same_caller(
        &rig,
        callers[1],
        &[("authorization", "a"), ("cookie", "theme=dark")]
    ));
}

#[test]
fn only_the_named_cookies_count() {
    let rig = Rig::with(MemoryStore::new(), |builder| {
        builder.credential_cookies("s")
    });
    assert!(same_caller(
        &rig,
        &[("cookie", "s=1; ss=1")],
        &[("cookie", "ss=2; s=1")]
    ));
    assert!(!same_caller(
        &rig,
        &[("cookie", "s=1")],
        &[("cookie", "s=2")]
    ));
    assert!(!same_caller(
        &rig,
        &[("x-api-key", "shared"), ("cookie", "s=1")],
        &[("x-api-key", "shared"), ("cookie", "s=2")]
    ));
}
