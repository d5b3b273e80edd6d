//! What the table needs beyond a new name: tests that tell a flag's meanings apart, and rewrites.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;

use super::line::{Given, Line};
use crate::chains::AlgorithmId;
use crate::keys::parse;
use crate::settings::logins::NO_PASSWORD;

const SERVERS: &str = "-o --url --pool -P -l -F --farm -S --stratum --rpcserver --host -c --config --configfile -C --local";
const DEVICE_LISTS: &str =
    "-d -D --device --devices --cl-devices --opencl-device* --cu-devices --cuda-devices --cpu";

/// From a URL and the flag's value, to the new URL.
pub type UrlEdit = fn(&str, &str) -> Result<String>;

pub fn is_bare(flag: &Given, _: &Line) -> bool {
    flag.values.is_empty()
}

pub fn has_several(flag: &Given, _: &Line) -> bool {
    flag.values.len() > 1
}

pub fn is_number(flag: &Given, _: &Line) -> bool {
    parse::number(&flag.value()).is_ok()
}

pub fn is_off(flag: &Given, _: &Line) -> bool {
    on_or_off(&flag.value().to_lowercase()).is_ok_and(|is_on| !is_on)
}

pub fn is_url(flag: &Given, _: &Line) -> bool {
    flag.value().contains("://")
}

pub fn names_no_server(_: &Given, line: &Line) -> bool {
    let is_lolminers_coin = |flag: &Given| flag.name == "-c" && is_coin(flag, line);
    line.0.iter().all(|flag| !flag.is_among(SERVERS) || is_lolminers_coin(flag))
}

pub fn names_no_device(_: &Given, line: &Line) -> bool {
    !line.has(DEVICE_LISTS)
}

/// gominer's `-P`, which is a pool everywhere else.
pub fn is_password(flag: &Given, line: &Line) -> bool {
    let may_be_address = has_port(&flag.value()) && !line.has("-s --rpcserver");
    let is_ethminers = flag.value() == "exit";
    line.has("-u --rpcuser") && !is_url(flag, line) && !may_be_address && !is_ethminers
}

/// lolMiner's `-p`, which is a password everywhere else.
pub fn is_only_pool(flag: &Given, line: &Line) -> bool {
    let value = flag.value();
    let is_address = (has_port(&value) || line.has("--port"))
        && (value.contains('.') || value.starts_with("localhost"));
    names_no_server(flag, line) && (is_address || is_url(flag, line))
}

fn algorithm(line: &Line) -> Option<AlgorithmId> {
    AlgorithmId::from_str(&line.value_of("-a --algo").or(line.value_of("--coin"))?, true).ok()
}

pub fn is_for_decred(_: &Given, line: &Line) -> bool {
    use AlgorithmId::{Decred, DecredBlake3, DecredBlake256};
    matches!(algorithm(line), Some(Decred | DecredBlake3 | DecredBlake256))
}

/// With a second `-o`, the line is one of ours, where a login follows its server.
pub fn has_only_gominers_pool(_: &Given, line: &Line) -> bool {
    line.count("-o --url --pool") == 1 && line.has("--pooluser -m")
}

/// lolMiner's `-c`, which is a config file everywhere else.
pub fn is_coin(flag: &Given, line: &Line) -> bool {
    let value = flag.value();
    algorithm(line).is_none()
        && AlgorithmId::from_str(&value, true).is_ok()
        && !Path::new(&value).exists()
}

/// The `-w` of cgminer and DiabloMiner, which may be one for each card. T-Rex's is the worker's name.
pub fn is_work_size_list(flag: &Given, line: &Line) -> bool {
    let is_size = |size| ["32", "64", "128", "192", "256", "512"].contains(&size);
    matches!(algorithm(line), None | Some(AlgorithmId::Sha256d | AlgorithmId::Scrypt))
        && flag.value().split(',').all(is_size)
}

pub fn is_work_size(flag: &Given, line: &Line) -> bool {
    is_work_size_list(flag, line) && is_number(flag, line)
}

/// Several for a list of cards, a fraction, `auto`, or cgminer's `d` for dynamic.
pub fn is_finer_intensity(flag: &Given, line: &Line) -> bool {
    let value = flag.value().to_lowercase();
    !is_number(flag, line) && (value.contains([',', '.']) || ["auto", "d"].contains(&&*value))
}

