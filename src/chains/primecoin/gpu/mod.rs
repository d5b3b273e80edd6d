//! The search on OpenCL. Two launches in flight let one's sieve, which is bound by local memory,
//! run beside the other's Fermat tests, which are bound by multiplications.

mod slot;

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::{Context, Result, ensure};

use self::slot::{Kernels, Sizes, Slot};
use super::job::Job;
use super::odds::HeaderCosts;
use super::plan::{Candidate, Plan, Tuning};
use super::search::Search;
use super::stages::{Limits, Outcome, Stages};
use crate::chains::bitcoin::{Header, sha256};
use crate::engine::Searcher;
use crate::opencl::{
    self, Compiler, GROUP_SIZE, Running, SourceFile, TuningParam, Variant, Vendor,
};

const FILES: [SourceFile; 9] = [
    sha256::SOURCE,
    opencl::source_file!("header.cl"),
    opencl::source_file!("lists.cl"),
    opencl::source_file!("sieve.cl"),
    opencl::source_file!("candidates.cl"),
    opencl::source_file!("limbs.cl"),
    opencl::source_file!("carries.cl"),
    opencl::source_file!("digits.cl"),
    opencl::source_file!("fermat.cl"),
];
/// How many work-items share a small prime, and the marks that each needs for that to pay.
const TEAM_SIZE: &str = "TEAM_SIZE";
const MARKS_PER_MEMBER: &str = "MARKS_PER_MEMBER";
const SIEVE_DEPTH: &str = "SIEVE_DEPTH";
const EXTRA_LAYERS: &str = "EXTRA_LAYERS";
/// Per compute unit: the windows sieved at a time, and the work-groups that run Fermat tests.
const WINDOWS_PER_UNIT: &str = "WINDOWS_PER_UNIT";
const TESTERS_PER_UNIT: &str = "TESTERS_PER_UNIT";
/// Whether Fermat tests use digits.cl rather than carries.cl.
pub const SHORT_DIGITS: &str = "SHORT_DIGITS";
const DEPTH: usize = 2;
/// Larger groups of Fermat tests would leave too few registers for the other launch's marking.
const MAX_TEST_GROUP: u32 = 256;

pub struct KernelSpec;

impl opencl::KernelSpec for KernelSpec {
    type Job = Job;

    fn files(&self) -> &[SourceFile] {
        &FILES
    }

    fn params(&self, device: &opencl::Device) -> Vec<TuningParam> {
        let param = |name, on_gpu: &[u32], on_cpu| TuningParam {
            name,
            values: if device.is_gpu { on_gpu.into() } else { vec![on_cpu] },
        };
        let is_nvidia = device.vendor == Vendor::Nvidia;
        vec![
            param(GROUP_SIZE, if is_nvidia { &[512, 256] } else { &[256, 512] }, 8),
            param(TEAM_SIZE, &[32], 1),
            param(MARKS_PER_MEMBER, &[2, 4, 1], 16),
            param(SIEVE_DEPTH, &[3 << 17, 1 << 18], 1 << 18),
            // Not tuned: it changes the size of a lease and so its best header, whose luck would decide.
            param(EXTRA_LAYERS, &[12], 10),
            param(WINDOWS_PER_UNIT, &[4, 2], 1),
            param(TESTERS_PER_UNIT, &[1, 2, 4], 4),
            param(SHORT_DIGITS, if is_nvidia { &[0] } else { &[1, 0] }, 1),
        ]
    }

    fn searcher(&self, compiler: &Compiler, variant: &Variant) -> Result<Box<dyn Searcher<Job>>> {
        Ok(Box::new(Search::new(DeviceStages::new(compiler, variant)?)))
    }
}

pub struct DeviceStages {
    kernels: Kernels,
    limits: Limits,
    idle: Vec<Slot>,
    /// The launches in flight, each with its last kernel and the number of chain members it tests.
    busy: VecDeque<(Slot, Running, u32)>,
}

