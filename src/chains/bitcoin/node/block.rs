//! Builds a block from a template: the coinbase transaction first, the whole once it is solved.

use anyhow::{Result, ensure};

use super::template::Template;
use crate::chains::bitcoin::merkle;
use crate::chains::bitcoin::rolling::Coinbase;
use crate::chains::bitcoin::script::{BEFORE_OP_1, OP_0};

const EXTRANONCE_SIZE: usize = 8;
const MAX_SCRIPT: usize = 100;
/// The longest coinbase text: one short push, which fits beside the height and the extranonce.
pub const MAX_TEXT_BYTES: usize = 75;
/// The coinbase's sequence. BIP54 will require a non-final one, and a lock time of height - 1.
const SEQUENCE: u32 = 0xffff_fffe;

/// The coinbase's output script, and the text to put in its input script.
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
    min_bytes: usize,
) -> Result<Coinbase> {
    let mut outputs = vec![(reward, &payout.script[..])];
    outputs.extend(template.witness_commitment().map(|script| (0, script)));
    let mut after = [&SEQUENCE.to_le_bytes()[..], &compact_size(outputs.len())].concat();
    for (value, script) in outputs {
        after.extend(value.to_le_bytes());
        after.extend(with_length(script));
    }
    after.extend(template.height.saturating_sub(1).to_le_bytes());

    let version = 2_u32.to_le_bytes();
    let no_previous_output = [&[0; 32][..], &[0xff; 4]].concat();
    let start = [&version[..], &[1], &no_previous_output].concat();
    let mut script = height_push(template.height);
    template.coinbase_flags.values().for_each(|flags| script.extend(&flags.0));
    if !payout.text.is_empty() {
        script.extend(with_length(&payout.text));
    }
    // The two single bytes are the lengths of the script and of the extranonce.
    let other_bytes = start.len() + 2 + EXTRANONCE_SIZE + after.len();
    script.resize(script.len().max(min_bytes.saturating_sub(other_bytes)), OP_0);
    script.push(EXTRANONCE_SIZE as u8);
    let length = script.len() + EXTRANONCE_SIZE;
    ensure!(
        length <= MAX_SCRIPT,
        "the coinbase script would be {length} bytes, over {MAX_SCRIPT}; shorten --coinbase-sig"
    );
    let before = [&start[..], &[length as u8], &script].concat();

    let branch =
        merkle::branch(template.transactions.iter().map(|transaction| transaction.id()).collect());
    Ok(Coinbase { before, extranonce_size: EXTRANONCE_SIZE, first_extranonce, after, branch })
}

/// The whole block, as `submitblock` takes it.
pub fn assemble(template: &Template, header: &[u8], coinbase: &[u8]) -> Vec<u8> {
    let mut block = [header, &compact_size(1 + template.transactions.len())].concat();
    if template.witness_commitment().is_some() {
        // The commitment was made for a witness of one item, 32 zero bytes.
        let marker = [0, 1];
        let witness = [&[1, 32][..], &[0; 32]].concat();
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

/// Prefixes `bytes` with their CompactSize length. Up to 75 bytes, that is also a script push.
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
    use serde_json::json;

    use super::*;
    use crate::chains::bitcoin::Header;
    use crate::tests::vectors;
    use crate::tests::vectors::text;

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
    fn only_an_active_segwit_gets_a_witness_and_no_coinbase_is_under_the_least_size() {
        let payout = Payout { script: vec![0x51; 23], text: Vec::new() };
        for (rules, has_witness) in [
            (json!(["csv"]), false),
            (json!(["segwit"]), true),
            (json!(["!segwit"]), true),
            (json!(null), true),
        ] {
            let template = json!({
                "version": 4, "height": 1, "previousblockhash": "00".repeat(32), "bits": "207fffff",
                "curtime": 1, "coinbasevalue": 1, "transactions": [], "rules": rules,
                "default_witness_commitment": "6a".repeat(38),
            });
            let template = Template::deserialize(template).unwrap();
            let size = coinbase(&template, &payout, 1, 0, 100).unwrap().size();
            assert_eq!(size, if has_witness { 140 } else { 100 }, "{rules}");
            let block = assemble(&template, &[], &vec![0; size]);
            assert_eq!(block.len() > 1 + size, has_witness, "{rules}");
        }
    }

    #[test]
    #[ignore = "needs ORECART_VECTORS"]
    fn vectors_of_blocks_that_a_node_accepted() {
        for case in vectors::list("bitcoin/litecoin-getblocktemplate.json") {
            let bytes = |name: &str| hex::decode(text(&case[name])).unwrap();
            let template = Template::deserialize(&case["template"]).unwrap();
            template.check_rules().unwrap();
            let payout = Payout { script: bytes("payout_script"), text: Vec::new() };
            let ours = coinbase(&template, &payout, template.reward, 0, 0).unwrap();

            // Their coinbase differs from ours in its extranonce, sequence and lock time.
            let theirs = bytes("coinbase");
            let push = height_push(template.height);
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
