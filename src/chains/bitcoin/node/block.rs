//! Builds a block from a template: the coinbase transaction first, the whole once it is solved.

use anyhow::{Result, ensure};

use super::template::Template;
use crate::chains::bitcoin::address::BEFORE_OP_1;
use crate::chains::bitcoin::headers::Coinbase;
use crate::chains::bitcoin::merkle;

const EXTRANONCE_SIZE: usize = 8;
const LONGEST_SCRIPT: usize = 100;
/// What the script has room for beside the height and the extranonce, in one short push.
pub const LONGEST_TEXT: usize = 75;
/// With the lock time set to the height before, as BIP54 will require.
const SEQUENCE: u32 = 0xffff_fffe;

/// Who is paid, and what the block says.
#[derive(Clone)]
pub struct Payout {
    pub script: Vec<u8>,
    pub text: Vec<u8>,
}

/// The coinbase without its witness, which is the form that is hashed.
pub fn coinbase(
    template: &Template,
    payout: &Payout,
    reward: u64,
    first_extranonce: u64,
) -> Result<Coinbase> {
    let mut script = height_push(template.height);
    template.coinbase_flags.values().for_each(|flags| script.extend(&flags.0));
    if !payout.text.is_empty() {
        script.extend(with_length(&payout.text));
    }
    script.push(EXTRANONCE_SIZE as u8);
    let length = script.len() + EXTRANONCE_SIZE;
    ensure!(
        length <= LONGEST_SCRIPT,
        "the coinbase script would be {length} bytes, over {LONGEST_SCRIPT}; shorten --coinbase-sig"
    );

    let (version, no_previous_output) = (2_u32.to_le_bytes(), [&[0; 32][..], &[0xff; 4]].concat());
    let before = [&version[..], &[1], &no_previous_output, &[length as u8], &script].concat();

    let mut outputs = vec![(reward, &payout.script)];
    outputs.extend(template.witness_commitment.iter().map(|script| (0, &script.0)));
    let mut after = [&SEQUENCE.to_le_bytes()[..], &compact_size(outputs.len())].concat();
    for (value, script) in outputs {
        after.extend(value.to_le_bytes());
        after.extend(with_length(script));
    }
    after.extend(template.height.saturating_sub(1).to_le_bytes());

    let branch =
        merkle::branch(template.transactions.iter().map(|transaction| transaction.id()).collect());
    Ok(Coinbase { before, extranonce_size: EXTRANONCE_SIZE, first_extranonce, after, branch })
}

/// The whole block, as `submitblock` takes it.
pub fn assemble(template: &Template, header: &[u8], coinbase: &[u8]) -> Vec<u8> {
    let mut block = [header, &compact_size(1 + template.transactions.len())].concat();
    if template.witness_commitment.is_some() {
        // The commitment was made for a witness of one item, 32 zero bytes.
        let (marker, witness) = ([0, 1], [&[1, 32][..], &[0; 32]].concat());
        let (version, rest) = coinbase.split_at(4);
        let (body, lock_time) = rest.split_at(rest.len() - 4);
        block.extend([version, &marker, body, &witness, lock_time].concat());
    } else {
        block.extend(coinbase);
    }
    template.transactions.iter().for_each(|transaction| block.extend(&transaction.data.0));
    if let Some(extension) = &template.mweb {
        block.push(1);
        block.extend(&extension.0);
    }
    block
}

/// The height in the one spelling that nodes accept (BIP34).
fn height_push(height: u32) -> Vec<u8> {
    if (1..=16).contains(&height) {
        return vec![BEFORE_OP_1 + height as u8];
    }
    // The top bit of the last byte is a sign, so there must be one to spare.
    let length = height.checked_ilog2().map_or(0, |top_bit| (top_bit as usize + 2).div_ceil(8));
    with_length(&u64::from(height).to_le_bytes()[..length])
}

/// Up to 75 bytes, this is also a script's push.
pub fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&compact_size(bytes.len()), bytes].concat()
}

fn compact_size(count: usize) -> Vec<u8> {
    let bytes = (count as u64).to_le_bytes();
    match count {
        ..0xfd => bytes[..1].into(),
        0xfd..=0xffff => [&[0xfd], &bytes[..2]].concat(),
        _ => [&[0xfe], &bytes[..4]].concat(),
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;
    use crate::chains::bitcoin::Header;
    use crate::vectors::{self, text};

    #[test]
    fn heights_and_counts_have_their_shortest_spelling() {
        let heights = [1, 16, 17, 127, 128, 256, 32_767, 32_768, u32::MAX]
            .map(|h| hex::encode(height_push(h)));
        assert_eq!(
            heights,
            ["51", "60", "0111", "017f", "028000", "020001", "02ff7f", "03008000", "05ffffffff00"]
        );
        let counts = [252, 253, 65_535, 65_536].map(|count| hex::encode(compact_size(count)));
        assert_eq!(counts, ["fc", "fdfd00", "fdffff", "fe00000100"]);
    }

    #[test]
    #[ignore = "needs ORECART_VECTORS"]
    fn vectors_of_blocks_that_a_node_accepted() {
        for case in vectors::list("bitcoin/litecoin-getblocktemplate.json") {
            let bytes = |name: &str| hex::decode(text(&case[name])).unwrap();
            let template = Template::deserialize(&case["template"]).unwrap();
            template.check_rules().unwrap();
            let payout = Payout { script: bytes("payout_script"), text: Vec::new() };
            let ours = coinbase(&template, &payout, template.reward, 0).unwrap();

            // Their coinbase differs from ours in its extranonce, sequence and lock time.
            let (theirs, push) = (bytes("coinbase"), height_push(template.height));
            assert!(theirs[42..].starts_with(&push) && ours.before[42..].starts_with(&push));
            assert!(theirs[..theirs.len() - 4].ends_with(&ours.after[4..ours.after.len() - 4]));

            let root = merkle::root(merkle::sha256d(&[&theirs]), &ours.branch);
            let nonce = Header::new(&bytes("header")).unwrap().nonce();
            let header = template.header().with_merkle_root(root).with_nonce(nonce);
            assert_eq!(
                hex::encode(assemble(&template, header.bytes(), &theirs)),
                case["block"],
                "{}",
                case["name"]
            );
        }
    }
}
