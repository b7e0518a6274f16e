//! Answers a registry's Basic and Bearer challenges.
//!
//! Requests that start together share one token for all their scopes. A request whose token is
//! refused first joins a fresh shared one, in case it had expired, and then asks alone, in case the
//! registry grants only some scopes at a time. A login that is refused is looked up again, since
//! those that cloud helpers hand out expire.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reqwest::header::{CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Method, Response, StatusCode};
use serde::Deserialize;
use tokio::sync::OnceCell;
use url::Url;

use super::credentials::{self, LoginLookup, basic_credentials};
use super::message::Request;
use super::{Endpoint, Login, Permission};
use crate::oci::retry::retry;
use crate::oci::{Fault, Result};

/// A token lists its scopes, and must fit the 8 KiB that servers allow a header.
const MAX_SCOPES_A_TOKEN: usize = 32;
const MAX_PATH_BYTES_A_TOKEN: usize = 2048;

#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(super) struct Scope {
    path: String,
    permission: Permission,
}

impl Scope {
    pub fn new(path: String, permission: Permission) -> Self {
        Self { path, permission }
    }

    pub fn written_path(&self) -> Option<&str> {
        (self.permission == Permission::Push).then_some(&self.path)
    }

    fn text(&self) -> String {
        format!("repository:{}:{}", self.path, if self.permission == Permission::Push { "pull,push" } else { "pull" })
    }

    fn is_within(&self, scopes: &BTreeSet<Self>) -> bool {
        scopes.range(self..).next().is_some_and(|scope| scope.path == self.path)
    }
}

#[derive(Clone)]
enum Challenge {
    Basic,
    Bearer(TokenService),
}

/// The parameters of a Bearer challenge.
#[derive(Clone)]
struct TokenService {
    realm: String,
    service: Option<String>,
    scope: Option<String>,
}

impl Challenge {
    fn parse(response: &Response) -> Option<Self> {
        let headers = response.headers().get_all(WWW_AUTHENTICATE);
        let offered: Vec<_> = headers
            .iter()
            .filter_map(|value| http_auth::parse_challenges(value.to_str().ok()?).ok())
            .flatten()
            .collect();
        let find = |scheme| offered.iter().find(|challenge| challenge.scheme.eq_ignore_ascii_case(scheme));
        let Some(bearer) = find("bearer") else { return find("basic").map(|_| Self::Basic) };
        let parameter = |name| {
            bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_unescaped())
        };
        Some(Self::Bearer(TokenService {
            realm: parameter("realm")?,
            service: parameter("service"),
            scope: parameter("scope"),
        }))
    }

    /// The same challenge, less the scope that was meant for the request that met it.
    fn without_scope(self) -> Self {
        match self {
            Self::Bearer(service) => Self::Bearer(TokenService { scope: None, ..service }),
            Self::Basic => Self::Basic,
        }
    }
}

struct Token {
    header: HeaderValue,
    renew_at: Instant,
}

/// One token, and the scopes that it is or will be asked for.
#[derive(Default)]
struct Grant {
    scopes: Mutex<BTreeSet<Scope>>,
    /// Set when one request asks alone, on the terms of the challenge that it met.
    own_challenge: Option<Challenge>,
    token: OnceCell<Result<Token>>,
}

impl Grant {
    fn has_room_for(&self, more: &[Scope]) -> bool {
        let scopes = self.scopes.lock();
        scopes.len() + more.len() <= MAX_SCOPES_A_TOKEN
            && scopes.iter().chain(more).map(|scope| scope.path.len()).sum::<usize>() <= MAX_PATH_BYTES_A_TOKEN
    }

    fn is_live(&self) -> bool {
        self.token.get().is_none_or(|token| token.as_ref().is_ok_and(|token| token.renew_at > Instant::now()))
    }
}

#[derive(Default)]
struct State {
    challenge: Option<Challenge>,
    /// The grant last used for each set of scopes.
    grants: HashMap<Vec<Scope>, Arc<Grant>>,
    /// The grant that is still collecting scopes.
    open: Option<Arc<Grant>>,
}

