//! Reads values as people type and paste them.

use std::ffi::OsStr;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::builder::{EnumValueParser, PossibleValue, TypedValueParser};
use clap::{Arg, Command, ValueEnum};

fn without_prefix(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))
}

pub fn hex_digits(text: &str) -> Result<String> {
    let text: String = text.trim_start_matches('\u{feff}').split_whitespace().collect();
    let digits = without_prefix(&text).unwrap_or(&text);
    if let Some((position, stray)) =
        digits.chars().enumerate().find(|(_, c)| !c.is_ascii_hexdigit())
    {
        bail!("{stray:?}, after {position} digits, is not a hex digit");
    }
    Ok(digits.into())
}

pub fn bytes(text: &str) -> Result<Vec<u8>> {
    let digits = hex_digits(text)?;
    ensure!(digits.len() % 2 == 0, "it has an odd number of hex digits, {}", digits.len());
    Ok(hex::decode(digits)?)
}

/// Hex, which needs its `0x` or all its digits so that it cannot be meant as decimal.
pub fn wide_nonce(text: &str) -> Result<u64> {
    let digits = hex_digits(text)?;
    ensure!(
        digits.len() == 16 || (digits.len() < 16 && without_prefix(text.trim()).is_some()),
        "expected 16 hex digits, or fewer after 0x, but there are {}",
        digits.len()
    );
    Ok(u64::from_str_radix(&digits, 16)?)
}

/// Decimal, or hex after `0x`.
pub fn number(text: &str) -> Result<u64> {
    let text = text.trim();
    let parsed =
        without_prefix(text).map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16));
    parsed.context("expected a whole number below 2^64, in decimal or in hex after 0x")
}

pub fn positive(text: &str) -> Result<u64> {
    number(text).and_then(|n| if n == 0 { bail!("it must be at least 1") } else { Ok(n) })
}

pub fn within<T: TryFrom<u64> + PartialOrd + Display>(
    text: &str,
    range: RangeInclusive<T>,
) -> Result<T> {
    let value = T::try_from(number(text)?).ok().filter(|value| range.contains(value));
    value.with_context(|| format!("it must be from {} to {}", range.start(), range.end()))
}

pub fn seconds(text: &str) -> Result<Duration> {
    let seconds: f64 =
        text.trim().parse().context("expected a number of seconds, such as 30 or 0.5")?;
    ensure!((0.001..=1e8).contains(&seconds), "it must be from 0.001 to 100000000 seconds");
    Ok(Duration::from_secs_f64(seconds))
}

pub fn seconds_or_zero(text: &str) -> Result<Duration> {
    if text.trim().parse() == Ok(0.0) { Ok(Duration::ZERO) } else { seconds(text) }
}

/// Bytes, from `512MiB`, `1.5 G` and the like. Every unit is a power of 1024.
pub fn size(text: &str) -> Result<u64> {
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = ["k", "m", "g", "t"]
        .iter()
        .position(|&prefix| ["", "b", "ib"].iter().any(|end| unit == format!("{prefix}{end}")));
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number > 0.0 => {
            let bytes = number * 1024_f64.powi(power as i32 + 1);
            ensure!((1.0..2_f64.powi(64)).contains(&bytes), "it must be from 1 byte to below 2^64");
            Ok(bytes as u64)
        }
        _ => bail!("expected a size with its unit, such as 512M or 4GiB"),
    }
}

/// Any text, byte for byte.
pub fn text(text: &str) -> Result<String> {
    Ok(text.into())
}

/// A host, or a domain with or without `*.` before it.
pub fn domain(text: &str) -> Result<String> {
    Ok(url::Host::parse(text.trim().trim_start_matches(['*', '.']))?.to_string())
}

pub fn choice<T: ValueEnum>(text: &str) -> Result<T> {
    T::from_str(text.trim(), true).map_err(|_| {
        let choices = Vec::from_iter(T::value_variants().iter().filter_map(T::to_possible_value));
        let names = Vec::from_iter(choices.iter().map(|choice| choice.get_name()));
        anyhow!("it is not one of {}{}", names.join(", "), nearest(text, names))
    })
}

/// One of clap's parsers of choices, blind to spaces around the value.
#[derive(Clone)]
pub struct Trimmed<P>(pub P);

/// The parser for a flag whose value is one of `T`'s.
pub fn choice_flag<T: ValueEnum + Send + Sync + 'static>() -> Trimmed<EnumValueParser<T>> {
    Trimmed(EnumValueParser::new())
}

impl<P: TypedValueParser> TypedValueParser for Trimmed<P> {
    type Value = P::Value;

    fn parse_ref(
        &self,
        command: &Command,
        flag: Option<&Arg>,
        value: &OsStr,
    ) -> Result<P::Value, clap::Error> {
        self.0.parse_ref(command, flag, value.to_string_lossy().trim().as_ref())
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        self.0.possible_values()
    }
}

/// The end of a message about an unknown name.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let start = &name[..name.floor_char_boundary(64)];
    let likeness = |other: &&str| (1e6 * strsim::jaro_winkler(start, other)) as u32;
    let best = known.into_iter().max_by_key(likeness);
    best.map_or(String::new(), |other| format!("; the nearest is {other:?}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hex_is_read_as_it_is_pasted() {
        for text in ["01abff", "0x01ABFF", " 0X01 ab\r\nff\n", "\u{feff}01ab\u{a0}ff"] {
            assert_eq!(bytes(text).unwrap(), [0x01, 0xab, 0xff], "{text:?}");
        }
        assert_eq!(
            bytes("01é").unwrap_err().to_string(),
            "'é', after 2 digits, is not a hex digit"
        );
        assert!(bytes("abc").unwrap_err().to_string().contains("odd"));
    }

    #[test]
    fn a_wide_nonce_cannot_be_taken_for_decimal() {
        assert_eq!(
            [" 0X10", "0000000000000010\r\n"].map(|text| wide_nonce(text).unwrap()),
            [16; 2]
        );
        assert!(
            ["10", "0x", "", "18446744073709551615"].iter().all(|text| wide_nonce(text).is_err())
        );
    }

    #[test]
    fn a_size_needs_its_unit() {
        assert_eq!(["1536M", "1.5 GiB", " 1.5gb"].map(|text| size(text).unwrap()), [3 << 29; 3]);
        assert!(
            ["4096", "4x", "-1G", "G", "0M", "1,5G", "1é"].iter().all(|text| size(text).is_err())
        );
    }

    #[test]
    fn a_size_is_never_cut_to_zero_or_to_the_largest_number() {
        assert_eq!(["0.001k", "16777215T"].map(|text| size(text).unwrap()), [1, 0xff_ffff << 40]);
        assert!(["0.0001k", "16777216T"].iter().all(|text| size(text).is_err()));
    }

    #[test]
    fn numbers_out_of_range_are_errors() {
        assert_eq!([" 16", "0x10", "0X10"].map(|text| number(text).unwrap()), [16; 3]);
        assert!(
            ["-1", "1e3", "ff", "18446744073709551616"].iter().all(|text| number(text).is_err())
        );
        assert!(["0", "-1", "nan", "inf", "1e300"].iter().all(|text| seconds(text).is_err()));
    }
}
