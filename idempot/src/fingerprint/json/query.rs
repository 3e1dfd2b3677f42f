//! Paths with filters, slices or unions, which `serde_json_path` evaluates on a tree.

use std::collections::HashSet;

use idempot_options::{Path, Shape};
use serde_json::{Map, Value};

use super::{Document, Kind};
use crate::{Error, Result};

/// A tree can take hundreds of bytes for each of these.
const MOST_NODES: usize = 250_000;

/// Node visits, of which a core does some tens of millions a second.
const BUDGET: f64 = 2e7;

/// What `match` and `search` cost in visits: the library compiles the pattern for each node.
const PATTERN_COST: f64 = 2e3;

/// How much text can be compared or counted in the time of a visit.
const BYTES_A_VISIT: usize = 64;

pub(super) struct Tree {
    root: Value,
    /// How many values there are at each depth.
    widths: Vec<usize>,
}

fn too_costly() -> Error {
    Error::body_invalid("the JSON has too many values for the paths of `exclude` or `include`")
}

impl Tree {
    /// `None` where a name repeats: a tree would hide one of its values from the paths.
    pub(super) fn of(document: &Document<'_>) -> Result<Option<Self>> {
        if document.nodes.len() > MOST_NODES {
            return Err(too_costly());
        }
        let mut widths = Vec::new();
        Ok(build(document, 0, 0, &mut widths).map(|root| Self { root, widths }))
    }

    pub(super) fn select(
        &self,
        document: &Document<'_>,
        path: &Path,
        selected: &mut Vec<u32>,
    ) -> Result<()> {
        if self.cost(path.shape, document.source.len()) > BUDGET {
            return Err(too_costly());
        }
        // Addresses, since a located query copies the path of each node that it passes. One at a
        // time, since `collect` would reserve room for every repeat.
        let mut found = HashSet::new();
        for value in path.query.query(&self.root) {
            found.insert(std::ptr::from_ref(value));
        }
        locate(document, 0, &self.root, &found, selected);
        Ok(())
    }

    /// An upper estimate, since a running query cannot be stopped. Each `..` can reach a value once
    /// for each of its ancestors, and a filter that scans from `$` does so for each value.
    fn cost(&self, shape: Shape, text_len: usize) -> f64 {
        let visits: f64 = (1..)
            .zip(&self.widths)
            .map(|(depth, &width)| width as f64 * f64::from(depth).powi(shape.descents as i32))
            .sum();
        let scan = (self.widths.iter().sum::<usize>() + text_len / BYTES_A_VISIT) as f64;
        visits * scan.powi(shape.scans as i32) * if shape.patterns { PATTERN_COST } else { 1.0 }
    }
}

fn build(
    document: &Document<'_>,
    node: usize,
    depth: usize,
    widths: &mut Vec<usize>,
) -> Option<Value> {
    widths.resize(widths.len().max(depth + 1), 0);
    widths[depth] += 1;
    let children = document.children(node);
    match document.nodes[node].kind {
        Kind::Array => children
            .map(|child| build(document, child.value, depth + 1, widths))
            .collect(),
        Kind::Object => {
            let mut members = Map::new();
            for child in children {
                let value = build(document, child.value, depth + 1, widths)?;
                if members.insert(name(document, child.name?), value).is_some() {
                    return None;
                }
            }
            Some(members.into())
        }
        Kind::Verbatim | Kind::Respelled => Some(scalar(document.text(node))),
    }
}

/// Filters see numbers as `serde_json` does without its optional features.
fn scalar(text: &[u8]) -> Value {
    let text = String::from_utf8_lossy(text);
    if let Ok(whole) = text.parse::<i64>() {
        whole.into()
    } else if let Ok(real) = text.parse::<f64>() {
        // An infinity would become `null`.
        real.clamp(f64::MIN, f64::MAX).into()
    } else {
        // A string with a lone surrogate is seen with its quotes and escapes.
        serde_json::from_str(&text).unwrap_or_else(|_| text.into())
    }
}

fn name(document: &Document<'_>, node: usize) -> String {
    match scalar(document.text(node)) {
        Value::String(name) => name,
        other => other.to_string(),
    }
}

fn locate(
    document: &Document<'_>,
    node: usize,
    value: &Value,
    found: &HashSet<*const Value>,
    selected: &mut Vec<u32>,
) {
    if found.contains(&std::ptr::from_ref(value)) {
        return selected.push(node as u32);
    }
    for (position, child) in document.children(node).enumerate() {
        let value = match child.name {
            Some(node) => &value[name(document, node)],
            None => &value[position],
        };
        locate(document, child.value, value, found, selected);
    }
}
