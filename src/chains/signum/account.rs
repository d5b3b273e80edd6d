//! Account ids, as numbers and as Reed-Solomon addresses. A wrong id wastes a whole plot, so a
//! mistyped address is refused and never corrected.

use anyhow::{Context, Result, ensure};
use ruint::aliases::U256;
use sha2::{Digest, Sha256};

const ALPHABET: &[u8; 32] = b"23456789ABCDEFGHJKLMNPQRSTUVWXYZ";
/// The codeword's symbol at each place of an address. The last four symbols are the parity.
const ORDER: [usize; 17] = [3, 2, 1, 0, 7, 6, 5, 4, 13, 14, 15, 16, 12, 8, 9, 10, 11];
const PREFIXES: [&str; 3] = ["S-", "TS-", "BURST-"];

/// Multiplies in GF(32), modulo x^5 + x^2 + 1.
fn multiply(a: u8, b: u8) -> u8 {
    (0..5).rev().fold(0, |product: u8, bit| {
        let doubled = (product << 1) ^ if product & 16 == 0 { 0 } else { 37 };
        doubled ^ ((b >> bit & 1) * a)
    })
}

fn symbols(id: u64) -> [u8; 17] {
    let digits: [u8; 13] = std::array::from_fn(|place| (id >> (5 * place) & 31) as u8);
    let parity = digits.iter().rev().fold([0; 4], |[p0, p1, p2, p3], digit| {
        let times = |factor| multiply(digit ^ p3, factor);
        [times(17), p0 ^ times(9), p1 ^ times(6), p2 ^ times(30)]
    });
    let codeword = [&digits[..], &parity].concat();
    ORDER.map(|place| ALPHABET[usize::from(codeword[place])])
}

pub fn address(id: u64) -> String {
    let text: String = symbols(id).map(char::from).iter().collect();
    format!("S-{}-{}-{}-{}", &text[..4], &text[4..8], &text[8..12], &text[12..])
}

/// Whether `text` looks like an account id or address, even a mistyped one.
pub fn is_meant(text: &str) -> bool {
    let text = text.trim().to_ascii_uppercase();
    text.parse::<u128>().is_ok()
        || PREFIXES.iter().any(|prefix| text.starts_with(prefix))
        || text.split('-').take(4).map(str::len).eq([4, 4, 4, 5])
}

/// Reads an account's number or address. An address may be extended with its public key.
pub fn parse(text: &str) -> Result<u64> {
    let text = text.trim().to_ascii_uppercase();
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        return text.parse().context("an account id is a number below 2^64, or an S- address");
    }
    let rest = PREFIXES.iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(&text);
    let groups: Vec<_> = rest.splitn(5, '-').collect();
    let lengths = groups.iter().take(4).map(|group| group.len());
    ensure!(
        lengths.eq([4, 4, 4, 5]),
        "an account is a number, or an address like S-XXXX-XXXX-XXXX-XXXXX"
    );

    let typed = groups[..4].concat();
    let mut id = 0_u128;
    for (symbol, place) in typed.chars().zip(ORDER) {
        let value = ALPHABET.iter().position(|&known| char::from(known) == symbol);
        let value = value.with_context(|| format!("no address has a {symbol:?} in it"))?;
        id |= if place < 13 { (value as u128) << (5 * place) } else { 0 };
    }
    let id = u64::try_from(id).ok().filter(|&id| symbols(id) == typed.as_bytes());
    let id = id.context("the address is mistyped: its check symbols do not match")?;
    if let Some(key) = groups.get(4) {
        let key = U256::from_str_radix(key, 36)
            .context("the public key after the address is not valid")?;
        let digest = Sha256::digest(key.to_be_bytes::<32>());
        ensure!(
            digest[..8] == id.to_le_bytes(),
            "the public key after the address is another account's"
        );
    }
    Ok(id)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::vectors;
    use crate::tests::vectors::text;

    #[test]
    fn an_address_is_read_as_it_is_pasted() {
        assert_eq!(
            ["webr-t74q-hqjy-8puk4", "S-1", "7", "my words"].map(is_meant),
            [true, true, true, false]
        );
        for typed in [
            "7009665667967103287 ",
            " s-webr-t74q-hqjy-8puk4\r\n",
            "BURST-WEBR-T74Q-HQJY-8PUK4",
            "WEBR-T74Q-HQJY-8PUK4",
        ] {
            assert_eq!(parse(typed).unwrap(), 7_009_665_667_967_103_287, "{typed}");
        }
        for typed in [
            "",
            "-1",
            "18446744073709551616",
            "S-WEBR-T74Q-HQJY",
            "S-WEBé-T74Q-HQJY-8PUK",
            "S-WEBR-T74Q-HQJY-8PUK4-1",
        ] {
            assert!(parse(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn up_to_four_wrong_symbols_are_always_refused() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let id = rng.u64(..);
            let mut typed = address(id).into_bytes();
            for _ in 0..rng.usize(..5) {
                let place = rng.usize(2..typed.len());
                typed[place] = ALPHABET[rng.usize(..32)];
            }
            let typed = String::from_utf8(typed).unwrap();
            assert_eq!(parse(&typed).ok(), (typed == address(id)).then_some(id), "{typed}");
        }
    }

    #[test]
    #[ignore = "needs ORECART_VECTORS"]
    fn vectors_of_addresses() {
        for case in vectors::list("signum/addresses.json") {
            let id = text(&case["account"]).parse().unwrap();
            let mut typed = format!("S-{}", text(&case["address"]));
            assert_eq!(address(id), typed);
            if let Some(key) = case["public_key"].as_str() {
                let key = U256::from_str_radix(key, 16).unwrap();
                let digits = key.to_base_be(36);
                typed.push('-');
                typed.extend(digits.map(|digit| char::from_digit(digit as u32, 36).unwrap()));
            }
            assert_eq!(parse(&typed).unwrap(), id);
        }
    }
}
