//! Figures that only some kinds of miner or device have, such as a disk's capacity. The monitors
//! show them without knowing what they are.

use serde::ser::{SerializeMap, Serializer};

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Figure {
    /// The JSON field, and the metric's name after `orecart_`. A counter's name ends in `_total`.
    pub name: &'static str,
    /// Its heading on a dashboard.
    pub label: &'static str,
    /// A sentence that defines it, for the metrics.
    #[serde(skip)]
    pub help: &'static str,
    #[serde(skip)]
    pub value: f64,
    /// The value as people read it.
    pub text: String,
    /// A caveat shown with the value, such as its margin of error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remark: Option<String>,
}

impl Figure {
    pub fn new(name: &'static str, label: &'static str, help: &'static str) -> Self {
        Self { name, label, help, value: 0.0, text: String::new(), remark: None }
    }

    pub fn of(self, value: f64, text: impl ToString) -> Self {
        Self { value, text: text.to_string(), ..self }
    }

    pub fn with_remark(self, remark: impl Into<String>) -> Self {
        Self { remark: Some(remark.into()), ..self }
    }
}

/// Writes each value under its own name for programs, then a `figures` list for dashboards.
pub fn serialize<S: Serializer>(figures: &[Figure], serializer: S) -> Result<S::Ok, S::Error> {
    let mut map = serializer.serialize_map(None)?;
    figures.iter().try_for_each(|figure| map.serialize_entry(figure.name, &figure.value))?;
    if !figures.is_empty() {
        map.serialize_entry("figures", figures)?;
    }
    map.end()
}
