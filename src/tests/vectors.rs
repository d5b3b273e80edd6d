//! Reads the known answers and recorded exchanges in the folder that `ORECART_VECTORS` names.

use std::path::Path;

use serde_json::Value;

pub fn load(file: &str) -> Value {
    let folder = std::env::var("ORECART_VECTORS").expect("ORECART_VECTORS names no folder");
    serde_json::from_slice(&std::fs::read(Path::new(&folder).join(file)).unwrap()).unwrap()
}

pub fn list(file: &str) -> Vec<Value> {
    let cases = load(file).as_array().unwrap().clone();
    assert!(!cases.is_empty());
    cases
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
