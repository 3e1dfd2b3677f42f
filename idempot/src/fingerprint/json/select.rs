//! Marks the nodes that `exclude` and `include` select.

use idempot_options::{Path, Selector, Step};

use super::query::Tree;
use super::{Child, Document, EXCLUDED, Filter, HOLDS_INCLUDED, INCLUDED, put_quoted};
use crate::Result;

/// Says whether `include` selected anything that `exclude` has left. If not, all the rest is compared.
pub(super) fn mark(document: &mut Document<'_>, filter: Filter<'_>) -> Result<bool> {
    let excluded = filter.exclude.iter().map(|path| (path, EXCLUDED));
    let included = filter.include.iter().map(|path| (path, INCLUDED));
    let mut tree = None;
    for (path, mark) in excluded.chain(included) {
        let mut selected = Vec::new();
        match simple_steps(path) {
            Some(steps) => walk(document, steps, 0, 1, &mut selected),
            None => {
                let tree = match &mut tree {
                    Some(tree) => tree,
                    unbuilt => unbuilt.insert(Tree::of(document)?),
                };
                match tree {
                    Some(tree) => tree.select(document, path, &mut selected)?,
                    None => {
                        document.nodes.iter_mut().for_each(|node| node.marks = 0);
                        return Ok(false);
                    }
                }
            }
        }
        for node in selected {
            document.nodes[node as usize].marks |= mark;
        }
    }
    let narrowed = !filter.include.is_empty() && unmark_excluded(document);
    if narrowed {
        mark_holders(document);
    }
    Ok(narrowed)
}

fn simple_steps(path: &Path) -> Option<&[Step]> {
    path.steps
        .as_deref()
        .filter(|steps| steps.len() < u64::BITS as usize)
}

/// Bit `n` of `matched` says that the first `n` steps can end at this node. Following all of them
/// at once visits each node once, however many steps descend.
fn walk(
    document: &Document<'_>,
    steps: &[Step],
    node: usize,
    matched: u64,
    selected: &mut Vec<u32>,
) {
    if matched >> steps.len() != 0 {
        // All that the node holds goes with it.
        return selected.push(node as u32);
    }
    for (position, child) in document.children(node).enumerate() {
        let mut next = 0;
        for (done, step) in steps
            .iter()
            .enumerate()
            .filter(|(done, _)| matched >> done & 1 == 1)
        {
            next |= u64::from(step.descends) << done;
            next |= u64::from(selects(document, &step.selector, child, position)) << (done + 1);
        }
        if next != 0 {
            walk(document, steps, child.value, next, selected);
        }
    }
}

fn selects(document: &Document<'_>, selector: &Selector, child: Child, position: usize) -> bool {
    match (selector, child.name.map(|name| document.text(name))) {
        (Selector::Any, _) => true,
        (Selector::Index(index), None) => *index == position,
        (Selector::Name(name), Some(quoted)) if name.contains('"') => {
            let mut wanted = Vec::new();
            put_quoted(name, &mut wanted);
            wanted == quoted
        }
        // The names in simple steps hold nothing else that needs an escape.
        (Selector::Name(name), Some(quoted)) => name.as_bytes() == &quoted[1..quoted.len() - 1],
        _ => false,
    }
}

/// Takes `include`'s mark off all that is excluded, and says whether any node still has it.
fn unmark_excluded(document: &mut Document<'_>) -> bool {
    let (mut excluded_until, mut any_left) = (0, false);
    for node in 0..document.nodes.len() {
        if document.nodes[node].marks & EXCLUDED != 0 {
            excluded_until = excluded_until.max(document.after(node));
        }
        let marks = &mut document.nodes[node].marks;
        if node < excluded_until {
            *marks &= !INCLUDED;
        }
        any_left |= *marks & INCLUDED != 0;
    }
    any_left
}

fn mark_holders(document: &mut Document<'_>) {
    let mut nearest_included = usize::MAX;
    for node in (0..document.nodes.len()).rev() {
        if nearest_included < document.after(node) {
            document.nodes[node].marks |= HOLDS_INCLUDED;
        }
        if document.nodes[node].marks & INCLUDED != 0 {
            nearest_included = node;
        }
    }
}
