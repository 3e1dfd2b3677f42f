//! Keys that are derived from `Serialize` values.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use fastrand::Rng;
use idempot::{ErrorKind, Name};
use serde::ser::Error as _;
use serde::{Serialize, Serializer};
use serde_json::json;

use crate::property::{one_to_one, pick, several};
use crate::rig::Witness;

fn key(payload: &impl Serialize) -> String {
    Name::payload(payload).derived_key().unwrap()
}

pub fn canonical(name: Name) -> String {
    let witness = Witness::default();
    name.hasher(witness.clone()).derived_key().unwrap();
    String::from_utf8(witness.take().unwrap()).unwrap()
}

fn refusal(payload: &impl Serialize) -> String {
    let error = Name::payload(payload).derived_key().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BodyInvalid);
    format!("{error:?}")
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
enum Tagged {
    One,
    Other,
    Newtype(Any),
    Twin(Any),
    Tuple(Any, Any),
    Struct { a: Any },
}

/// Each variant shows as its content alone, so only the encoding keeps them apart.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(untagged)]
enum Any {
    Bool(bool),
    Unsigned(u128),
    Negative(i128),
    Text(&'static str),
    Absent(Option<Option<Option<()>>>),
    List(Vec<Any>),
    Map(#[serde(serialize_with = "in_any_order")] BTreeMap<Any, Any>),
    Enum(Box<Tagged>),
}

fn in_any_order<S: Serializer>(map: &BTreeMap<Any, Any>, serializer: S) -> Result<S::Ok, S::Error> {
    HashMap::<_, _>::from_iter(map).serialize(serializer)
}

fn any(rng: &mut Rng, depth: usize) -> Any {
    let inner = |rng: &mut Rng| any(rng, depth - 1);
    match rng.u8(..if depth == 0 { 5 } else { 9 }) {
        0 => Any::Bool(rng.bool()),
        1 => Any::Unsigned(pick(
            rng,
            &[0, 5, 10_u128.pow(30), u128::MAX - 1, u128::MAX],
        )),
        2 => Any::Negative(pick(rng, &[-5, i128::MIN, i128::MIN + 1])),
        3 => Any::Text(pick(
            rng,
            &[
                "", "5", "null", "true", "[]", r"\udc00", r"\udc005", "\u{fffd}",
            ],
        )),
        4 => Any::Absent(pick(
            rng,
            &[None, Some(None), Some(Some(None)), Some(Some(Some(())))],
        )),
        5 => Any::List(several(rng, 2, inner)),
        6 | 7 => Any::Map(BTreeMap::from_iter(several(rng, 3, |rng| {
            (inner(rng), inner(rng))
        }))),
        _ => Any::Enum(Box::new(match rng.u8(..6) {
            0 => Tagged::One,
            1 => Tagged::Other,
            2 => Tagged::Newtype(inner(rng)),
            3 => Tagged::Twin(inner(rng)),
            4 => Tagged::Tuple(inner(rng), inner(rng)),
            _ => Tagged::Struct { a: inner(rng) },
        })),
    }
}

#[test]
fn equal_payloads_share_a_key_and_unequal_ones_never_do() {
    one_to_one(12_000, |rng| {
        let payload = any(rng, 3);
        let derived = key(&payload);
        assert_eq!(derived, key(&payload), "{payload:?} in another order");
        (payload, derived.into())
    });
}

#[test]
fn every_float_has_a_key_of_its_own_and_the_digits_of_serde_json() {
    let mut rng = Rng::with_seed(1);
    let ties = (1..60).map(|power| 0.5_f64.powi(power));
    let random = std::iter::repeat_with(|| f64::from_bits(rng.u64(..))).take(3000);
    for float in ties.chain(random).filter(|float| float.is_normal()) {
        let text = canonical(Name::payload(&float));
        assert_eq!(text.parse(), Ok(float));
        let digits = |text: &str| {
            let mantissa = text.split('e').next().unwrap().replace(['-', '.'], "");
            mantissa.trim_matches('0').to_owned()
        };
        assert_eq!(digits(&text), digits(&json!(float).to_string()));
    }
}

#[test]
fn a_struct_is_the_map_of_its_fields_and_paths_read_as_in_json() {
    #[derive(Serialize)]
    struct Order {
        item: &'static str,
        meta: Option<Meta>,
    }
    #[derive(Serialize)]
    struct Meta {
        ts: f32,
    }
    let order = Order {
        item: "book",
        meta: Some(Meta { ts: 0.1 }),
    };
    assert_eq!(
        key(&order),
        key(&json!({"meta": {"ts": 0.1}, "item": "book"}))
    );
    let name = || Name::payload(&order);
    assert_eq!(
        canonical(name().exclude("meta.ts")),
        r#"{"item":"book","meta":{}}"#
    );
    assert_eq!(canonical(name().include("item")), r#"~{"item":"book"}"#);
    assert_eq!(name().include("absent").derived_key().unwrap(), key(&order));
}

#[test]
fn nan_and_infinities_are_errors_wherever_they_are() {
    for float in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        assert!(refusal(&[Some(float)]).contains("NaN or an infinity"));
        assert!(refusal(&BTreeMap::from([(1, float as f32)])).contains("NaN or an infinity"));
    }
}

#[test]
fn a_payload_that_fails_is_an_error_that_names_the_cause() {
    #[derive(PartialEq, Eq, Hash)]
    struct Failing;
    impl Serialize for Failing {
        fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            Err(S::Error::custom("the lock is poisoned"))
        }
    }
    assert!(refusal(&[Failing]).contains("the lock is poisoned"));
    assert!(refusal(&HashMap::from([(Failing, 1)])).contains("the lock is poisoned"));

    let unprintable = fmt::from_fn(|_| Err(fmt::Error));
    assert!(refusal(&format_args!("{unprintable}")).contains("fails to serialize"));
}

#[test]
fn nesting_is_limited_and_a_cycle_does_not_overflow_the_stack() {
    let nested = |levels| (0..levels).fold(Any::Bool(true), |inner, _| Any::List(vec![inner]));
    assert_ne!(key(&nested(256)), key(&nested(255)));
    assert!(refusal(&nested(257)).contains("256 levels"));

    enum Endless {
        Options,
        Lists,
        Keys,
    }
    impl Serialize for Endless {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            match self {
                Self::Options => serializer.serialize_some(self),
                Self::Lists => serializer.collect_seq([self]),
                Self::Keys => serializer.collect_map([(self, 1)]),
            }
        }
    }
    for endless in [Endless::Options, Endless::Lists, Endless::Keys] {
        assert!(refusal(&endless).contains("256 levels"));
    }
}

#[test]
fn keys_within_keys_stay_short() {
    let wrap = |inner| Any::Map(BTreeMap::from([(inner, Any::Bool(true))]));
    let texts: HashSet<_> = [true, false]
        .map(|core| (0..16).fold(Any::Bool(core), |inner, _| wrap(inner)))
        .map(|payload| canonical(Name::payload(&payload)))
        .into();
    assert_eq!(texts.len(), 2);
    assert!(texts.iter().all(|text| text.len() < 100));
}
