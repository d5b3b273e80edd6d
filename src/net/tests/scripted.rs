//! Answers HTTP requests from a script, in place of a server, for fuzzing.
//!
//! Each line is an answer. Its body comes last, after any status and `name:value` headers, and tabs
//! part them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::{Context, Result};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use hyper::header::{HeaderName, HeaderValue};
use reqwest::{Request, Response, StatusCode};

use crate::engine::Reporter;
use crate::net::http::Http;
use crate::net::{Rpc, Server};
use crate::tests::fuzz::{self, PASSWORD, expect};

pub struct Script(RefCell<VecDeque<Vec<u8>>>);

impl Http for Script {
    fn send(&self, request: Request) -> LocalBoxFuture<'_, Result<Response>> {
        // Whatever a server has said, its login goes to no other host.
        assert_eq!((request.url().scheme(), request.url().host_str()), ("http", Some("127.0.0.1")));
        let line = self.0.borrow_mut().pop_front();
        std::future::ready(line.map(|line| response(&line)).context("the script has ended"))
            .boxed_local()
    }
}

/// What a client of the script needs.
pub struct Scripted {
    pub script: Rc<Script>,
    pub server: Server,
    pub reporter: Reporter,
}

impl Scripted {
    /// No request of the client's leaves the process.
    pub fn play<T>(script: &[u8], client: impl AsyncFnOnce(Self) -> T) -> T {
        let lines = script.split(|&byte| byte == b'\n').map(Vec::from).collect();
        let mut server = Server::at(&format!("http://user:{PASSWORD}@127.0.0.1:1"));
        server.options.protocol_dump = true;
        fuzz::block_on(client(Self {
            script: Rc::new(Script(RefCell::new(lines))),
            server,
            reporter: Reporter::new(|event| expect::safe_to_show(&event)),
        }))
    }

    pub fn rpc(&self) -> Rpc {
        Rpc::over(self.script.clone(), &self.server, &self.reporter).unwrap()
    }

    pub fn has_answers(&self) -> bool {
        !self.script.0.borrow().is_empty()
    }
}

fn response(line: &[u8]) -> Response {
    let mut fields = line.split(|&byte| byte == b'\t');
    let mut response = hyper::Response::new(fields.next_back().unwrap().to_vec());
    for field in fields {
        let mut parts = field.splitn(2, |&byte| byte == b':');
        let name = HeaderName::from_bytes(parts.next().unwrap());
        if let (Ok(name), Some(Ok(value))) = (name, parts.next().map(HeaderValue::from_bytes)) {
            response.headers_mut().append(name, value);
        } else if let Ok(status) = StatusCode::from_bytes(field) {
            *response.status_mut() = status;
        }
    }
    response.into()
}
