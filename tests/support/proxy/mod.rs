//! A proxy in front of a real registry that adds token auth, TLS, delay, faults and vendor quirks.

pub mod modes;
mod tls;
mod tokens;
pub mod vendors;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::{HeaderMap, Request, Response};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::{Condvar, Mutex};

#[allow(unused_imports, reason = "each binary uses its own part")]
pub use self::tls::Authority;
pub use self::tokens::Auth;

type BoxError = Box<dyn std::error::Error + Send + Sync>;
type Body = UnsyncBoxBody<Bytes, BoxError>;

static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

/// A request, as the proxy saw it.
#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    /// The path and the query.
    pub target: String,
    pub headers: HeaderMap,
    pub is_http2: bool,
    pub at: Instant,
    /// How many other requests were waiting for the start of their answer.
    pub others_waiting: usize,
}

impl Seen {
    /// Whether the method is this one and the target has `part`.
    pub fn is(&self, method: &str, part: &str) -> bool {
        self.method == method && self.target.contains(part)
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }

    pub fn query(&self, name: &str) -> Vec<String> {
        parameter(self.target.split_once('?').map_or("", |(_, query)| query).as_bytes(), name)
    }

    /// The repository that a registry request is about.
    pub fn repository(&self) -> Option<&str> {
        let rest = self.path().strip_prefix("/v2/")?;
        ["/manifests/", "/blobs/", "/tags/", "/referrers/"].iter().find_map(|marker| Some(rest.split_once(marker)?.0))
    }
}

fn parameter(form: &[u8], name: &str) -> Vec<String> {
    url::form_urlencoded::parse(form).filter(|(key, _)| key == name).map(|(_, value)| value.into()).collect()
}

/// A whole answer.
#[derive(Clone, Default)]
pub struct Answer {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

impl Answer {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self { status, headers: Vec::new(), body: body.to_string().into() }
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.retain(|(other, _)| other != name);
        self.headers.push((name.into(), value.to_string()));
        self
    }
}

/// What to do with a request that has passed auth.
pub enum Action {
    Pass,
    /// Forward it with another path and query.
    PassAs(String),
    Reply(Answer),
    /// Answer from the request's body.
    Serve(Box<dyn FnOnce(Bytes) -> Answer + Send>),
    /// Forward it, unless its body calls for this answer.
    Vet(fn(&[u8]) -> Option<Answer>),
    /// Forward it, and change the answer, given the request's body too.
    Rewrite(Box<dyn FnOnce(Bytes, Answer) -> Answer + Send>),
    /// Take part of the request's body, and then answer, or with `None` hang up.
    Interrupt(Option<Answer>),
    /// Send half of the answer's body, and hang up.
    CutBody,
    /// Send half of the answer's body, and then nothing.
    StallBody,
    /// Never answer.
    Stall,
}

pub type Mode = Arc<dyn Fn(&Seen) -> Action + Send + Sync>;

#[derive(Clone, Default)]
pub struct Options {
    pub auth: Option<Auth>,
    /// Charged for each request and each new connection.
    pub delay: Duration,
    pub tls: Option<Arc<tokio_rustls::rustls::ServerConfig>>,
}

struct State {
    upstream: String,
    origin: String,
    options: Options,
    client: Client<HttpConnector, Body>,
    modes: Mutex<Vec<Mode>>,
    log: Mutex<Vec<Seen>>,
    /// Each request holds a clone until its answer starts.
    waiting: Arc<()>,
}

pub struct Proxy {
    /// `127.0.0.1:PORT`.
    pub host: String,
    state: Arc<State>,
    listening: tokio::task::JoinHandle<()>,
}

