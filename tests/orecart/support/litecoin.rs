//! Two real Litecoin nodes on a private chain. The second is there because a node without a peer
//! gives no templates.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::{Process, free_port, wait_until};

pub const USER: &str = "tester";
pub const PASSWORD: &str = "hunter2-rpc";

pub struct Litecoin {
    node: Option<Process>,
    _peer: Process,
    folder: TempDir,
    pub rpc_port: u16,
    peer_port: u16,
    uses_cookie: bool,
    /// For both nodes.
    chain_options: &'static str,
}

fn litecoind(folder: PathBuf, options: &str) -> Process {
    std::fs::create_dir_all(&folder).unwrap();
    let private = "-regtest -dnsseed=0 -discover=0 -listenonion=0 -upnp=0 -maxtipage=2000000000 -printtoconsole=0";
    let mut command = Command::new("litecoind");
    command
        .arg(format!("-datadir={}", folder.display()))
        .args(private.split(' ').chain(options.split_whitespace()));
    // Debian's wrapper makes a folder in the home directory.
    command.env("HOME", folder).stderr(Stdio::null());
    Process(command.stdin(Stdio::null()).spawn().expect("litecoind is not installed"))
}

impl Litecoin {
    pub fn start(uses_cookie: bool) -> Self {
        Self::with_options(uses_cookie, "")
    }

    pub fn with_options(uses_cookie: bool, chain_options: &'static str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let peer_port = free_port();
        let options = format!(
            "-connect=0 -listen=1 -bind=127.0.0.1:{peer_port} -server=0 -disablewallet {chain_options}"
        );
        let peer = litecoind(folder.path().join("peer"), &options);
        let mut chain = Self {
            node: None,
            _peer: peer,
            folder,
            rpc_port: free_port(),
            peer_port,
            uses_cookie,
            chain_options,
        };
        chain.start_node();
        chain.call("createwallet test");
        chain
    }

    fn rpc_options(&self) -> String {
        let login = if self.uses_cookie {
            String::new()
        } else {
            format!("-rpcuser={USER} -rpcpassword={PASSWORD}")
        };
        format!("-rpcport={} {login}", self.rpc_port)
    }

    pub fn start_node(&mut self) {
        let options = format!(
            "-connect=127.0.0.1:{} -listen=0 -fallbackfee=0.0001 -keypool=10 -wallet=test {} {}",
            self.peer_port,
            self.chain_options,
            self.rpc_options()
        );
        self.node = Some(litecoind(self.folder.path().join("node"), &options));
        wait_until("the node has a peer", || {
            self.try_call("getconnectioncount").is_ok_and(|count| count == 1)
        });
    }

    pub fn stop_node(&mut self) {
        self.call("stop");
        self.node.take().unwrap().0.wait().unwrap();
    }

    pub fn cookie(&self) -> PathBuf {
        self.folder.path().join("node/regtest/.cookie")
    }

    /// Arguments are split at spaces.
    #[track_caller]
    pub fn call(&self, arguments: &str) -> Value {
        self.try_call(arguments).unwrap()
    }

    fn try_call(&self, arguments: &str) -> Result<Value, String> {
        let output = Command::new("litecoin-cli")
            .args(["-regtest", &format!("-datadir={}", self.folder.path().join("node").display())])
            .args(self.rpc_options().split_whitespace().chain(arguments.split(' ')))
            .output()
            .unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        let answer = serde_json::from_str(&text).unwrap_or_else(|_| text.trim().into());
        if output.status.success() {
            Ok(answer)
        } else {
            Err(String::from_utf8(output.stderr).unwrap())
        }
    }

    pub fn new_address(&self, kind: &str) -> String {
        self.call(&format!("getnewaddress label {kind}")).as_str().unwrap().into()
    }

    pub fn height(&self) -> u64 {
        self.call("getblockcount").as_u64().unwrap()
    }

    /// With its transactions decoded.
    pub fn block(&self, height: u64) -> Value {
        let hash = self.call(&format!("getblockhash {height}"));
        self.call(&format!("getblock {} 2", hash.as_str().unwrap()))
    }
}
