//! Gives a Stratum V2 pool templates for empty blocks, in place of a node.

use std::io::ErrorKind;
use std::net::TcpStream;
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use super::link::Link;

const SETUP_CONNECTION_SUCCESS: u8 = 0x01;
const NEW_TEMPLATE: u8 = 0x71;
const SET_NEW_PREV_HASH: u8 = 0x72;
const SUBMIT_SOLUTION: u8 = 0x76;

/// In the order of a header's bytes.
const REGTEST_GENESIS: &str = "06226e46111a0b59caaf126043eb5bbf28c34f3a5e332a1fc7b2b73cf188910f";
const REGTEST_BITS: u32 = 0x207f_ffff;
const REGTEST_HALVING: u32 = 150;
const MAINNET_BITS: u32 = 0x1703_098c;
const FIRST_REWARD: u64 = 5_000_000_000;
/// A coinbase's witness: one item of 32 bytes.
const WITNESS_BYTES: usize = 34;

pub struct Provider {
    /// Of the last block.
    height: u32,
    tip: [u8; 32],
    time: u32,
    last_template: u64,
    /// With one, the target is too hard to meet, and a parent is made up at this interval.
    interval: Option<Duration>,
}

fn sha256d(bytes: &[u8]) -> [u8; 32] {
    Sha256::digest(Sha256::digest(bytes)).into()
}

/// None if the pool hangs up. It has nothing to say while it finds no blocks.
fn wait(link: &mut Link, time: Duration) -> Option<()> {
    link.socket.set_read_timeout(Some(time)).ok()?;
    match link.socket.peek(&mut [0]) {
        Err(error) if [ErrorKind::WouldBlock, ErrorKind::TimedOut].contains(&error.kind()) => {
            Some(())
        }
        _ => link.read().map(drop),
    }
}

impl Provider {
    pub fn new(interval: Option<Duration>) -> Self {
        let tip = hex::FromHex::from_hex(REGTEST_GENESIS).unwrap();
        Self { height: 0, tip, time: 0, last_template: 0, interval }
    }

    /// Serves one pool until it hangs up. `on_block` gets each block that extends the chain.
    pub fn serve(&mut self, socket: TcpStream, mut on_block: impl FnMut(&[u8])) -> Option<()> {
        socket.set_nodelay(true).ok()?;
        let mut link = Link::accept(socket)?;
        link.read()?;
        link.send(SETUP_CONNECTION_SUCCESS, &[&[2, 0], &[0; 4]]);
        // The room that the pool needs in a block, which an empty one has.
        link.read()?;
        loop {
            self.send_template(&mut link, true);
            self.send_parent(&mut link);
            self.tip = match self.interval {
                Some(interval) => {
                    wait(&mut link, interval / 2)?;
                    self.send_template(&mut link, false);
                    wait(&mut link, interval / 2)?;
                    sha256d(&self.tip)
                }
                None => {
                    let block = self.next_block(&mut link)?;
                    on_block(&block);
                    sha256d(&block[..80])
                }
            };
            self.height += 1;
        }
    }

    fn bits(&self) -> u32 {
        if self.interval.is_some() { MAINNET_BITS } else { REGTEST_BITS }
    }

    fn send_template(&mut self, link: &mut Link, is_future: bool) {
        self.last_template += 1;
        let height = self.height + 1;
        // BIP34's height, as a script pushes a number.
        let length = (height.ilog2() as usize + 9) / 8;
        let prefix = match height {
            ..=16 => vec![0x50 + height as u8, 0],
            _ => [&[length as u8], &height.to_le_bytes()[..length]].concat(),
        };
        let reward = FIRST_REWARD.unbounded_shr(height / REGTEST_HALVING);
        // An output of no value, with the witness commitment of a block that has only its coinbase.
        let commitment =
            [&[0; 8][..], &[0x26, 0x6a, 0x24, 0xaa, 0x21, 0xa9, 0xed], &sha256d(&[0; 64])].concat();
        let block_version = 0x2000_0000_u32.to_le_bytes();
        let coinbase_version = 2_u32.to_le_bytes();
        let input_sequence = u32::MAX.to_le_bytes();
        let output_count = 1_u32.to_le_bytes();
        let lock_time = [0; 4];
        let merkle_path_length = [0];
        link.send(
            NEW_TEMPLATE,
            &[
                &self.last_template.to_le_bytes(),
                &[is_future.into()],
                &block_version,
                &coinbase_version,
                &[prefix.len() as u8],
                &prefix,
                &input_sequence,
                &reward.to_le_bytes(),
                &output_count,
                &(commitment.len() as u16).to_le_bytes(),
                &commitment,
                &lock_time,
                &merkle_path_length,
            ],
        );
    }

    fn send_parent(&mut self, link: &mut Link) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as u32;
        self.time = now.max(self.time + 1);
        let [digits @ .., length] = self.bits().to_le_bytes();
        let mut target = [0; 32];
        target[usize::from(length) - 3..][..3].copy_from_slice(&digits);
        let template = self.last_template.to_le_bytes();
        let time = self.time.to_le_bytes();
        link.send(
            SET_NEW_PREV_HASH,
            &[&template, &self.tip, &time, &self.bits().to_le_bytes(), &target],
        );
    }

    /// Waits for a solution to the last template.
    fn next_block(&self, link: &mut Link) -> Option<Vec<u8>> {
        let solution = loop {
            let (message_type, payload) = link.read()?;
            if message_type == SUBMIT_SOLUTION
                && let Some(solution) = payload.strip_prefix(&self.last_template.to_le_bytes())
            {
                break solution.to_vec();
            }
        };
        let [version, time, nonce] = [0, 4, 8].map(|start| &solution[start..start + 4]);
        let coinbase = &solution[14..];
        // A transaction's id leaves out segwit's two marker bytes, and the witness.
        let (body, lock_time) = coinbase.split_at(coinbase.len() - 4);
        let id = sha256d(&[&body[..4], &body[6..body.len() - WITNESS_BYTES], lock_time].concat());
        let bits = self.bits().to_le_bytes();
        Some([version, &self.tip, &id, time, &bits, nonce, &[1], coinbase].concat())
    }
}
