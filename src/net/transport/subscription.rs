//! A node's JSON-RPC notifications, over a websocket that is opened when it is needed.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::{SinkExt, StreamExt};
use reqwest::header::{AUTHORIZATION, USER_AGENT};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::{WebSocketStream, client_async_with_config};

use super::connect::{Stream, check_proxy, connect};
use super::dump::Dump;
use super::lines::MAX_LINE_BYTES;
use crate::engine::{Direction, Reporter};
use crate::net::Server;

/// How long a websocket that would not open is left alone.
const RETRY_DELAY: Duration = Duration::from_secs(30);

pub struct Subscription {
    server: Server,
    path: &'static str,
    /// The call that asks for notifications.
    method: &'static str,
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
        reporter: &Reporter,
    ) -> Self {
        let dump = Dump::new(server, reporter);
        Self {
            server: server.clone(),
            path,
            method,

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
        let opened = timeout(self.server.options.timeout, self.open())
            .await
            .context("no answer in time")
            .flatten();
        let socket = opened.inspect_err(|error| {
            if state.retry_at.replace(Instant::now() + RETRY_DELAY).is_none() {
                let cause = self.server.redact(&error.root_cause().to_string());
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
        let server = &self.server;
        check_proxy(server)?;
        // TLS, if there is any, is in the stream already.
        let mut request =
            format!("ws://{}{}", server.url.address(), self.path).into_client_request()?;
        let headers = request.headers_mut();
        headers.insert(USER_AGENT, server.options.user_agent.parse()?);
        headers.extend(server.options.headers.clone());
        headers
            .extend(server.http_login()?.basic_authorization().map(|value| (AUTHORIZATION, value)));
        let limits = WebSocketConfig::default()
            .max_message_size(Some(MAX_LINE_BYTES))
            .max_frame_size(Some(MAX_LINE_BYTES));
        let (mut socket, _) =
            client_async_with_config(request, connect(server).await?, Some(limits)).await?;

        let call =
            json!({ "jsonrpc": "1.0", "id": 1, "method": self.method, "params": [] }).to_string();
        self.dump.record(Direction::Sent, call.as_bytes());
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
            let Ok(frame) = timeout(self.server.options.timeout, socket.next()).await else {
                ensure!(!std::mem::replace(&mut has_pinged, true), "the websocket has gone silent");
                socket.send(Message::Ping(Default::default())).await?;
                continue;
            };
            has_pinged = false;
            if let Message::Text(text) = frame.context("the server closed the websocket")?? {
                self.dump.record(Direction::Received, text.as_bytes());
                let message = serde_json::from_str(&text)?;
                if is_wanted(&message) {
                    return Ok(message);
                }
            }
        }
    }
}
