//! A Bitcoin regtest node in miniature: it serves empty templates and checks parent and work.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use serde_json::{Value, json};

use super::http::{Answer, Call, RpcServer, error, result};
use super::{PATIENCE, reversed_hex, sha256d};

pub const ADDRESS: &str = "bcrt1qw508d6qejxtdg4y5r3zarvary0c5xw7kygt080";
pub const SCRIPT: &str = "0014751e76e8199196d454941c45d1b3a323f1433bd6";
const GENESIS: &str = "0f9188f13cb7b2c71f2a335e3a4fc328bf5beb436012afca590b1a11466e2206";

pub struct Chain {
    /// By height, as RPC prints them.
    hashes: Mutex<Vec<String>>,
    /// The addresses that it calls valid, with their scripts.
    pub addresses: Mutex<Value>,
    grown: Condvar,
    /// Members that replace the template's own.
    pub changes: Mutex<Value>,
}

impl Chain {
    pub fn new(changes: Value) -> Arc<Self> {
        Arc::new(Self {
            hashes: Mutex::new(vec![GENESIS.into()]),
            addresses: json!({ ADDRESS: SCRIPT }).into(),
            grown: Condvar::new(),
            changes: changes.into(),
        })
    }

    pub fn serve(self: &Arc<Self>) -> RpcServer {
        self.serve_with(|_| None)
    }

    /// `intercept` may answer a call in the node's place.
    pub fn serve_with(
        self: &Arc<Self>,
        intercept: impl Fn(&Call) -> Option<Answer> + Send + Sync + 'static,
    ) -> RpcServer {
        let chain = self.clone();
        RpcServer::start(move |call| intercept(call).unwrap_or_else(|| chain.answer(call)))
    }

    pub fn height(&self) -> usize {
        self.hashes.lock().len() - 1
    }

    pub fn tip(&self) -> String {
        self.hashes.lock().last().unwrap().clone()
    }

    pub fn extend(&self, hash: String) {
        self.hashes.lock().push(hash);
        self.grown.notify_all();
    }

    pub fn answer(&self, call: &Call) -> Answer {
        let request = &call.params[0];
        match call.method.as_str() {
            "getblockchaininfo" => result(json!({ "chain": "regtest" })),
            "getbestblockhash" => result(json!(self.tip())),
            "getblockcount" => result(json!(self.height())),
            "getblockhash" => result(json!(self.hashes.lock()[request.as_u64().unwrap() as usize])),
            "getrawmempool" => result(json!([])),
            "getblockheader" => {
                match self.hashes.lock().iter().rev().position(|hash| request == hash) {
                    Some(depth) => result(json!({ "confirmations": depth + 1 })),
                    None => error(-5, "Block not found"),
                }
            }
            "validateaddress" => result(match &self.addresses.lock()[request.as_str().unwrap()] {
                Value::Null => json!({ "isvalid": false }),
                script => json!({ "isvalid": true, "scriptPubKey": script }),
            }),
            "getblocktemplate" if request["mode"] == "proposal" => result(Value::Null),
            "getblocktemplate" => result(self.template(&request["longpollid"])),
            "submitblock" => {
                result(json!(self.judge(&hex::decode(request.as_str().unwrap()).unwrap())))
            }
            _ => error(-32601, "Method not found"),
        }
    }

    fn template(&self, long_poll_id: &Value) -> Value {
        let mut hashes = self.hashes.lock();
        self.grown.wait_while_for(
            &mut hashes,
            |hashes| long_poll_id == hashes.last().unwrap(),
            PATIENCE,
        );
        let height = hashes.len();
        let tip = hashes.last().unwrap();
        let mut template = json!({
            "capabilities": ["proposal"], "version": 0x2000_0000, "rules": ["csv", "!segwit", "taproot"],
            "previousblockhash": tip, "longpollid": tip, "height": height, "transactions": [],
            "coinbaseaux": {}, "coinbasevalue": 5_000_000_000_u64, "bits": "207fffff",
            "curtime": 1_700_000_000 + height, "mintime": 1_700_000_000,
            "default_witness_commitment": format!("6a24aa21a9ed{}", hex::encode(sha256d(&[0; 64]))),
        });
        template.as_object_mut().unwrap().extend(self.changes.lock().as_object().unwrap().clone());
        template
    }

    fn judge(&self, block: &[u8]) -> Option<&'static str> {
        let hash = reversed_hex(&sha256d(&block[..80]));
        let parent = reversed_hex(&block[4..36]);
        let hashes = self.hashes.lock().clone();
        if hashes.contains(&hash) {
            Some("duplicate")
        } else if hash.as_str() > "7fffff" {
            Some("high-hash")
        } else if !hashes.contains(&parent) {
            Some("prev-blk-not-found")
        } else if Some(&parent) != hashes.last() {
            Some("inconclusive")
        } else {
            self.extend(hash);
            None
        }
    }
}
