//! The search on OpenCL, and which DAGs the device holds for it.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::device_dag::{Builder, Damaged, DeviceDag, bytes_needed};
use super::epoch::Epoch;
use super::job::Job;
use super::light::Light;
use crate::engine::{Bar, Harvest, Index, Lease, Preparation, Searcher, Shape};
use crate::opencl::{self, Compiler, GROUP_SIZE, Kernel, Knob, Launches, SourceFile, Variant};

const FILES: [SourceFile; 4] = [
    opencl::source_file!("keccak.cl"),
    opencl::source_file!("walk.cl"),
    opencl::source_file!("dag.cl"),
    opencl::source_file!("ethash.cl"),
];
const COOPERATE: &str = "COOPERATE";
const IN_FLIGHT: &str = "IN_FLIGHT";
/// The work-items that read a page together.
const TEAM: u32 = 8;
const DEPTH: usize = 2;
const BUILD_ATTEMPTS: u32 = 3;
/// Doubles with each rebuild, so that bad memory does not keep a device building for ever.
const ERRORS_BEFORE_REBUILD: u32 = 3;

pub struct Design;

impl opencl::Design for Design {
    type Job = Job;

    fn files(&self) -> &[SourceFile] {
        &FILES
    }

    fn knobs(&self, device: &opencl::Device) -> Vec<Knob> {
        if device.is_gpu {
            vec![
                Knob::new(GROUP_SIZE, &[64, 128]),
                Knob::new(COOPERATE, &[1]),
                Knob::new(IN_FLIGHT, &[8, 4, 2]),
            ]
        } else {
            vec![
                Knob::new(GROUP_SIZE, &[16]),
                Knob::new(COOPERATE, &[0]),
                Knob::new(IN_FLIGHT, &[1]),
            ]
        }
    }

    fn searcher(&self, compiler: &Compiler, variant: &Variant) -> Result<Box<dyn Searcher<Job>>> {
        Ok(Box::new(DeviceSearch::new(compiler, variant)?))
    }
}

pub struct DeviceSearch {
    device: opencl::Device,
    /// For a DAG in one buffer, and in several.
    kernels: [Kernel; 2],
    launches: Launches,
    granule: u64,
    builder: Builder,
    current: Option<DeviceDag>,
    /// The next epoch's, built beside the search.
    spare: Option<DeviceDag>,
    /// An epoch whose spare is not worth another try.
    no_spare_for: Option<Epoch>,
    errors: u32,
    errors_allowed: u32,
}

impl DeviceSearch {
    pub fn new(compiler: &Compiler, variant: &Variant) -> Result<Self> {
        let group_size = variant.get(GROUP_SIZE);
        ensure!(
            group_size.is_multiple_of(TEAM),
            "Ethash needs a work-group size that is a multiple of {TEAM}"
        );
        let program = compiler.build(variant)?;
        Ok(Self {
            device: compiler.device.clone(),
            kernels: [program.kernel("search_whole")?, program.kernel("search_split")?],
            launches: Launches::new(compiler, DEPTH)?,
            granule: u64::from(compiler.device.compute_units * group_size),
            builder: Builder::new(compiler, program.kernel("generate")?)?,
            current: None,
            spare: None,
            no_spare_for: None,
            errors: 0,
            errors_allowed: ERRORS_BEFORE_REBUILD,
        })
    }

    fn check_room(&self, epoch: Epoch) -> Result<()> {
        let needed = bytes_needed(epoch);
        let available =
            self.device.memory_limit.min(self.builder.largest_dag() + epoch.cache_bytes());
        ensure!(needed <= available, super::too_large(epoch, needed, available));
        Ok(())
    }

