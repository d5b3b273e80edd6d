//! A Ravencoin or Firo regtest node in miniature, whose seals another implementation judges. Ravencoin's
//! answers are those of ravend 4.6.1, and Firo's follow its node's source.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::http::{Answer, Call, RpcServer, error, result};
use super::miner::run_command;
use super::{reversed_hex, sha256d};

pub const ADDRESS: &str = "mrCDrCybB6J1vRfbwM5hemdJz73FwDBC8r";
/// One hash in 64 is a block.
const BITS: u32 = 0x2003_ffff;
const TARGET: &str = "03ffff0000000000000000000000000000000000000000000000000000000000";

pub static JUDGE: LazyLock<PathBuf> = LazyLock::new(|| {
    let modules = std::env::var("NODE_PATH").expect("NODE_PATH is not set");
    let sources =
        "kawpow/*.cpp firopow/*.cpp -x c common/ethash/keccak/*.c common/ethash/ethash/*.c";
    let main = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/counterparts/progpow_judge.cpp");
    // Built under another name, since another test process may be running the old one.
    let built = NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap().into_temp_path();
    let mut build = Command::new("sh");
    build
        .args(["-c", &format!("cc -O2 -w -I. \"$0\" {sources} -lstdc++ -o \"$1\""), main])
        .arg(&built);
    run_command(build.current_dir(format!("{modules}/foundation-multi-hashing/algorithms/main")))
        .exits(0);
    let judge = Path::new(env!("CARGO_TARGET_TMPDIR")).join("progpow_judge");
    built.persist(&judge).unwrap();
    judge
});

struct Block {
    name: String,
    header: Vec<u8>,
}

pub struct Chain {
    pub algorithm: &'static str,
    /// The height of the first of `blocks`.
    base: u32,
    blocks: Mutex<Vec<Block>>,
    /// The first 80 bytes of the headers that were given out, by their hash.
    issued: Mutex<HashMap<String, Vec<u8>>>,
}

fn reversed(hex: &str) -> Vec<u8> {
    hex::decode(hex).unwrap().into_iter().rev().collect()
}

impl Chain {
    /// It begins just short of the second epoch.
    pub fn new(algorithm: &'static str) -> Arc<Self> {
        let base = if algorithm == "kawpow" { 7497 } else { 1297 };
        let first = Block { name: "07".repeat(32), header: vec![0; 120] };
        Arc::new(Self { algorithm, base, blocks: vec![first].into(), issued: Mutex::default() })
    }

    pub fn serve(self: &Arc<Self>) -> RpcServer {
        let chain = self.clone();
        RpcServer::start(move |call| chain.answer(call))
    }

    pub fn blocks_mined(&self) -> u32 {
        self.blocks.lock().len() as u32 - 1
    }

    fn is_firo(&self) -> bool {
        self.algorithm == "firopow"
    }

    pub fn answer(&self, call: &Call) -> Answer {
        let text = |nth: usize| call.params[nth].as_str().unwrap_or_default();
        match call.method.as_str() {
            "getblocktemplate" if !self.is_firo() && !call.params[1].is_null() => {
                error(-1, "getblocktemplate ( TemplateRequest )")
            }
            "getblocktemplate" => result(self.template(!self.is_firo() || text(1) == ADDRESS)),
            "pprpcsb" => self.take_seal(text(0), text(1), text(2)),
            "submitblock" if text(0).is_empty() => error(-1, "submitblock \"hexdata\""),
            "submitblock" => {
                result(json!(self.judge(&hex::decode(&text(0)[..240]).unwrap()).err()))
            }
            "getblockhash" => {
                let nth = call.params[0].as_u64().unwrap() - u64::from(self.base);
                match self.blocks.lock().get(nth as usize) {
                    Some(block) => result(json!(block.name)),
                    None => error(-8, "Block height out of range"),
                }
            }
            "getblockheader" | "getblock" => {
                let blocks = self.blocks.lock();
                match blocks.iter().rev().enumerate().find(|(_, block)| block.name == text(0)) {
                    Some((_, block)) if call.params[1] == false => {
                        result(json!(hex::encode(&block.header)))
                    }
                    Some((depth, block)) => result(
                        json!({ "hash": block.name, "confirmations": depth + 1, "tx": ["00"] }),
                    ),
                    None => error(-5, "Block not found"),
                }
            }
            // What the pool server asks at its start.
            "validateaddress" => result(json!({ "isvalid": true, "address": text(0) })),
            "getpeerinfo" => result(json!([])),
            "getmininginfo" | "getblockchaininfo" | "getnetworkinfo" => {
                result(json!({ "chain": "regtest", "difficulty": 1 }))
            }
            _ => error(-32601, "Method not found"),
        }
    }

    /// Firo keeps a template only if it was told whom to pay.
    fn template(&self, is_kept: bool) -> Value {
        let blocks = self.blocks.lock();
        let height = self.base + blocks.len() as u32;
        let parent = &blocks.last().unwrap().name;
        let (version, time) = (0x2000_0000_u32, 1_700_000_000 + height);
        let tail = [time, BITS, height].map(u32::to_le_bytes).concat();
        let header = [&version.to_le_bytes()[..], &reversed(parent), &[0x4d; 32], &tail].concat();
        let header_hash = reversed_hex(&sha256d(&header));
        let mut issued = self.issued.lock();
        issued.retain(|_, other| other[4..36] == header[4..36]);
        issued.extend(is_kept.then(|| (header_hash.clone(), header)));
        json!({
            "version": version, "rules": [], "previousblockhash": parent, "transactions": [],
            "coinbaseaux": { "flags": "" }, "coinbasevalue": 500_000_000_000_u64, "target": TARGET,
            "curtime": time, "bits": format!("{BITS:08x}"), "height": height,
            "pprpcheader": header_hash, "pprpcepoch": u32::from(height > self.base + 2),
        })
    }

    fn take_seal(&self, header_hash: &str, mix_hash: &str, nonce: &str) -> Answer {
        let Some(header) = self.issued.lock().get(header_hash).cloned() else {
            return error(
                -32602,
                if self.is_firo() {
                    "Job not found"
                } else {
                    "Block header hash not found in block data"
                },
            );
        };
        let nonce = reversed(nonce.strip_prefix("0x").unwrap());
        match self.judge(&[header, nonce, reversed(mix_hash)].concat()) {
            Ok(()) if self.is_firo() => result(json!("duplicate")),
            Ok(()) => result(json!(true)),
            Err("high-hash") => error(-22, "Block does not solve the boundary"),
            Err(reason) => result(json!(reason)),
        }
    }

    fn judge(&self, header: &[u8]) -> Result<(), &'static str> {
        let height = u32::from_le_bytes(header[76..80].try_into().unwrap());
        let seal = [&sha256d(&header[..80]), &header[80..88], &header[88..]].map(reversed_hex);
        let mut judge = Command::new(&*JUDGE);
        let hash = run_command(judge.args([self.algorithm, &height.to_string()]).args(seal))
            .exits(0)
            .stdout;
        let name = if self.is_firo() { reversed_hex(&sha256d(header)) } else { hash.trim().into() };
        let mut blocks = self.blocks.lock();
        if hash.is_empty() {
            Err("invalid-mix-hash")
        } else if hash.trim() > TARGET {
            Err("high-hash")
        } else if blocks.iter().any(|block| block.name == name) {
            Err("duplicate")
        } else if reversed_hex(&header[4..36]) != blocks.last().unwrap().name {
            Err("inconclusive")
        } else {
            blocks.push(Block { name, header: header.into() });
            Ok(())
        }
    }
}
