//! Canonical JSON against `serde_json`, and its paths against `serde_json_path`.
#![no_main]

#[path = "../../idempot/tests/identity/reference.rs"]
mod reference;
#[allow(dead_code, reason = "each fuzzer uses a part")]
#[path = "../../idempot/tests/identity/rig.rs"]
mod rig;

use idempot::integration::Route;
use rig::Rig;
use serde::de::IgnoredAny;
use serde_json::Value;

/// `exclude`, then `include`.
const FILTERS: [[&[&str]; 2]; 8] = [
    [&["a.b", "$..c"], &[]],
    [&["$[0]", "$.*[1]"], &[]],
    [&[], &["$..a..b"]],
    [&["$..b"], &["$..a", "$[*][0]"]],
    [&["$..[-1]"], &[]],
    [&["$..[?@.a == 1]"], &["$..['a','b']"]],
    [&["$[?@ == null || @ == $.a]"], &[]],
    [&["a"], &["$..[1:]", "$..[?length(@) > 1]"]],
];

thread_local! {
    static RIG: (Rig, Route, [Route; FILTERS.len()]) = (
        Rig::new(),
        rig::route().build().unwrap(),
        FILTERS.map(|[exclude, include]| rig::route().exclude(exclude).include(include).build().unwrap()),
    );
}

/// Whether the text may hold an exponent past 64 bits, which is compared as bytes.
fn has_long_exponent(text: &str) -> bool {
    text.split(['e', 'E']).skip(1).any(|rest| {
        let digits = rest.trim_start_matches(['+', '-']).bytes();
        digits.take_while(u8::is_ascii_digit).count() > 18
    })
}

fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => match (a.as_i128(), b.as_i128()) {
            (Some(a), Some(b)) => a == b,
            _ => a.as_f64() == b.as_f64(),
        },
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| same(a, b))
        }
        _ => a == b,
    }
}

fn check(rig: &Rig, plain: &Route, filtering: &[Route], data: &[u8]) {
    let text = str::from_utf8(data).map(|text| text.strip_prefix('\u{feff}').unwrap_or(text));
    let is_json = text.is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
    let canonical = match rig.canonical(plain, data) {
        Ok(Some(canonical)) => canonical,
        Ok(None) => return assert!(!is_json || text.is_ok_and(has_long_exponent)),
        Err(code) => {
            assert_eq!(code, "body-invalid");
            return assert!(data.iter().filter(|byte| b"[{".contains(byte)).count() > 256);
        }
    };
    assert!(is_json);
    match rig.canonical(plain, &canonical).unwrap() {
        Some(again) => assert_eq!(again, canonical),
        None => assert!(has_long_exponent(&canonical)),
    }

    let chosen = data.len() % FILTERS.len();
    let (route, [exclude, include]) = (&filtering[chosen], FILTERS[chosen]);
    let filtered = rig.canonical(route, data).unwrap().unwrap();
    if let Some(again) = rig.canonical(route, &canonical).unwrap() {
        assert_eq!(again, filtered);
    }

    // It cannot read lone surrogates, numbers past `f64` or more than 128 levels.
    let Ok(value) = serde_json::from_str::<Value>(text.unwrap()) else {
        return;
    };
    assert!(same(&value, &serde_json::from_str(&canonical).unwrap()));
    // The reference can speak only where it spells the whole document as we do.
    if reference::filtered(&value, &[], &[]) == canonical {
        let value = serde_json::from_str(&canonical).unwrap();
        assert_eq!(filtered, reference::filtered(&value, exclude, include));
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    RIG.with(|(rig, plain, filtering)| check(rig, plain, filtering, data));
});
