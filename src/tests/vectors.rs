//! Reads the known answers and recorded exchanges in the folder that `ORECART_VECTORS` names.

use std::path::Path;

use serde_json::Value;

/// A file with a value on each line is read as a list.
pub fn load(file: &str) -> Value {
    let folder = std::env::var("ORECART_VECTORS").expect("ORECART_VECTORS names no folder");
    let text = std::fs::read_to_string(Path::new(&folder).join(file)).unwrap();
    let parse = |text| serde_json::from_str::<Value>(text).unwrap();
    if file.ends_with(".jsonl") { text.lines().map(parse).collect() } else { parse(&text) }
}

pub fn list(file: &str) -> Vec<Value> {
    let cases = load(file).as_array().unwrap().clone();
    assert!(!cases.is_empty());
    cases
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
