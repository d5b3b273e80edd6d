//! Gathers a profile's servers, so that a secret goes only to one that it was given for.

use anyhow::{Result, anyhow, bail, ensure};

use super::flags::{FlagUse, values_of};
use super::layer::{Layer, Pool};
use super::logins::{
    Draft, LooseSecret, NO_PASSWORD, PASS, PASS_FILE, PASSWORD_VARIABLE, URL, USER, any_scheme,
    exposure, read_password,
};
use super::placement::Line;
use crate::chains::AlgorithmId;
use crate::keys::{Needs, Scope, Sharing, Spec, Values};
use crate::net::options::COOKIE;
use crate::net::{Login, Options, Protocol, ReadScheme, Secret, Server, ServerUrl};

pub struct ServerInputs<'a> {
    /// The top of the file, and then the profile's section if there is one.
    pub layers: &'a [&'a Layer],
    /// The rest of the file. The keys at its top serve their pools too.
    pub other_profiles: &'a [&'a Layer],
    pub flags: &'a [FlagUse],
    pub password_from_variable: Option<&'a Secret>,
    pub read_scheme: ReadScheme,
}

#[derive(Default)]
pub struct Gathered {
    pub drafts: Vec<Draft>,
    pub loose_secrets: Vec<LooseSecret>,
    pub warnings: Vec<String>,
}

impl Gathered {
    pub fn gather(inputs: &ServerInputs) -> Result<Self> {
        let flags = values_of(inputs.flags);
        let typed = flags.all(&URL).into_iter().map(|url| Pool { url, values: Values::default() });
        let typed = Vec::from_iter(typed);
        let of_file = inputs.layers.iter().rfind(|layer| !layer.pools.is_empty());
        let pools = of_file.filter(|_| typed.is_empty()).map_or(&typed, |layer| &layer.pools);
        ensure!(
            !pools.is_empty(),
            "name a pool or a node with -o (--url) or in a config file (-c FILE), or try --local"
        );

        let mut gathered =
            Self { drafts: drafts_of(pools, inputs.read_scheme)?, ..Self::default() };
        // A user on the command line stands for all of the file's, and must not get their passwords.
        let has_no_pools =
            of_file.is_none() && inputs.other_profiles.iter().all(|layer| layer.pools.is_empty());
        let keeps_logins = (typed.is_empty() || has_no_pools) && !flags.has(&USER.spec);
        if typed.is_empty() && !keeps_logins {
            gathered.drafts.iter_mut().for_each(forget_login);
        }
        if keeps_logins {
            gathered.share_login_of_file(inputs, &flags)?;
        }
        gathered.share_general_values(inputs, of_file.is_some() && !typed.is_empty());
        if typed.is_empty() {
            gathered.note_loose_flags(inputs.flags, keeps_logins)?;
        }
        Line::new(inputs.flags).place(&mut gathered.drafts)?;
        gathered.drafts.iter_mut().try_for_each(Draft::read_login)?;
        if let Some(password) = inputs.password_from_variable {
            gathered.fill_password(password)?;
        }
        gathered.inherit_logins();
        gathered.warn_of_unused_parts();
        gathered.warn_of_unused_password(inputs.layers);
        Ok(gathered)
    }

    pub fn servers(&self) -> Result<Vec<Server>> {
        let server = |draft: &Draft| {
            let options = Options::read(&draft.values.only(|spec| !spec.is_login()))?;
            Ok(Server { url: draft.url.clone(), login: draft.full_login(), options })
        };
        self.drafts.iter().map(server).collect()
    }

    /// A login outside any pool serves those that have no user, if they are of the kind of the first
    /// that it stands beside: a node's password is not for a pool.
    fn share_login_of_file(&mut self, inputs: &ServerInputs, flags: &Values) -> Result<()> {
        let has_login = |layer: &Layer| layer.values.specs().any(Spec::is_login);
        let Some(nth) = inputs.layers.iter().rposition(|layer| has_login(layer)) else {
            return Ok(());
        };
        let layer = inputs.layers[nth];
        let user = inputs.layers.iter().rev().find_map(|layer| layer.values.given(&USER));
        let is_heir = |draft: &Draft| !draft.has_user() && !draft.values.has(&COOKIE.spec);
        let beside = first_pool(layer, is_heir);
        let Some(first) = beside.as_ref().or(self.drafts.iter().find(|draft| is_heir(draft)))
        else {
            return Ok(());
        };
        let first = first.url.clone();
        let others = inputs
            .other_profiles
            .iter()
            .filter(|other| nth == 0 && beside.is_none() && !has_login(other));
        let others = Vec::from_iter(others.filter_map(|other| first_pool(other, is_heir)));
        let owners =
            Vec::from_iter([&first].into_iter().chain(others.iter().map(|other| &other.url)));

        let is_overridden = flags.has(&PASS.spec) || flags.has(&PASS_FILE.spec);
        for draft in self
            .drafts
            .iter_mut()
            .filter(|draft| is_heir(draft) && draft.url.protocol == first.protocol)
        {
            draft.login.user = user.clone();
            if is_overridden {
                // The others inherit the user, with the flag's password.
                break;
            }
            if !draft.values.has(&PASS.spec) && !draft.values.has(&PASS_FILE.spec) {
                let from_file =
                    layer.values.given(&PASS_FILE).as_ref().map(read_password).transpose()?;
                let password = from_file.or(layer.values.given(&PASS));
                self.warnings
                    .extend(password.and_then(|password| draft.share_password(&password, &owners)));
            }
        }
        Ok(())
    }