impl Proxy {
    pub fn start(upstream: &str, options: Options) -> Self {
        let _inside = RUNTIME.enter();
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = socket.listen(4096).unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let origin = format!("{}://{host}", if options.tls.is_some() { "https" } else { "http" });
        let state = Arc::new(State {
            upstream: upstream.into(),
            origin,
            options,
            client: Client::builder(TokioExecutor::new()).build(connector),
            modes: Mutex::default(),
            log: Mutex::default(),
            waiting: Arc::default(),
        });
        let shared = state.clone();
        let listening = RUNTIME.spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                tokio::spawn(serve(shared.clone(), connection));
            }
        });
        Self { host, state, listening }
    }

    /// A proxy that only watches, until it is given modes.
    pub fn plain(upstream: &str) -> Self {
        Self::start(upstream, Options::default())
    }

    /// Token auth that needs no login.
    pub fn with_tokens(upstream: &str, delay: Duration) -> Self {
        Self::start(upstream, Options { auth: Some(Auth::default()), delay, tls: None })
    }

    /// Replaces the modes. The first that does not pass a request decides.
    pub fn set(&self, modes: impl IntoIterator<Item = Mode>) -> &Self {
        *self.state.modes.lock() = modes.into_iter().collect();
        self
    }

    /// The requests since the last call.
    pub fn take_log(&self) -> Vec<Seen> {
        std::mem::take(&mut self.state.log.lock())
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.listening.abort();
    }
}

pub fn mode(decide: impl Fn(&Seen) -> Action + Send + Sync + 'static) -> Mode {
    Arc::new(decide)
}

/// Acts on the first `times` requests that have this method and this part in their target.
pub fn first(times: usize, method: &'static str, part: &str, act: impl Fn() -> Action + Send + Sync + 'static) -> Mode {
    let (count, part) = (AtomicUsize::new(0), part.to_owned());
    mode(
        move |seen| {
            if seen.is(method, &part) && count.fetch_add(1, Ordering::Relaxed) < times { act() } else { Action::Pass }
        },
    )
}

/// Holds the requests that have this method and part until `count` of them are waiting.
///
/// A client gets past it without a retry only if it sends them all before it has an answer to any.
pub fn together(count: usize, method: &'static str, part: &'static str) -> Mode {
    let (arrived, all_here) = (AtomicUsize::new(0), Gate::default());
    first(count, method, part, move || {
        if arrived.fetch_add(1, Ordering::Relaxed) + 1 == count {
            all_here.open();
        }
        all_here.wait();
        Action::Pass
    })
}

/// Lets a mode wait for another, which puts the requests of two clients in a chosen order.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub fn open(&self) {
        *self.0.0.lock() = true;
        self.0.1.notify_all();
    }

    pub fn wait(&self) {
        let (is_open, opened) = &*self.0;
        let wait = || opened.wait_while_for(&mut is_open.lock(), |is_open| !*is_open, Duration::from_mins(2));
        assert!(!tokio::task::block_in_place(wait).timed_out(), "the gate was never opened");
    }
}

async fn serve(state: Arc<State>, mut connection: tokio::net::TcpStream) -> Result<(), BoxError> {
    connection.set_nodelay(true)?;
    tokio::time::sleep(state.options.delay).await;
    let (server, shared) = (hyper_util::server::conn::auto::Builder::new(TokioExecutor::new()), state.clone());
    let service = hyper::service::service_fn(move |request| handle(shared.clone(), request));
    let Some(config) = state.options.tls.clone() else {
        return server.serve_connection(TokioIo::new(connection), service).await;
    };
    tls::accept_tunnel(&mut connection, &state).await?;
    server
        .serve_connection(TokioIo::new(tokio_rustls::TlsAcceptor::from(config).accept(connection).await?), service)
        .await
}

fn full(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(Into::into).boxed_unsync()
}

fn respond(answer: Answer) -> Result<Response<Body>, BoxError> {
    Ok(answer
        .headers
        .iter()
        .fold(Response::builder().status(answer.status), |response, (name, value)| response.header(name, value))
        .body(full(answer.body))?)
}

