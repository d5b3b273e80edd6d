//! A JSON-RPC server on loopback whose answers each test supplies.

use std::io::Cursor;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

#[derive(Clone)]
pub struct Call {
    pub path: String,
    pub method: String,
    pub params: Value,
    headers: Vec<Header>,
}

impl Call {
    pub fn header(&self, name: &'static str) -> Option<&str> {
        self.headers
            .iter()
            .find(|header| header.field.equiv(name))
            .map(|header| header.value.as_str())
    }
}

pub type Answer = Response<Cursor<Vec<u8>>>;

pub fn result(result: Value) -> Answer {
    Response::from_string(json!({ "result": result, "error": null, "id": 1 }).to_string())
}

pub fn error(code: i64, message: &str) -> Answer {
    let body = json!({ "result": null, "error": { "code": code, "message": message }, "id": 1 });
    Response::from_string(body.to_string()).with_status_code(if code == -32601 { 404 } else { 500 })
}

pub fn status(code: u16, text: &str) -> Answer {
    Response::from_string(text).with_status_code(code)
}

fn batch(answers: impl Iterator<Item = Answer>) -> Answer {
    let bodies = answers.map(|answer| serde_json::from_reader(answer.into_reader()).unwrap());
    Response::from_string(Value::Array(bodies.collect()).to_string())
}

pub fn header(name: &str, value: &str) -> Header {
    Header::from_bytes(name, value).unwrap()
}

pub struct RpcServer {
    server: Arc<Server>,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl RpcServer {
    /// Each call is answered on a thread of its own, so `answer` may block as a long poll does.
    pub fn start(answer: impl Fn(&Call) -> Answer + Send + Sync + 'static) -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let calls = Arc::<Mutex<Vec<_>>>::default();
        let answer = Arc::new(answer);
        let listening = server.clone();
        let log = calls.clone();
        std::thread::spawn(move || {
            for mut request in listening.incoming_requests() {
                let answer = answer.clone();
                let log = log.clone();
                std::thread::spawn(move || {
                    let Ok(body) = serde_json::from_reader::<_, Value>(request.as_reader()) else {
                        return;
                    };
                    let answer_one = |body: &Value| {
                        let call = Call {
                            path: request.url().into(),
                            method: body["method"].as_str().unwrap().into(),
                            params: body["params"].clone(),
                            headers: request.headers().into(),
                        };
                        log.lock().push(call.clone());
                        answer(&call)
                    };
                    let response = match body.as_array() {
                        Some(calls) => batch(calls.iter().map(answer_one)),
                        None => answer_one(&body),
                    };
                    let _ = request.respond(response);
                });
            }
        });
        Self { server, calls }
    }

    pub fn address(&self) -> String {
        self.server.server_addr().to_string()
    }

    pub fn calls(&self, method: &str) -> Vec<Call> {
        self.calls.lock().iter().filter(|call| call.method == method).cloned().collect()
    }
}

impl Drop for RpcServer {
    fn drop(&mut self) {
        self.server.unblock();
    }
}
