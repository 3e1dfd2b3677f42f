//! What `exclude` and `include` leave of a document, by `serde_json_path` and `docs/format.md`
//! alone. Scalars are spelled as `serde_json` spells them. The fuzzers use this file too.

use std::collections::HashSet;

use idempot_options::Path;
use serde_json::Value;

type Selected = HashSet<*const Value>;

pub fn filtered(root: &Value, exclude: &[&str], include: &[&str]) -> String {
    let (excluded, included) = (select(root, exclude), select(root, include));
    match narrowed(root, &excluded, &included) {
        Some(text) => format!("~{text}"),
        None => whole(root, &excluded).unwrap_or_default(),
    }
}

fn select(root: &Value, paths: &[&str]) -> Selected {
    let found = |path: &&str| Path::parse(path).unwrap().query.query(root).all();
    paths
        .iter()
        .flat_map(found)
        .map(std::ptr::from_ref)
        .collect()
}

fn whole(value: &Value, excluded: &Selected) -> Option<String> {
    if excluded.contains(&std::ptr::from_ref(value)) {
        return None;
    }
    let children = children(value, false, |child| whole(child, excluded));
    Some(enclose(value, &children))
}

fn narrowed(value: &Value, excluded: &Selected, included: &Selected) -> Option<String> {
    let address = std::ptr::from_ref(value);
    if excluded.contains(&address) || included.contains(&address) {
        return whole(value, excluded);
    }
    let children = children(value, true, |child| narrowed(child, excluded, included));
    (!children.is_empty()).then(|| enclose(value, &children))
}

fn children(
    value: &Value,
    numbered: bool,
    write: impl Fn(&Value) -> Option<String>,
) -> Vec<String> {
    match value {
        Value::Array(items) => (0..)
            .zip(items)
            .filter_map(|(position, item)| {
                write(item).map(|text| {
                    if numbered {
                        format!("{position}:{text}")
                    } else {
                        text
                    }
                })
            })
            .collect(),
        Value::Object(members) => {
            let mut members: Vec<_> = members
                .iter()
                .filter_map(|(name, value)| {
                    Some(format!("{}:{}", Value::from(&**name), write(value)?))
                })
                .collect();
            members.sort();
            members
        }
        _ => Vec::new(),
    }
}

fn enclose(value: &Value, children: &[String]) -> String {
    match value {
        Value::Array(_) => format!("[{}]", children.join(",")),
        Value::Object(_) => format!("{{{}}}", children.join(",")),
        scalar => scalar.to_string(),
    }
}