impl DeviceStages {
    pub fn new(compiler: &Compiler, variant: &Variant) -> Result<Self> {
        let device = &compiler.device;
        let group_size = variant.get(GROUP_SIZE);
        let team = variant.get(TEAM_SIZE);
        ensure!(
            group_size.is_multiple_of(team),
            "Primecoin needs a work-group size that is a multiple of {team}"
        );
        let units = device.compute_units as usize;
        let test_group = group_size.min(MAX_TEST_GROUP);
        let sizes = Sizes {
            mark_group: group_size.into(),
            test_group: test_group.into(),
            marks_for_team: team * variant.get(MARKS_PER_MEMBER),
            windows_at_once: units * variant.get(WINDOWS_PER_UNIT) as usize,
            most_windows: 128 * units,
            room: (units << 14).max(1 << 16),
            testers: (units as u64) * u64::from(variant.get(TESTERS_PER_UNIT) * test_group),
        }
        .within(device.memory_budget / DEPTH as u64, device.largest_buffer);
        let needed = DEPTH as u64 * sizes.bytes();
        ensure!(
            needed <= device.memory_limit,
            "Primecoin needs {} MiB on the device, and may use {}; see --gpu-mem",
            needed >> 20,
            device.memory_limit >> 20
        );
        let limits = Limits {
            tuning: Tuning {
                depth: variant.get(SIEVE_DEPTH),
                extra_layers: variant.get(EXTRA_LAYERS),
            },
            in_flight: DEPTH,
            // About 25 ms of work on a GPU, so that the last stages' small launches matter little.
            fewest_windows: units * if device.is_gpu { 24 } else { 1 },
            most_windows: sizes.most_windows,
            most_candidates: sizes.room,
            shortest_reported: if device.is_gpu { 6 } else { 4 },
            shortest_in_bench: if device.is_gpu { 5 } else { 4 },
        };
        Ok(Self {
            kernels: Kernels::new(
                &compiler.build(variant)?,
                &compiler.build(&variant.with(GROUP_SIZE, test_group))?,
            )?,
            limits,
            idle: (0..DEPTH)
                .map(|_| Slot::new(&compiler.allocator(), sizes))
                .collect::<Result<_>>()?,
            busy: VecDeque::new(),
        })
    }

    fn idle_slot(&mut self) -> Result<(&mut Slot, &Kernels)> {
        Ok((self.idle.last_mut().context("too many launches are in flight")?, &self.kernels))
    }
}

impl Stages for DeviceStages {
    const FERMAT_WIDTHS: &[(u32, &str)] =
        &[(320, "fermat_320_bits_per_second"), (352, "fermat_352_bits_per_second")];

    fn limits(&self) -> Limits {
        self.limits
    }

    fn best_nonce(
        &mut self,
        header: &Header,
        nonces: Range<u64>,
        costs: &HeaderCosts,
    ) -> Result<Option<u32>> {
        let (slot, kernels) = self.idle_slot()?;
        slot.best_nonce(kernels, header, nonces, costs)
    }

    fn start(&mut self, plan: &Plan, members: u32) -> Result<()> {
        let (slot, kernels) = self.idle_slot()?;
        slot.sieve(kernels, plan)?;
        let running = slot.test(kernels, plan, members, 1)?;
        self.busy.extend(self.idle.pop().map(|slot| (slot, running, members)));
        Ok(())
    }

    fn finish(&mut self) -> Result<Outcome> {
        let (slot, running, members) = self.busy.pop_front().context("no launch is in flight")?;
        running.wait()?;
        self.idle.push_mut(slot).outcome(members)
    }

    fn candidates(&mut self, plan: &Plan) -> Result<Vec<Candidate>> {
        let (slot, kernels) = self.idle_slot()?;
        slot.sieve(kernels, plan)?;
        slot.read_stage(0, usize::MAX)
    }

    fn test(
        &mut self,
        plan: &Plan,
        candidates: &[Candidate],
        members: u32,
        repeats: u32,
    ) -> Result<Outcome> {
        // With no sieve beside them, the tests can have the whole device.
        const WHOLE_DEVICE: u64 = 8;
        let (slot, kernels) = self.idle_slot()?;
        slot.write_candidates(candidates)?;
        for _ in 0..repeats {
            slot.test(kernels, plan, members, WHOLE_DEVICE)?;
        }
        slot.outcome(members)
    }
}
