//! The rules that `-a` and `--network` name.

use anyhow::{Result, bail};

pub use crate::reference::ethash::Rules;

/// The known epoch rules, each with the flags that select it.
pub const KNOWN_RULES: [(Rules, &str); 3] = [
    (Rules::ETHASH, "-a ethash"),
    (Rules::CLASSIC, "-a etchash"),
    (Rules::MORDOR, "-a etchash --network mordor"),
];

/// The rules of the Etchash chain that `--network` names.
pub fn rules_named(network: &str) -> Result<Rules> {
    let name = network.trim().to_lowercase();
    match (name.as_str(), name.strip_prefix("ecip1099=").map(|height| height.trim().parse())) {
        ("mainnet" | "main" | "classic", _) => Ok(Rules::CLASSIC),
        ("mordor" | "testnet" | "test", _) => Ok(Rules::MORDOR),
        (_, Some(Ok(activation))) => Ok(Rules::doubling_at(activation)?),
        _ => bail!("the network {network:?} is not classic, mordor or ecip1099=HEIGHT"),
    }
}
