//! A server's URL, as users paste it. No error here repeats the URL, which may hold a password.

use std::fmt;

use anyhow::{Context, Result, anyhow, bail};
use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::secret::Login;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Stratum,
    Http,
}

/// What a URL's scheme says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scheme {
    pub protocol: Protocol,
    pub tls: bool,
    /// Whether the server is sent the URL's path.
    pub takes_path: bool,
    /// Stratum V2, which has its own encryption and no password.
    pub is_v2: bool,
}

/// Reads a scheme's name, which is in lower case. A family may know more than [`Scheme::standard`].
pub type ReadScheme = fn(&str) -> Option<Scheme>;

impl Scheme {
    pub fn standard(name: &str) -> Option<Self> {
        let (protocol, tls) = match name {
            "stratum+tcp" | "stratum" | "tcp" => (Protocol::Stratum, false),
            "stratum+ssl" | "stratum+tls" | "stratum+tls12" | "stratum+tcps" | "stratums"
            | "stratumss" | "ssl" | "tls" => (Protocol::Stratum, true),
            "http" | "ws" | "getwork" | "stratum+http" => (Protocol::Http, false),
            "https" | "wss" => (Protocol::Http, true),
            _ => return None,
        };
        Some(Self { protocol, tls, takes_path: protocol == Protocol::Http, is_v2: false })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ServerUrl {
    /// As it was typed, in lower case.
    pub scheme_name: String,
    pub protocol: Protocol,
    pub tls: bool,
    pub takes_path: bool,
    pub is_v2: bool,
    pub host: Host,
    pub port: u16,
    /// With its query, if it has one.
    pub path: String,
    /// It ends in `#xnsub`.
    pub extranonce_subscribe: bool,
}

impl ServerUrl {
    pub fn parse(text: &str, read_scheme: ReadScheme) -> Result<(Self, Login)> {
        let text = text.trim();
        let (scheme, rest) = match text.split_once("://") {
            Some((scheme, rest)) if !scheme.contains([':', '@']) => (scheme, rest),
            _ => ("stratum+tcp", text),
        };
        if let Some((scheme, _)) = rest.split_once(":/").filter(|_| rest == text)
            && read_scheme(&scheme.to_ascii_lowercase()).is_some()
        {
            bail!("the scheme must be followed by ://");
        }
        let scheme_name = scheme.to_ascii_lowercase();
        let Scheme { protocol, tls, takes_path, is_v2 } =
            read_scheme(&scheme_name).with_context(|| {
                format!(
                    "the scheme {scheme:?} is not one of stratum+tcp, stratum+ssl, stratum2+tcp, http and https"
                )
            })?;
        // Split by hand, because people leave `/`, `#` and `@` unescaped in logins.
        let (login, place) = match split_login(rest, protocol) {
            Some((credentials, _)) if protocol == Protocol::Http && credentials.contains('/') => {
                bail!("it has a / before an @; write %2F in a login, or %40 in a path")
            }
            Some((credentials, place)) => (parse_login(credentials)?, place),
            None => (Login::default(), rest),
        };

        // An unknown scheme keeps a port such as 80 from being dropped as a default.
        let url = Url::parse(&format!("server://{place}")).map_err(|error| {
            let is_ipv6 = place.matches(':').count() > 1 && !place.starts_with('[');
            anyhow!("{error}{}", if is_ipv6 { "; an IPv6 address goes in [brackets]" } else { "" })
        })?;
        let host =
            Host::parse(&percent_decode_str(url.host_str().unwrap_or("")).decode_utf8_lossy())
                .context("the host is not valid")?;
        let port = match (url.port(), protocol, tls) {
            (Some(0), ..) => bail!("the port cannot be 0"),
            (Some(port), ..) => port,
            (None, Protocol::Http, false) => 80,
            (None, Protocol::Http, true) => 443,
            (None, Protocol::Stratum, _) => bail!("the port is missing; write HOST:PORT"),
        };
        let extranonce_subscribe = match url.fragment() {
            None => false,
            Some(suffix) if suffix.eq_ignore_ascii_case("xnsub") => true,
            Some(_) => bail!("the only suffix that may follow # is xnsub"),
        };
        let mut path = &url[url::Position::BeforePath..url::Position::AfterQuery];
        // A node's websocket URL names the same server, whose calls go to its root.
        if scheme_name.starts_with("ws") && path.trim_end_matches('/') == "/ws" {
            path = "";
        }
        let path = path.into();
        Ok((
            Self {
                scheme_name,
                protocol,
                tls,
                takes_path,
                is_v2,
                host,
                port,
                path,
                extranonce_subscribe,
            },
            login,
        ))
    }

    /// `HOST:PORT`
    pub fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// The host, without the brackets of an IPv6 address.
    pub fn bare_host(&self) -> String {
        self.host.to_string().trim_matches(['[', ']']).into()
    }

    pub fn is_loopback(&self) -> bool {
        let host = self.bare_host();
        host == "localhost"
            || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
    }
}

/// At the last `@`, unless that is in a mail address in a pool's path, where no port follows it.
fn split_login(rest: &str, protocol: Protocol) -> Option<(&str, &str)> {
    let has_port = |place: &str| {
        let port = place.split_once('/').and_then(|(address, _)| address.rsplit_once(':'));
        port.is_some_and(|(_, port)| port.parse::<u16>().is_ok())
    };
    let (before, place) = rest.rsplit_once('@')?;
    match before.rsplit_once('@') {
        Some((login, middle))
            if protocol == Protocol::Stratum && !place.contains(':') && has_port(middle) =>
        {
            Some((login, &rest[login.len() + 1..]))
        }
        _ => Some((before, place)),
    }
}

fn parse_login(credentials: &str) -> Result<Login> {
    let decode = |text| {
        let decoded = percent_decode_str(text).decode_utf8();
        decoded.map(String::from).context("a percent escape in the login is not UTF-8")
    };
    let (user, password) = match credentials.split_once(':') {
        Some((user, password)) => (user, Some(decode(password)?.into())),
        None => (credentials, None),
    };
    Ok(Login { user: Some(decode(user)?).filter(|user| !user.is_empty()), password })
}

/// Without the login and the path, either of which can be a secret.
impl fmt::Display for ServerUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let scheme = match (self.protocol, self.tls) {
            _ if self.is_v2 => "stratum2+tcp",
            (Protocol::Stratum, false) => "stratum+tcp",
            (Protocol::Stratum, true) => "stratum+ssl",
            (Protocol::Http, false) => "http",
            (Protocol::Http, true) => "https",
        };
        write!(f, "{scheme}://{}", self.address())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<(ServerUrl, Login)> {
        ServerUrl::parse(text, Scheme::standard)
    }

    #[test]
    fn other_miners_spellings_name_the_same_server() {
        for (text, expected) in [
            ("pool.example:3333", "stratum+tcp://pool.example:3333"),
            (" STRATUM+TCP://Pool.Example:3333/\r\n", "stratum+tcp://pool.example:3333"),
            ("stratum+tcp://pool.example:80#xnsub", "stratum+tcp://pool.example:80"),
            ("stratum+tls://pool.example:443/#XNSUB", "stratum+ssl://pool.example:443"),
            ("stratum+ssl://u:p@[::1]:1", "stratum+ssl://[::1]:1"),
            ("u:a://b@127.0.0.1:1", "stratum+tcp://127.0.0.1:1"),
            (
                "Stratum+TLS12://u@pool.example:1/rig/me@mail.example",
                "stratum+ssl://pool.example:1",
            ),
            ("getwork://node.example:8545", "http://node.example:8545"),
            ("https://node.example/wallet/x", "https://node.example:443"),
        ] {
            let (server, _) = parse(text).unwrap();
            assert_eq!(server.to_string(), expected);
            assert_eq!(server.extranonce_subscribe, text.contains('#'));
        }
    }

    #[test]
    fn a_login_is_decoded_once_and_never_cut_at_a_dot() {
        for (credentials, user, password) in [
            ("user.246891.rig1:x", "user.246891.rig1", "x"),
            ("WALLET.rig1%2Fname%40mail.example:x", "WALLET.rig1/name@mail.example", "x"),
            (
                "WALLET/name@mail.example:c=BTC,d=0.5:a#b",
                "WALLET/name@mail.example",
                "c=BTC,d=0.5:a#b",
            ),
            ("u:a%2540b", "u", "a%40b"),
        ] {
            let (_, login) = parse(&format!("stratum+tcp://{credentials}@h:1")).unwrap();
            assert_eq!(
                (login.user.unwrap().as_str(), login.password.unwrap().reveal()),
                (user, password)
            );
        }
    }

    #[test]
    fn a_bad_url_names_its_fault_and_not_its_password() {
        for (text, cause) in [
            ("ftp://u:hunter2@h:1", "scheme"),
            ("stratum+tcp://u:hunter2@h", "port is missing"),
            ("stratum+tcp:/u:hunter2@h:1", "://"),
            ("HTTP:/h:1", "://"),
            ("stratum+tcp://u:hunter2", "port"),
            ("u:hunter2@h:65536", "port"),
            ("u:hunter2@h:0", "port"),
            ("u:hunter2@:1", "host"),
            ("u:hunter2@fe80::1:3333", "brackets"),
            ("u:hunter2%ff@h:1", "UTF-8"),
            ("h:1#hunter2", "xnsub"),
            ("http://h:1/hunter2@other:2", "%40"),
            ("", "host"),
        ] {
            let error = format!("{:#}", parse(text).unwrap_err());
            assert!(error.contains(cause) && !error.contains("hunter2"), "{text}: {error}");
        }
    }
}
