//! Fuzz targets for Signum's accounts, its plots' names and marks, and its servers.

use std::fs;
use std::io::{Seek, SeekFrom, Write};

use sha2::{Digest, Sha256};

use crate::chains::signum::plot::Layout;
use crate::chains::signum::plot::catalog::{Catalog, State};
use crate::chains::signum::settings::read_passphrases;
use crate::chains::signum::{SCOOP_BYTES, SCOOPS, account, farm};
use crate::tests::fuzz::{PASSWORD, Target, expect, texts};

pub const TARGETS: &[Target] = &[
    Target {
        name: "signum-server",
        seeds: farm::tests::fuzz::sessions,
        run: farm::tests::fuzz::farm,
    },
    Target {
        name: "passphrase-file",
        seeds: || texts([format!("{PASSWORD}\r\n7 = two words\n{}=a=b", account::address(8))]),
        run: |input| {
            expect::ok_or_safe(read_passphrases(&String::from_utf8_lossy(input))).is_some()
        },
    },
    Target { name: "signum-account", seeds: accounts, run: account },
    Target {
        name: "plot-name",
        seeds: || texts(["7_100_128", "7_0_8_8", "18446744073709551615_1_8_4_1", "7_0_8_2_2"]),
        run: plot_name,
    },
    Target { name: "plot-mark", seeds: marks, run: mark },
];

fn accounts() -> Vec<Vec<u8>> {
    // The public key is 35, which is Z in base 36.
    let digest = Sha256::digest([&[0; 31][..], &[35]].concat());
    let id = u64::from_le_bytes(digest[..8].try_into().unwrap());
    let address = account::address(id);
    texts([id.to_string(), format!("burst{}", &address[1..]), format!("{address}-Z"), address])
}

fn account(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let Ok(id) = account::parse(&text) else { return false };
    let address = account::address(id);
    assert_eq!(account::parse(&address).unwrap(), id);
    assert!(text.trim().parse() == Ok(id) || text.to_uppercase().contains(&address[2..]));
    true
}

fn plot_name(input: &[u8]) -> bool {
    let Some(Ok(layout)) = Layout::parse(&String::from_utf8_lossy(input)) else { return false };
    assert_eq!(Layout::parse(&layout.to_string()).unwrap().unwrap(), layout);
    assert_eq!(layout.last() - layout.start, layout.count - 1);
    let last_scoop = layout.spans(SCOOPS - 1..SCOOPS, layout.count - 1..layout.count);
    let ends = last_scoop.map(|span| span.offset + (span.scoops() * SCOOP_BYTES) as u64);
    assert_eq!(Vec::from_iter(ends), [layout.bytes()]);
    true
}

/// Ours without its checksum, and another plotter's.
fn marks() -> Vec<Vec<u8>> {
    let ours = [*b"orecart1", 1_u64.to_le_bytes(), 2_u64.to_le_bytes()].concat();
    vec![ours, vec![1, 0, 0, 0, 0xaf, 0xfe, 0xaf, 0xfe]]
}

/// The input is one plot's mark as it is, another's with the right checksum, and the end of a third.
fn mark(input: &[u8]) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let checksum = Sha256::new_with_prefix("2_0_2").chain_update(input).finalize();
    for (name, mark) in [("1_0_2", input), ("2_0_2", &[input, &checksum[..8]].concat())] {
        fs::write(path(name).with_extension("unfinished"), []).unwrap();
        fs::write(path(name).with_extension("progress"), mark).unwrap();
    }
    let mut foreign = fs::File::create(path("3_0_2")).unwrap();
    let tail = &input[..input.len().min(8)];
    foreign.set_len(2 * crate::chains::signum::NONCE_BYTES).unwrap();
    foreign.seek(SeekFrom::End(-8)).and_then(|_| foreign.write_all(tail)).unwrap();

    let entries = Catalog::of(&[folder.path().into()]).unwrap().entries;
    assert!(entries.len() == 3 && entries[..2].iter().all(|entry| entry.fault().is_some()));
    let most_done = entries.iter().filter_map(|entry| match entry.state {
        State::Unfinished(mark) => Some(mark.done),
        _ => None,
    });
    let most_done = most_done.max().unwrap();
    assert!(most_done <= 2, "{most_done} of 2 nonces");
    most_done > 0
}
