//! Numbers as people like to read them.

const PREFIXES: [&str; 9] = ["", "k", "M", "G", "T", "P", "E", "Z", "Y"];

/// Four significant digits, and the prefix that goes with them.
fn scaled(mut number: f64) -> (String, &'static str) {
    let mut step = 0;
    while number >= 999.95 && step + 1 < PREFIXES.len() {
        number /= 1000.0;
        step += 1;
    }
    let decimals = [99.995, 9.9995].iter().filter(|&&limit| number < limit).count() + 1;
    // An empty sum of floats is a negative zero.
    (format!("{:.decimals$}", number.abs()), PREFIXES[step])
}

pub fn rate(amount: f64, unit: &str) -> String {
    let (digits, prefix) = scaled(amount);
    // A prefix joins a symbol, but not a word.
    let gap = if prefix.is_empty() || unit == "H/s" { "" } else { " " };
    format!("{digits} {prefix}{gap}{unit}")
}

pub fn difficulty(difficulty: f64) -> String {
    let trim = |digits: &str| digits.trim_end_matches('0').trim_end_matches('.').to_owned();
    match difficulty {
        0.0 => "0".into(),
        ..1e-4 | 1e27.. => format!("{difficulty:.2e}"),
        ..1.0 => trim(&format!("{difficulty:.*}", (3.0 - difficulty.log10().floor()) as usize)),
        _ => {
            let (digits, prefix) = scaled(difficulty);
            trim(&digits) + prefix
        }
    }
}

pub fn duration(seconds: f64) -> String {
    match seconds as u64 {
        0 if seconds < 0.1 => format!("{:.0} ms", seconds * 1e3),
        ..60 => format!("{seconds:.1} s"),
        whole @ ..3600 => format!("{} min {} s", whole / 60, whole % 60),
        whole @ 172_800.. => format!("{} days", whole / 86_400),
        whole => format!("{} h {} min", whole / 3600, whole / 60 % 60),
    }
}

pub fn bytes(count: u64) -> String {
    let power = (count.max(1).ilog2() / 10).clamp(2, 5);
    format!("{:.1} {}iB", count as f64 / (1_u64 << (10 * power)) as f64, PREFIXES[power as usize])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_get_the_prefix_that_fits() {
        let rates = [-0.0, 999.0, 999.96, 12_800.0, 8.8157e9].map(|amount| rate(amount, "H/s"));
        assert_eq!(rate(4.2e6, "nonces/min"), "4.200 M nonces/min");
        assert_eq!(rates, ["0.000 H/s", "999.0 H/s", "1.000 kH/s", "12.80 kH/s", "8.816 GH/s"]);
    }

    #[test]
    fn durations_are_never_rounded_to_nothing() {
        assert_eq!([0.012, 0.26, 61.0].map(duration), ["12 ms", "0.3 s", "1 min 1 s"]);
    }

    #[test]
    fn difficulties_keep_their_significant_digits() {
        let shown = [0.0, 4.66e-10, 0.004, 0.12345, 1.0, 100.0, 8192.0, 8.3e13].map(difficulty);
        assert_eq!(shown, ["0", "4.66e-10", "0.004", "0.1235", "1", "100", "8.192k", "83T"]);
    }
}
