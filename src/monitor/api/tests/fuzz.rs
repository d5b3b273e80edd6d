//! Fuzz targets for the listeners' requests.

use serde_json::Value;
use tokio::io::AsyncReadExt;

use crate::engine::{Event, Reporter};
use crate::monitor::api::{Api, Control};
use crate::monitor::control::Remote;
use crate::monitor::{Overview, lines};
use crate::tests::fuzz;
use crate::tests::fuzz::{Target, texts};

const TOKEN: &str = "sesame";
const MAX_ANSWER: usize = 32 << 10;

pub const TARGETS: &[Target] = &[
    Target {
        name: "cgminer-api",
        seeds: || {
            let json =
                [r#"{"command":"pools","parameter":""}"#, r#"{"command":"summary+devs+quit"}"#];
            texts(["summary", "version+pools+devs|0\n"].into_iter().chain(json))
        },
        run: cgminer,
    },
    Target {
        name: "claymore-api",
        seeds: || {
            let two = "{\"method\":\"miner_ping\"}\n{\"id\":\"a\",\"method\":\"miner_getstat2\"}";
            texts([r#"{"id":0,"jsonrpc":"2.0","method":"miner_getstat1"}"#, two])
        },
        run: claymore,
    },
    Target { name: "web-api", seeds: web_requests, run: web },
];

/// Without its colours. Other escapes are left, to be found.
pub fn log_line(event: &Event) -> String {
    let colours = ["0", "1", "2", "31", "32", "33", "36"].map(|code| format!("\u{1b}[{code}m"));
    colours.iter().fold(lines::line(event), |line, colour| line.replace(colour, ""))
}

/// The request arrives in two pieces, parted at this place.
fn ask(api: Api, request: &[u8], place: usize) -> String {
    let overview = Overview::new();
    let reporter = Reporter::new(drop);
    reporter.set_servers([(1, "stratum+tcp://pool.example:1".into())]);
    overview.add("miner", "sha256d".into(), &reporter);
    let (first, second) = request.split_at(place);
    let mut answer = Vec::new();
    let stream = tokio::io::join(first.chain(second), &mut answer);
    // An error only closes the connection.
    let _ = fuzz::block_on(api.converse(stream, &overview, true));
    String::from_utf8(answer).unwrap()
}

fn cgminer(input: &[u8]) -> bool {
    let is_json = input.starts_with(b"{");
    let answer = ask(Api::Cgminer, input, if is_json { input.len() / 2 } else { 0 });
    let Some(answer) = answer.strip_suffix('\0') else {
        assert!(
            input.len() >= crate::monitor::api::stream::MAX_REQUEST_BYTES,
            "there is no answer"
        );
        return false;
    };
    assert!(answer.len() <= MAX_ANSWER + 6 * input.len());
    // Clients read up to the first NUL, and people read it in a terminal.
    assert!(!answer.contains(|character| character < ' '), "{answer:?}");
    assert!(!is_json || serde_json::from_str::<Value>(answer).unwrap().is_object());
    answer.contains("STATUS=S") || answer.contains(r#""STATUS":"S""#)
}

fn claymore(input: &[u8]) -> bool {
    let answers = ask(Api::Claymore, input, input.len() / 2);
    assert!(answers.len() <= 100 * input.len());
    let answers = Vec::from_iter(answers.lines().map(|line| line.parse::<Value>().unwrap()));
    assert!(answers.iter().all(|answer| answer["result"].is_null() != answer["error"].is_null()));
    answers.iter().any(|answer| answer["error"].is_null())
}

fn web_requests() -> Vec<Vec<u8>> {
    use base64::Engine;
    let basic = base64::prelude::BASE64_STANDARD.encode(format!("user:{TOKEN}"));
    let requests = [
        ("GET /api/v1/status", "localhost:4067", format!("Bearer {TOKEN}")),
        ("GET /metrics?a=b", "[::1]:4067", format!("Basic {basic}")),
        ("HEAD /page.js", "127.0.0.1", format!("bearer {TOKEN}")),
    ];
    let reads = requests.map(|(request, host, login)| {
        format!("{request} HTTP/1.1\r\nHost: {host}\r\nAuthorization: {login}\r\n\r\n")
    });
    let body = r#"{"profile":"a","server":1}"#;
    let command = format!(
        "POST /api/v1/server HTTP/1.1\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    texts(reads.into_iter().chain([command]))
}

fn web(input: &[u8]) -> bool {
    // Nobody takes its commands, so each ends at once.
    let control = Control { remote: Remote::new().0, can_reload: true };
    let is_served = |token: &str| {
        let answer = ask(
            Api::Web { token: Some(token.to_owned().into()), control: Some(control.clone()) },
            input,
            input.len() / 2,
        );
        assert!(answer.len() <= MAX_ANSWER);
        answer.get(8..12) == Some(" 200") || answer.contains("the run is ending")
    };
    // This miner has no work, so not even the health check says yes.
    assert!(!is_served("a token that no request has"));
    is_served(TOKEN)
}
