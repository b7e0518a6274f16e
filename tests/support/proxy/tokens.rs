//! Basic and Bearer auth, as the distribution specification describes them.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::json;

use super::{Answer, Seen, parameter};

#[derive(Clone, Default)]
pub struct Auth {
    /// `user:password`; with none, anyone gets a token.
    pub login: Option<&'static str>,
    /// Challenge for the login itself, with no token service.
    pub is_basic: bool,
    /// Take only a POST with this refresh token, as ACR does.
    pub refresh_token: Option<&'static str>,
    /// Grant only the first scope that is asked for.
    pub grants_one_scope: bool,
    /// Answer a token that does not do with a Basic challenge, as Harbor does.
    pub refuses_tokens_as_basic: bool,
    /// Make tokens as long as a JWT that lists its scopes, and refuse a header over 8 KiB.
    pub has_long_tokens: bool,
    /// The seconds that a token is said to last, if not 300.
    pub lifetime: Option<u32>,
    /// The scopes of each token, which is its index here.
    pub issued: Arc<Mutex<Vec<Vec<String>>>>,
}

impl Auth {
    /// Makes every token so far invalid.
    pub fn revoke(&self) {
        self.issued.lock().iter_mut().for_each(Vec::clear);
    }

    fn has_login(&self, seen: &Seen) -> bool {
        self.login
            .is_none_or(|login| seen.header("authorization") == format!("Basic {}", BASE64_STANDARD.encode(login)))
    }

    pub(super) fn challenge(&self, seen: &Seen, origin: &str) -> Option<Answer> {
        let refusal = |header: String| {
            Answer::new(401, json!({"errors": [{"code": "UNAUTHORIZED", "message": "authentication required"}]}))
                .header("www-authenticate", header)
        };
        if self.is_basic {
            return (!self.has_login(seen)).then(|| refusal("Basic realm=\"test\"".into()));
        }
        if seen.header("authorization").len() > 8 << 10 {
            return Some(Answer::new(431, ""));
        }
        let action = if ["GET", "HEAD"].contains(&seen.method.as_str()) { "pull" } else { "push" };
        let needed: Vec<_> = seen
            .repository()
            .map(|name| (name.to_owned(), action))
            .into_iter()
            .chain(seen.query("from").into_iter().map(|name| (name, "pull")))
            .collect();
        let token = seen
            .header("authorization")
            .strip_prefix("Bearer token-")
            .and_then(|index| self.issued.lock().get(index.trim_end_matches('.').parse::<usize>().ok()?).cloned());
        let grants = |scopes: &Vec<String>| {
            needed.iter().all(|(name, action)| {
                scopes.iter().any(|scope| {
                    scope.strip_prefix(&format!("repository:{name}:")).is_some_and(|actions| actions.contains(action))
                })
            })
        };
        let scope = needed
            .first()
            .map(|(name, action)| {
                format!(",scope=\"repository:{name}:{}\"", if *action == "push" { "pull,push" } else { "pull" })
            })
            .unwrap_or_default();
        let demand = if self.refuses_tokens_as_basic && token.is_some() {
            "Basic realm=\"test\"".into()
        } else {
            format!("Bearer realm=\"{origin}/token\",service=\"test\"{scope}")
        };
        (seen.path() != "/token" && !token.as_ref().is_some_and(grants)).then(|| refusal(demand))
    }

    pub(super) fn issue(&self, seen: &Seen, form: &[u8]) -> Answer {
        if !self.refresh_token.map_or_else(|| self.has_login(seen), |token| parameter(form, "refresh_token") == [token])
        {
            return Answer::new(401, json!({"errors": [{"code": "UNAUTHORIZED", "message": "wrong login"}]}));
        }
        let asked = [seen.query("scope"), parameter(form, "scope")].concat();
        let mut issued = self.issued.lock();
        issued.push(
            asked
                .iter()
                .flat_map(|scopes| scopes.split(' '))
                .map(Into::into)
                .take(if self.grants_one_scope { 1 } else { usize::MAX })
                .collect(),
        );
        // A certificate, and then each scope as a JSON object, in base64.
        let length = 2000 + issued.last().unwrap().iter().map(|scope| scope.len() + 40).sum::<usize>() * 4 / 3;
        let token = format!("token-{}{}", issued.len() - 1, ".".repeat(if self.has_long_tokens { length } else { 0 }));
        Answer::new(
            200,
            json!({if seen.method == "POST" { "access_token" } else { "token" }: token, "expires_in": self.lifetime.unwrap_or(300)}),
        )
    }
}
