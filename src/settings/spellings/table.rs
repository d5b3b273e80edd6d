//! Every flag of other miners that orecart knows. The first row that fits a flag decides.

use self::Meaning::*;
use super::line::{Given, Line};
use super::rules::*;

pub struct Spelling {
    /// Separated by spaces. A `*` at the end of one stands for any text.
    pub names: &'static str,
    pub applies: fn(&Given, &Line) -> bool,
    pub meaning: Meaning,
}

#[derive(Clone, Copy)]
pub enum Meaning {
    /// Another name for this key, in every command and in config files.
    Alias(&'static str),
    /// This key, with the same value.
    Flag(&'static str),
    /// This key, once for each value.
    Each(&'static str),
    /// This key, with this value.
    Fixed(&'static str, &'static str),
    Rewrite(fn(&str, &Line) -> anyhow::Result<Vec<Given>>),
    EditUrl(UrlEdit),
    ListDevices,
    Benchmark,
    /// It asks for what orecart does anyway.
    Default,
    /// Mining goes on, after a warning with this reason.
    Ignored(&'static str),
    /// The same, for a value that may be a secret.
    Unused(&'static str),
    /// Going on without it could do harm. The text follows the flag's name.
    Refused(&'static str),
}

const fn always(names: &'static str, meaning: Meaning) -> Spelling {
    Spelling { names, applies: |_, _| true, meaning }
}

const fn when(
    applies: fn(&Given, &Line) -> bool,
    names: &'static str,
    meaning: Meaning,
) -> Spelling {
    Spelling { names, applies, meaning }
}

const TUNED: Meaning = Ignored("kernels and launches are tuned for each card");
const CLOCKS: Meaning = Refused(
    "is not taken, since orecart never changes clocks, power or fans; set them first, with \
     nvidia-smi or your card maker's tool, and leave the flag out",
);

const NO_FAN: Meaning =
    Refused("is not taken, since orecart never sets a fan; --temp-limit CELSIUS rests a hot card");
const NODE_BESIDE_POOL: Meaning = Unused("it is for a node, and the line names a pool");

/// Old ethminer's backup, and its login. They may stand anywhere, and ours must follow their server.
pub const BACKUP_FLAGS: [&str; 2] =
    ["-FF --farm-failover -FS --stratum-failover", "-FO --failover-userpass"];

#[rustfmt::skip]
pub static SPELLINGS: &[Spelling] = &[
    // gominer has a login for its node and one for its pool, in any order, and prefers the pool.
    when(has_only_gominers_pool, "-s --rpcserver -u --rpcuser --rpcpass --rpccert", NODE_BESIDE_POOL),
    when(|flag, line| has_only_gominers_pool(flag, line) && !is_bare(flag, line) && !is_url(flag, line), "-P", NODE_BESIDE_POOL),

    // Letters that mean different things to different miners.
    when(is_bare, "-P -D -d", Fixed("protocol-dump", "")),
    when(is_password, "-P", Flag("pass")),
    when(has_several, "-P --pool", Each("url")),
    when(is_only_pool, "-p", Flag("url")),
    when(is_work_size, "-w", Flag("work-size")),
    when(is_work_size_list, "-w", TUNED),
    when(is_bare, "-l -n", ListDevices),
    when(is_url, "-l", Flag("url")),
    when(is_number, "-l --log", Flag("status-interval")),
    always("-l", Flag("log-file")),
    when(is_for_decred, "-m", Flag("user")),
    when(is_for_decred, "-n", Flag("pass")),
    always("-m -n", Refused("is taken only as gominer's login for a pool, with -a decred; else write -u and -p")),
    when(|flag, line| flag.value() == "scrypt" && !line.has("-a --algo --scrypt"), "-k --kernel", Flag("algo")),
    when(is_coin, "-c", Flag("algo")),
    when(is_missing_port, "-r", EditUrl(with_http_port)),
    when(is_number, "-R", Flag("retry-delay")),
    when(is_number, "-T", Flag("timeout")),
    when(is_number, "-s", Ignored("servers decide when work changes")),
    when(is_bare, "-S", Refused("is not taken; the log goes to standard error, and to --log-file FILE")),
    when(names_no_server, "-B", Benchmark),
    when(|flag, _| flag.value().ends_with(".cert"), "-c", Flag("tls-cert")),
    when(|flag, _| ["trace", "debug", "info"].contains(&&*flag.value()), "-d", Ignored("see --protocol-dump")),
    when(counts_from_zero, "-D", Flag("devices")),
    always("-D", Refused("counts from 0 in gominer and from 1 in DiabloMiner; write -d, with indexes from `orecart devices`")),

    // Servers and logins.
    always("-P --pool", Alias("url")),
    always("-F --farm -FF --farm-failover -S --stratum -FS --stratum-failover", Flag("url")),
    always("-s --rpcserver", Rewrite(rpc_server)),
    always("--host", Flag("url")),
    when(|_, line| line.has("--host"), "--port", EditUrl(with_http_port)),
    always("--port", EditUrl(with_port)),
    always("--tls", EditUrl(with_tls)),
    always("--rpcuser --pooluser", Alias("user")),
    always("--password --rpcpass --poolpass", Alias("pass")),
    always("--password-file", Alias("pass-file")),
    always("-O --userpass -FO --failover-userpass", Rewrite(user_and_password)),
    always("--rig-id", Flag("worker")),
    always("--cookie-file --rpccookiefile", Alias("cookie")),
    always("--rpccert --cert", Alias("tls-cert")),
    always("--socks5 --socks-proxy", Rewrite(socks_proxy)),
    always("--proxyuser --proxypass", Refused("is part of the proxy's URL here; write --proxy socks5://USER:PASS@HOST:PORT")),
    always("--response-timeout", Alias("timeout")),
    always("--retry-pause", Flag("retry-delay")),
    always("--farm-recheck", Rewrite(milliseconds_between_polls)),
    always("-RH", Flag("report-hashrate")),
    always("--no-hashrate-report", Flag("no-report-hashrate")),
    always("--stratum-email -SE", Refused("is part of the login here; write -u WALLET.rig/ADDRESS, or as your pool says")),
    always("--notls --failover-only --no-redirect --no-longpoll --no-getwork --no-gbt --no-stratum --no-extranonce --fix-protocol", Default),
    always("-r --retries --farm-retries --failover-timeout", Ignored("orecart never gives up on a server, and goes back to the best one")),
    always("--scantime --scan-time -g --getWork -Q --queue -E --expiry --no-submit-stale --submit-stale --send-stales", Ignored("servers decide when work changes")),
    always("--ethstratum -SP --stratum-protocol -ES -SC --stratum-client", Ignored("the pool's dialect is detected")),
    always("--no-strict-ssl --skipverify", Ignored("certificates are always checked; to trust the pool's own, give --tls-fingerprint")),
    always("--load-balance --balance --round-robin --rotate --quota", Refused("is not taken; the first server gets all the work, and the others are its backups")),

    // Chains.
    always("--scrypt", Fixed("algo", "scrypt")),
    when(|_, line| line.has("-a --algo"), "--coin", Ignored("-a decides what is mined")),
    always("--coin", Flag("algo")),
    always("--testnet", Fixed("network", "testnet")),
    always("--simnet", Fixed("network", "simnet")),
    always("--btc-address", Flag("coinbase-addr")),
    always("--btc-sig", Flag("coinbase-sig")),
    always("--dual* --url2 --user2 --pass2 --worker2", Refused("is not taken; a card mines one algorithm at a time")),

    // Devices.
    always("--list-devices --listdevices --ndevs --list", ListDevices),
    always("--benchmark -M -Z --simulation", Benchmark),
    always("--benchmark-block", Flag("height")),
    always("--benchmark-epoch", Refused("is not taken; write --height BLOCK")),
    always("--pci-indexing --ab-indexing --gpu-reorder", Default),
    when(has_several, "-d --devices --cl-devices", Flag("devices")),
    always("--cl-devices", Alias("devices")),
    always("--device --opencl-device --opencl-devices --cu-devices --cuda-devices", Flag("devices")),
    when(names_no_device, "-G --opencl -X --cuda-opencl", Fixed("devices", "all")),
    when(names_no_device, "-U --cuda", Fixed("devices", "nvidia")),
    always("-G --opencl -X --cuda-opencl -U --cuda", Default),
    always("--cpu", Fixed("devices", "cpu")),
    always("--opencl-platform --gpu-platform --cl-platform", Refused("is not taken; `orecart devices` numbers the cards of every platform, for -d")),
    always("--autocalibrate", Alias("launch-ms")),
    always("-A", Flag("launch-ms")),
    always("-f --fps", Rewrite(frames_per_second)),
    always("--cl-local-work", Alias("work-size")),
    when(is_finer_intensity, "-i --intensity", TUNED),
    always("-I -W --worksize -v --vectors -na --noarray -k --kernel --gpu-threads --thread-concurrency", TUNED),
    always("--lookup-gap --shaders --cl-global-work --cl-kernel --cl-nobin --cu-* --cuda-* --mode", TUNED),
    always("-L --dag-load-mode --dag-build-mode --keepfree --low-load --lhr* --ergodicity --4g-alloc-size --dagdelay --extra-dag-epoch", TUNED),
    always("--cpu-affinity", Ignored("the system places threads; use taskset to restrict them")),
    always("--noeval", Ignored("every result is checked")),
    always("--cclk --mclk --coff --moff --cclock --mclock --lock-cclock --lock-cv --cv --mt --pstate", CLOCKS),
    always("--pl --fan --auto-fan --auto-gpu --gpu-engine --gpu-memclock --gpu-memdiff --gpu-fan --gpu-powertune --gpu-vddc --power-limit", CLOCKS),
    always("--temptarget --temp-target --temp-overheat --experimental", NO_FAN),
    always("--no-oc-reset --no-adl --no-nvml", Default),

    // Monitoring.
    when(is_off, "--tstop --tstart --temperature-limit --temperature-start --api-port", Default),
    always("--tstop", Alias("temp-limit")),
    always("--tstart", Alias("temp-resume")),
    always("--temperature-limit --temp-cutoff", Rewrite(lowest_temperature)),
    always("--temperature-start", Flag("temp-resume")),
    always("--display-interval", Alias("status-interval")),
    always("--shortstats --gpu-report-interval", Flag("status-interval")),
    when(|flag, line| !is_bare(flag, line) && is_off(flag, line), "--nocolor", Default),
    when(|flag, line| !is_bare(flag, line), "--nocolor", Fixed("no-color", "")),
    always("--nocolor", Alias("no-color")),
    always("--real-quiet", Flag("quiet")),
    always("--hide-date --temperature-color --gpu-report-interval-s -N --hashrate-avr --sharerate-avr", Ignored("the log has one form")),
    always("--logdir --sharelog", Refused("is not taken; write --log-file FILE")),
    always("--logfile --log-path", Alias("log-file")),
    when(|flag, line| is_off(flag, line) || line.has("--logfile"), "--log", Default),
    always("--log --syslog --stdout", Refused("is not taken; the log goes to standard error, and to --log-file FILE")),
    always("--debug --verbose --verbosity --debuglevel --longstats", Ignored("see --protocol-dump and --quiet")),
    always("-dt --debugtimer", Fixed("time-limit", "60")),
    always("-T --text-only --HWMON --validate-shares --api-read-only", Default),
    when(|flag, _| flag.value() == "exit", "--watchdog", Fixed("on-hang", "exit")),
    always("--exit", Fixed("on-hang", "exit")),
    always("--watchdog --watchdogscript --no-watchdog --watchdog-exit-mode --exit-on-*", Ignored("a card that hangs is started again; see --on-hang")),
    when(is_off, "--apiport --api-bind-http --api-bind-telnet", Default),
    always("--apiport --api-bind-http --apilisten", Flag("api-bind")),
    when(|_, line| line.has("--api-listen"), "--api-port", Flag("cgminer-api")),
    always("--api-port", Alias("claymore-api")),
    when(|_, line| line.has("--api-port"), "--api-listen", Default),
    always("--api-listen", Fixed("cgminer-api", "4028")),
    always("--api-allow --api-network --apihost", Ignored("an API is read-only, and on loopback unless its flag has an address")),
    always("--api-password --api-key", Refused("is not taken; --api-token guards the web API, and the other two are read-only")),
    always("--autoupdate", Ignored("orecart never updates itself")),
    always("-B --background", Refused("is not taken; orecart stays in the foreground, so run it as a service or under nohup (for a benchmark, write `orecart bench`)")),
    always("-C", Flag("config")),
];
