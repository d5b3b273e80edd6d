//! What each dialect says, and how its jobs are read.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::chains::common::target::{Scale, Target};
use crate::chains::dag::account::Account;
use crate::chains::dag::job::{Extranonce, Job};
use crate::chains::dag::offer::{Offer, read_quantity, read_target};
use crate::chains::dag::wire;
use crate::engine::{Verdict, Verified};
use crate::net::Server;
use crate::net::pool::{Params, Reply};

const NICEHASH: &str = "EthereumStratum/1.0.0";
const EIP_1571: &str = "EthereumStratum/2.0.0";

/// The Stratum dialects, numbered as in ethminer's URL schemes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Plain = 0,
    Proxy = 1,
    NiceHash = 2,
    Eip1571 = 3,
}

/// A method and its parameters.
pub type Call = (&'static str, Value);

/// What the pool has set for the jobs to come.
#[derive(Default)]
pub struct Terms {
    /// Until it is set, difficulty 1 applies.
    pub target: Option<Target>,
    extranonce: Extranonce,
    epoch: Option<u64>,
}

/// NiceHash's difficulty 1, which is the same as Bitcoin's.
fn difficulty_one() -> Scale {
    Scale::new(0xffff, 208)
}

impl Terms {
    pub fn set_difficulty(&mut self, params: Params) -> Result<()> {
        let difficulty = params.number(0, "difficulty")?;
        ensure!(difficulty > 0.0, "the difficulty is {difficulty}, and must be above zero");
        self.target = Some(difficulty_one().target(difficulty));
        Ok(())
    }

    pub fn set_target(&mut self, params: Params) -> Result<()> {
        self.target = Some(read_target(params.text(0, "target")?)?);
        Ok(())
    }

    pub fn set_extranonce(&mut self, params: Params, position: usize) -> Result<()> {
        self.extranonce = Extranonce::read(params.text(position, "extranonce")?)?;
        Ok(())
    }

    /// EIP-1571's `mining.set` carries only what has changed.
    pub fn set(&mut self, changes: &Value) -> Result<()> {
        let text = |name: &str| {
            let value = changes.get(name);
            value
                .map(|value| value.as_str().with_context(|| format!("the {name} is not a string")))
                .transpose()
        };
        self.target = text("target")?.map(read_target).transpose()?.or(self.target);
        self.extranonce = text("extranonce")?.map_or(Ok(self.extranonce), Extranonce::read)?;
        self.epoch = read_quantity(&changes["epoch"]).or(self.epoch);
        Ok(())
    }
}

impl Kind {
    /// open-ethereum-pool and its forks speak eth-proxy, and ban an address after five unknown methods,
    /// so that comes first. Plain stratum takes almost any answer as success, so it comes last.
    pub const IN_DETECTION_ORDER: [Self; 4] =
        [Self::Proxy, Self::Eip1571, Self::NiceHash, Self::Plain];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain stratum",
            Self::Proxy => "eth-proxy",
            Self::NiceHash => NICEHASH,
            Self::Eip1571 => EIP_1571,
        }
    }

    /// Adds the members that this dialect has beside the id, the method and the parameters.
    pub fn add_members(self, mut request: Value, account: &Account) -> Value {
        if matches!(self, Self::Plain | Self::Proxy) {
            request["jsonrpc"] = "2.0".into();
            account.worker.iter().for_each(|worker| request["worker"] = json!(worker));
        }
        if let Some(members) = request.as_object_mut() {
            members.retain(|_, value| !value.is_null());
        }
        request
    }

    pub fn greeting(self, server: &Server, account: &Account, agent: &str) -> Call {
        match self {
            Self::Plain => ("mining.subscribe", json!([])),
            Self::Proxy => ("eth_submitLogin", json!([account.wallet, account.password.reveal()])),
            Self::NiceHash => ("mining.subscribe", json!([agent, NICEHASH])),
            Self::Eip1571 => {
                let host = server.url.bare_host();
                let port = format!("{:x}", server.url.port);
                (
                    "mining.hello",
                    json!({ "agent": agent, "host": host, "port": port, "proto": EIP_1571 }),
                )
            }
        }
    }

    /// Whether this is how a pool of this dialect answers its greeting.
    pub fn is_greeted_by(self, result: &Value, is_fixed: bool) -> bool {
        let is_nicehash = result[0][2] == NICEHASH || result[0][0][2] == NICEHASH;
        match self {
            Self::Plain => is_fixed || (*result != false && !is_nicehash),
            Self::Proxy => *result == true,
            Self::NiceHash => is_nicehash || (is_fixed && result[1].is_string()),
            Self::Eip1571 => result["proto"] == EIP_1571,
        }
    }

    /// Reads `mining.notify`: the work, and whether it ends the jobs before it.
    pub fn offer(self, params: Params, terms: &Terms) -> Result<(Offer, bool)> {
        let &Terms { target, extranonce, epoch } = terms;
        let target = target.unwrap_or(difficulty_one().target(1.0));
        let is_true =
            |position| params.optional(position).is_some_and(|flag| *flag == true || flag == "1");
        let (seed, height) = match self {
            Self::Plain | Self::Proxy => {
                let offer = Offer::of_getwork(Params(params.0.get(1..).unwrap_or_default()))?;
                let height = offer.height.or(params.optional(5).and_then(read_quantity));
                return Ok((Offer { extranonce, height, ..offer }, is_true(4)));
            }
            Self::NiceHash => (Some(params.array(1, "seed")?), None),
            Self::Eip1571 => (
                None,
                Some(read_quantity(params.value(1, "height")?).context("the height is not hex")?),
            ),
        };
        Ok((
            Offer {
                header: params.array(2, "header hash")?,
                target,
                seed,
                height,
                epoch,
                extranonce,
            },
            is_true(3),
        ))
    }

    /// The call that submits a share. `token` is what the pool answered to the login.
    pub fn share(
        self,
        winner: &Verified<Job>,
        id: &Value,
        account: &Account,
        token: &Value,
    ) -> Call {
        let [nonce, header, mix_hash] = wire::solution(winner);
        let our_digits = &wire::nonce_digits(winner)[winner.job().extranonce.digits..];
        match self {
            Self::Plain => ("mining.submit", json!([account.wallet, id, nonce, header, mix_hash])),
            Self::Proxy => ("eth_submitWork", json!([nonce, header, mix_hash])),
            Self::NiceHash => ("mining.submit", json!([account.whole, id, our_digits])),
            Self::Eip1571 => ("mining.submit", json!([id, our_digits, token])),
        }
    }

    pub fn verdict(self, reply: &Reply) -> Verdict {
        // In EIP-1571 an acceptance needs no result, and a 2xx error is an acceptance with a remark.
        let is_silent_yes = reply.refusal.is_none() && reply.result != false;
        if self == Self::Eip1571 && (is_silent_yes || matches!(reply.code, Some(200..300))) {
            return Verdict::Accepted;
        }
        reply.verdict()
    }

    pub fn rate_report(self, rate: f64, rig_id: &str, token: &Value) -> Call {
        match self {
            Self::Eip1571 => ("mining.hashrate", json!([format!("{:x}", rate as u64), token])),
            _ => ("eth_submitHashrate", wire::rate_report(rate, rig_id)),
        }
    }
}
