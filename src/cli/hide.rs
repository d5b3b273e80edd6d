//! Keeps secrets on the command line from the machine's other users.

use crate::keys::SecretArgument;
use crate::os::process::edit_arguments;

/// Overwrites them in what `ps` shows.
pub fn hide_secrets(secrets: &[SecretArgument]) {
    let mut follows_flag = false;
    edit_arguments(|argument| {
        // The secret was read without the CR that a script with CRLF leaves after it.
        let end = argument.strip_suffix(b"\r").unwrap_or(argument).len();
        let argument = &mut argument[..end];
        let is_flag = argument.starts_with(b"-");
        // A value stands after its flag, or at the end of it as in `--pass=VALUE`.
        let is_here = |SecretArgument { text, .. }: &&SecretArgument| {
            let is_whole = argument.len() == text.len();
            argument.ends_with(text.as_bytes()) && if is_whole { follows_flag } else { is_flag }
        };
        if let Some(secret) = secrets.iter().filter(is_here).max_by_key(|secret| secret.text.len())
        {
            let start = argument.len() - secret.text.len();
            argument[start..].copy_from_slice(&masked(secret));
        }
        follows_flag = is_flag;
    });
}

/// A URL keeps its scheme, host and port. Its path can be a key too.
fn masked(SecretArgument { text, is_url }: &SecretArgument) -> Vec<u8> {
    let mut bytes = vec![b'*'; text.len()];
    if *is_url {
        let has_scheme = |&end: &usize| !text[..end].contains([':', '@']);
        let scheme = 0..text.find("://").filter(has_scheme).map_or(0, |end| end + 3);
        // With a second @, it takes the parser to tell the host from a password.
        let host = text.find('@').map_or(scheme.end, |at| at + 1);
        let end = text[host..].find(['/', '?']).map_or(text.len(), |length| host + length);
        let address =
            (text.matches('@').count() < 2).then_some(host.saturating_sub(1).max(scheme.end)..end);
        for part in [scheme].into_iter().chain(address) {
            bytes[part.clone()].copy_from_slice(text[part].as_bytes());
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_keeps_only_its_scheme_and_address() {
        for (text, shown) in [
            ("pool.example:1", "pool.example:1"),
            ("u:a://b@h:1", "*******@h:1"),
            ("socks5://u:p@h:1", "socks5://***@h:1"),
            ("https://h/key?é", "https://h*******"),
            ("tcp://u:p@ss@h:1", "tcp://**********"),
        ] {
            assert_eq!(
                masked(&SecretArgument { text: text.into(), is_url: true }),
                shown.as_bytes(),
                "{text}"
            );
        }
    }
}
