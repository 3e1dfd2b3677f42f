//! An option's text is read or refused, and a path selects what `serde_json_path` says.
#![no_main]

#[path = "../../idempot/tests/identity/reference.rs"]
mod reference;
#[allow(dead_code, reason = "each fuzzer uses a part")]
#[path = "../../idempot/tests/identity/rig.rs"]
mod rig;

use idempot_options::Path;
use rig::{Rig, route};
use serde_json::{Value, json};

thread_local! {
    static RIG: (Rig, Value) = (
        Rig::new(),
        json!({"a": {"a": [1, {"b": "a"}], "b": null, "": 2}, "b": [[3], true], "0": 4, "a b": 5, "'": 6, "\"": 7, "*": 8, "é": 9}),
    );
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let timed = route()
        .ttl(text)
        .lease(text)
        .timeout(text)
        .wait(text)
        .build();
    let lease = idempot_options::duration(text).and_then(idempot_options::lease);
    assert_eq!(timed.is_ok(), lease.is_ok());
    assert!(route().max_body(text).build().is_err() || idempot_options::size(text).is_ok());
    assert_eq!(
        route().methods(text).build().is_ok(),
        idempot_options::method(text).is_ok()
    );
    assert_eq!(
        route().header(text).build().is_ok(),
        idempot_options::header_name(text).is_ok()
    );

    let Ok(path) = Path::parse(text) else {
        return;
    };
    assert_eq!(Path::parse(&path.text).unwrap().steps, path.steps);
    RIG.with(|(rig, document)| {
        for (exclude, include) in [(&[text][..], &[][..]), (&[], &[text])] {
            let route = route().exclude(exclude).include(include).build().unwrap();
            match rig.canonical(&route, document.to_string()) {
                Ok(text) => assert_eq!(
                    text.unwrap(),
                    reference::filtered(document, exclude, include)
                ),
                Err(_) => assert!(path.shape.descents + path.shape.scans > 1),
            }
        }
    });
});
