//! How Decred's jobs and shares are written in Stratum: by dcrpool, and by the pools before it.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::Decred;
use super::header::{EXTRA_DATA, Hash, Header, LENGTH, NONCE, TIME};
use super::job::Job;
use super::network::Network;
use crate::engine::Verified;
use crate::net::pool::{Extranonce, JobFormat, Params, PoolQuirks, Terms};

/// dcrpool allows five requests a second, and loses a share that comes sooner.
const REQUEST_SPACING: Duration = Duration::from_millis(220);
/// The extranonce2. dcrpool rebuilds the header from its own four bytes of extra data and these.
const OUR_BYTES: Range<usize> = EXTRA_DATA + 4..EXTRA_DATA + 8;
/// The older pools send twelve bytes, have us overwrite the first four, and take all twelve back.
const LEGACY_OUR_BYTES: Range<usize> = EXTRA_DATA..EXTRA_DATA + 4;
const LEGACY_SENT_BYTES: Range<usize> = EXTRA_DATA..EXTRA_DATA + 12;
const STAKE_VERSION: usize = LENGTH - 4;

#[derive(Clone)]
pub struct Jobs {
    pub decred: Decred,
    pub network: &'static Network,
}

impl JobFormat for Jobs {
    type Job = Job;

    fn quirks(&self) -> PoolQuirks {
        PoolQuirks {
            work_per_difficulty: self.network.scale().target(1.0).hashes(),
            is_strict: true,
            request_spacing: REQUEST_SPACING,
            keep_alive: Some(self.network.pool_idle_timeout / 2),
            agent_advice: "; dcrpool admits only miners that it knows, so try --user-agent \
                           decred-gominer/2.1.0+orecart, or cpuminer/1.0.0 on a test network",
            ..PoolQuirks::default()
        }
    }

    fn job(&self, notify: Params, terms: &Terms) -> Result<Job> {
        let version = notify.array::<4>(5, "version")?;
        let mut parent = notify.array::<32>(1, "previous hash")?;
        let mut body = notify.bytes(2, "partial header")?;
        let Extranonce { prefix, size } = &terms.extranonce;
        let is_legacy = match body.len() {
            144 => false,
            108 => true,
            other => bail!("the partial header has {other} bytes, and Decred's has 144 or 108"),
        };
        let ours = if is_legacy { LEGACY_OUR_BYTES } else { OUR_BYTES };
        let room = if is_legacy { LEGACY_SENT_BYTES.len() } else { ours.start - EXTRA_DATA };
        ensure!(
            prefix.len() <= room,
            "the extranonce has {} bytes, and there is room for {room}",
            prefix.len()
        );
        ensure!(
            *size >= ours.len(),
            "the extranonce2 size is {size}, and must be at least {}",
            ours.len()
        );
        if is_legacy {
            parent.chunks_exact_mut(4).for_each(<[u8]>::reverse);
            body.resize(144, 0);
        }
        let mut header =
            Header::new(&[&version[..], &parent, &body].concat())?.with(EXTRA_DATA, prefix);
        if is_legacy {
            header = header.with(TIME, &u32::from_be_bytes(notify.array(7, "time")?).to_le_bytes());
            if !notify.text(3, "stake version")?.is_empty() {
                header = header.with(STAKE_VERSION, &notify.array::<4>(3, "stake version")?);
            }
        }
        // A random start keeps a repeated job from being searched twice.
        let header = header.with(ours.start, &fastrand::u32(..).to_le_bytes());

        let target = header.target()?;
        self.network.check_work(target)?;
        // On regnet the height does not tell which hash is in force, so the user's choice comes first.
        let by_height = self.network.hash_at(header.height());
        let hash = if is_legacy {
            self.decred.agree(Hash::Blake256)?
        } else {
            self.decred.0.unwrap_or(by_height)
        };
        let mut job = Job::new(hash, header, self.network.scale().target(terms.difficulty));
        job.scale = self.network.scale();
        job.extranonce = ours;
        Ok(job)
    }

    fn share(&self, winner: &Verified<Job>) -> Vec<String> {
        let job = winner.job();
        let header = winner.job().header_at(*winner.proof());
        let [time, nonce] = [TIME, NONCE].map(|offset| header.word(offset));
        if job.extranonce == LEGACY_OUR_BYTES {
            vec![
                hex::encode(&header.0[LEGACY_SENT_BYTES]),
                format!("{time:08x}"),
                format!("{nonce:08x}"),
            ]
        } else {
            [&header.0[OUR_BYTES], &time.to_le_bytes(), &nonce.to_le_bytes()]
                .map(hex::encode)
                .into()
        }
    }
}
