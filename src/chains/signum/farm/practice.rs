//! The chain and the plot behind `mine --local`.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use super::ledger::Ledger;
use super::round::Round;
use crate::chains::signum::nonces::NonceDevice;
use crate::chains::signum::plot::create::{self, WriteOrder, Written};
use crate::chains::signum::plot::{Layout, Plot, PlotPipeline, Resources};
use crate::chains::signum::{NONCE_BYTES, Poc};
use crate::engine::{DeviceInfo, Goal, Reporter, SourceHandle, Verdict, Verified, Watchdog};
use crate::hardware::Backend;
use crate::reference::signum as reference;
use crate::simd::Simd;

const PLOT_NONCES: u64 = 32;
const ROUND_TIME: Duration = Duration::from_secs(1);
const MAX_SCAN_TIME: Duration = Duration::from_secs(60);

/// A temporary folder with one small plot.
pub fn plot(simd: Simd) -> Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("orecart-").tempdir()?;
    let cpu = NonceDevice { info: DeviceInfo::new("cpu", ""), backend: Backend::Cpu(simd) };
    let resources = Resources {
        devices: vec![cpu],
        spare_cpu: None,
        memory: Some(2 * PLOT_NONCES * NONCE_BYTES),
        disks: 1,
        watchdog: Watchdog::PATIENT,
    };
    let pipeline = PlotPipeline::new(resources, &Reporter::new(drop))?;
    let plots = [Plot::new(folder.path(), Layout::new(1, 0, PLOT_NONCES, None, Poc::Two)?)];
    let meter = pipeline.meter(0);
    create::write(
        &pipeline,
        &plots,
        WriteOrder::Sequential,
        &meter,
        &mut Written::default(),
        &|_| (),
    )?;
    Ok(folder)
}

/// The first deadline of each round makes its block at once.
pub async fn run(
    mut handle: SourceHandle<Round>,
    ledger: &Ledger,
    block_interval: Duration,
) -> Infallible {
    handle.reporter().note("farming a practice chain; its blocks are worth nothing");
    let mut signature = [0; 32];
    let mut height = 1;
    loop {
        let round = Arc::new(Round::for_practice(signature, height));
        ledger.begin_round(&round, handle.reporter());
        handle.post(round.clone(), Goal::Every);
        handle.reporter().announce(round.event());
        if let Ok(winner) = timeout(MAX_SCAN_TIME, first_deadline(&mut handle, &round)).await {
            ledger.accepted(&round, winner.proof(), handle.reporter());
            handle.settle(&winner, Verdict::Accepted);
        }
        signature = reference::shabal(&[&signature, &height.to_be_bytes()]);
        height += 1;
        sleep(ROUND_TIME + block_interval).await;
    }
}

/// One disk may finish its scan with nothing, so only a deadline ends the wait.
async fn first_deadline(handle: &mut SourceHandle<Round>, round: &Arc<Round>) -> Verified<Round> {
    loop {
        let winner = handle.next_winner().await;
        if Arc::ptr_eq(winner.job(), round) {
            return winner;
        }
        handle.discard(&winner);
    }
}
