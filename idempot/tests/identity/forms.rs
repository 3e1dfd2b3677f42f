//! Queries, forms and multipart bodies.

use fastrand::Rng;
use http::Request;
use idempot::integration::{Bytes, Call, FormField};

use crate::property::{interleaved, one_to_one, pick, several};
use crate::rig::{JSON, Rig, post, route};

pub const FORM: &str = "application/x-www-form-urlencoded";
pub const MULTIPART: &str = "multipart/form-data; boundary=b";

type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

fn pairs(rng: &mut Rng) -> Pairs {
    let bytes = |rng: &mut Rng, most| several(rng, most, |rng| pick(rng, b"aa +&=%\x01\xe9\xff"));
    let mut pairs = several(rng, 3, |rng| (bytes(rng, 1), bytes(rng, 2)));
    pairs.sort_by(|a, b| a.0.cmp(&b.0));
    pairs
}

fn urlencode(rng: &mut Rng, pairs: &Pairs) -> String {
    let encode = |rng: &mut Rng, bytes: &[u8]| -> String {
        let spell = |byte: &u8| match (byte, rng.u8(..3)) {
            (b'a', 0) => "a".to_owned(),
            (b' ', 0) => "+".to_owned(),
            (_, 1) => format!("%{byte:02x}"),
            _ => format!("%{byte:02X}"),
        };
        bytes.iter().map(spell).collect()
    };
    let mut text = String::new();
    for (name, value) in interleaved(rng, pairs) {
        let bare = value.is_empty() && !name.is_empty() && rng.bool();
        text += &encode(rng, name);
        text += if bare { "" } else { "=" };
        text += &encode(rng, value);
        text += pick(rng, &["&", "&&"]);
    }
    text
}

#[test]
fn a_query_is_its_fields() {
    let (rig, route) = (Rig::new(), route().build().unwrap());
    one_to_one(4000, |rng| {
        let pairs = pairs(rng);
        let [first, second] = [(); 2].map(|()| {
            let uri = format!("/?{}", urlencode(rng, &pairs));
            rig.hashed(&route, post(&uri, JSON, "1")).unwrap()
        });
        assert_eq!(first, second, "{pairs:?}");
        (pairs, first)
    });
}

#[test]
fn a_form_is_its_fields_and_stays_apart_from_the_query() {
    let (rig, route) = (Rig::new(), route().build().unwrap());
    one_to_one(4000, |rng| {
        let (query, form) = (pairs(rng), pairs(rng));
        let (query, form) = if rng.bool() {
            (query, vec![])
        } else {
            (vec![], form)
        };
        let uri = format!("/?{}", urlencode(rng, &query));
        let request = post(&uri, FORM, urlencode(rng, &form) + "&");
        ((query, form), rig.hashed(&route, request).unwrap())
    });
}

#[test]
fn a_multipart_body_is_its_parts_whoever_parses_it() {
    let (rig, route) = (Rig::new(), route().build().unwrap());
    one_to_one(3000, |rng| {
        let mut parts = several(rng, 3, |rng| {
            let file_name = pick(rng, &[None, None, Some(""), Some("a"), Some("é.txt")]);
            let media_type = pick(rng, &[None, None, Some("a/b")]);
            let content = pick(rng, &["", "a", "\r\n", "\r\n--"]);
            (pick(rng, &["a", "b"]), (file_name, media_type, content))
        });
        parts.sort_by_key(|part| part.0);

        let boundary = format!("x{}", rng.u64(..));
        let mut body = pick(rng, &["", "\r\n", "preamble\r\n"]).to_owned();
        for (name, (file_name, media_type, content)) in interleaved(rng, &parts) {
            let quote = pick(rng, &["\"", ""]);
            body += &format!("--{boundary}\r\n");
            body += &media_type.map_or(String::new(), |text| format!("content-type: {text}\r\n"));
            if rng.bool() {
                body += &format!("Content-Length: {}\r\n", content.len());
            }
            body += &format!("Content-Disposition: form-data; name={quote}{name}{quote}");
            body += &file_name.map_or(String::new(), |text| format!("; filename=\"{text}\""));
            body += &format!("\r\n\r\n{content}\r\n");
        }
        body += &format!("--{boundary}--{}", pick(rng, &["", "\r\n"]));
        let quote = pick(rng, &["\"", ""]);
        let content_type = format!("Multipart/Form-Data; boundary={quote}{boundary}{quote}");
        let hashed = rig.hashed(&route, post("/", &content_type, &body)).unwrap();

        let parsed = parts
            .iter()
            .map(|(name, (file_name, media_type, content))| {
                let [file_name, media_type] =
                    [file_name, media_type].map(|text| text.map(str::as_bytes));
                FormField::new(name.as_bytes(), file_name, media_type, content.as_bytes())
            });
        let mut call: Call = rig.call(&route, post("/", "", ""));
        call.set_form(parsed.collect(), 0);
        assert_eq!(rig.hashed_call(call).unwrap(), hashed, "{body}");
        (parts, hashed)
    });
}

