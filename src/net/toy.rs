//! A job and a rig for testing sources.

use std::sync::Arc;
use std::time::Duration;

use crate::engine::{Bar, Device, Index, Inline, Job, Pace, Reporter, Rig, Score, Space, Tested};

/// Longer than any test may take.
pub const HOUR: Duration = Duration::from_secs(3600);

/// It is searched in one launch.
pub struct Toy;

impl Job for Toy {
    type Proof = Index;

    fn space(&self) -> Space {
        Space { indexes: 0..1, row: 1 }
    }

    fn index_of(proof: &Index) -> Index {
        *proof
    }

    fn bar(&self, odds: f64) -> Bar {
        Bar { threshold: 0, odds }
    }

    fn check(&self, _: &Index, _: Bar) -> Result<Score, String> {
        Ok(Score { wins: true, ..Score::default() })
    }
}

/// Runs a test on a rig whose one device finds nothing.
pub fn with_rig<T>(test: impl AsyncFnOnce(&Rig<Toy>) -> T) -> T {
    let device = Device {
        label: "toy".into(),
        name: String::new(),
        pci: None,
        threads: 1,
        pace: Pace { launch_time: Duration::from_millis(10), fixed_size: None, check_budget: 0.0 },
        open: Arc::new(|| {
            Ok(Tested::assumed(Box::new(Inline::new(1, |_: &Toy, _, _| Vec::new()))))
        }),
    };
    crate::fuzz::block_on(async {
        let rig = Rig::start(vec![device], &Reporter::new(drop)).unwrap();
        tokio::time::timeout(Duration::from_secs(240), test(&rig)).await.expect("it never ends")
    })
}
