use std::cell::Cell;
use std::time::Duration;

use serde_json::Value;
use sha3::{Digest, Keccak256};

use crate::chains::dag::batch::{BATCH, Hasher, Modulus};
use crate::chains::dag::epoch::Epoch;
use crate::chains::dag::job::Extranonce;
use crate::chains::dag::offer::{JobMaker, Offer};
use crate::chains::ethash::gpu::{DeviceSearch, KernelSpec};
use crate::chains::ethash::*;
use crate::chains::tests::conformance::{assert_agrees_on, first_device, options};
use crate::engine::{Event, Job as _, LaunchResult, Lease, Preparation, Reporter};
use crate::opencl::{Compiler, KernelSpec as _, Variant};
use crate::reference::ethash as reference;
use crate::tests::vectors;
use crate::tests::vectors::text;

/// The sizes are prime, as real ones are, and the DAG has more than one of the CPU's chunks.
pub fn shrunken_job(number: u32) -> Job {
    let epoch = Epoch {
        number,
        seed_number: number,
        cache_nodes: 1021,
        pages: 16_411 + 6 * number,
        parents: 32,
    };
    let job = Job::new(&Plain, Light::unsaved(epoch), [0x5a; 32], Target::HARDEST);
    Job { plan: DagPlan::First, ..job }
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn hash(hex: &str) -> epoch::Hash {
    hex::decode(hex).unwrap().try_into().unwrap()
}

#[test]
fn go_ethereums_tiny_test_hash_is_reproduced() {
    let header = hash("c9149cc0386e689d789a1c2f3d5d169a61a6218ed30e74414dc736e442ef3d1f");
    let outcome =
        Job::new(&Plain, Light::unsaved(epoch::TINY), header, Target::HARDEST).outcome(0).unwrap();
    assert_eq!(
        outcome.hash,
        hash("d3539235ee2e6f8db665c0a72169f55b7f6c605712330b778ec3944f0eb5a557")
    );
}

#[test]
fn the_remainder_is_exact_for_every_size_of_table() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..20_000 {
        let divisor = (rng.u32(..=1 << 31) >> rng.u32(..31)).max(2);
        let top = u32::MAX / divisor * divisor;
        for x in [0, divisor - 1, divisor, top - 1, top, u32::MAX, rng.u32(..)] {
            assert_eq!(Modulus::new(divisor).of(x), x % divisor, "{x} mod {divisor}");
        }
    }
}

#[test]
#[ignore = "needs ORECART_VECTORS"]
fn vectors_of_epochs() {
    let cases = vectors::load("ethash/epochs.json");
    for case in cases["sizes"].as_array().unwrap() {
        let epoch = Rules::ETHASH.at_height(30_000 * number(&case["epoch"])).unwrap();
        assert_eq!(
            [epoch.cache_bytes(), epoch.dag_bytes()],
            ["cache_bytes", "dataset_bytes"].map(|name| number(&case[name]))
        );
        assert_eq!(epoch.seed(), hash(text(&case["seed_hash"])));
    }
    for case in
        cases["heights"].as_array().unwrap().iter().filter(|case| case["chain"] != "ravencoin")
    {
        let rules = rules::rules_named(text(&case["chain"])).unwrap();
        let epoch = rules.at_height(number(&case["height"])).unwrap();
        assert_eq!(u64::from(epoch.number), number(&case["epoch"]), "{case}");
        assert_eq!(
            rules.with_seed(epoch::seed_number(&hash(text(&case["seed_hash"]))).unwrap()),
            Some(epoch)
        );
    }
}

#[test]
#[ignore = "needs ORECART_VECTORS"]
fn vectors_of_caches_and_pages() {
    let cases = vectors::load("ethash/dataset.json");
    for case in cases["datasets"].as_array().unwrap().iter().filter(|case| case["algo"] != "kawpow")
    {
        let rules = if case["algo"] == "ethash" { Rules::ETHASH } else { Rules::CLASSIC };
        let light = Light::unsaved(rules.with_seed(number(&case["seed_epoch"]) as u32).unwrap());
        let epoch = light.epoch;
        let cache = light.nodes().unwrap();
        assert_eq!(
            hex::encode(Keccak256::digest(bytemuck::cast_slice(cache))),
            case["cache_keccak256"]
        );
        for page in case["pages"].as_array().unwrap() {
            let index = number(&page["index"]) as u32;
            let fast = Simd::supported()
                .map(|simd| Hasher { simd, epoch, cache }.pages([index; BATCH])[BATCH - 1]);
            for words in fast.chain([reference::page(epoch, cache, index)]) {
                assert_eq!(hex::encode(bytemuck::bytes_of(&words)), page["data"]);
            }
        }
    }
}

