//! Every key of `mine`.

use std::sync::LazyLock;

use super::{logins, process, profile};
use crate::chains::AlgorithmId;
use crate::chains::common::SOLO_KEYS;
use crate::engine::WATCHDOG_KEYS;
use crate::keys::{AnyKey, Spec};
use crate::{hardware, net};

pub type KeyRef = &'static dyn AnyKey;

/// In the order of `--help`, each with its heading there.
pub static CATALOG: LazyLock<Vec<(&str, KeyRef)>> = LazyLock::new(|| {
    let shared = [
        ("Options", profile::KEYS),
        ("Servers", logins::KEYS),
        ("Connections", net::options::KEYS),
        ("Solo mining", SOLO_KEYS),
        ("Devices", hardware::KEYS),
        ("Monitoring", process::KEYS),
        ("Monitoring", WATCHDOG_KEYS),
    ];
    let families =
        AlgorithmId::all().map(AlgorithmId::syntax).map(|syntax| (syntax.heading, syntax.keys));
    let groups = shared.into_iter().chain(families);
    let mut catalog: Vec<(&str, KeyRef)> = Vec::new();
    for (heading, key) in
        groups.flat_map(|(heading, keys)| keys.iter().map(move |&key| (heading, key)))
    {
        // The algorithms of a family share their keys.
        if !catalog.iter().any(|&(_, known)| std::ptr::addr_eq(known, key)) {
            catalog.push((heading, key));
        }
    }
    catalog
});

pub fn keys() -> impl Iterator<Item = KeyRef> {
    CATALOG.iter().map(|&(_, key)| key)
}

/// The algorithms that have this key, or none if all do.
pub fn owners(spec: &Spec) -> Vec<AlgorithmId> {
    let has_key =
        |id: &AlgorithmId| id.syntax().keys.iter().any(|key| key.spec().name == spec.name);
    AlgorithmId::all().filter(has_key).collect()
}

pub fn is_for(spec: &Spec, algo: AlgorithmId) -> bool {
    let owners = owners(spec);
    owners.is_empty() || owners.contains(&algo)
}
