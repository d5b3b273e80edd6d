//! A stand-in template provider, with which a Stratum V2 pool can be tried without a node.

mod link;
mod provider;

use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use clap::Parser;

/// Serves templates to a Stratum V2 pool on loopback. They are for a regtest chain, and each block
/// that comes back is printed in hex.
#[derive(Parser)]
struct Arguments {
    port: u16,
    /// Make up a parent this often, with a target so hard that shares are not blocks
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    seconds: Option<u64>,
}

fn main() -> std::io::Result<()> {
    let Arguments { port, seconds } = Arguments::parse();
    let mut provider = provider::Provider::new(seconds.map(Duration::from_secs));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    eprintln!("waiting for a pool at {}", listener.local_addr()?);
    for socket in listener.incoming() {
        provider.serve(socket?, |block| println!("{}", hex::encode(block)));
    }
    Ok(())
}
