//! `exclude` and `include`.

use fastrand::Rng;
use idempot_options::Path;
use serde_json::Value;

use crate::property::{pick, several};
use crate::reference::filtered;
use crate::rig::{Rig, route};

const SIMPLE: [&str; 15] = [
    ".a", ".a", ".b", "..a", "..b", ".*", "[*]", "..*", "[0]", "[1]", "..[0]", "['0']", "['a\"']",
    "[\"é\"]", "..['']",
];
const RICH: [&str; 9] = [
    "[-1]",
    "[1:]",
    "[::2]",
    "['a','b']",
    "..[0,'a']",
    "[?@.a]",
    "..[?@ > 1]",
    "[?@ == $.b]",
    "[\"a\\\"\"]",
];

fn document(rng: &mut Rng, depth: usize) -> Value {
    const NAMES: [&str; 8] = ["a", "a", "b", "b", "0", "a\"", "é", ""];
    match rng.u8(if depth == 0 {
        0..1
    } else {
        u8::from(depth > 2)..4
    }) {
        0 => rng.u8(..4).into(),
        1 => several(rng, 3, |rng| document(rng, depth - 1)).into(),
        _ => Value::from_iter(several(rng, 4, |rng| {
            (pick(rng, &NAMES), document(rng, depth - 1))
        })),
    }
}

fn agree_with_the_library(segments: &[&str], check: impl Fn(&str)) {
    let rig = Rig::new();
    let (mut narrowed, mut pruned) = (0, 0);
    for seed in 0..2500 {
        let rng = &mut Rng::with_seed(seed);
        let document = document(rng, 4);
        let [exclude, include] = [(); 2].map(|()| {
            several(rng, 2, |rng| {
                let first = pick(rng, segments);
                format!(
                    "${first}{}",
                    several(rng, 2, |rng| pick(rng, segments)).concat()
                )
            })
        });
        let [exclude, include] =
            [&exclude, &include].map(|paths| Vec::from_iter(paths.iter().map(|path| &**path)));
        exclude.iter().chain(&include).for_each(|path| check(path));

        let expected = filtered(&document, &exclude, &include);
        narrowed += usize::from(expected.starts_with('~'));
        pruned += usize::from(filtered(&document, &[], &include) != expected);
        assert_eq!(
            canonical(&rig, &exclude, &include, &document.to_string()),
            expected,
            "seed {seed}: {document} without {exclude:?}, only {include:?}"
        );
    }
    assert!(narrowed > 200 && pruned > 200, "{narrowed} and {pruned}");
}

fn canonical(rig: &Rig, exclude: &[&str], include: &[&str], body: &str) -> String {
    let route = route().exclude(exclude).include(include).build().unwrap();
    rig.canonical(&route, body).unwrap().unwrap()
}

#[test]
fn simple_paths_select_what_the_library_selects() {
    agree_with_the_library(&SIMPLE, |path| {
        assert!(Path::parse(path).unwrap().steps.is_some(), "{path}");
    });
}

#[test]
fn richer_paths_mix_with_simple_ones() {
    agree_with_the_library(&[&SIMPLE[..], &RICH].concat(), |_| ());
}

#[test]
fn an_include_that_matches_only_excluded_values_leaves_the_rest_to_compare() {
    let body = r#"{"amount":5,"meta":{"id":1}}"#;
    assert_eq!(
        canonical(&Rig::new(), &["meta"], &["$..id"], body),
        r#"{"amount":5}"#
    );
}

#[test]
fn a_path_finds_a_name_however_it_is_escaped_and_each_time_it_repeats() {
    let body = r#"{"ts":1,"n":2,"\u0074s":3}"#;
    assert_eq!(canonical(&Rig::new(), &["ts"], &[], body), r#"{"n":2}"#);
}

#[test]
fn a_filter_cannot_judge_repeated_names_so_everything_counts() {
    let body = r#"[{"kind":"charge","kind":"trace"}]"#;
    assert_eq!(
        canonical(&Rig::new(), &["$[?@.kind == 'trace']"], &[], body),
        body
    );
}

#[test]
fn a_filter_sees_a_huge_number_as_a_number() {
    let rig = Rig::new();
    assert_eq!(
        canonical(&rig, &["$[?@ == null]"], &[], "[1e999,null]"),
        "[1e999]"
    );
    assert_eq!(canonical(&rig, &["$[?@ < 0]"], &[], "[-1e999,1]"), "[1]");
}