    /// Leaves `current` built, unless the job is cancelled.
    fn build(&mut self, light: &Arc<Light>, preparation: &Preparation) -> Result<()> {
        let mut attempts = 0;
        loop {
            let mut dag = match self.current.take() {
                Some(dag) => dag,
                None => {
                    self.spare = None;
                    // Their buffers are not free while a launch reads them.
                    self.launches.wait_for_all()?;
                    self.builder.begin(light)?
                }
            };
            attempts += 1;
            match self.builder.finish(&mut dag, preparation) {
                Ok(()) => {
                    self.current = Some(dag);
                    return Ok(());
                }
                Err(error) if error.is::<Damaged>() && attempts < BUILD_ATTEMPTS => {
                    preparation.note(&format!("{error}; building it again"));
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn drop_if_suspect(&mut self, preparation: &Preparation) -> Result<()> {
        if self.errors >= self.errors_allowed
            && let Some(dag) = self.current.take()
        {
            let (errors, bad) = (self.errors, self.builder.bad_samples(&dag)?);
            preparation.note(&format!(
                "rebuilding the DAG after {errors} wrong results; {bad} sampled pages were wrong"
            ));
            (self.errors, self.errors_allowed) = (0, self.errors_allowed.saturating_mul(2));
        }
        Ok(())
    }

    /// Works on the next epoch's DAG, if its cache is ready and there is room for both.
    fn look_ahead(&mut self, job: &Job) -> Result<()> {
        let Some(next) = job.next.as_ref().filter(|next| next.if_built().is_some()) else {
            return Ok(());
        };
        let both = job.light.epoch.dag_bytes() + bytes_needed(next.epoch);
        if both > self.device.memory_budget || self.no_spare_for == Some(next.epoch) {
            return Ok(());
        }
        let mut spare = match self.spare.take().filter(|dag| dag.light.epoch == next.epoch) {
            Some(spare) => spare,
            None => self.builder.begin(next)?,
        };
        self.builder.nudge(&mut spare)?;
        self.spare = Some(spare);
        Ok(())
    }
}

impl Searcher<Job> for DeviceSearch {
    fn shape(&self) -> Shape {
        Shape { depth: DEPTH, granule: self.granule, largest: 1 << 31 }
    }

    fn prepare(&mut self, job: &Job, preparation: &Preparation) -> Result<()> {
        let epoch = job.light.epoch;
        let is_wanted = |dag: &DeviceDag| dag.light.epoch == epoch;
        if !self.current.as_ref().is_some_and(is_wanted) {
            self.check_room(epoch)?;
            // The old one stays for now: freeing it would hold up the first launch.
            let spare = self.spare.take().filter(is_wanted);
            self.spare = std::mem::replace(&mut self.current, spare);
            (self.errors, self.errors_allowed) = (0, ERRORS_BEFORE_REBUILD);
        }
        self.drop_if_suspect(preparation)?;
        if !self.current.as_ref().is_some_and(DeviceDag::is_built) {
            if job.light.build(preparation)?.is_none() {
                return Ok(());
            }
            let began = Instant::now();
            self.build(&job.light, preparation).with_context(|| {
                format!(
                    "could not build the DAG of epoch {}, which needs {} bytes",
                    epoch.number,
                    bytes_needed(epoch)
                )
            })?;
            if self.current.as_ref().is_some_and(DeviceDag::is_built) {
                let took = began.elapsed();
                preparation.figure("dag_seconds", took.as_secs_f64());
                preparation.note(&format!(
                    "built the DAG of epoch {} in {:.2} s",
                    epoch.number,
                    took.as_secs_f64()
                ));
            }
        }
        job.next.iter().for_each(Light::build_in_background);
        Ok(())
    }

    fn was_wrong(&mut self) -> bool {
        self.errors += 1;
        self.errors >= self.errors_allowed
    }

    fn launch(&mut self, job: &Job, lease: Lease, bar: Bar) -> Result<()> {
        let dag = self.current.as_ref().context("there is no DAG")?;
        let (first, count) = (job.nonce_at(lease.start), u32::try_from(lease.count)?);
        let (kernel, [a, b, c, d]) =
            (&self.kernels[usize::from(dag.table.split_bits > 0)], dag.pieces());
        self.launches.start(lease, |slot| {
            slot.queue.run(
                kernel,
                &[
                    &job.header,
                    &first,
                    &count,
                    &bar.threshold,
                    &slot.results,
                    &dag.table,
                    a,
                    b,
                    c,
                    d,
                ],
                lease.count,
            )
        })?;
        // A device that cannot make the spare can still mine, and builds that DAG when it is due.
        if self.look_ahead(job).is_err() {
            self.no_spare_for = job.next.as_ref().map(|next| next.epoch);
        }
        Ok(())
    }

    fn collect(&mut self) -> Result<Harvest<Index>> {
        self.launches.finish()
    }
}

#[cfg(test)]
impl DeviceSearch {
    pub fn damage(&mut self, pages: usize) {
        self.builder.damage(self.current.as_mut().unwrap(), pages);
    }

    pub fn spare_is_built(&self) -> bool {
        self.spare.as_ref().is_some_and(DeviceDag::is_built)
    }
}
