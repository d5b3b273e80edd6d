//! Plots for tests, and a Signum node on loopback.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tiny_http::{Response, Server};

use super::miner::{Output, run};

pub const NONCE_BYTES: usize = 1 << 18;

/// On the build's disk rather than in memory, so that direct I/O is tried.
pub fn folder() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// Runs `orecart plot` on the CPU.
pub fn plot(arguments: &str, path: &Path) -> Output {
    run(&format!("plot {arguments} -d cpu {}", path.display()))
}

pub fn folder_with(create: &str) -> TempDir {
    let folder = folder();
    plot(&format!("create {create}"), folder.path()).exits(0);
    folder
}

pub fn names(folder: &Path) -> Vec<String> {
    contents(folder).into_keys().collect()
}

/// Each file's checksum.
pub fn contents(folder: &Path) -> BTreeMap<String, blake3::Hash> {
    let files = fs::read_dir(folder).unwrap().map(Result::unwrap);
    files
        .map(|file| {
            (file.file_name().into_string().unwrap(), blake3::hash(&fs::read(file.path()).unwrap()))
        })
        .collect()
}

pub fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// A request's query and headers, the latter in lower case.
pub type Request = HashMap<String, String>;

pub struct State {
    pub info: Value,
    /// For the next submissions. After them, the node echoes the miner's own deadline.
    pub answers: Vec<(u16, String)>,
    pub submissions: Vec<Request>,
}

pub struct Node {
    server: Arc<Server>,
    pub state: Arc<Mutex<State>>,
}

impl Node {
    pub fn start(info: Value) -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let state =
            Arc::new(Mutex::new(State { info, answers: Vec::new(), submissions: Vec::new() }));
        let (listening, shared) = (server.clone(), state.clone());
        std::thread::spawn(move || {
            for call in listening.incoming_requests() {
                let query = call
                    .url()
                    .trim_start_matches("http://pool.example")
                    .strip_prefix("/burst?")
                    .unwrap();
                let mut request: Request =
                    url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
                request.extend(
                    call.headers()
                        .iter()
                        .map(|h| (h.field.to_string().to_lowercase(), h.value.to_string())),
                );
                let mut state = shared.lock();
                let (status, body) = match (call.method().as_str(), request["requestType"].as_str())
                {
                    ("GET", "getMiningInfo") => (200, state.info.to_string()),
                    ("POST", "submitNonce") => {
                        let success =
                            json!({ "result": "success", "deadline": request["x-deadline"] });
                        state.submissions.push(request);
                        let (status, body) =
                            state.answers.pop().unwrap_or((200, success.to_string()));
                        (status, body.replace("URL", call.url()))
                    }
                    other => panic!("{other:?}"),
                };
                let _ = call.respond(Response::from_string(body).with_status_code(status));
            }
        });
        Self { server, state }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.server.server_addr())
    }

    pub fn submissions(&self) -> Vec<Request> {
        self.state.lock().submissions.clone()
    }

    /// With a signature of its own.
    pub fn begin_round(&self, height: u64) {
        self.state.lock().info = json!({ "height": height, "generationSignature": format!("{height:064x}"), "baseTarget": 1000 });
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.server.unblock();
    }
}
