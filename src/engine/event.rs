//! What happens in a run.

use serde::Serialize;

use super::{Caption, Snapshot, Verdict};

/// With `--json` each of these is a line of output, so names here are a public interface.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Note {
        text: String,
    },
    Warning {
        text: String,
    },
    DeviceReady {
        device: String,
        name: String,
        method: String,
    },
    DeviceFailed {
        device: String,
        error: String,
    },
    DeviceHung {
        device: String,
    },
    HardwareError {
        device: String,
        reason: String,
    },
    Connected {
        server: String,
    },
    Disconnected {
        server: String,
        reason: String,
        retry_seconds: f64,
    },
    Job {
        id: String,
        difficulty: f64,
        clean: bool,
    },
    Message {
        text: String,
    },
    Share {
        device: String,
        #[serde(flatten)]
        verdict: Verdict,
        difficulty: f64,
        hash: String,
        block: Option<String>,
        #[serde(flatten)]
        caption: Caption,
    },
    Wire {
        server: String,
        direction: Direction,
        text: String,
    },
    Status(Box<Snapshot>),
    Summary(Box<Snapshot>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Sent,
    Received,
}
