//! The settings and URL schemes of ethminer and its descendants.

use crate::chains::common::Syntax;
use crate::keys::{AnyKey, Key, Sharing};
use crate::net::{Options, Scheme};

static NO_REPORT_HASHRATE: Key<bool> = Key::switch("no-report-hashrate")
    .help("Do not tell servers our rate")
    .per_server(Sharing::Always)
    .rival("report-hashrate");
/// ethminer's flag for what is the default here.
static REPORT_HASHRATE: Key<bool> = Key::switch("report-hashrate")
    .short('R')
    .per_server(Sharing::Always)
    .rival("no-report-hashrate")
    .hidden();

static KEYS: &[&dyn AnyKey] = &[&NO_REPORT_HASHRATE, &REPORT_HASHRATE];
pub const SYNTAX: Syntax = Syntax { heading: "Ethash and KawPoW", keys: KEYS, read_scheme };

pub fn reports_rate(options: &Options) -> bool {
    !options.family.get(&NO_REPORT_HASHRATE)
}

/// A pool's path is the end of its login, as in ethminer's URLs.
pub fn read_scheme(name: &str) -> Option<Scheme> {
    let name = numbered(name).map_or(name.into(), |(_, transport)| format!("stratum+{transport}"));
    Some(Scheme { takes_path: true, ..Scheme::standard(&name)? })
}

/// The digit with which ethminer names a dialect, as in `stratum2+tcp`, and the transport after it.
pub fn numbered(scheme: &str) -> Option<(u8, &str)> {
    (0..=3).find_map(|digit| Some((digit, scheme.strip_prefix(&format!("stratum{digit}+"))?)))
}
