//! The shapes that servers give to calls, replies and refusals.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::engine::Verdict;

const STALE_CODE: i64 = 21;

pub enum Message {
    Call { id: Value, method: String, params: Value },
    Reply(Reply),
}

pub struct Reply {
    pub id: Option<u64>,
    pub result: Value,
    pub code: Option<i64>,
    /// The server's words, if it gave a reason to refuse.
    pub refusal: Option<String>,
}

impl Message {
    pub fn parse(line: &str) -> Result<Self> {
        let Value::Object(mut members) = serde_json::from_str(line).context("it is not JSON")?
        else {
            bail!("it is not a JSON object");
        };
        let mut take = |name: &str| members.swap_remove(name).unwrap_or_default();
        let id = take("id");
        if let Value::String(method) = take("method") {
            return Ok(Self::Call { id, method, params: take("params") });
        }
        let error = take("error");
        let (code, text) = match &error {
            Value::Array(_) => (&error[0], &error[1]),
            Value::Object(_) => (&error["code"], &error["message"]),
            // ckpool puts the reason for a share that it weighed in a member of its own.
            Value::Null | Value::Bool(false) => (&Value::Null, &take("reject-reason")),
            other => (&Value::Null, other),
        };
        let refusal = match text {
            Value::String(text) => Some(text.clone()),
            _ if error.is_null() || error == false => None,
            _ => Some(error.to_string()),
        };
        let id = id.as_u64().or_else(|| id.as_str()?.parse().ok());
        Ok(Self::Reply(Reply { id, result: take("result"), code: code.as_i64(), refusal }))
    }
}

impl Reply {
    pub fn reason(&self) -> &str {
        self.refusal.as_deref().unwrap_or("no reason given")
    }

    /// Only `true` is an acceptance: a null error proves nothing.
    pub fn verdict(&self) -> Verdict {
        let words = self.reason().to_lowercase();
        let says_stale = ["stale", "job not found", "no job found", "invalid jobid"]
            .iter()
            .any(|w| words.contains(w));
        if self.result == true {
            Verdict::Accepted
        } else if self.code == Some(STALE_CODE) || says_stale {
            Verdict::Stale(self.reason().into())
        } else {
            Verdict::Rejected(self.reason().into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shape_of_refusal_keeps_its_reason() {
        let stale = |reason: &str| Verdict::Stale(reason.into());
        let rejected = |reason: &str| Verdict::Rejected(reason.into());
        for (members, expected) in [
            (r#""result":true,"error":null"#, Verdict::Accepted),
            (r#""result":null,"error":[21,"job not found",null]"#, stale("job not found")),
            (r#""error":{"code":21,"message":"too late"}"#, stale("too late")),
            (r#""error":"job not found""#, stale("job not found")),
            (r#""reject-reason":"Stale","result":false,"error":null"#, stale("Stale")),
            (r#""result":null,"error":[23,"low difficulty"]"#, rejected("low difficulty")),
            (r#""result":false,"error":[]"#, rejected("[]")),
            (r#""result":null,"error":null"#, rejected("no reason given")),
            (r#""result":"true""#, rejected("no reason given")),
        ] {
            let Ok(Message::Reply(reply)) = Message::parse(&format!(r#"{{"id":"7",{members}}}"#))
            else {
                panic!("{members}");
            };
            assert_eq!((reply.id, reply.verdict()), (Some(7), expected));
        }
    }
}
