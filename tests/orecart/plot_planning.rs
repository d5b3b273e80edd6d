//! Which plots `plot create` plans, and what `plot list` makes of them.

use std::fs;
use std::ops::Range;
use std::path::Path;

use serde_json::json;

use crate::support::miner::run;
use crate::support::signum::{folder, folder_with, names, plot, sparse_plot};
use crate::vectors::text;

/// The nonces of each file that a dry run plans.
fn planned(options: &str, folder: &Path) -> Vec<Range<u64>> {
    let create = format!("create --id S-2223-2222-KB8Y-22222 --dry-run --json {options}");
    let range = |line: serde_json::Value| {
        let start: u64 = text(&line["start"]).parse().unwrap();
        start..start + line["nonces"].as_u64().unwrap()
    };
    plot(&create, folder).exits(0).lines().into_iter().map(range).collect()
}

#[test]
fn separate_commands_never_plan_the_same_nonces() {
    let unmounted = folder();
    let avoid = format!("--avoid {}", unmounted.path().display());
    let mut ranges = Vec::new();
    for options in ["", "", "", "--shard 1/2", "--shard 1/2", &avoid, &avoid] {
        let [range] = &planned(&format!("--size 1G {options}"), folder().path())[..] else {
            panic!()
        };
        let third = (1 << 63) / 3;
        let allowed = if options.contains("shard") { third..2 * third } else { 0..1 << 63 };
        assert!(allowed.start <= range.start && range.end <= allowed.end, "{options}: {range:?}");
        ranges.push(range.clone());
    }
    ranges.sort_by_key(|range| range.start);
    assert!(ranges.is_sorted_by(|a, b| a.end <= b.start), "{ranges:?}");
}

#[test]
fn a_new_plot_stays_clear_of_every_plot_in_sight() {
    let other = folder();
    let folder = folder();
    fs::create_dir(folder.path().join("old")).unwrap();
    sparse_plot(&folder.path().join("old"), "1_0_60", 60);
    sparse_plot(other.path(), "1_64_63", 63);
    // This shard has 127 nonces.
    let options = format!("--avoid {} --shard 0/{}", other.path().display(), 1_u64 << 56);
    assert_eq!(
        planned(&format!("--nonces 4 --file-size 768K {options}"), folder.path()),
        [60..63, 63..64]
    );
    plot(&format!("create --id 1 --nonces 5 {options}"), folder.path())
        .exits(2)
        .says("no free range");
    plot("create --id 1 --start 59 --nonces 4", folder.path()).exits(2).says("share 1 nonces");
    assert_eq!(names(folder.path()), ["old"]);
}

#[test]
fn plans_follow_the_flags_and_what_is_on_the_disks() {
    let folder = folder();
    assert_eq!(planned("--start 0 --size 1.75MiB --file-size 1M", folder.path()), [0..4, 4..7]);
    assert_eq!(
        planned("--start 0 --nonces 40 --sequential --mem 24M", folder.path()),
        [0..32, 32..40]
    );
    assert!(names(folder.path()).is_empty());
    for name in ["1_50_5.unfinished", "1_55_2.unfinished"] {
        fs::write(folder.path().join(name), "").unwrap();
    }
    assert_eq!(planned("--fill", folder.path()), [50..55, 55..57]);

    for (options, cause) in [
        ("--id S-2223-2222-KB8Y-22223 --nonces 1", "mistyped"),
        ("--id 1 --start 18446744073709551615 --nonces 2", "past the last nonce"),
        ("--id 1 --start 100 --size 9000TiB", "free"),
        ("--id 1 --start 0 --nonces 10 --stagger 4", "not a multiple"),
        ("--id 1 --start 0 --nonces 9999999 --file-size 256K", "raise --file-size"),
        ("--id 1 --size 1K", "256 KiB"),
        ("--id 1 --nonces 1 --shard 4/3", "not one of 3"),
        ("--id 1 --nonces 1 --mem 256K", "--mem is too small"),
        ("--id 1 --start 0 --nonces 9 --sequential --file-size 2M --mem 1M", "raise --mem"),
        ("--id 1 --nonces 1 /no/such/folder", "not a folder"),
    ] {
        plot(&format!("create {options}"), folder.path()).exits(2).says(cause);
    }
}