async fn handle(state: Arc<State>, request: Request<Incoming>) -> Result<Response<Body>, BoxError> {
    let (head, mut body) = request.into_parts();
    let seen = Seen {
        method: head.method.to_string(),
        target: head.uri.path_and_query().unwrap().to_string(),
        headers: head.headers.clone(),
        is_http2: head.version == hyper::Version::HTTP_2,
        at: Instant::now(),
        others_waiting: Arc::strong_count(&state.waiting) - 1,
    };
    let _waiting = state.waiting.clone();
    state.log.lock().push(seen.clone());
    tokio::time::sleep(state.options.delay).await;
    let authority = head.uri.authority().map_or(seen.header("host"), |authority| authority.as_str()).to_owned();
    let origin = format!("{}://{authority}", state.origin.split(':').next().unwrap());
    if let Some(challenge) = state.options.auth.as_ref().and_then(|auth| auth.challenge(&seen, &origin)) {
        return respond(challenge);
    }
    // A mode may wait for another request, which must be able to reach the modes meanwhile.
    let modes = state.modes.lock().clone();
    let chosen = modes.iter().map(|mode| mode(&seen)).find(|action| !matches!(action, Action::Pass));
    let forward = async |target: &str, body: Body| {
        let mut request =
            Request::builder().method(&head.method).uri(format!("http://{}{target}", state.upstream)).body(body)?;
        *request.headers_mut() = head.headers.clone();
        // The registry builds upload addresses from these.
        request.headers_mut().insert("host", authority.parse()?);
        request.headers_mut().insert("x-forwarded-proto", origin.split(':').next().unwrap().parse()?);
        Ok::<_, BoxError>(state.client.request(request).await?.map(|body| body.map_err(BoxError::from).boxed_unsync()))
    };
    let streamed = |body: Incoming| body.map_err(BoxError::from).boxed_unsync();
    match chosen.unwrap_or(Action::Pass) {
        Action::Pass if let Some(auth) = state.options.auth.as_ref().filter(|_| seen.path() == "/token") => {
            respond(auth.issue(&seen, &body.collect().await?.to_bytes()))
        }
        Action::Pass => forward(&seen.target, streamed(body)).await,
        Action::PassAs(target) => forward(&target, streamed(body)).await,
        Action::Reply(answer) => respond(answer),
        Action::Serve(answer) => respond(answer(body.collect().await?.to_bytes())),
        Action::Vet(refuse) => {
            let sent = body.collect().await?.to_bytes();
            match refuse(&sent) {
                Some(answer) => respond(answer),
                None => forward(&seen.target, full(sent)).await,
            }
        }
        Action::Rewrite(change) => {
            let sent = body.collect().await?.to_bytes();
            let (head, body) = forward(&seen.target, full(sent.clone())).await?.into_parts();
            let headers = head.headers.iter().filter(|(name, _)| {
                seen.method == "HEAD" || !["content-length", "transfer-encoding"].contains(&name.as_str())
            });
            let headers = headers.map(|(name, value)| (name.to_string(), value.to_str().unwrap().into())).collect();
            respond(change(
                sent,
                Answer { status: head.status.as_u16(), headers, body: body.collect().await?.to_bytes() },
            ))
        }
        Action::Interrupt(answer) => {
            body.frame().await;
            respond(answer.ok_or("hung up")?)
        }
        Action::Stall => std::future::pending().await,
        action @ (Action::CutBody | Action::StallBody) => {
            let (head, body) = forward(&seen.target, streamed(body)).await?.into_parts();
            let bytes = body.collect().await?.to_bytes();
            let ending = async move {
                tokio::time::sleep(if matches!(action, Action::CutBody) {
                    Duration::from_millis(50)
                } else {
                    Duration::from_hours(1)
                })
                .await;
                Err(BoxError::from("hung up"))
            };
            let chunks = stream::iter([Ok(bytes.slice(..bytes.len() / 2))]).chain(stream::once(ending));
            Ok(Response::from_parts(head, BodyExt::boxed_unsync(StreamBody::new(chunks.map_ok(Frame::data)))))
        }
    }
}
