//! A job and a rig for testing sources.

use std::sync::Arc;
use std::time::Duration;

use crate::engine::{
    Device, DeviceInfo, Index, Inline, Job, Pace, ReportThreshold, Reporter, Rig, Score, Space,
    Tested,
};

/// Longer than any test may take.
pub const HOUR: Duration = Duration::from_secs(3600);

/// It is searched in one launch, and everything wins. It holds whatever a test wants to find in it.
pub struct Toy<T = ()>(pub T);

impl<T: Send + Sync + 'static> Job for Toy<T> {
    type Proof = Index;

    fn space(&self) -> Space {
        Space { indexes: 0..1, row: 1 }
    }

    fn index_of(proof: &Index) -> Index {
        *proof
    }

    fn threshold(&self, odds: f64) -> ReportThreshold {
        ReportThreshold { value: 0, odds }
    }

    fn check(&self, _: &Index, _: ReportThreshold) -> Result<Score, String> {
        Ok(Score { wins: true, ..Score::default() })
    }
}

/// Runs a test on a rig whose one device finds nothing.
pub fn with_rig<T>(test: impl AsyncFnOnce(&Rig<Toy>) -> T) -> T {
    let device = Device {
        info: DeviceInfo::new("toy", ""),
        pace: Pace {
            launch_time: Duration::from_millis(10),
            fixed_size: None,
            check_budget: 0.0,
            is_gpu: false,
        },
        open: Arc::new(|_| {
            Ok(Tested::assumed(Box::new(Inline::new(1, |_: &Toy, _, _| Vec::new()))))
        }),
    };
    crate::tests::fuzz::block_on(async {
        let rig = Rig::start(vec![device], &Reporter::new(drop)).unwrap();
        tokio::time::timeout(Duration::from_secs(240), test(&rig)).await.expect("it never ends")
    })
}
