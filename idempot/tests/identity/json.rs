//! JSON is compared by value.

use std::fmt::Write as _;

use fastrand::Rng;

use crate::property::{interleaved, one_to_one, pick, several};
use crate::rig::{JSON, Rig, post, route};

/// UTF-16, which can hold a lone surrogate.
type Text = Vec<u16>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Json {
    Word(&'static str),
    Zero,
    /// A sign, digits with no zero at either end, and a power of ten.
    Number(&'static str, &'static str, i64),
    Text(Text),
    Array(Vec<Json>),
    /// Sorted by name; a name may repeat.
    Object(Vec<(Text, Json)>),
}

fn text(rng: &mut Rng) -> Text {
    const UNITS: [u16; 13] = [
        0, 10, 0x22, 0x2f, 0x31, 0x5c, 0x6e, 0x7f, 0xe9, 0x2028, 0xd83d, 0xde00, 0xfffd,
    ];
    // The leads put what follows at each edge of a sort's prefix and of a word of eight bytes.
    let lead = pick(rng, &["", "", "", "abcd", "abcdefg"]).encode_utf16();
    lead.chain(several(rng, 2, |rng| pick(rng, &UNITS)))
        .collect()
}

fn number(rng: &mut Rng) -> Json {
    const DIGITS: [&str; 7] = [
        "1",
        "11",
        "101",
        "9007199254740992",
        "9007199254740993",
        "12345678901234567891",
        "123456789012345678901",
    ];
    let power = pick(rng, &[-400, -40, -20, 0, 0, 20, 400]) + rng.i64(-3..=3);
    Json::Number(pick(rng, &["", "-"]), pick(rng, &DIGITS), power)
}

fn value(rng: &mut Rng, depth: usize) -> Json {
    match rng.u8(..if depth == 0 { 4 } else { 8 }) {
        0 => Json::Word(pick(rng, &["null", "true", "false"])),
        1 => Json::Zero,
        2 => number(rng),
        3 => Json::Text(text(rng)),
        4 | 5 => Json::Array(several(rng, 3, |rng| value(rng, depth - 1))),
        _ => {
            let mut members = several(rng, 3, |rng| (text(rng), value(rng, depth - 1)));
            members.sort_by(|a, b| a.0.cmp(&b.0));
            Json::Object(members)
        }
    }
}

fn spell_text(rng: &mut Rng, text: &Text) -> String {
    let mut out = String::from('"');
    for decoded in char::decode_utf16(text.iter().copied()) {
        let units = match (decoded, rng.bool()) {
            (Ok('\n'), true) => Err(r"\n".to_owned()),
            (Ok(short @ ('"' | '\\')), true) => Err(format!(r"\{short}")),
            (Ok('/'), true) => Err(pick(rng, &["/", r"\/"]).to_owned()),
            (Ok(plain @ ' '..), true) => Err(plain.to_string()),
            (Ok(other), _) => Ok(other.encode_utf16(&mut [0; 2]).to_vec()),
            (Err(lone), _) => Ok(vec![lone.unpaired_surrogate()]),
        };
        match units {
            Err(literal) => out.push_str(&literal),
            Ok(units) if rng.bool() => units
                .iter()
                .for_each(|unit| write!(out, r"\u{unit:04x}").unwrap()),
            Ok(units) => units
                .iter()
                .for_each(|unit| write!(out, r"\u{unit:04X}").unwrap()),
        }
    }
    out + "\""
}

fn spell_number(rng: &mut Rng, digits: &str, power: i64) -> String {
    let exponent = if rng.bool() {
        0
    } else {
        power + rng.i64(-25..=25)
    };
    let shift = power - exponent;
    let after_point = (-shift).max(0) as usize;
    let padded = format!("{digits}{}", "0".repeat(shift.max(0) as usize));
    let padded = format!("{padded:0>width$}", width = after_point + 1);
    let (whole, fraction) = padded.split_at(padded.len() - after_point);
    let fraction = fraction.to_owned() + pick(rng, &["", "", "0", "000"]);
    let point = if fraction.is_empty() { "" } else { "." };
    let exponent = match rng.u8(..3) {
        0 => format!("E{exponent:+04}"),
        1 => format!("e{exponent}"),
        _ if exponent == 0 => String::new(),
        _ => format!("e{exponent:+}"),
    };
    format!("{whole}{point}{fraction}{exponent}")
}

fn spell(rng: &mut Rng, json: &Json) -> String {
    let bare = match json {
        Json::Word(word) => (*word).to_owned(),
        Json::Zero => pick(rng, &["0", "-0", "0.0", "-0.00e-7", "0E99"]).to_owned(),
        Json::Number(sign, digits, power) => format!("{sign}{}", spell_number(rng, digits, *power)),
        Json::Text(text) => spell_text(rng, text),
        Json::Array(items) => {
            let items: Vec<_> = items.iter().map(|item| spell(rng, item)).collect();
            format!("[{}{}]", space(rng), items.join(","))
        }
        Json::Object(members) => {
            let members: Vec<_> = interleaved(rng, members)
                .into_iter()
                .map(|(name, value)| {
                    let (name, value) = (spell_text(rng, name), spell(rng, value));
                    format!("{}{name}{}:{value}", space(rng), space(rng))
                })
                .collect();
            format!("{{{}{}}}", members.join(","), space(rng))
        }
    };
    format!("{}{bare}{}", space(rng), space(rng))
}

fn space(rng: &mut Rng) -> &'static str {
    pick(rng, &["", "", " ", "\r\n\t"])
}

