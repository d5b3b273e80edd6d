//! Answers HTTP requests from a script, in place of a server, for fuzzing.
//!
//! Each line is an answer. Its body comes last, after any status and `name:value` headers, and tabs
//! part them.

use std::cell::RefCell;
use std::collections::VecDeque;

use anyhow::{Context, Result};
use hyper::header::{HeaderName, HeaderValue};
use reqwest::{RequestBuilder, Response, StatusCode};

use super::{Options, Rpc, Server};
use crate::engine::Reporter;
use crate::fuzz::{self, PASSWORD, expect};

thread_local! {
    static SCRIPT: RefCell<Option<VecDeque<Vec<u8>>>> = const { RefCell::new(None) };
}

/// What a client of the script needs.
pub struct Scripted {
    pub server: Server,
    pub options: Options,
    pub reporter: Reporter,
}

impl Scripted {
    /// No request of the client's leaves the process.
    pub fn play<T>(script: &[u8], client: impl AsyncFnOnce(Self) -> T) -> T {
        SCRIPT.set(Some(script.split(|&byte| byte == b'\n').map(Vec::from).collect()));
        let outcome = fuzz::block_on(client(Self {
            server: Server::parse(&format!("http://user:{PASSWORD}@127.0.0.1:1")).unwrap(),
            options: Options { protocol_dump: true, ..Options::for_tests() },
            reporter: Reporter::new(|event| expect::safe_to_show(&event)),
        }));
        SCRIPT.set(None);
        outcome
    }

    pub fn rpc(&self) -> Rpc {
        Rpc::new(&self.server, None, Default::default(), &self.options, &self.reporter).unwrap()
    }

    pub fn has_answers(&self) -> bool {
        SCRIPT.with_borrow(|script| script.as_ref().is_some_and(|rest| !rest.is_empty()))
    }
}

/// None unless a script is being played on this thread.
pub(super) fn answer(request: &RequestBuilder) -> Option<Result<Response>> {
    let line = SCRIPT.with_borrow_mut(|script| script.as_mut().map(VecDeque::pop_front))?;
    // Whatever a server has said, its login goes to no other host.
    if let Ok(request) = request.try_clone().unwrap().build() {
        assert_eq!((request.url().scheme(), request.url().host_str()), ("http", Some("127.0.0.1")));
    }
    Some(line.map(|line| response(&line)).context("the script has ended"))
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