pub(super) struct Auth {
    lookup: Mutex<Option<Arc<LoginLookup>>>,
    /// A login that the user typed has no source to ask again.
    is_given: bool,
    /// Held during a search, so that requests which need a login together run its helper once.
    searching: tokio::sync::Mutex<()>,
    state: Mutex<State>,
    /// Every password and token that has been sent, so that a reply which quotes one can be masked.
    secrets: Mutex<HashSet<String>>,
}

impl Auth {
    pub fn new(login: Option<Login>) -> Self {
        let secrets = login.iter().flat_map(Login::secrets).collect();
        let given = login.map(|login| {
            Arc::new(LoginLookup { login: Some(login), description: "the login that was given was used".into() })
        });
        Self {
            is_given: given.is_some(),
            lookup: Mutex::new(given),
            searching: Default::default(),
            state: Mutex::default(),
            secrets: Mutex::new(secrets),
        }
    }

    pub fn secrets(&self) -> Vec<String> {
        self.secrets.lock().iter().cloned().collect()
    }

    pub fn describe_login(&self) -> String {
        self.lookup
            .lock()
            .as_ref()
            .map_or_else(|| "the registry asked for no login".into(), |found| found.description.clone())
    }

    /// Registers the scopes at once, so that the next token is asked for them too, even if no challenge has come yet.
    pub fn begin<'a>(&'a self, scopes: &'a [Scope]) -> Handshake<'a> {
        Handshake { auth: self, scopes, grant: self.grant_for(scopes, None), refusals: 0, basic: None }
    }

    fn grant_for(&self, scopes: &[Scope], refused: Option<&Arc<Grant>>) -> Arc<Grant> {
        let mut state = self.state.lock();
        let serves = |grant: &&Arc<Grant>| {
            let granted = grant.scopes.lock();
            grant.is_live()
                && refused.is_none_or(|refused| !Arc::ptr_eq(refused, grant))
                && scopes.iter().all(|scope| scope.is_within(&granted))
        };
        // A mount adds a second scope, which the token for the first often has already.
        let known = state.grants.get(scopes).or_else(|| state.grants.get(scopes.get(..1)?)).filter(serves).cloned();
        let grant = known.unwrap_or_else(|| {
            let open = state.open.take().filter(|open| open.has_room_for(scopes)).unwrap_or_default();
            open.scopes.lock().extend(scopes.iter().cloned());
            state.open.insert(open).clone()
        });
        state.grants.insert(scopes.to_vec(), grant.clone());
        grant
    }

    /// The login to use, which is searched for anew if it is still the one that was `refused`.
    async fn login(&self, endpoint: &Endpoint, refused: Option<&Arc<LoginLookup>>) -> Arc<LoginLookup> {
        let _searching = self.searching.lock().await;
        let known = self.lookup.lock().clone();
        if let Some(known) =
            known.filter(|known| self.is_given || refused.is_none_or(|refused| !Arc::ptr_eq(refused, known)))
        {
            return known;
        }
        let found = match (credentials::find(endpoint.host.clone()).await, refused) {
            // A helper that fails now does not take away a login that serves other requests.
            (LoginLookup { login: None, .. }, Some(refused)) => LoginLookup::clone(refused),
            (found, _) => found,
        };
        self.secrets.lock().extend(found.login.iter().flat_map(Login::secrets));
        self.lookup.lock().insert(Arc::new(found)).clone()
    }

    /// A login other than the one that was refused, if there now is one.
    async fn renewed_login(&self, endpoint: &Endpoint, refused: &Arc<LoginLookup>) -> Option<Arc<LoginLookup>> {
        Some(self.login(endpoint, Some(refused)).await).filter(|found| found.login != refused.login)
    }

