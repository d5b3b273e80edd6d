//! Reads a message's positional parameters. Each error names the field at fault.

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

#[derive(Clone, Copy)]
pub struct Params<'a>(pub &'a [Value]);

impl<'a> Params<'a> {
    /// Anything but an array has no parameters.
    pub fn of(value: &'a Value) -> Self {
        Self(value.as_array().map_or(&[], Vec::as_slice))
    }

    pub fn len(self) -> usize {
        self.0.len()
    }

    /// None for null too.
    pub fn optional(self, position: usize) -> Option<&'a Value> {
        self.0.get(position).filter(|value| !value.is_null())
    }

    pub fn value(self, position: usize, name: &str) -> Result<&'a Value> {
        self.optional(position).with_context(|| format!("the {name} is missing"))
    }

    pub fn text(self, position: usize, name: &str) -> Result<&'a str> {
        self.value(position, name)?.as_str().with_context(|| format!("the {name} is not a string"))
    }

    pub fn list(self, position: usize, name: &str) -> Result<Self> {
        let list = self.value(position, name)?.as_array();
        Ok(Self(list.with_context(|| format!("the {name} is not a list"))?))
    }

    /// Servers write numbers as JSON numbers or as strings.
    pub fn number(self, position: usize, name: &str) -> Result<f64> {
        let value = self.value(position, name)?;
        let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
        number.filter(|n| n.is_finite()).with_context(|| format!("the {name} is not a number"))
    }

    pub fn bytes(self, position: usize, name: &str) -> Result<Vec<u8>> {
        let digits = self.text(position, name)?;
        hex::decode(digits.strip_prefix("0x").unwrap_or(digits))
            .with_context(|| format!("the {name} is not hex"))
    }

    pub fn array<const N: usize>(self, position: usize, name: &str) -> Result<[u8; N]> {
        let wrong_length =
            |bytes: Vec<u8>| anyhow!("the {name} has {} bytes, not {N}", bytes.len());
        self.bytes(position, name)?.try_into().map_err(wrong_length)
    }
}
