//! Which `-o` each flag of a command line belongs to.

use anyhow::{Result, bail, ensure};

use super::flags::{FlagUse, values_of};
use super::logins::{Draft, PASS, PASS_FILE, URL, USER, exposure};
use crate::keys::{Scope, Sharing, Spec};

/// A use of a flag.
#[derive(Clone, Copy)]
struct Placed<'a> {
    flag: &'a FlagUse,
    /// In the line.
    position: usize,
    /// How many `-o` stand before it.
    urls_before: usize,
}

/// The flags that are about servers.
pub struct Line<'a> {
    uses: Vec<Placed<'a>>,
    /// With none, the servers are a config file's.
    urls: usize,
}

impl<'a> Line<'a> {
    pub fn new(uses: &'a [FlagUse]) -> Self {
        let mut line = Self { uses: Vec::new(), urls: 0 };
        for (position, flag) in uses.iter().filter(|flag| flag.spec.is_per_server()).enumerate() {
            line.uses.push(Placed { flag, position, urls_before: line.urls });
            line.urls += usize::from(flag.spec.name == URL.spec.name);
        }
        line
    }

    /// Gives each server the values that are meant for it. A flag that no server takes is left out.
    pub fn place(&self, drafts: &mut [Draft]) -> Result<()> {
        let mut logins = vec![Vec::new(); drafts.len()];
        self.place_logins(drafts, &mut logins)?;
        drafts
            .iter_mut()
            .zip(logins)
            .for_each(|(draft, flags)| draft.values.cover(&values_of(flags)));
        let mut placed = vec![Vec::new(); drafts.len()];
        for spec in values_of(self.uses.iter().map(|placed| placed.flag)).specs() {
            let Scope::Server(sharing) = spec.scope else { continue };
            let takers = Vec::from_iter((0..drafts.len()).filter(|&nth| drafts[nth].takes(spec)));
            if sharing == Sharing::Login || takers.is_empty() {
                continue;
            }
            let uses = self.uses_of(spec);
            let owners = self.owners(spec, sharing, &uses, &takers)?;
            let given_to = |owner: Option<usize>| {
                let pairs = uses.iter().zip(&owners).filter(|&(_, given_to)| *given_to == owner);
                Vec::from_iter(pairs.map(|(placed, _)| placed.flag))
            };
            for &server in &takers {
                let own = given_to(Some(server));
                let flags = if own.is_empty() { given_to(None) } else { own };
                let name = spec.name;
                let url = &drafts[server].url;
                ensure!(
                    spec.is_list || spec.is_switch() || flags.len() < 2,
                    "--{name} is given twice for one server; put each after its -o"
                );
                // Going round a proxy in silence would give the user away.
                let is_left_out = flags.is_empty()
                    && !drafts[server].values.has(spec)
                    && uses.iter().any(|placed| placed.flag.value.is_some());
                ensure!(
                    !is_left_out || sharing != Sharing::Always || !spec.allows_none,
                    "other servers have a --{name}, but not {url}; give it one, or --{name} none"
                );
                placed[server].extend(flags);
            }
        }
        drafts
            .iter_mut()
            .zip(placed)
            .for_each(|(draft, flags)| draft.values.cover(&values_of(flags)));
        Ok(())
    }

