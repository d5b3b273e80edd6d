//! The flags for mining blocks of one's own.

use std::path::PathBuf;
use std::time::Duration;

use crate::chains::SourceOptions;
use crate::cli::input;
use crate::net;

#[derive(clap::Args)]
#[group(id = "solo")]
#[command(next_help_heading = "Solo mining")]
pub struct Args {
    /// The address that your blocks pay
    #[arg(long, value_name = "ADDRESS")]
    coinbase_addr: Option<String>,
    /// Text to put in your blocks
    #[arg(long, value_name = "TEXT")]
    coinbase_sig: Option<String>,
    /// The chain, where the server cannot say: mainnet, testnet, regtest, signet, ...
    #[arg(long, value_name = "NAME")]
    network: Option<String>,
    /// The node's cookie file, for a node with no -u [default: its usual place]
    #[arg(long, value_name = "FILE", alias = "cookie-file", alias = "rpccookiefile")]
    pub cookie: Option<PathBuf>,
    /// Rest this long after each accepted block
    #[arg(long, value_name = "SECONDS", value_parser = input::seconds_or_zero)]
    block_interval: Option<Duration>,
    /// Where found blocks wait for a verdict [default: orecart/blocks in your data folder]
    #[arg(long, value_name = "DIR", env = "ORECART_BLOCK_DIR")]
    block_dir: Option<PathBuf>,
}

impl Args {
    pub fn options(&self, net: net::Options) -> SourceOptions {
        let usual_folder =
            || dirs::data_local_dir().unwrap_or_default().join("orecart").join("blocks");
        SourceOptions {
            net,
            network: self.network.clone(),
            cookie: self.cookie.clone(),
            payout_address: self.coinbase_addr.clone(),
            coinbase_text: self.coinbase_sig.clone().unwrap_or_default(),
            block_interval: self.block_interval.unwrap_or_default(),
            block_folder: self.block_dir.clone().unwrap_or_else(usual_folder),
        }
    }
}
