//! Servers with default settings.

use crate::keys::Values;
use crate::net::{Options, ReadScheme, Scheme, Server, ServerUrl};

impl Server {
    pub fn at(url: &str) -> Self {
        Self::with_scheme(url, Scheme::standard)
    }

    pub fn with_scheme(url: &str, read_scheme: ReadScheme) -> Self {
        let (url, login) = ServerUrl::parse(url, read_scheme).unwrap();
        let defaults = Options::read(&Values::default()).unwrap();
        Self { url, login, options: Options { user_agent: "example/1.0".into(), ..defaults } }
    }
}
