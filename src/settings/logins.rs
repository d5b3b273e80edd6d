//! A server's URL and login, and when one server may have another's.

use anyhow::{Context, Result, ensure};

use crate::chains::AlgorithmId;
use crate::keys::{AnyKey, Key, Needs, Sharing, Spec, TextFile, Values};
use crate::net::{Login, Protocol, ReadScheme, Scheme, Secret, ServerUrl};

pub const PASSWORD_VARIABLE: &str = "ORECART_PASS";
/// What pools are sent where there is no password.
pub const NO_PASSWORD: &str = "x";

pub static URL: Key<Secret> = Key::new("url", "URL", url)
    .help("A pool (stratum+tcp://HOST:PORT, stratum+ssl://..., stratum2+tcp://HOST:PORT/KEY) or a node (http://...). Repeat it for failover")
    .short('o')
    .per_server(Sharing::Login)
    .secret();
pub static USER: Key<String> = Key::new("user", "USER", |text| Ok(text.trim().to_owned()))
    .help("The user name or wallet address for the -o before it")
    .short('u')
    .per_server(Sharing::Login)
    .allow_hyphen();
pub static PASS: Key<Secret> = Key::new("pass", "PASS", |text| Ok(Secret::from(text.to_owned())))
    .help("Its password [default: $ORECART_PASS, else x]")
    .short('p')
    .per_server(Sharing::Login)
    .rival("pass-file")
    .allow_hyphen()
    .secret();
pub static PASS_FILE: Key<TextFile> = Key::path("pass-file", "FILE", TextFile::new)
    .help("A file whose first line is its password")
    .per_server(Sharing::Login)
    .rival("pass");

static WORKER: Key<String> = Key::new("worker", "NAME", worker)
    .help("This rig's name at a pool, which is sent after the user and a dot")
    .short('w')
    .per_server(Sharing::Always)
    .needs(Needs::Pool);

pub static KEYS: &[&dyn AnyKey] = &[&URL, &USER, &PASS, &PASS_FILE, &WORKER];

fn worker(text: &str) -> Result<String> {
    let name = text.trim().trim_start_matches('.');
    ensure!(!name.is_empty(), "it is empty");
    Ok(name.into())
}

/// The algorithm is not known yet, so any family's schemes pass.
fn url(text: &str) -> Result<Secret> {
    ensure!(text != "exit", "orecart never gives up on its servers; leave out -P exit");
    ServerUrl::parse(text, any_scheme)?;
    Ok(text.to_owned().into())
}

/// Where families differ on a scheme, this is the reading that is sent a password.
pub fn any_scheme(name: &str) -> Option<Scheme> {
    let readings = AlgorithmId::all().filter_map(|id| (id.syntax().read_scheme)(name));
    readings.min_by_key(|scheme| scheme.is_v2)
}

/// A secret that was given without its server, and the server that has taken it.
#[derive(Clone)]
pub struct LooseSecret {
    /// Its flag or variable.
    pub name: String,
    pub url: ServerUrl,
    /// For a password.
    pub user: Option<String>,
}

impl LooseSecret {
    /// Fails if a reload would hand the secret to someone else. An account may move to another host.
    pub fn check_move(&self, later: &Self) -> Result<()> {
        let is_same_owner = self.url.protocol == later.url.protocol
            && self.user == later.user
            && (self.user.is_some() || self.url.host == later.url.host);
        ensure!(
            self.name != later.name || (is_same_owner && exposure(&self.url, &later.url).is_none()),
            "{} was given for {}, and would now go to {}; if that is meant, start orecart again",
            self.name,
            self.url,
            later.url
        );
        Ok(())
    }
}

/// A server whose settings are still being gathered.
#[derive(Clone)]
pub struct Draft {
    pub url: ServerUrl,
    /// At first, what the URL holds.
    pub login: Login,
    pub values: Values,
    pub was_denied_password: bool,
}

impl Draft {
    pub fn new(url: &Secret, read_scheme: ReadScheme) -> Result<Self> {
        let (url, login) = ServerUrl::parse(url.reveal(), read_scheme)?;
        Ok(Self { url, login, values: Values::default(), was_denied_password: false })
    }

    pub fn has_user(&self) -> bool {
        self.login.user.is_some() || self.values.has(&USER.spec)
    }

    /// Whether the setting has an effect on it.
    pub fn takes(&self, spec: &Spec) -> bool {
        let is_http = self.url.protocol == Protocol::Http;
        match spec.needs {
            Needs::Nothing => true,
            Needs::Pool => !is_http,
            Needs::StratumV2 => self.url.is_v2,
            Needs::Http | Needs::OwnBlocks => is_http,
            Needs::HttpWithoutUser => is_http && !self.has_user(),
            Needs::Tls => self.url.tls,
        }
    }

    /// Lets the keys for a login override the URL's.
    pub fn read_login(&mut self) -> Result<()> {
        let from_file = self.values.given(&PASS_FILE).as_ref().map(read_password).transpose()?;
        self.login.user = self.values.given(&USER).or(self.login.user.take());
        self.login.password = from_file.or(self.values.given(&PASS)).or(self.login.password.take());
        Ok(())
    }

    /// The login, with the worker's name in it. A mail address after a `/` stays at the end.
    pub fn full_login(&self) -> Login {
        let mut login = self.login.clone();
        let worker = self.values.given(&WORKER).filter(|_| self.takes(&WORKER.spec));
        if let (Some(user), Some(worker)) = (&mut login.user, worker) {
            let suffix = format!(".{worker}");
            let end = user.find('/').unwrap_or(user.len());
            if !user[..end].ends_with(&suffix) {
                user.insert_str(end, &suffix);
            }
        }
        login
    }

    /// Takes the password of the servers at `owners` if it has none, and if that is safe. Returns a
    /// warning if it is not.
    pub fn share_password(&mut self, password: &Secret, owners: &[&ServerUrl]) -> Option<String> {
        if self.login.password.is_some() || self.url.is_v2 {
            return None;
        }
        let danger_for = |owner: &ServerUrl| match (owner.protocol, self.url.protocol) {
            (Protocol::Http, Protocol::Stratum) => Some("a node's password is not for a pool"),
            _ => exposure(owner, &self.url),
        };
        let Some((owner, danger)) =
            owners.iter().find_map(|owner| Some((owner, danger_for(owner)?)))
        else {
            self.login.password = Some(password.clone());
            return None;
        };
        self.was_denied_password = true;
        (password.reveal() != NO_PASSWORD).then(|| {
            format!(
                "{} does not get the password of {owner}, since {danger}; give it its own -p",
                self.url
            )
        })
    }
}

/// Why a secret of `owner`'s would be less safe with `other`, if it would.
pub fn exposure(owner: &ServerUrl, other: &ServerUrl) -> Option<&'static str> {
    if other.tls || other.is_v2 {
        None
    } else if owner.tls || owner.is_v2 {
        Some("it has no TLS")
    } else if owner.is_loopback() && !other.is_loopback() {
        Some("it would leave this machine in clear text")
    } else {
        None
    }
}

pub fn read_password(file: &TextFile) -> Result<Secret> {
    let path = file.path().display();
    let text = file.text().with_context(|| format!("could not read --pass-file {path}"))?;
    let line =
        text.trim().lines().next().with_context(|| format!("--pass-file {path} is empty"))?;
    Ok(line.trim().to_owned().into())
}
