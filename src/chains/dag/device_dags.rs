//! Which DAGs an OpenCL device holds: the job's, and the next epoch's if there is room.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::device_dag::{Builder, Damaged, DeviceDag, Layout, bytes_needed};
use super::epoch::{Epoch, too_large};
use super::job::Job;
use super::light::Light;
use crate::engine::Preparation;
use crate::opencl::{self, Compiler, Launches, Program};

const BUILD_ATTEMPTS: u32 = 3;
/// The wrong results that trigger a DAG rebuild. It doubles each time, so that bad memory does not
/// keep a device rebuilding for ever.
const ERRORS_BEFORE_REBUILD: u32 = 3;

pub struct DeviceDags {
    device: opencl::Device,
    pub builder: Builder,
    pub current: Option<DeviceDag>,
    /// The next epoch's DAG, built in the background. Just after a switch, it is the old epoch's.
    pub spare: Option<DeviceDag>,
    /// An epoch whose background build failed, and is not tried again.
    no_spare_for: Option<Epoch>,
    errors: u32,
    errors_allowed: u32,
}

impl DeviceDags {
    /// `program` must hold dag.cl, built for this `layout`.
    pub fn new(compiler: &Compiler, program: &Program, layout: Layout) -> Result<Self> {
        Ok(Self {
            device: compiler.device.clone(),
            builder: Builder::new(compiler, program.kernel("generate")?, layout)?,
            current: None,
            spare: None,
            no_spare_for: None,
            errors: 0,
            errors_allowed: ERRORS_BEFORE_REBUILD,
        })
    }

    /// Leaves the job's DAG built, unless the job is cancelled. `launches` are those of the search.
    pub fn prepare(
        &mut self,
        job: &Job,
        launches: &Launches,
        preparation: &Preparation,
    ) -> Result<()> {
        let epoch = job.light.epoch;
        let is_wanted = |dag: &DeviceDag| dag.light.epoch == epoch;
        if !self.current.as_ref().is_some_and(is_wanted) {
            self.check_room(epoch)?;
            // Keep the old DAG as the spare for now: freeing it would delay the first launch.
            let spare = self.spare.take().filter(is_wanted);
            self.spare = std::mem::replace(&mut self.current, spare);
            self.errors = 0;
            self.errors_allowed = ERRORS_BEFORE_REBUILD;
        }
        self.drop_if_suspect(preparation)?;
        if !self.current.as_ref().is_some_and(DeviceDag::is_built) {
            if job.light.build(preparation)?.is_none() {
                return Ok(());
            }
            let began = Instant::now();
            self.build(&job.light, launches, preparation).with_context(|| {
                format!(
                    "could not build the DAG of epoch {}, which needs {} bytes",
                    epoch.number,
                    bytes_needed(epoch)
                )
            })?;
            if self.current.as_ref().is_some_and(DeviceDag::is_built) {
                let took = began.elapsed();
                preparation.measured("dag_seconds", took.as_secs_f64());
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

    pub fn prepared(&self) -> Result<&DeviceDag> {
        self.current.as_ref().context("there is no DAG")
    }

    /// Counts a wrong result. True if the next [`Self::prepare`] will build the DAG again.
    pub fn was_wrong(&mut self) -> bool {
        self.errors += 1;
        self.errors >= self.errors_allowed
    }

    /// Call it after each launch, to get on with the next epoch's DAG.
    pub fn look_ahead(&mut self, job: &Job) {
        // A device that cannot make the spare can still mine, and builds that DAG when it is due.
        if self.build_spare(job).is_err() {
            self.no_spare_for = job.next.as_ref().map(|next| next.epoch);
        }
    }

    fn check_room(&self, epoch: Epoch) -> Result<()> {
        let needed = bytes_needed(epoch);
        let available =
            self.device.memory_limit.min(self.builder.largest_dag() + epoch.cache_bytes());
        ensure!(needed <= available, too_large(epoch, needed, available));
        Ok(())
    }

    /// Leaves `current` built, unless the job is cancelled.
    fn build(
        &mut self,
        light: &Arc<Light>,
        launches: &Launches,
        preparation: &Preparation,
    ) -> Result<()> {
        let mut attempts = 0;
        loop {
            let mut dag = match self.current.take() {
                Some(dag) => dag,
                None => {
                    self.spare = None;
                    // A dropped DAG's memory is not freed until the launches that read it have ended.
                    launches.wait_for_all()?;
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
            let errors = self.errors;
            let bad = self.builder.bad_samples(&dag)?;
            preparation.note(&format!(
                "rebuilding the DAG after {errors} wrong results; {bad} sampled pages were wrong"
            ));
            self.errors = 0;
            self.errors_allowed = self.errors_allowed.saturating_mul(2);
        }
        Ok(())
    }

    /// Works on the next epoch's DAG, if its cache is ready and there is room for both.
    fn build_spare(&mut self, job: &Job) -> Result<()> {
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
        self.builder.build_in_background(&mut spare)?;
        self.spare = Some(spare);
        Ok(())
    }
}
