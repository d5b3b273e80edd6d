//! A headless Chromium, driven over its DevTools pipe. It can look up no name, so it reaches only
//! loopback.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use super::{Process, wait_until};

pub struct Chromium {
    process: Process,
    answers: BufReader<ChildStdout>,
    session: Option<Value>,
    last_id: u64,
    _profile: tempfile::TempDir,
}

impl Chromium {
    pub fn open(url: &str) -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut child = Command::new("sh")
            .args(["-c", r#"exec chromium "$@" 3<&0 4>&1 >/dev/null 2>&1"#, "-"])
            .args(["--headless", "--no-sandbox", "--disable-gpu", "--remote-debugging-pipe"])
            .args(["--disable-background-networking", "--no-proxy-server"])
            .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut browser =
            Self { process: Process(child), answers, session: None, last_id: 0, _profile: profile };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attached = browser
            .call("Target.attachToTarget", json!({ "targetId": tab["targetId"], "flatten": true }));
        browser.session = Some(attached["sessionId"].clone());
        browser.go_to(url);
        browser
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut call = json!({ "id": self.last_id, "method": method, "params": params });
        self.session.iter().for_each(|session| call["sessionId"] = session.clone());
        write!(self.process.0.stdin.as_ref().unwrap(), "{call}\0").unwrap();
        loop {
            let mut answer = Vec::new();
            self.answers.read_until(0, &mut answer).unwrap();
            assert_eq!(answer.pop(), Some(0), "Chromium has ended");
            let mut answer: Value = serde_json::from_slice(&answer).unwrap();
            if answer["id"] == self.last_id {
                return answer["result"].take();
            }
        }
    }

    pub fn go_to(&mut self, url: &str) {
        self.call("Page.navigate", json!({ "url": url }));
    }

    /// A promise is awaited.
    pub fn evaluate(&mut self, script: &str) -> Value {
        let params = json!({ "expression": script, "awaitPromise": true, "returnByValue": true });
        self.call("Runtime.evaluate", params)["result"]["value"].take()
    }

    #[track_caller]
    pub fn wait_for(&mut self, words: &str) {
        let script = format!("document.body.innerText.includes({})", json!(words));
        wait_until(&format!("the page says {words:?}"), || self.evaluate(&script) == true);
    }

    /// With the mouse, on the first button that has this label.
    #[track_caller]
    pub fn click(&mut self, label: &str) {
        self.wait_for(label);
        let place = self.evaluate(&format!(
            "{{ const button = [...document.querySelectorAll('button')].find((b) => b.textContent === {});
               button.scrollIntoView({{ block: 'center' }});
               button.getBoundingClientRect().toJSON() }}",
            json!(label)
        ));
        let [x, y] = ["x", "y"].map(|axis| place[axis].as_f64().unwrap() + 8.0);
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({ "type": kind, "x": x, "y": y, "button": "left", "clickCount": 1 });
            self.call("Input.dispatchMouseEvent", event);
        }
    }
}
