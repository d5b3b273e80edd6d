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

pub fn rate(per_second: f64) -> String {
    let (digits, prefix) = scaled(per_second);
    format!("{digits} {prefix}H/s")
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
        ..60 => format!("{seconds:.1} s"),
        whole @ ..3600 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole / 60 % 60),
    }
}

pub fn bytes(count: u64) -> String {
    format!("{:.1} GiB", count as f64 / f64::from(1 << 30))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_get_the_prefix_that_fits() {
        let rates = [-0.0, 999.0, 999.96, 12_800.0, 8.8157e9].map(rate);
        assert_eq!(rates, ["0.000 H/s", "999.0 H/s", "1.000 kH/s", "12.80 kH/s", "8.816 GH/s"]);
    }

    #[test]
    fn difficulties_keep_their_significant_digits() {
        let shown = [0.0, 4.66e-10, 0.004, 0.12345, 1.0, 100.0, 8192.0, 8.3e13].map(difficulty);
        assert_eq!(shown, ["0", "4.66e-10", "0.004", "0.1235", "1", "100", "8.192k", "83T"]);
    }
}