    /// A setting outside any pool serves those that lack their own. `are_replaced` says that the
    /// command line has put other servers in place of the file's.
    fn share_general_values(&mut self, inputs: &ServerInputs, are_replaced: bool) {
        let mut general = Values::default();
        for layer in inputs.layers {
            general.cover(&layer.values.only(|spec| spec.is_per_server() && !spec.is_login()));
        }
        let secrets = general
            .specs()
            .filter(|spec| spec.scope == Scope::Server(Sharing::Never) && general.has(spec));
        let secrets = Vec::from_iter(secrets.map(|spec| (spec, self.owners_of(spec, inputs))));
        for draft in &mut self.drafts {
            let is_given = |spec: &Spec| draft.values.specs().any(|own| own.name == spec.name);
            let mut withheld = Vec::new();
            for (spec, owners) in
                secrets.iter().filter(|(spec, _)| draft.takes(spec) && !is_given(spec))
            {
                let danger = owners.iter().find_map(|owner| exposure(owner, &draft.url));
                if let Some(reason) =
                    danger.or(are_replaced.then_some("it is not one of the file's servers"))
                {
                    self.warnings.push(format!(
                        "{} does not get the file's {}, since {reason}",
                        draft.url, spec.name
                    ));
                    withheld.push(spec.name);
                }
            }
            // Its own pin or certificate is all that it trusts.
            let has_own_trust = draft.values.specs().any(|spec| spec.needs == Needs::Tls);
            let mut values = general.only(|spec| {
                draft.takes(spec)
                    && !withheld.contains(&spec.name)
                    && !(has_own_trust && spec.needs == Needs::Tls)
            });
            values.cover(&draft.values);
            draft.values = values;
        }
    }

    /// The first server that a general secret serves: here, and wherever else in the file it reaches.
    fn owners_of(&self, spec: &Spec, inputs: &ServerInputs) -> Vec<ServerUrl> {
        let takes_it = |draft: &Draft| draft.takes(spec) && !draft.values.has(spec);
        let mut owners = Vec::from_iter(self.drafts.iter().find(|draft| takes_it(draft)).cloned());
        if inputs.layers[1..].iter().all(|section| !section.values.has(spec)) {
            let others = inputs.other_profiles.iter().filter(|other| !other.values.has(spec));
            owners.extend(
                inputs.layers[..1]
                    .iter()
                    .chain(others)
                    .filter_map(|layer| first_pool(layer, takes_it)),
            );
        }
        owners.into_iter().map(|owner| owner.url).collect()
    }

    /// For flags that go to a file's servers.
    fn note_loose_flags(&mut self, flags: &[FlagUse], keeps_logins: bool) -> Result<()> {
        let is_password =
            |flag: &&FlagUse| [PASS.spec.name, PASS_FILE.spec.name].contains(&flag.spec.name);
        let passwords = Vec::from_iter(flags.iter().filter(is_password));
        if let Some(first) = passwords.first().filter(|_| keeps_logins) {
            let user_of = |draft: &Draft| draft.values.given(&USER).or(draft.login.user.clone());
            let mut users = Vec::from_iter(self.drafts.iter().filter_map(user_of));
            users.dedup();
            let name = format!("--{}", first.spec.name);
            ensure!(
                users.len() < 2 || passwords.len() == self.drafts.len(),
                "{name} could be for any of the file's users; put it in its [[pool]]"
            );
            let url = self.drafts[0].url.clone();
            self.loose_secrets.push(LooseSecret { name, url, user: users.into_iter().next() });
        }
        for spec in
            values_of(flags).specs().filter(|spec| spec.scope == Scope::Server(Sharing::Never))
        {
            let taker = self.drafts.iter().find(|draft| draft.takes(spec));
            let name = format!("--{}", spec.name);
            self.loose_secrets.extend(taker.map(|taker| LooseSecret {
                name,
                url: taker.url.clone(),
                user: None,
            }));
        }
        Ok(())
    }