fn compare(cases: u64, make: impl Fn(&mut Rng) -> Json) {
    let (rig, route) = (Rig::new(), route().build().unwrap());
    one_to_one(cases, |rng| {
        let json = make(rng);
        let [first, second] = [(); 2].map(|()| {
            let body = spell(rng, &json);
            rig.canonical(&route, &body).unwrap().expect(&body)
        });
        assert_eq!(first, second, "{json:?}");
        (json, first.into())
    });
}

#[test]
fn equal_values_share_a_fingerprint_and_unequal_ones_never_do() {
    compare(5000, |rng| value(rng, 3));
}

#[test]
fn a_number_is_its_exact_value() {
    compare(4000, number);
}

#[test]
fn the_order_within_a_repeated_name_counts() {
    compare(1000, |rng| {
        let mut members = several(rng, 5, |rng| {
            (
                vec![rng.u16(97..99)],
                Json::Word(pick(rng, &["true", "null"])),
            )
        });
        members.sort_by(|a, b| a.0.cmp(&b.0));
        Json::Object(members)
    });
}

#[test]
fn text_that_is_not_json_is_compared_as_bytes() {
    let (rig, route) = (Rig::new(), route().build().unwrap());
    let texts: &[&[u8]] = &[
        b"",
        b" ",
        b"01",
        b"1.",
        b".5",
        b"+1",
        b"1e",
        b"-",
        b"NaN",
        b"[1,]",
        b"[,1]",
        b"[1 2]",
        b"{\"a\":1,}",
        b"{a:1}",
        b"{\"a\" 1}",
        b"1 2",
        b"nul",
        b"truee",
        b"'a'",
        b"\"\t\"",
        b"\"\\x\"",
        b"\"\\u12\"",
        b"\"\\u+123\"",
        b"\"\xff\"",
        b"\"a",
        b"[1]//",
        b"\x0c1",
        b"~{}",
        b"[0:1]",
    ];
    for text in texts {
        assert_eq!(
            rig.canonical(&route, text),
            Ok(None),
            "{}",
            text.escape_ascii()
        );
    }
}

#[test]
fn every_spelling_of_a_json_type_is_compared_by_value() {
    let (rig, route) = (Rig::new(), route().build().unwrap());
    let hashed = |content_type, body| rig.hashed(&route, post("/", content_type, body)).unwrap();
    let (first, second) = (
        r#"{"a":1,"b":2}"#,
        "\u{feff}{\r\n\"b\": 2.0,\r\n\"a\": 1}\r\n",
    );
    for content_type in [
        "Application/JSON",
        "application/json;charset=UTF-8",
        "application/json ; charset=\"utf8\"",
        "application/vnd.api+JSON; ext=a",
    ] {
        assert_eq!(
            hashed(JSON, first),
            hashed(content_type, second),
            "{content_type}"
        );
    }
    for content_type in [
        "",
        "text/plain",
        "application/jsonl",
        "application/json-seq",
    ] {
        assert_ne!(hashed(content_type, first), hashed(content_type, second));
    }
}
