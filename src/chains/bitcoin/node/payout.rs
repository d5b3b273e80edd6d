//! Works out the script that blocks pay. The node knows its own addresses, and we check its answer.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::json;

use super::template::Bytes;
use crate::chains::bitcoin::address::Address;
use crate::chains::bitcoin::network::{Coin, Network};
use crate::net::{Refusal, Rpc};

/// What a node says of an address.
#[derive(Deserialize)]
pub struct Validation {
    #[serde(rename = "isvalid")]
    is_valid: bool,
    /// Old nodes give none.
    #[serde(rename = "scriptPubKey")]
    script: Option<Bytes>,
}

/// None if the server has no such call.
pub async fn validate(rpc: &Rpc, address: &Address) -> Result<Option<Validation>> {
    match rpc.call("validateaddress", json!([address.text])).await {
        Err(error) if Refusal::of_ready_server(&error).is_some() => Ok(None),
        reply => Ok(reply?.result),
    }
}

/// `chain` is the node's name for its network, and `given` the user's.
pub fn script(
    coin: &Coin,
    address: &Address,
    validation: Option<Validation>,
    chain: Option<&str>,
    given: Option<&Network>,
) -> Result<Vec<u8>> {
    let said = chain.and_then(|name| coin.network(name).ok());
    if let (Some(chain), Some(given)) = (chain, given) {
        let shown = said.map_or(chain, |said| said.names[0]);
        ensure!(
            said == Some(given),
            "the node is on {shown}, but --network says {}",
            given.names[0]
        );
    }
    let network = if chain.is_some() { said } else { given.or(coin.networks.first()) };
    let ours = network.and_then(|network| address.script(network));
    let shown = network.map_or(chain.unwrap_or_default(), |network| network.names[0]);
    match (validation, ours) {
        (Some(Validation { is_valid: false, .. }), _) => bail!(
            "the node says that --coinbase-addr is no address of its chain; it is mistyped, or for another one"
        ),
        (Some(Validation { script: Some(Bytes(theirs)), .. }), ours) => {
            ensure!(
                address.is_paid_by(&theirs) && ours.is_none_or(|ours| ours == theirs),
                "the node's script for --coinbase-addr is not what that address stands for, so the reward could be lost"
            );
            Ok(theirs)
        }
        (_, Some(ours)) => Ok(ours),
        (_, None) if chain.is_none() && given.is_none() => {
            bail!(
                "--coinbase-addr is not for {} {shown}, and the node does not name its chain; add --network",
                coin.name
            )
        }
        (_, None) => bail!(
            "--coinbase-addr is not for {} {shown}, and the node gives no script for it; check -a",
            coin.name
        ),
    }
}