#[test]
fn each_epoch_leads_to_that_of_the_next_blocks() {
    for rules in
        [Rules::ETHASH, Rules::CLASSIC, Rules::MORDOR, rules::rules_named(" ECIP1099=0").unwrap()]
    {
        for height in (0..13_000_000).step_by(30_000) {
            let [now, later] =
                [height, height + 30_000].map(|height| rules.at_height(height).unwrap());
            assert!(later == now || rules.after(now) == Some(later), "{rules:?} at {height}");
        }
        assert!(rules.at_height(u64::MAX).is_err());
    }
    assert!(rules::rules_named("ecip1099=1000").is_err() && epoch::seed_number(&[1; 32]).is_err());
}

#[test]
fn a_cancelled_cache_is_resumed_then_stored_and_rebuilt_if_damaged() {
    let folder = tempfile::tempdir().unwrap();
    let epoch = Epoch { cache_nodes: 20_011, ..epoch::TINY };
    let fresh = || Lights::new(Cache::at(folder.path())).of(epoch);
    let expected = Light::unsaved(epoch);
    let steps_to_build = || {
        let light = fresh();
        let looks = Cell::new(0);
        let every_other_look = || looks.replace(looks.get() + 1) % 2 == 1;
        while light.build(&Preparation::until(&every_other_look)).unwrap().is_none() {}
        assert!(light.if_built() == expected.nodes().ok());
        light.wait_until_vouched().unwrap();
        looks.get() / 2 + 1
    };
    assert_eq!([steps_to_build(), steps_to_build()], [4, 1]);
    let file =
        std::fs::read_dir(folder.path().join("ethash")).unwrap().next().unwrap().unwrap().path();
    let mut bytes = std::fs::read(&file).unwrap();
    bytes[999] ^= 1;
    std::fs::write(file, bytes).unwrap();
    assert_eq!(steps_to_build(), 4);
}

#[test]
fn the_cpu_agrees_without_a_dag_and_while_it_builds_one() {
    for simd in Simd::supported() {
        let mut searcher = CpuSearch::new(CpuEthash, simd, Arc::default());
        assert_agrees_on(Job { plan: DagPlan::Never, ..shrunken_job(0) }, &mut searcher, "no DAG");
    }
    let dags = SharedDags::default();
    let job = Job { plan: DagPlan::Meanwhile, ..shrunken_job(0) };
    let mut searcher = CpuSearch::new(CpuEthash, Simd::best(), dags.clone());
    let mut has_dag_after = |count| {
        searcher.launch(&job, Lease { start: 0, count }, job.threshold(0.0)).unwrap();
        dags.lock().iter().any(|dag| dag.upgrade().unwrap().finished().is_some())
    };
    assert_eq!([8000, 300].map(&mut has_dag_after), [false, true]);
    assert_agrees_on(job, &mut searcher, "a DAG built meanwhile");
}

#[test]
fn nonces_stay_under_their_extranonce() {
    for text in ["", "a", "00c0", "0xABCDEF", "123456789abcdef"] {
        let job = shrunken_job(0).spread(Extranonce::read(text).unwrap()).unwrap();
        let space = job.space();
        let digits = text.trim_start_matches("0x").to_lowercase();
        assert_eq!(space.indexes.end - space.indexes.start, 1 << (64 - 4 * digits.len()));
        for index in [space.indexes.start, space.row - 1, space.row, space.indexes.end - 1] {
            assert!(format!("{:016x}", job.nonce_at(index)).starts_with(&digits));
        }
    }
    assert!(
        ["+1", "xy", "0123456789abcdef", "é"].iter().all(|text| Extranonce::read(text).is_err())
    );
}

#[test]
fn a_job_of_another_chain_names_the_flags_for_it() {
    let folder = tempfile::tempdir().unwrap();
    let offers = |rules| Offers::new(rules, Arc::new(Lights::new(Cache::at(folder.path()))));
    let take = |rules, seed_number: u64, height| {
        let seed = Some(Rules::ETHASH.at_height(30_000 * seed_number).unwrap().seed());
        let offer = Offer {
            header: [0; 32],
            target: Target::HARDEST,
            seed,
            height,
            epoch: None,
            extranonce: Extranonce::default(),
        };
        let mut offers = offers(rules);
        let job = offers.job(&offer).map_err(|error| error.to_string())?;
        assert!(job.light.if_built().is_none());
        Ok::<_, String>((job.light.epoch.number, offers.take_warning()))
    };
    assert_eq!(take(Rules::CLASSIC, 390, Some(11_745_000)), Ok((195, None)));
    assert_eq!(take(Rules::ETHASH, 1, Some(29_999)), Ok((1, None)));
    assert!(take(Rules::ETHASH, 390, Some(11_745_000)).unwrap_err().ends_with("try -a etchash"));
    assert!(take(Rules::CLASSIC, 391, None).unwrap_err().ends_with("try -a ethash"));
    assert!(take(Rules::CLASSIC, 84, Some(2_555_000)).unwrap_err().ends_with("--network mordor"));
    assert!(take(Rules::ETHASH, 0, Some(12_000_000)).unwrap().1.unwrap().contains("-a etchash"));
}