fn one_part(boundary: &str, disposition: &[u8]) -> Request<Bytes> {
    let open = format!("--{boundary}\r\nContent-Disposition: form-data; ");
    let close = format!("\r\n\r\nYQ==\r\n--{boundary}--\r\n");
    let content_type = format!("multipart/form-data; boundary={boundary}");
    post(
        "/",
        &content_type,
        [open.as_bytes(), disposition, close.as_bytes()].concat(),
    )
}

#[test]
fn all_that_the_headers_of_a_part_say_counts() {
    let (rig, route) = (Rig::new(), route().build().unwrap());
    let dispositions: &[&[u8]] = &[
        b"name=f",
        b"name=f\r\nContent-Transfer-Encoding: base64",
        b"name=f; FILENAME=a",
        b"name=f; FILENAME=b",
        b"name=f; filename=a b",
        b"name=f; filename=a c",
        b"name=f; filename=\"\xe9\"",
        b"name=f; filename=\"\xe8\"",
        b"name=f; filename=a; filename*=utf-8''b",
        b"name=f; filename=a; filename*=utf-8''c",
        b"name=\"the filename\"; filename=a",
        b"name=\"the filename\"; filename=b",
    ];
    let mut seen = std::collections::HashSet::new();
    for disposition in dispositions {
        let [first, second] =
            ["x", "y"].map(|boundary| rig.hashed(&route, one_part(boundary, disposition)));
        assert_eq!(first, second, "{}", disposition.escape_ascii());
        assert!(
            seen.insert(first.unwrap()),
            "{}",
            disposition.escape_ascii()
        );
    }
}

#[test]
fn a_malformed_multipart_body_is_compared_as_bytes() {
    let (rig, route) = (Rig::new(), route().build().unwrap());
    let part = "--b\r\nContent-Disposition: form-data; name=a\r\n\r\n1";
    for body in [
        part,
        &format!("{part}\r\n--b"),
        "--b\r\nA: b\r\n\r\n1\r\n--b--",
        "1",
    ] {
        let hashed = rig.hashed(&route, post("/", MULTIPART, body)).unwrap();
        assert!(
            hashed.ends_with(&[&[1], body.as_bytes()].concat()),
            "{body}"
        );
    }
}

#[test]
fn top_level_names_apply_to_forms_and_not_to_the_query() {
    let rig = Rig::new();
    let alike = |exclude: &[&str], include: &[&str], requests: [(&str, &str); 2]| {
        let route = route().exclude(exclude).include(include).build().unwrap();
        let [first, second] =
            requests.map(|(uri, body)| rig.hashed(&route, post(uri, FORM, body)).unwrap());
        first == second
    };
    let other_ts = [("/", "n=1&ts=1"), ("/", "%74s=2&n=1&ts=3")];
    for path in ["ts", "$..ts", "$['ts','why?']"] {
        assert!(alike(&[path], &[], other_ts), "{path}");
    }
    for path in ["n", "ts.a", "$[0]", "$[?@ == null]"] {
        assert!(!alike(&[path], &[], other_ts), "{path}");
    }
    assert!(alike(&[], &["n"], other_ts));
    assert!(!alike(&[], &["absent"], other_ts));
    assert!(!alike(&["n"], &["n"], other_ts));
    assert!(!alike(&["ts"], &[], [("/?ts=1", "n=1"), ("/?ts=2", "n=1")]));
}