    fn uses_of(&self, spec: &Spec) -> Vec<Placed<'a>> {
        self.uses.iter().filter(|placed| placed.flag.spec.name == spec.name).copied().collect()
    }

    /// For each use, its server among `takers`, or none if it is for all that have no other.
    fn owners(
        &self,
        spec: &Spec,
        sharing: Sharing,
        uses: &[Placed],
        takers: &[usize],
    ) -> Result<Vec<Option<usize>>> {
        let for_all = vec![None; uses.len()];
        let all_stand_at = |urls| uses.iter().all(|placed| placed.urls_before == urls);
        let at_start = all_stand_at(0);
        let at_end = all_stand_at(self.urls);
        let has_one_meaning = uses.len() == 1 || spec.is_list || spec.is_switch();
        // It is how one server opts out, and a mistake must not take the others' proxy away.
        let is_opt_out = !at_start && uses.iter().all(|placed| placed.flag.value.is_none());
        let covers_all = match sharing {
            _ if is_opt_out => false,
            Sharing::Always => has_one_meaning,
            Sharing::AtEitherEnd => has_one_meaning && (at_start || at_end),
            Sharing::AtStart if at_start => true,
            _ => takers.len() == 1 && (at_start || at_end),
        };
        if covers_all {
            return Ok(for_all);
        }

        // After `-o A -o B`, a flag may be meant for either.
        let stands_apart = at_start || (at_end && self.has_adjacent_urls());
        let precedes_each = uses.iter().map(|placed| placed.urls_before).eq(takers.iter().copied());
        let may_pair = self.urls > 0 && !(spec.is_list && sharing == Sharing::Never);
        if may_pair && uses.len() == takers.len() && (stands_apart || precedes_each) {
            return Ok(takers.iter().copied().map(Some).collect());
        }
        let name = spec.name;
        if sharing == Sharing::Never && !is_opt_out && (stands_apart || uses[0].urls_before == 0) {
            ensure!(
                self.urls > 0,
                "--{name} could be for any of the file's servers; put it in its [[pool]]"
            );
            bail!(
                "--{name} could be for more than one server; put it after the -o of each that may \
                 have it, as in: -o FIRST --{name} none -o SECOND --{name} {}",
                spec.value_name
            );
        }
        let owner = |placed: &Placed| match placed.urls_before.checked_sub(1) {
            Some(server) if !takers.contains(&server) => {
                bail!("--{name} has no effect on the server before it; put it after its own -o")
            }
            server => Ok(server),
        };
        uses.iter().map(owner).collect()
    }

    /// Whether the last `-o` follows another with none of a server's flags between them.
    fn has_adjacent_urls(&self) -> bool {
        matches!(self.uses_of(&URL.spec)[..], [.., before, last] if before.position + 1 == last.position)
    }

    fn place_logins(&self, drafts: &[Draft], placed: &mut [Vec<&'a FlagUse>]) -> Result<()> {
        let urls = self.uses_of(&URL.spec);
        let anchor =
            |(nth, url): (usize, &Placed)| (url.position, safest_of_run(drafts, &urls, nth));
        let mut anchors = Vec::from_iter(urls.iter().enumerate().map(anchor));
        for key in [&USER.spec, &PASS.spec, &PASS_FILE.spec] {
            let uses = self.uses_of(key);
            let owners = login_owners(drafts.len(), &anchors, &uses)?;
            uses.iter().zip(&owners).for_each(|(used, &owner)| placed[owner].push(used.flag));
            // A password that follows a user goes where that user went.
            if key.name == USER.spec.name {
                anchors.extend(uses.iter().map(|user| user.position).zip(owners));
                anchors.sort_unstable();
            }
        }
        Ok(())
    }
}

/// A login after `-o A -o B` serves both. If B would expose A's password, it is A's, and B only
/// inherits what is safe.
fn safest_of_run(drafts: &[Draft], urls: &[Placed], last: usize) -> usize {
    let own = &drafts[last];
    let run = (0..last).rev().take_while(|&nth| urls[nth].position + 1 == urls[nth + 1].position);
    let is_safer = |&nth: &usize| {
        let other = &drafts[nth];
        other.url.protocol == own.url.protocol
            && !(other.url.is_v2 || other.has_user() || own.has_user())
            && exposure(&other.url, &own.url).is_some()
    };
    run.filter(is_safer).max_by_key(|&nth| drafts[nth].url.tls).unwrap_or(last)
}

/// The server that each use belongs to: one each if there are as many, else that of the anchor before
/// it. An anchor is a position in the line, and its server.
fn login_owners(servers: usize, anchors: &[(usize, usize)], uses: &[Placed]) -> Result<Vec<usize>> {
    if uses.len() == servers {
        return Ok((0..servers).collect());
    }
    let before = |placed: &Placed| {
        anchors.iter().rfind(|(anchor, _)| *anchor < placed.position).map_or(0, |&(_, owner)| owner)
    };
    let owners = Vec::from_iter(uses.iter().map(before));
    if !owners.is_sorted_by(|a, b| a < b) {
        let spec = uses[0].flag.spec;
        let flag = spec.short.map_or(format!("--{}", spec.name), |letter| format!("-{letter}"));
        bail!("{flag} is given twice for one server; put each after its -o");
    }
    Ok(owners)
}