    async fn fetch_token(
        &self,
        endpoint: &Endpoint,
        cause: &Request,
        grant: &Arc<Grant>,
        challenge: &TokenService,
    ) -> Result<Token> {
        let failed = |fault| endpoint.fault(cause, fault);
        let found = self.login(endpoint, None).await;
        // Lets the requests that are about to start add their scopes.
        tokio::time::sleep(Duration::from_millis(1)).await;
        self.state.lock().open.take_if(|open| Arc::ptr_eq(open, grant));

        let TokenService { realm, service, scope } = challenge;
        let mut scopes: Vec<_> = grant.scopes.lock().iter().map(Scope::text).collect();
        if grant.own_challenge.is_some() {
            for demanded in scope.iter().flat_map(|scope| scope.split(' ')) {
                if !scopes.iter().any(|scope| scope == demanded) {
                    scopes.push(demanded.into());
                }
            }
        }
        let realm: Url = realm.parse().map_err(|error| failed(Fault::InvalidTokenService(error)))?;
        let ask = |found: &LoginLookup| {
            let login = found.login.as_ref();
            let mut request = token_request(realm.clone(), service.as_deref(), &scopes, login, cause.action.clone());
            request.jumps_queue = true;
            request.public_path = realm.path().into();
            let basic = login.and_then(Login::basic_header);
            async move {
                retry(|| async {
                    endpoint.read(&request, endpoint.send_with(&request, basic.as_ref(), None).await?).await
                })
                .await
            }
        };
        let mut reply = ask(&found).await?;
        if matches!(reply.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
            && let Some(renewed) = self.renewed_login(endpoint, &found).await
        {
            reply = ask(&renewed).await?;
        }
        if !reply.status.is_success() {
            return Err(endpoint.unexpected(cause, &reply));
        }
        let issued: TokenReply = serde_json::from_slice(&reply.body).map_err(|_| failed(Fault::NoToken))?;
        let token = issued
            .token
            .filter(|token| !token.is_empty())
            .or(issued.access_token)
            .ok_or_else(|| failed(Fault::NoToken))?;
        self.secrets.lock().insert(token.clone());
        let lifetime = Duration::from_secs(issued.expires_in.as_u64().unwrap_or(60).clamp(1, 86_400));
        Ok(Token {
            header: secret_header(&format!("Bearer {token}")).ok_or_else(|| failed(Fault::InvalidToken))?,
            renew_at: Instant::now() + lifetime.mul_f32(0.8),
        })
    }
}

#[derive(Deserialize)]
struct TokenReply {
    token: Option<String>,
    access_token: Option<String>,
    #[serde(default)]
    expires_in: serde_json::Value,
}

fn token_request(
    mut realm: Url,
    service: Option<&str>,
    scopes: &[String],
    login: Option<&Login>,
    action: String,
) -> Request {
    let service = service.map(|service| ("service", service));
    let Some(Login::IdentityToken(token)) = login else {
        realm.query_pairs_mut().extend_pairs(service).extend_pairs(scopes.iter().map(|scope| ("scope", scope)));
        return Request::new(Method::GET, realm.into(), Vec::new(), action);
    };
    let fields = [
        ("grant_type", "refresh_token"),
        ("client_id", "xpkg"),
        ("refresh_token", token),
        ("scope", &scopes.join(" ")),
    ];
    let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).extend_pairs(service).finish();
    Request::new(Method::POST, realm.into(), Vec::new(), action)
        .header(CONTENT_TYPE, "application/x-www-form-urlencoded".into())
        .body(form.into())
}

fn secret_header(text: &str) -> Option<HeaderValue> {
    let mut header = HeaderValue::from_str(text).ok()?;
    header.set_sensitive(true);
    Some(header)
}

impl Login {
    /// The secret in each of the forms in which it is sent.
    fn secrets(&self) -> [String; 2] {
        match self {
            Self::Password { username, password } => [password.clone(), basic_credentials(username, password)],
            Self::IdentityToken(token) => {
                [token.clone(), url::form_urlencoded::byte_serialize(token.as_bytes()).collect()]
            }
        }
    }

