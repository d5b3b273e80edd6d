//! Prints a command's result.

use serde_json::{Map, Value};

use crate::chains::common::Report;
use crate::monitor::text;

/// One JSON object, or a line for each field.
pub fn print(report: Report, json: bool) {
    if json {
        let members: Map<_, _> =
            report.into_iter().map(|(name, value)| (name.into(), value)).collect();
        return text::print(&Value::Object(members).to_string());
    }
    for (name, value) in report {
        let value = match value {
            Value::String(text) => text,
            Value::Bool(answer) => if answer { "yes" } else { "no" }.into(),
            other => other.to_string(),
        };
        text::print(&format!("{:<12}{value}", name.replace('_', " ")));
    }
}
