//! Paths with filters, slices or unions, which `serde_json_path` evaluates on a tree.

use std::collections::HashSet;

use idempot_options::Path;
use serde_json::{Map, Value};

use super::{Document, Kind};
use crate::{Error, Result};

/// A tree can take hundreds of bytes for each of these.
const MOST_NODES: usize = 250_000;

/// Node visits, of which a core does some tens of millions a second.
const BUDGET: f64 = 2e7;

/// What `match` and `search` cost in visits: the library compiles the pattern for each node.
const PATTERN_COST: f64 = 2e3;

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
        if self.cost(&path.text) > BUDGET {
            return Err(too_costly());
        }
        // Addresses, since a located query copies the path of each node that it passes.
        let found = path
            .query
            .query(&self.root)
            .into_iter()
            .map(std::ptr::from_ref)
            .collect();
        locate(document, 0, &self.root, &found, selected);
        Ok(())
    }

    /// An upper estimate, since a running query cannot be stopped. Each `..` can reach a value once
    /// for each of its ancestors, and a filter that scans from `$` does so for each value.
    fn cost(&self, query: &str) -> f64 {
        let descents = query.matches("..").count() as i32;
        let scans = query.split('$').skip(2).filter(|rest| {
            let operand = rest
                .split(['=', '!', '<', '>', '&', '|', ')'])
                .next()
                .unwrap_or_default();
            operand.contains(['*', '?', ':']) || operand.contains("..")
        });
        let visits: f64 = (1..)
            .zip(&self.widths)
            .map(|(depth, &width)| width as f64 * f64::from(depth).powi(descents))
            .sum();
        let values = self.widths.iter().sum::<usize>() as f64;
        let patterns = query.contains("match(") || query.contains("search(");
        visits * values.powi(scans.count() as i32) * if patterns { PATTERN_COST } else { 1.0 }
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
        real.into()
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