    /// The variable serves one account, which may be on several servers.
    fn fill_password(&mut self, password: &Secret) -> Result<()> {
        let lacks_one = |draft: &&Draft| {
            draft.login.user.is_some()
                && draft.login.password.is_none()
                && !draft.was_denied_password
        };
        let is_account = |draft: &Draft, other: &Draft| {
            draft.url.protocol == other.url.protocol && draft.login.user == other.login.user
        };
        // A Stratum V2 pool has no use for it, so it takes it only to hand on to its backups.
        let takers = || self.drafts.iter().filter(lacks_one);
        let Some(owner) = takers().min_by_key(|draft| draft.url.is_v2).cloned() else {
            return Ok(());
        };
        if let Some(other) = takers().find(|draft| !draft.url.is_v2 && !is_account(draft, &owner)) {
            bail!(
                "{PASSWORD_VARIABLE} could be the password for {} or for {}; give the other one its own -p, such as -p x",
                owner.url,
                other.url
            );
        }
        for draft in self.drafts.iter_mut().filter(|draft| is_account(draft, &owner)) {
            if owner.url.is_v2 {
                draft.login.password.get_or_insert_with(|| password.clone());
            }
            self.warnings.extend(draft.share_password(password, &[&owner.url]));
        }
        self.loose_secrets.push(LooseSecret {
            name: PASSWORD_VARIABLE.into(),
            url: owner.url,
            user: owner.login.user,
        });
        Ok(())
    }

    /// A server with no user takes the nearest login of its own kind, so that a node's password never
    /// goes to a pool. A node that has a cookie needs none.
    fn inherit_logins(&mut self) {
        let given = self.drafts.clone();
        for (nth, heir) in self.drafts.iter_mut().enumerate() {
            if heir.has_user() || heir.values.has(&COOKIE.spec) {
                continue;
            }
            let mut others = given[..nth].iter().rev().chain(&given[nth..]);
            let Some(donor) =
                others.find(|other| other.url.protocol == heir.url.protocol && other.has_user())
            else {
                continue;
            };
            heir.login.user = donor.login.user.clone();
            let password = donor.login.password.as_ref();
            self.warnings
                .extend(password.and_then(|password| heir.share_password(password, &[&donor.url])));
        }
    }

    fn warn_of_unused_password(&mut self, layers: &[&Layer]) {
        let is_given = layers
            .iter()
            .any(|layer| layer.values.has(&PASS.spec) || layer.values.has(&PASS_FILE.spec));
        let is_settled =
            |draft: &Draft| draft.login.password.is_some() || draft.was_denied_password;
        if is_given && !self.drafts.iter().any(is_settled) {
            let reason = "it goes only with the user beside it, to the file's pools that have none of their own";
            self.warnings.push(format!("the file's password has no effect: {reason}"));
        }
    }

    fn warn_of_unused_parts(&mut self) {
        for draft in &self.drafts {
            let Draft { url, login, values, .. } = draft;
            let takes_xnsub = url.protocol == Protocol::Stratum;
            let is_sent = |other: &Draft| !other.url.is_v2 && other.login == *login;
            let has_idle_password = !self.drafts.iter().any(is_sent)
                && login.password.as_ref().is_some_and(|password| password.reveal() != NO_PASSWORD);
            let parts = [
                ("the path in its URL", !url.takes_path && !url.path.trim_matches('/').is_empty()),
                (
                    "a pass beside a pass-file",
                    values.has(&PASS.spec) && values.has(&PASS_FILE.spec),
                ),
                ("#xnsub", url.extranonce_subscribe && !takes_xnsub),
                ("a password without a user", login.user.is_none() && login.password.is_some()),
                ("a password", has_idle_password),
            ];
            let parts = parts.into_iter().filter(|&(_, is_unused)| is_unused).map(|(part, _)| part);
            let keys = values
                .specs()
                .filter(|spec| values.has(spec) && !draft.takes(spec))
                .map(|spec| spec.name);
            self.warnings
                .extend(parts.chain(keys).map(|part| format!("{url}: {part} has no effect")));
        }
    }
}

fn drafts_of(pools: &[Pool], read_scheme: ReadScheme) -> Result<Vec<Draft>> {
    let draft = |(nth, pool): (usize, &Pool)| {
        let draft = Draft::new(&pool.url, read_scheme).map_err(|error| {
            let reads_it = |id: &AlgorithmId| Draft::new(&pool.url, id.syntax().read_scheme).is_ok();
            match AlgorithmId::all().find(reads_it) {
                Some(id) => anyhow!("the scheme of server {nth} is for -a {id}; write stratum+tcp:// or stratum+ssl://"),
                None => error,
            }
        });
        Ok(Draft { values: pool.values.clone(), ..draft? })
    };
    (1..).zip(pools).map(draft).collect()
}

fn first_pool(layer: &Layer, suits: impl Fn(&Draft) -> bool) -> Option<Draft> {
    drafts_of(&layer.pools, any_scheme).ok()?.into_iter().find(suits)
}

fn forget_login(draft: &mut Draft) {
    draft.login = Login::default();
    draft.values = draft.values.only(|spec| !spec.is_login());
}
