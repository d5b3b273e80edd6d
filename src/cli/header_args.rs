//! The arguments that `verify` and `solve` share.

use anyhow::{Context, Result, ensure};
use ruint::aliases::U256;

use crate::chains::AlgorithmId;
use crate::chains::common::HeaderInput;
use crate::chains::common::target::Target;
use crate::keys::parse::{bytes, choice_flag, hex_digits, number};

#[derive(clap::Args)]
pub struct HeaderArgs {
    /// The algorithm
    #[arg(short, long, value_name = "NAME", ignore_case = true, value_parser = choice_flag::<AlgorithmId>(), default_value = AlgorithmId::DEFAULT)]
    pub algo: AlgorithmId,
    /// The block header in hex, or its hash where that is all that the algorithm takes
    #[arg(required = true)]
    header: Vec<String>,
    /// The target as a hex number, in place of the header's own
    #[arg(long, value_name = "HEX", value_parser = target)]
    target: Option<Target>,
    /// For a header that is only a hash: the block's height
    #[arg(long, value_name = "N", value_parser = number)]
    height: Option<u64>,
    /// The chain, if it is not mainnet and that matters
    #[arg(long, value_name = "NAME")]
    network: Option<String>,
    /// Print the result as one line of JSON
    #[arg(long)]
    pub json: bool,
}

impl HeaderArgs {
    pub fn input(&self) -> Result<HeaderInput> {
        // Unquoted hex with spaces in it arrives as several arguments.
        let header = bytes(&self.header.join(" ")).context("the header is not valid")?;
        let target = self.target;
        let height = self.height;
        Ok(HeaderInput { header, target, network: self.network.clone(), height, nonce: None })
    }
}

fn target(text: &str) -> Result<Target> {
    let digits = hex_digits(text)?;
    // Eight digits would be an impossibly hard target, and are surely a header's compact bits.
    ensure!(
        digits.len() != 8,
        "this looks like compact bits; give the whole target, 64 hex digits"
    );
    ensure!((1..=64).contains(&digits.len()), "a target has 64 hex digits, not {}", digits.len());
    Target::new(U256::from_str_radix(&digits, 16)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_may_lack_leading_zeros_but_not_be_zero_or_compact() {
        let whole = format!("00000000ffff{}", "0".repeat(52));
        assert_eq!(target(&format!("0x{}", &whole[8..])).unwrap().to_string(), whole);
        for text in ["", "0", "1d00ffff", &"f".repeat(65)] {
            assert!(target(text).is_err(), "{text}");
        }
    }
}
