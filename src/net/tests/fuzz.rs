//! Fuzz targets for the URLs of servers and proxies.

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use url::Url;

use crate::net::{Proxy, Scheme, Secret, ServerUrl};
use crate::tests::fuzz::{PASSWORD, Target, expect, texts};

pub const TARGETS: &[Target] = &[
    Target { name: "url", seeds: url_seeds, run: url },
    Target { name: "proxy", seeds: proxy_seeds, run: proxy },
];

fn url_seeds() -> Vec<Vec<u8>> {
    texts([
        "pool.example:3333",
        "stratum+tcp://wallet.rig%2F1:c=BTC,d=0.5@192.0.2.1:3333/#xnsub",
        "stratum+tls12://`a.b`.rig:x@bücher.example:443/rig/me@mail.example",
        "https://user:pass@[2001:db8::1]:9109/wallet/w?key=1",
        "wss://node.example/ws",
    ])
}

fn url(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    // As a password, anything can be escaped. Unescaped, it neither moves the server nor shows.
    let parse = |text: &str| ServerUrl::parse(text, Scheme::standard);
    let with_password = |password: &str| parse(&format!("tcp://u:{password}@h:1"));
    let escaped = percent_encode(text.as_bytes(), NON_ALPHANUMERIC).to_string();
    assert_eq!(with_password(&escaped).unwrap().1.password, Some(text.to_string().into()));
    if let Some((server, _)) = expect::ok_or_safe(with_password(&format!("{PASSWORD}{text}"))) {
        assert_eq!(server.to_string(), "stratum+tcp://h:1");
    }

    let Ok((server, _)) = parse(&text) else { return false };
    let shown = server.to_string();
    assert!(shown.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'@'), "{shown:?}");
    let (again, _) = parse(&shown).unwrap();
    assert_eq!((&again.host, again.port, again.tls), (&server.host, server.port, server.tls));
    // Requests go to the server that is shown.
    let url = Url::parse(&format!("http://{}{}", server.address(), server.path)).unwrap();
    let place = (url.host().unwrap().to_owned(), url.port_or_known_default().unwrap());
    assert_eq!(place, (server.host, server.port));
    true
}

fn proxy_seeds() -> Vec<Vec<u8>> {
    texts(["socks5://127.0.0.1:9050", "SOCKS5H://u:p%40@[::1]:1080", "http://u@proxy.example:80/"])
}

fn proxy(input: &[u8]) -> bool {
    let Ok(proxy) = Proxy::parse(&String::from_utf8_lossy(input)) else { return false };
    let again = Proxy::parse(&format!("http://{}", proxy.address)).unwrap();
    assert_eq!((&again.address, again.credentials()), (&proxy.address, None));
    assert!(proxy.login.password.is_none() || format!("{proxy:?}").contains(Secret::MASK));
    reqwest::Proxy::all(format!("socks5h://{}", proxy.address)).unwrap();
    true
}
