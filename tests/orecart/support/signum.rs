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
    let files = fs::read_dir(folder).unwrap();
    let mut names =
        Vec::from_iter(files.map(|file| file.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

/// A file of zeros, which takes no room.
pub fn sparse_plot(folder: &Path, name: &str, nonces: usize) {
    fs::File::create(folder.join(name)).unwrap().set_len((nonces * NONCE_BYTES) as u64).unwrap();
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

/// A request's query, form and headers, the latter in lower case.
pub type Request = HashMap<String, String>;

pub struct State {
    pub info: Value,
    /// For the next submissions. After them, the node echoes the miner's own deadline.
    pub answers: Vec<(u16, String)>,
    pub submissions: Vec<Request>,
    /// The answer to `getBlockchainStatus`.
    pub status: (u16, String),
    /// Where the API is.
    pub path: &'static str,
}

pub struct Node {
    server: Arc<Server>,
    pub state: Arc<Mutex<State>>,
}

impl Node {
    pub fn start(info: Value) -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let state = Arc::new(Mutex::new(State {
            info,
            answers: Vec::new(),
            submissions: Vec::new(),
            status: (
                200,
                json!({ "lastBlock": "6230139238541238", "numberOfBlocks": 635_539 }).to_string(),
            ),
            path: "/burst",
        }));
        let listening = server.clone();
        let shared = state.clone();
        std::thread::spawn(move || {
            for mut call in listening.incoming_requests() {
                let mut form = String::new();
                call.as_reader().read_to_string(&mut form).unwrap();
                let url = call.url().trim_start_matches("http://pool.example");
                let (path, query) = url.split_once('?').unwrap();
                let mut request: Request =
                    url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
                request.extend(
                    call.headers()
                        .iter()
                        .map(|h| (h.field.to_string().to_lowercase(), h.value.to_string())),
                );
                assert!(!request.contains_key("secretPhrase"), "URLs end up in logs");
                if request
                    .get("content-type")
                    .is_some_and(|kind| kind == "application/x-www-form-urlencoded")
                {
                    request.extend(url::form_urlencoded::parse(form.as_bytes()).into_owned());
                }
                let mut state = shared.lock();
                let (status, body) = match (call.method().as_str(), request["requestType"].as_str())
                {
                    _ if path != state.path => (404, "Not Found".into()),
                    ("GET", "getMiningInfo") => (200, state.info.to_string()),
                    ("GET", "getBlockchainStatus") => state.status.clone(),
                    ("POST", "submitNonce") => {
                        let success =
                            json!({ "result": "success", "deadline": request["x-deadline"] });
                        state.submissions.push(request);
                        let (status, body) =
                            state.answers.pop().unwrap_or((200, success.to_string()));
                        (status, body.replace("REQUEST", &format!("{} {form}", call.url())))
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
