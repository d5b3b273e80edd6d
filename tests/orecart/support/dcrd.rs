//! A stand-in for dcrd's RPC server: HTTPS and a websocket, behind a certificate of dcrd's shape.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, SignatureAlgorithm};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::{Message, WebSocket};

use super::tls_server;

/// rig:hunter2
const LOGIN: &str = "Basic cmlnOmh1bnRlcjI=";

pub struct Dcrd {
    pub port: u16,
    /// Holds `.dcrd/rpc.cert`.
    pub home: tempfile::TempDir,
    pub state: Arc<State>,
}

/// Given a request, the body of its answer.
type Answer = Box<dyn Fn(&State, &Value) -> String + Send + Sync>;

pub struct State {
    answer: Answer,
    has_websocket: bool,
    pub requests: Mutex<Vec<Value>>,
    /// Frames for the websocket to send.
    pub pushes: Mutex<Vec<String>>,
}

pub fn result(result: Value) -> String {
    json!({ "jsonrpc": "1.0", "result": result, "error": null, "id": 1 }).to_string()
}

impl Dcrd {
    pub fn start(
        curve: &'static SignatureAlgorithm,
        has_websocket: bool,
        answer: impl Fn(&State, &Value) -> String + Send + Sync + 'static,
    ) -> Self {
        // An authority's certificate, served as the server's own, and for another name.
        let key = KeyPair::generate_for(curve).unwrap();
        let mut params = CertificateParams::new(["node".into()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let certificate = params.self_signed(&key).unwrap();
        let home = tempfile::tempdir().unwrap();
        std::fs::create_dir(home.path().join(".dcrd")).unwrap();
        std::fs::write(home.path().join(".dcrd/rpc.cert"), certificate.pem()).unwrap();

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let config = tls_server(&certificate, &key);
        let state = State {
            answer: Box::new(answer),
            has_websocket,
            requests: Mutex::default(),
            pushes: Mutex::default(),
        };
        let node =
            Self { port: listener.local_addr().unwrap().port(), home, state: Arc::new(state) };
        let state = node.state.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let state = state.clone();
                let config = config.clone();
                std::thread::spawn(move || state.serve(socket, config));
            }
        });
        node
    }

    /// The work that has been submitted, and how often work was asked for.
    pub fn getwork_calls(&self) -> (Vec<String>, usize) {
        let calls = Vec::from_iter(
            self.state.requests.lock().iter().filter(|call| call["method"] == "getwork").cloned(),
        );
        let submitted = Vec::from_iter(
            calls.iter().filter_map(|call| call["params"][0].as_str().map(String::from)),
        );
        let fetches = calls.len() - submitted.len();
        (submitted, fetches)
    }
}

impl State {
    fn serve(&self, socket: std::net::TcpStream, config: Arc<ServerConfig>) -> Option<()> {
        let mut stream =
            BufReader::new(StreamOwned::new(ServerConnection::new(config).unwrap(), socket));
        let head = Vec::from_iter(
            stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()),
        );
        let header = |name: &str| {
            head.iter()
                .filter_map(|line| line.split_once(": "))
                .find(|(key, _)| key.eq_ignore_ascii_case(name))
                .map(|(_, value)| value)
        };
        let mut body =
            vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
        stream.read_exact(&mut body).ok()?;
        let mut stream = stream.into_inner();

        let answer = match header("sec-websocket-key") {
            _ if header("authorization") != Some(LOGIN) => {
                "401 Unauthorized\r\n\r\n401 Unauthorized.\n".into()
            }
            Some(key) if self.has_websocket && head[0].starts_with("GET /ws ") => {
                let accept = derive_accept_key(key.as_bytes());
                let upgrade = "Upgrade: websocket\r\nConnection: Upgrade";
                write!(stream, "HTTP/1.1 101 Switching Protocols\r\n{upgrade}\r\nSec-WebSocket-Accept: {accept}\r\n\r\n").ok()?;
                return self.push_work(WebSocket::from_raw_socket(stream, Role::Server, None));
            }
            Some(_) => "404 Not Found\r\n\r\n".into(),
            None => {
                let request: Value = serde_json::from_slice(&body).unwrap();
                self.requests.lock().push(request.clone());
                // As dcrd does: no length, and the connection's end ends the body.
                format!("200 OK\r\nConnection: close\r\n\r\n{}", (self.answer)(self, &request))
            }
        };
        write!(stream, "HTTP/1.1 {answer}").ok()?;
        stream.conn.send_close_notify();
        stream.flush().ok()
    }

    fn push_work(&self, mut socket: WebSocket<impl Read + Write>) -> Option<()> {
        let request: Value = serde_json::from_str(socket.read().ok()?.to_text().unwrap()).unwrap();
        assert_eq!(request["method"], "notifywork");
        socket
            .send(Message::text(
                json!({ "result": null, "error": null, "id": request["id"] }).to_string(),
            ))
            .ok()?;
        loop {
            for frame in std::mem::take(&mut *self.pushes.lock()) {
                socket.send(Message::text(frame)).ok()?;
            }
            // Fails once the miner has gone.
            socket.send(Message::Pong(Default::default())).ok()?;
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