/// Only a list that has a 0 shows that it counts as we do.
pub fn counts_from_zero(flag: &Given, _: &Line) -> bool {
    flag.value().split(',').any(|index| index.trim() == "0")
}

/// DiabloMiner's `-r`. Other miners' is a count of retries.
pub fn is_missing_port(_: &Given, line: &Line) -> bool {
    let lacks_port = |url: String| !url.contains("://") && !has_port(&url);
    line.0.iter().any(|flag| flag.is_among("-o --host") && lacks_port(flag.value()))
}

fn has_port(address: &str) -> bool {
    let port = address.trim().trim_end_matches('/').rsplit_once(':');
    port.is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}

fn on_or_off(value: &str) -> Result<bool> {
    match value {
        "" | "on" | "1" | "true" | "yes" => Ok(true),
        "off" | "0" | "false" | "no" => Ok(false),
        _ => bail!("write on or off"),
    }
}

pub fn user_and_password(value: &str, _: &Line) -> Result<Vec<Given>> {
    let (user, password) = value.split_once(':').unwrap_or((value, ""));
    let password = if password.is_empty() { NO_PASSWORD } else { password };
    ensure!(!user.is_empty(), "write USER:PASSWORD");
    Ok(vec![Given::new("user", user), Given::new("pass", password)])
}

pub fn rpc_server(address: &str, line: &Line) -> Result<Vec<Given>> {
    ensure!(has_port(address), "write the node's HOST:PORT");
    let scheme = if line.has("--notls") { "http" } else { "https" };
    Ok(vec![Given::new("url", &format!("{scheme}://{}", address.trim()))])
}

pub fn socks_proxy(address: &str, _: &Line) -> Result<Vec<Given>> {
    let scheme = if address.contains("://") { "" } else { "socks5://" };
    Ok(vec![Given::new("proxy", &format!("{scheme}{}", address.trim()))])
}

/// cgminer has one for each card.
pub fn lowest_temperature(list: &str, _: &Line) -> Result<Vec<Given>> {
    let limits = list.split(',').map(parse::number).collect::<Result<Vec<_>>>()?;
    Ok(Vec::from_iter(
        limits.iter().min().map(|limit| Given::new("temp-limit", &limit.to_string())),
    ))
}

pub fn milliseconds_between_polls(value: &str, _: &Line) -> Result<Vec<Given>> {
    let seconds = parse::positive(value)? as f64 / 1000.0;
    Ok(vec![Given::new("poll-interval", &seconds.to_string())])
}

pub fn frames_per_second(value: &str, _: &Line) -> Result<Vec<Given>> {
    Ok(vec![Given::new("launch-ms", &1000_u64.div_ceil(parse::positive(value)?).to_string())])
}

/// ethminer's benchmark takes a height, and lolMiner's an algorithm.
pub fn benchmark_subject(value: &str) -> Option<Given> {
    let key = if parse::number(value).is_ok() { "height" } else { "algo" };
    (!value.is_empty()).then(|| Given::new(key, value))
}

pub fn with_port(url: &str, port: &str) -> Result<String> {
    let port = parse::within(port, 1..=u16::MAX)?;
    let with_port = format!("{url}:{port}");
    let agrees = url.trim_end_matches('/').ends_with(&with_port[url.len()..]);
    ensure!(agrees || !has_port(url), "the server's address has another port");
    Ok(if agrees { url.into() } else { with_port })
}

/// DiabloMiner speaks only HTTP.
pub fn with_http_port(host: &str, port: &str) -> Result<String> {
    let scheme = if host.contains("://") { "" } else { "http://" };
    Ok(format!("{scheme}{}", with_port(host, port)?))
}

pub fn with_tls(url: &str, value: &str) -> Result<String> {
    let (scheme, rest) = url.split_once("://").unwrap_or(("stratum", url));
    let scheme = scheme.to_lowercase();
    let has_tls = crate::settings::logins::any_scheme(&scheme).is_some_and(|scheme| scheme.tls);
    match (on_or_off(value)?, has_tls) {
        (false, true) => bail!("{scheme}:// has TLS; leave out one of the two"),
        (true, false) if scheme == "http" => Ok(format!("https://{rest}")),
        (true, false) => {
            let protocol = scheme.split('+').next().filter(|name| name.starts_with("stratum"));
            Ok(format!("{}+ssl://{rest}", protocol.context("write stratum+ssl:// or https://")?))
        }
        _ => Ok(url.into()),
    }
}
