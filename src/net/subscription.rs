//! A node's JSON-RPC notifications, over a websocket that is opened when it is needed.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::{WebSocketStream, client_async_with_config};

use super::connect::{Stream, check_proxy, connect};
use super::dump::Dump;
use super::lines::LONGEST_LINE;
use super::{Options, Secret, Server};
use crate::engine::{Direction, Reporter};

/// How long a websocket that would not open is left alone.
const RETRY_DELAY: Duration = Duration::from_secs(30);

pub struct Subscription {
    server: Server,
    path: &'static str,
    /// The call that asks for notifications.
    method: &'static str,
    options: Options,
    reporter: Reporter,
    dump: Dump,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    socket: Option<WebSocketStream<Stream>>,
    /// Set while it will not open.
    retry_at: Option<Instant>,
}

impl Subscription {
    pub fn new(
        server: &Server,
        path: &'static str,
        method: &'static str,
        options: &Options,
        reporter: &Reporter,
    ) -> Self {
        let dump = Dump::new(server, options, reporter);
        Self {
            server: server.clone(),
            path,
            method,
            options: options.clone(),
            reporter: reporter.clone(),
            dump,
            state: Mutex::default(),
        }
    }

    /// The parameters of the next notification of this method. Null means that the subscription is
    /// new, so something may have been missed. After an error, the caller should poll.
    pub async fn next(&self, method: &str) -> Result<Value> {
        let mut state = self.state.lock().await;
        if let Some(socket) = &mut state.socket {
            let notification = self.read_until(socket, |message| message["method"] == method).await;
            return notification
                .map(|mut message| message["params"].take())
                .inspect_err(|_| state.socket = None);
        }
        ensure!(state.retry_at.is_none_or(|due| Instant::now() >= due), "there is no websocket");
        let opened =
            timeout(self.options.timeout, self.open()).await.context("no answer in time").flatten();
        let socket = opened.inspect_err(|error| {
            if state.retry_at.replace(Instant::now() + RETRY_DELAY).is_none() {
                let cause = self.server.login.redact(&error.root_cause().to_string());
                self.reporter.note(format!(
                    "polling {}, as its websocket did not open: {cause}",
                    self.server
                ));
            }
        })?;
        *state = State { socket: Some(socket), retry_at: None };
        Ok(Value::Null)
    }

    async fn open(&self) -> Result<WebSocketStream<Stream>> {
        let Self { server, options, .. } = self;
        check_proxy(server, options)?;
        // TLS, if there is any, is in the stream already.
        let mut request =
            format!("ws://{}{}", server.address(), self.path).into_client_request()?;
        if let Some(user) = &server.login.user {
            let login =
                format!("{user}:{}", server.login.password.as_ref().map_or("", Secret::reveal));
            request.headers_mut().insert(
                "Authorization",
                format!("Basic {}", BASE64_STANDARD.encode(login)).parse()?,
            );
        }
        let limits = WebSocketConfig::default()
            .max_message_size(Some(LONGEST_LINE))
            .max_frame_size(Some(LONGEST_LINE));
        let (mut socket, _) =
            client_async_with_config(request, connect(server, options).await?, Some(limits))
                .await?;

        let call =
            json!({ "jsonrpc": "1.0", "id": 1, "method": self.method, "params": [] }).to_string();
        self.dump.record(Direction::Sent, call.as_bytes(), &server.login);
        socket.send(Message::text(call)).await?;
        let reply = self.read_until(&mut socket, |message| message["id"] == 1).await?;
        ensure!(reply["error"].is_null(), "{} was refused: {}", self.method, reply["error"]);
        Ok(socket)
    }

    async fn read_until(
        &self,
        socket: &mut WebSocketStream<Stream>,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        let mut has_pinged = false;
        loop {
            let Ok(frame) = timeout(self.options.timeout, socket.next()).await else {
                ensure!(!std::mem::replace(&mut has_pinged, true), "the websocket has gone silent");
                socket.send(Message::Ping(Default::default())).await?;
                continue;
            };
            has_pinged = false;
            if let Message::Text(text) = frame.context("the server closed the websocket")?? {
                self.dump.record(Direction::Received, text.as_bytes(), &self.server.login);
                let message = serde_json::from_str(&text)?;
                if is_wanted(&message) {
                    return Ok(message);
                }
            }
        }
    }
}