/// With a GPU's kernel.
fn device_search(device: opencl::Device) -> DeviceSearch {
    let cache = tempfile::tempdir().unwrap();
    let compiler =
        Compiler::new(&device, KernelSpec.files(), &options(&cache), &Reporter::new(drop)).unwrap();
    let params = KernelSpec.params(&opencl::Device { is_gpu: true, ..device });
    let defines = params.iter().map(|param| (param.name, *param.values.last().unwrap())).collect();
    DeviceSearch::new(&compiler, &Variant { vendor: compiler.device.vendor, defines }).unwrap()
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_a_dag_is_split_at_the_buffer_limit_and_refused_past_the_memory() {
    let mut searcher = device_search(opencl::Device {
        largest_buffer: 600_000,
        memory_limit: 2_200_000,
        ..first_device()
    });
    let job = shrunken_job(0);
    job.light.nodes().unwrap();
    // Each cancelled turn gets one slice further.
    (0..3).for_each(|_| searcher.prepare(&job, &Preparation::until(&|| true)).unwrap());
    assert_agrees_on(job, &mut searcher, "four buffers");
    let error =
        searcher.prepare(&shrunken_job(100), &Preparation::UNWATCHED).unwrap_err().to_string();
    assert!(error.contains("needs 2242752 bytes") && error.contains("2200000 bytes"), "{error}");
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_the_next_dag_is_built_beside_the_search() {
    let mut searcher = device_search(first_device());
    let next = shrunken_job(1);
    let job = Job { next: Some(next.light.clone()), ..shrunken_job(0) };
    searcher.prepare(&job, &Preparation::UNWATCHED).unwrap();
    let is_built = (0..100_000).any(|_| {
        searcher.launch(&job, Lease { start: 0, count: 64 }, job.threshold(0.0)).unwrap();
        assert_eq!(searcher.collect().unwrap(), LaunchResult::Complete(Vec::new()));
        searcher.dags.spare.as_ref().is_some_and(|dag| dag.is_built())
    });
    assert!(is_built);
    searcher.prepare(&next, &Preparation::until(&|| panic!("it is building"))).unwrap();
    assert_agrees_on(next, &mut searcher, "the next epoch");
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_a_dag_that_was_begun_beside_the_search_is_finished_when_due() {
    let mut searcher = device_search(first_device());
    let next = shrunken_job(1);
    next.light.nodes().unwrap();
    let job = Job { next: Some(next.light.clone()), ..shrunken_job(0) };
    searcher.prepare(&job, &Preparation::UNWATCHED).unwrap();
    searcher.launch(&job, Lease { start: 0, count: 64 }, job.threshold(0.0)).unwrap();
    searcher.collect().unwrap();
    assert!(!searcher.dags.spare.as_ref().is_some_and(|dag| dag.is_built()));
    assert_agrees_on(next, &mut searcher, "the next epoch");
}

#[tokio::test]
#[ignore = "needs an OpenCL device"]
async fn opencl_a_damaged_dag_gives_hardware_errors_until_it_is_rebuilt() {
    use crate::engine::{Device, DeviceInfo, Goal, Pace, Quota, Rig, Tested};
    let job = || Job { target: Target::from_hashes(50.0), ..shrunken_job(0) };
    let open = move |_: &Reporter| {
        let mut searcher = device_search(first_device());
        searcher.prepare(&job(), &Preparation::UNWATCHED)?;
        let first_piece = &mut searcher.dags.current.as_mut().unwrap().pieces[0];
        searcher.dags.builder.transfers.write(first_piece, &vec![[0; 32]; 2000])?;
        searcher.dags.builder.transfers.finish()?;
        Ok(Tested::assumed(Box::new(searcher)))
    };
    let (events, received) = std::sync::mpsc::channel();
    let reporter = Reporter::new(move |event| drop(events.send(event)));
    let pace = Pace {
        launch_time: Duration::from_millis(5),
        fixed_size: None,
        check_budget: 0.01,
        is_gpu: false,
    };
    let device = Device { info: DeviceInfo::new("cl0", ""), pace, open: Arc::new(open) };
    let rig = Rig::start(vec![device], &reporter).unwrap();
    let mut handle = rig.source_handle(0, &Quota::unlimited());
    handle.post(Arc::new(job()), Goal::Every);
    for _ in 0..200 {
        tokio::select! {
            _ = handle.next_winner() => {}
            trouble = rig.watch(crate::engine::Watchdog::PATIENT) => panic!("{trouble:?}"),
        }
    }
    drop(handle);
    rig.stop().await;
    assert!((3..20).contains(&reporter.snapshot().counts.hardware_errors));
    let is_rebuild =
        |event| matches!(event, Event::Note { text } if text.contains("rebuilding the DAG"));
    assert!(received.try_iter().any(is_rebuild));
}