#[test]
#[cfg(unix)]
fn the_systems_own_disk_is_not_filled_but_can_be_plotted_on() {
    // It is on that disk on every system, as a mount point with nothing mounted is.
    let folder = Path::new("/etc");
    plot("create --id 1 --fill --dry-run", folder).exits(2).says("is its own disk mounted?");
    assert_eq!(planned("--size 1M", folder).len(), 1);
}

#[test]
fn leftovers_neither_shrink_a_plan_nor_block_one() {
    let folder = folder_with("--id 1 --start 0 --nonces 1");
    let touch = |name: &str| fs::write(folder.path().join(name), "").unwrap();
    let create = "create --id 1 --nonces 3 --file-size 256K";
    ["1_0_1.unfinished", "1_0_1.progress"].into_iter().for_each(touch);
    let dry_run = plot(&format!("{create} --dry-run"), folder.path()).exits(0);
    assert_eq!(dry_run.says("can be removed").stdout.lines().count(), 3);
    let mark = folder.path().join("1_0_1.progress");
    plot(&format!("verify {}", mark.display()), &folder.path().join("1_0_1")).exits(0);

    [mark, folder.path().join("1_0_1.unfinished")]
        .iter()
        .for_each(|path| fs::remove_file(path).unwrap());
    ["1.planning", "1_1_1.unfinished"].into_iter().for_each(touch);
    plot(create, folder.path()).exits(0);
    let names = names(folder.path());
    assert!(names.len() == 4 && names.iter().all(|name| !name.contains('.')), "{names:?}");
}

#[test]
#[cfg(unix)]
fn a_list_finds_plots_in_subfolders_and_says_which_overlapping_ones_to_make_again() {
    let parent = folder();
    for (drive, name, nonces) in
        [("a", "1_0_8", 8), ("b", "1_0_8", 8), ("c/d", "1_6_4", 4), (".Trash-0", "1_0_8", 8)]
    {
        fs::create_dir_all(parent.path().join(drive)).unwrap();
        sparse_plot(&parent.path().join(drive), name, nonces);
    }
    // Neither a second name for a plot nor a loop adds anything.
    std::os::unix::fs::symlink(parent.path().join("a/1_0_8"), parent.path().join("1_0_8")).unwrap();
    std::os::unix::fs::symlink(parent.path(), parent.path().join("a/loop")).unwrap();

    let list = format!("plot list {}", parent.path().display());
    let lines = run(&format!("{list} --json")).exits(0).lines();
    assert_eq!([&lines[0]["plots"], &lines[0]["nonces"]], [3, 10]);
    let replots = lines.iter().filter(|line| line["kind"] == "replot").map(|line| {
        let path =
            Path::new(text(&line["path"])).strip_prefix(parent.path().canonicalize().unwrap());
        (path.unwrap().to_str().unwrap(), line["gained_nonces"].as_u64().unwrap())
    });
    assert_eq!(Vec::from_iter(replots), [("b/1_0_8", 8), ("c/d/1_6_4", 2)]);
    assert!(run(&list).stdout.contains("2.5 MiB more will count"));
}

#[test]
fn a_list_of_ten_thousand_plots_counts_each_nonce_once_and_passes_over_strays() {
    let folder = folder();
    let sparse = |name: &str, nonces| sparse_plot(folder.path(), name, nonces);
    (0..10_000).for_each(|nth| sparse(&format!("1_{}_2", 2 * nth), 2));
    [("1_19999_3", 3), ("2_0_4", 3), ("2_4_4.unfinished", 4), ("notes.txt", 0), ("2_0_0", 0)]
        .iter()
        .for_each(|(name, nonces)| sparse(name, *nonces));
    let lines = run(&format!("plot list --json {}", folder.path().display()))
        .exits(0)
        .says("2_0_0")
        .never_says("notes")
        .lines();
    let values = |kind: &str, name: &str| {
        Vec::from_iter(
            lines.iter().filter(|line| line["kind"] == kind).map(|line| line[name].clone()),
        )
    };
    assert_eq!(
        (values("account", "nonces"), values("overlap", "nonces")),
        (vec![json!(20_002), json!(0)], vec![json!(1)])
    );
    assert_eq!(values("plot", "state")[10_000..], ["finished", "wrong_size", "unfinished"]);
}
