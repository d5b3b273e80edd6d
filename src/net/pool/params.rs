//! Reads a message's positional parameters. Each error names the field at fault.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use ruint::aliases::U256;
use serde_json::Value;

use crate::net::Redirect;

const MAX_JOB_ID_BYTES: usize = 256;
const MAX_REDIRECT_WAIT: f64 = 60.0;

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

    /// The hashes that it takes on average to meet a target, which is in hex, most significant first.
    pub fn work_of_target(self, position: usize) -> Result<f64> {
        let digits = self.text(position, "target")?;
        let target = U256::from_str_radix(digits.trim_start_matches("0x"), 16).ok();
        let target = target
            .filter(|target| !target.is_zero())
            .context("the target is not a number above zero")?;
        Ok(2_f64.powi(256) / f64::from(target))
    }

    /// The first parameter of a job: as it must be sent back, and for the log.
    pub fn job_id(self) -> Result<(Value, String)> {
        let id = self.value(0, "job id")?;
        let name = id.as_str().map_or_else(|| id.to_string(), String::from);
        ensure!(name.len() <= MAX_JOB_ID_BYTES, "the job id has over {MAX_JOB_ID_BYTES} bytes");
        Ok((id.clone(), name))
    }

    /// Those of `client.reconnect`.
    pub fn redirect(self) -> Result<Redirect> {
        let is_given = |position| self.optional(position).is_some_and(|value| value != "");
        let mut redirect = Redirect::default();
        if is_given(0) {
            redirect.host =
                Some(url::Host::parse(self.text(0, "host")?).context("the host is not valid")?);
        }
        if is_given(1) {
            let port = self.number(1, "port")?;
            ensure!((1.0..=65535.0).contains(&port), "the port is {port}");
            redirect.port = Some(port as u16);
        }
        if is_given(2) {
            redirect.wait =
                Duration::from_secs_f64(self.number(2, "wait")?.clamp(0.0, MAX_REDIRECT_WAIT));
        }
        Ok(redirect)
    }
}
