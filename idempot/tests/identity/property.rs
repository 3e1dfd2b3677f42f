//! Seeded cases, and the property that all kinds of input share.

use std::collections::HashMap;
use std::fmt::Debug;
use std::hash::Hash;

use fastrand::Rng;

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub fn several<T>(rng: &mut Rng, most: usize, mut make: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    (0..rng.usize(..=most)).map(|_| make(rng)).collect()
}

/// Asserts that any two cases have one fingerprint if, and only if, they have one meaning.
///
/// Cases are drawn from few enough parts that equal and nearly equal meanings both abound.
pub fn one_to_one<Meaning: Clone + Debug + Eq + Hash>(
    cases: u64,
    mut case: impl FnMut(&mut Rng) -> (Meaning, Vec<u8>),
) {
    let (mut by_meaning, mut by_print) = (HashMap::new(), HashMap::new());
    for seed in 0..cases {
        let (meaning, print) = case(&mut Rng::with_seed(seed));
        let print = print.escape_ascii().to_string();
        let known = by_meaning.entry(meaning.clone()).or_insert(print.clone());
        assert_eq!(
            *known, print,
            "seed {seed}: {meaning:?} has two fingerprints"
        );
        let known = by_print.entry(print).or_insert(meaning.clone());
        assert_eq!(
            *known, meaning,
            "seed {seed}: two meanings share a fingerprint"
        );
    }
    let distinct = by_meaning.len() as u64;
    assert!(
        (cases / 20..cases * 9 / 10).contains(&distinct),
        "{distinct} meanings in {cases} cases try only one direction"
    );
}

/// The items in a random order that keeps the order among those with one name.
pub fn interleaved<'a, Name: Ord, T>(rng: &mut Rng, sorted: &'a [(Name, T)]) -> Vec<&'a (Name, T)> {
    let mut runs: Vec<_> = sorted
        .chunk_by(|a, b| a.0 == b.0)
        .map(<[_]>::iter)
        .collect();
    let mut mixed = Vec::new();
    while mixed.len() < sorted.len() {
        let run = rng.usize(..runs.len());
        mixed.extend(runs[run].next());
    }
    mixed
}
