//! What the commands need from every algorithm, whether it hashes headers or reads disks.

use std::convert::Infallible;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::stream::LocalBoxStream;

use super::header_input::{HeaderInput, Nonces};
use super::report::Report;
use super::solo_settings::SoloSettings;
use crate::engine::{Device, Job, Reporter, SourceHandle, Watchdog};
use crate::hardware::{Hardware, HardwareSettings, Processor};
use crate::keys::{AnyKey, Values};
use crate::net::{ReadScheme, Scheme, Server, Source};

/// A family of algorithms. Errors that the user must fix are
/// [`Misconfigured`](crate::util::Misconfigured).
pub trait Family: 'static {
    type Job: Job;

    const SYNTAX: Syntax;
    /// Whether its kernels have variants.
    const IS_TUNED: bool = true;

    fn name(&self) -> &'static str;

    /// The devices that `mine` searches with. Also sets `reporter`'s unit of rate.
    fn devices(&self, request: DeviceRequest, reporter: &Reporter) -> Result<Devices<Self::Job>>;

    /// Checks the settings that all servers share, and opens no connection.
    fn sources(&self, settings: &SoloSettings) -> Result<SourceFactory<Self::Job>>;

    /// Runs the chain behind `mine --local`.
    async fn practice(
        &self,
        handle: SourceHandle<Self::Job>,
        block_interval: Duration,
    ) -> Infallible;

    /// Whether a header is valid, and the details to print. An error means that it is not a header.
    fn verify(&self, input: &HeaderInput) -> Result<(bool, Report)>;

    /// The lowest of `nonces` that solves a header, if any does.
    async fn solve(
        &self,
        input: &HeaderInput,
        nonces: Nonces,
        hardware: &HardwareSettings,
        reporter: &Reporter,
    ) -> Result<Option<Report>>;

    async fn bench(
        &self,
        request: BenchRequest,
        hardware: &Hardware,
        reporter: &Reporter,
    ) -> Result<Vec<DeviceBench>>;

    /// Opens the device, which runs its self-test and any tuning. Returns its method.
    fn try_out(&self, processor: &Processor, reporter: &Reporter) -> Result<String>;
}

/// The settings and URL schemes that a family adds.
#[derive(Clone, Copy)]
pub struct Syntax {
    /// The heading of the family's keys in `--help`.
    pub heading: &'static str,
    pub keys: &'static [&'static dyn AnyKey],
    pub read_scheme: ReadScheme,
}

impl Syntax {
    pub const STANDARD: Self =
        Self { heading: "Options", keys: &[], read_scheme: Scheme::standard };
}

/// Makes the source that speaks a server's protocol.
pub type SourceFactory<J> = Box<dyn Fn(Server) -> Result<Box<dyn Source<J>>>>;

#[derive(Clone, Copy)]
pub struct DeviceRequest<'a> {
    pub hardware: &'a HardwareSettings,
    /// The values of the family's own settings.
    pub values: &'a Values,
    pub is_practice: bool,
}

pub type DeviceFactory<J> = Box<dyn Fn(&Processor) -> Device<J>>;

pub enum Devices<J: Job> {
    /// The family runs on the CPU and GPUs that the user chooses. The factory makes a device of each.
    OnProcessors(DeviceFactory<J>),
    /// The family has devices of its own, such as disks. More may turn up `later`.
    Own { first: Vec<Device<J>>, later: LocalBoxStream<'static, Device<J>> },
}

#[derive(Clone, Copy)]
pub struct BenchRequest {
    pub time: Duration,
    /// The block height to measure at, for an algorithm whose speed depends on it.
    pub height: Option<u64>,
    pub watchdog: Watchdog,
}

impl BenchRequest {
    /// How long a device works before it is timed. A GPU takes seconds to settle at its power limit.
    pub fn warm_up(&self) -> Duration {
        (self.time / 3).min(Duration::from_secs(5))
    }

    /// How long a step is timed by itself, such as a Fermat test or the check of a share.
    pub fn step_time(&self) -> Duration {
        (self.time / 4).min(Duration::from_secs(15))
    }
}

/// What `bench` has found out about one device.
pub struct DeviceBench {
    pub label: String,
    pub name: String,
    /// None if the device hung or failed.
    pub measurement: Option<Measurement>,
}

pub struct Measurement {
    pub rate: f64,
    pub unit: &'static str,
    /// From the end of the warm-up to the end of the work.
    pub timed: Range<Instant>,
    pub checked: u64,
    pub expected: f64,
    /// Whether the device found fewer results than bad luck can explain.
    pub falls_short: bool,
    pub hardware_errors: u64,
    pub extras: Vec<(String, f64)>,
}
