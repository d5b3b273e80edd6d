//! Keeps text from users, servers and drivers from acting on a terminal or forging a line.

use std::io::{self, Write};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

const MAX_LINE_CHARS: usize = 500;
/// Leaves room for a compiler's log.
const MAX_JSON_TEXT: usize = 8000;

/// One line of bounded length.
pub fn plain(text: &str) -> String {
    escaped(&shorten(text, MAX_LINE_CHARS))
}

/// One line, with control and other invisible characters as escapes.
pub fn escaped(text: &str) -> String {
    const KEPT: [char; 3] = ['\'', '"', '\\'];
    // A run at a time, since a lone combining mark would be escaped.
    let escape = |piece: &str| {
        let run = piece.trim_end_matches(KEPT);
        format!("{}{}", run.escape_debug(), &piece[run.len()..])
    };
    text.split_inclusive(KEPT).map(escape).collect()
}

/// Text of several lines. Those after the first are indented, so that none passes for a log line.
pub fn indented(text: &str) -> String {
    text.lines().take(200).map(plain).collect::<Vec<_>>().join("\n    ")
}

/// One line of JSON, with strings of bounded length.
pub fn json(value: &impl Serialize) -> String {
    let mut value = serde_json::to_value(value).unwrap_or_default();
    for member in value.as_object_mut().into_iter().flat_map(|members| members.values_mut()) {
        if let Value::String(text) = member {
            *text = shorten(text, MAX_JSON_TEXT);
        }
    }
    value.to_string()
}

fn shorten(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

/// The first write to standard output that failed. The work goes on, and the exit status tells.
static OUTPUT_ERROR: Mutex<Option<io::Error>> = Mutex::new(None);

/// Prints a result.
pub fn print(line: &str) {
    record_output(writeln!(anstream::stdout(), "{line}"));
}

/// A reader that has gone away, as `head` does, is not an error.
pub fn record_output(outcome: io::Result<()>) {
    if let Some(error) = outcome.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        OUTPUT_ERROR.lock().get_or_insert(error);
    }
}

/// An error if any result was lost. Lines are written whole, so none is left in a buffer.
pub fn check_output() -> io::Result<()> {
    OUTPUT_ERROR.lock().take().map_or(Ok(()), Err)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostile_text_stays_one_short_inert_line() {
        let hostile = "\u{1b}[2J\u{1b}]0;x\u{7}\r\nshare \"accepted\" \u{9b}\u{202e}é";
        assert_eq!(
            plain(hostile),
            r#"\u{1b}[2J\u{1b}]0;x\u{7}\r\nshare "accepted" \u{9b}\u{202e}é"#
        );
        assert_eq!(plain("cafe\u{301}'s हिन्दी"), "cafe\u{301}'s हिन्दी");
        assert_eq!(plain(&"é".repeat(100_000)).chars().count(), MAX_LINE_CHARS + 3);
    }
}
