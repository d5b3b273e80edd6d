//! Decides whether a pool may send us elsewhere. The request is unauthenticated, so one message
//! injected into a plain connection could otherwise steal a rig.

use std::time::Duration;

use anyhow::{Result, ensure};
use url::Host;

use super::Server;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Redirect {
    pub host: Option<Host>,
    pub port: Option<u16>,
    pub wait: Duration,
}

impl Redirect {
    /// Where it leads from `current`. All but the host and port carry over, TLS included.
    pub fn follow(&self, current: &Server, configured: &Server) -> Result<Server> {
        let host = self.host.clone().unwrap_or_else(|| current.url.host.clone());
        let name = host.to_string();
        let is_under = |domain: &String| {
            let is_name = matches!(host, Host::Domain(_));
            name == *domain || (is_name && name.ends_with(&format!(".{domain}")))
        };
        let shown = current.login.redact(&name);
        ensure!(
            host == configured.url.host || configured.options.redirect_domains.iter().any(is_under),
            "refused a redirect to another host, {shown}; if you trust it, add --allow-redirect {shown}"
        );
        let mut next = current.clone();
        next.url.host = host;
        next.url.port = self.port.unwrap_or(current.url.port);
        Ok(next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_host_or_an_allowed_domain_is_followed() {
        let follow = |host, domains: &[&str]| {
            let redirect =
                Redirect { host: Host::parse(host).ok(), port: Some(2), wait: Duration::ZERO };
            let mut pool = Server::at("stratum+ssl://u:p@eu.pool.example:1");
            pool.options.redirect_domains = domains.iter().map(|&domain| domain.into()).collect();
            redirect.follow(&pool, &pool).ok().map(|server| server.to_string())
        };
        assert_eq!(follow("EU.pool.example", &[]).unwrap(), "stratum+ssl://eu.pool.example:2");
        assert_eq!(follow("us.pool.example", &[]), None);
        assert_eq!(
            follow("us.pool.example", &["pool.example"]).unwrap(),
            "stratum+ssl://us.pool.example:2"
        );
        for stranger in
            ["other.example", "evilpool.example", "pool.example.evil.example", "127.0.0.1"]
        {
            assert_eq!(follow(stranger, &["pool.example", "0.1"]), None, "{stranger}");
        }
    }
}