    fn basic_header(&self) -> Option<HeaderValue> {
        let Self::Password { username, password } = self else { return None };
        secret_header(&format!("Basic {}", basic_credentials(username, password)))
    }
}

/// The state of one request while it answers a registry's challenges.
pub(super) struct Handshake<'a> {
    auth: &'a Auth,
    scopes: &'a [Scope],
    grant: Arc<Grant>,
    refusals: u32,
    /// What a Basic challenge was last answered from.
    basic: Option<Arc<LoginLookup>>,
}

impl Handshake<'_> {
    /// The header to send, if the registry has asked for one and we have one.
    pub async fn authorization(&mut self, endpoint: &Endpoint, request: &Request) -> Result<Option<HeaderValue>> {
        loop {
            let challenge = self.grant.own_challenge.clone().or_else(|| self.auth.state.lock().challenge.clone());
            let service = match challenge {
                None => return Ok(None),
                Some(Challenge::Basic) => {
                    let found = self.basic.insert(self.auth.login(endpoint, None).await);
                    return Ok(found.login.as_ref().and_then(Login::basic_header));
                }
                Some(Challenge::Bearer(service)) => service,
            };
            // Boxed because fetching a token sends a request, which is what calls this.
            let fetch = || Box::pin(self.auth.fetch_token(endpoint, request, &self.grant, &service));
            match self.grant.token.get_or_init(fetch).await {
                Ok(token) => return Ok(Some(token.header.clone())),
                // One scope that is not allowed can spoil a request for many.
                Err(error)
                    if error.is_refusal()
                        && self.grant.own_challenge.is_none()
                        && self.grant.scopes.lock().len() > self.scopes.len() => {}
                Err(error) => return Err(error.clone()),
            }
            self.ask_alone(Challenge::Bearer(service).without_scope());
        }
    }

    fn ask_alone(&mut self, challenge: Challenge) {
        let mut state = self.auth.state.lock();
        // Another request with the same scopes may have gone this way a moment ago.
        let shared = state
            .grants
            .get(self.scopes)
            .filter(|grant| grant.own_challenge.is_some() && grant.is_live() && !Arc::ptr_eq(grant, &self.grant))
            .cloned();
        let alone = || {
            Arc::new(Grant {
                scopes: Mutex::new(self.scopes.iter().cloned().collect()),
                own_challenge: Some(challenge),
                token: OnceCell::new(),
            })
        };
        self.grant = shared.unwrap_or_else(alone);
        state.grants.insert(self.scopes.to_vec(), self.grant.clone());
    }

    /// Learns from a 401 or 403, and says whether sending again could help.
    pub async fn recover(&mut self, endpoint: &Endpoint, response: &Response, was_authorized: bool) -> bool {
        let offered = Challenge::parse(response);
        if !was_authorized {
            let is_first_challenge = offered.is_some() && self.basic.is_none();
            if is_first_challenge {
                self.auth.state.lock().challenge = offered;
            }
            return is_first_challenge;
        }
        // Harbor answers a stale token with a Basic challenge, though a new token is what it takes.
        let challenge = offered
            .filter(|offered| matches!(offered, Challenge::Bearer(_)))
            .or_else(|| self.auth.state.lock().challenge.clone().map(Challenge::without_scope));
        let is_forbidden = response.status() == StatusCode::FORBIDDEN;
        self.refusals += 1;
        match challenge {
            Some(Challenge::Bearer(_)) if self.refusals == 1 && !is_forbidden && self.grant.own_challenge.is_none() => {
                self.grant = self.auth.grant_for(self.scopes, Some(&self.grant))
            }
            Some(challenge @ Challenge::Bearer(_)) if self.refusals <= if is_forbidden { 1 } else { 3 } => {
                self.ask_alone(challenge)
            }
            Some(Challenge::Basic) if self.refusals == 1 => {
                let Some(refused) = &self.basic else { return false };
                return self.auth.renewed_login(endpoint, refused).await.is_some();
            }
            _ => return false,
        }
        true
    }
}
