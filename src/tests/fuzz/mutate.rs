//! Mutations that keep a text's syntax more often than random bytes do, and so get past it.

use std::ops::Range;

use fastrand::Rng;

/// Values at the edges of what parsers expect.
const AWKWARD: &str = r#"0 1 -1 +1 0.5 0.0000001 1e-320 1e308 nan inf 255 256 65535 65536
    4294967295 4294967296 9223372036854775808 18446744073709551615 18446744073709551616
    0x 0x0 00 ff 00000000 ffffffff ffffffffffffffff null true false [] {} [[]] [null] ""
    é € İ ß \n \r \u0000 \u001b[2J \u009b \u202e %00 %0a %2f %40 %ff .. // :: @ # ? + |"#;

pub fn once(mut input: Vec<u8>, seeds: &[Vec<u8>], rng: &mut Rng) -> Vec<u8> {
    let seed = &seeds[rng.usize(..seeds.len())];
    let is_in_part: fn(&u8) -> bool = match rng.u8(..5) {
        0 => |_| false,
        1 => |byte| *byte != b'\n',
        2 => |byte| !b",:=[]{}\t\n".contains(byte),
        _ => u8::is_ascii_alphanumeric,
    };
    let place = any_part(&input, is_in_part, rng);
    let new = match rng.u8(..10) {
        0 => Vec::new(),
        1 => vec![rng.u8(..)],
        2 => input[place.clone()].repeat(rng.usize(2..5)),
        3 => vec![if rng.bool() { b'0' } else { b'f' }; place.len()],
        4 | 5 => seed[any_part(seed, is_in_part, rng)].into(),
        6 => super::PASSWORD.into(),
        _ => rng.choice(Vec::from_iter(AWKWARD.split_whitespace())).unwrap().into(),
    };
    input.splice(place, new);
    input
}

/// The runs of such bytes.
pub fn parts(text: &[u8], is_in_part: fn(&u8) -> bool) -> Vec<Range<usize>> {
    let mut end = 0;
    let parts = text.split(|byte| !is_in_part(byte)).map(|part| {
        end += part.len() + 1;
        end - 1 - part.len()..end - 1
    });
    parts.filter(|part| !part.is_empty()).collect()
}

/// A short one is as likely as a long one. Without any, it is an empty range.
fn any_part(text: &[u8], is_in_part: fn(&u8) -> bool, rng: &mut Rng) -> Range<usize> {
    let anywhere = rng.usize(..=text.len());
    rng.choice(parts(text, is_in_part)).unwrap_or(anywhere..anywhere)
}
