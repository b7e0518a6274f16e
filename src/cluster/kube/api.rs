//! Requests to the API server.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{AsyncBufReadExt, FutureExt, Stream, StreamExt, TryStreamExt, stream};
use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::collection::{Collection, escape, root_of};
use super::kubeconfig::{self, Access};
use super::object::{Key, Object};
use super::redact::Sensitivity;
use crate::Cause;
use crate::cluster::{Error, Result};
use crate::json::Json;

const JSON: &str = "application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(70);
const REQUESTS_AT_ONCE: usize = 16;

/// How much of each object to read.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Detail {
    Whole,
    Metadata,
}

/// How to write an object.
#[derive(Clone, Copy)]
pub(crate) enum Write<'a> {
    /// Server-side apply under this field manager, which drops the fields that it no longer sets.
    Apply(&'a str),
    /// A merge patch, which drops nothing.
    Merge,
    /// A JSON patch.
    Operations,
}

/// What a watch on a collection reports.
pub(crate) enum Event {
    Listed(Vec<Value>),
    Changed(Value),
    Deleted(Value),
}

/// The body of a request.
#[derive(Clone, Copy)]
struct Body<'a> {
    json: &'a Value,
    sensitivity: Sensitivity,
}

impl<'a> Body<'a> {
    fn new(collection: &Collection, json: &'a Value) -> Self {
        Self { json, sensitivity: Sensitivity::of(collection) }
    }
}

/// A connection to a cluster. Clones share it.
#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    server: String,
    pub(crate) namespace: Option<String>,
    discovered: Arc<Mutex<HashMap<String, Value>>>,
}

impl Cluster {
    /// Reads the kubeconfig, or inside a pod with none, the service account. Makes no request.
    ///
    /// # Errors
    ///
    /// [`Error::Kubeconfig`] if the kubeconfig is missing or malformed, or its credentials cannot be loaded.
    pub async fn connect(access: &Access) -> Result<Self> {
        let (client, server) = kubeconfig::connect(access).await?;
        Ok(Self { client, server, namespace: access.namespace.clone(), discovered: Arc::default() })
    }

    fn unreachable(&self, cause: Cause) -> Error {
        Error::Unreachable { server: self.server.clone(), cause }
    }

    fn failed(&self, action: &str, body: Option<Body<'_>>, error: kube::Error) -> Error {
        if let kube::Error::Api(status) = &error {
            let message = match body {
                Some(body) => body.sensitivity.message(status, body.json),
                None => status.message.clone(),
            };
            return Error::Api { action: action.into(), code: status.code, message };
        }
        let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
        match causes.find_map(|cause| cause.downcast_ref()) {
            Some(login) => kubeconfig::of_login(login).into(),
            None => self.unreachable(Cause::new(error)),
        }
    }

    /// `action` completes the sentence "cannot ..." if the request fails.
    async fn send(&self, action: &str, request: http::request::Builder, body: Option<Body<'_>>) -> Result<Value> {
        let bytes = body.map(|body| body.json.to_string().into_bytes()).unwrap_or_default();
        let request = request.body(bytes).map_err(|error| self.unreachable(Cause::new(error)))?;
        match tokio::time::timeout(REQUEST_TIMEOUT, self.client.request(request)).await {
            Ok(answer) => answer.map_err(|error| self.failed(action, body, error)),
            Err(_) => Err(self.unreachable(Cause::new("it did not answer"))),
        }
    }

    async fn read(&self, action: &str, path: &str, accept: &str) -> Result<Option<Value>> {
        if_found(self.send(action, http::Request::get(path).header("accept", accept), None).await)
    }

    /// The collection of an object, if the cluster serves its type.
    pub(crate) async fn locate(&self, key: &Key) -> Result<Option<Collection>> {
        self.discover(&key.api_version, &key.kind, &key.namespace).await
    }

    /// The plural name under which the cluster serves a type, if it does.
    pub(crate) async fn served_as(&self, api_version: &str, kind: &str) -> Result<Option<String>> {
        Ok(self.discover(api_version, kind, "").await?.map(|collection| collection.plural))
    }

    /// A type that is not found is asked for again next time, because a package may add it meanwhile.
    async fn discover(&self, api_version: &str, kind: &str, namespace: &str) -> Result<Option<Collection>> {
        let find = |list: &Value| {
            let is_it = |entry: &&Value| entry["kind"] == kind && !entry.text_at("/name").contains('/');
            let entry = list.list_at("/resources").iter().find(is_it)?;
            let namespace = match namespace {
                _ if entry["namespaced"] != true => "",
                "" => self.client.default_namespace(),
                namespace => namespace,
            };
            let plural = entry.text_at("/name").into();
            Some(Collection { plural, ..Collection::of(api_version, kind).within(namespace) })
        };
        if let Some(known) = self.discovered.lock().get(api_version).and_then(find) {
            return Ok(Some(known));
        }
        let action = format!("discover {api_version}");
        let list = self.read(&action, &root_of(api_version), JSON).await?.unwrap_or_default();
        let found = find(&list);
        self.discovered.lock().insert(api_version.into(), list);
        Ok(found)
    }

    pub(crate) async fn get(&self, collection: &Collection, name: &str) -> Result<Option<Value>> {
        self.read(&format!("read {} `{name}`", collection.kind), &collection.path_of(name), JSON).await
    }

    /// The object that an entry of a revision's `objectRefs` names.
    pub(crate) async fn referred_to(&self, reference: &Value) -> Result<Option<Value>> {
        let collection = Collection::of(reference.text_at("/apiVersion"), reference.text_at("/kind"));
        self.get(&collection, reference.text_at("/name")).await
    }

    /// An object that was once written, even if the version that it was written in has since gone.
    pub(crate) async fn find_any_version(&self, key: &Key) -> Result<Option<(Collection, Value)>> {
        let mut collection = self.locate(key).await?;
        if collection.is_none() && !key.group().is_empty() {
            let action = format!("discover {}", key.group());
            let group = self.read(&action, &format!("/apis/{}", escape(key.group())), JSON).await?.unwrap_or_default();
            for version in group.list_at("/versions") {
                collection = self.discover(version.text_at("/groupVersion"), &key.kind, &key.namespace).await?;
                if collection.is_some() {
                    break;
                }
            }
        }
        let Some(collection) = collection else { return Ok(None) };
        Ok(self.get(&collection, &key.name).await?.map(|object| (collection, object)))
    }

    /// The objects that match a label selector; none if the type is not served.
    pub(crate) async fn list(&self, collection: &Collection, selector: &str, detail: Detail) -> Result<Vec<Value>> {
        Ok(self.snapshot(collection, selector, detail).await?.unwrap_or_default().0)
    }

    /// The objects with the version to watch from, if the type is served.
    pub(crate) async fn snapshot(
        &self,
        collection: &Collection,
        selector: &str,
        detail: Detail,
    ) -> Result<Option<(Vec<Value>, String)>> {
        let accept = if detail == Detail::Metadata { METADATA_LIST } else { JSON };
        let action = format!("list {}", collection.plural);
        let mut objects = Vec::new();
        let mut next = String::new();
        loop {
            let path = format!("{}?limit=500&labelSelector={}&continue={next}", collection.path(), escape(selector));
            let Some(mut page) = self.read(&action, &path, accept).await? else { return Ok(None) };
            if let Some(Value::Array(items)) = page.get_mut("items").map(Value::take) {
                objects.extend(items.into_iter().map(|item| collection.with_type(item)));
            }
            next = escape(page.text_at("/metadata/continue"));
            if next.is_empty() {
                return Ok(Some((objects, page.text_at("/metadata/resourceVersion").into())));
            }
        }
    }

    /// Lists, then watches without end. A broken watch starts again from a new list.
    pub(crate) fn follow(&self, collection: Collection) -> impl Stream<Item = Result<Event>> + use<> {
        let cluster = self.clone();
        let round = move |number: u64| {
            let (cluster, collection) = (cluster.clone(), collection.clone());
            async move {
                if number > 0 {
                    tokio::time::sleep(Duration::from_millis(500)).await;
                }
                match cluster.snapshot(&collection, "", Detail::Whole).await {
                    Ok(snapshot) => {
                        let (objects, version) = snapshot.unwrap_or_default();
                        let changes = cluster.changes(collection, &version).await;
                        stream::iter([Event::Listed(objects)]).chain(changes).map(Ok).boxed()
                    }
                    // A server that many new CRDs have made busy comes back.
                    Err(error) if number > 0 && error.is_transient() => stream::empty().boxed(),
                    Err(error) => stream::iter([Err(error)]).boxed(),
                }
            }
        };
        stream::iter(0..).then(round).flatten()
    }

    async fn changes(&self, collection: Collection, since: &str) -> stream::BoxStream<'static, Event> {
        let path = format!("{}?watch=true&timeoutSeconds=120&resourceVersion={}", collection.path(), escape(since));
        let request = http::Request::get(path).header("accept", JSON).header("accept-encoding", "identity");
        let Ok(request) = request.body(Vec::new()) else { return stream::empty().boxed() };
        let Ok(body) = self.client.request_stream(request).await else { return stream::empty().boxed() };
        let parse = move |line: std::io::Result<String>| {
            let mut event: Value = serde_json::from_str(&line.ok()?).ok()?;
            let object = collection.with_type(event.get_mut("object")?.take());
            match event["type"].as_str()? {
                "ADDED" | "MODIFIED" => Some(Event::Changed(object)),
                "DELETED" => Some(Event::Deleted(object)),
                _ => None,
            }
        };
        body.lines().scan((), move |(), line| std::future::ready(parse(line))).boxed()
    }

    pub(crate) async fn create(&self, collection: &Collection, object: &Value) -> Result<Value> {
        let request = http::Request::post(format!("{}?fieldManager=xpkg", collection.path()));
        let body = Body::new(collection, object);
        self.send(&format!("write {}", object.key()), request.header("content-type", JSON), Some(body)).await
    }

    pub(crate) async fn write(
        &self,
        collection: &Collection,
        name: &str,
        how: Write<'_>,
        body: &Value,
    ) -> Result<Value> {
        self.patch(collection, name, how, body, "").await
    }

    /// What a write would leave, with nothing stored.
    pub(crate) async fn dry_run(&self, at: &Collection, name: &str, how: Write<'_>, body: &Value) -> Result<Value> {
        self.patch(at, name, how, body, "&dryRun=All").await
    }

    async fn patch(&self, at: &Collection, name: &str, how: Write<'_>, body: &Value, extra: &str) -> Result<Value> {
        let (format, manager) = match how {
            Write::Apply(manager) => ("apply-patch+yaml", format!("{}&force=true", escape(manager))),
            Write::Merge => ("merge-patch+json", "xpkg".into()),
            Write::Operations => ("json-patch+json", "xpkg".into()),
        };
        let path = format!("{}?fieldValidation=Strict&fieldManager={manager}{extra}", at.path_of(name));
        let request = http::Request::patch(path).header("content-type", format!("application/{format}"));
        self.send(&format!("write {} `{name}`", at.kind), request, Some(Body::new(at, body))).await
    }

    /// Deletes this very object, and not another that has since taken its name.
    pub(crate) async fn delete(&self, collection: &Collection, object: &Value) -> Result<()> {
        let options = json!({"preconditions": {"uid": object.uid()}, "propagationPolicy": "Background"});
        self.send_delete(&format!("delete {}", object.key()), &collection.path_of(object.name()), &options).await
    }

    /// Deletes an object that has not been read, if it exists.
    pub(crate) async fn delete_by_name(&self, collection: &Collection, name: &str) -> Result<()> {
        self.send_delete(&format!("delete {} `{name}`", collection.kind), &collection.path_of(name), &json!({})).await
    }

    async fn send_delete(&self, action: &str, path: &str, options: &Value) -> Result<()> {
        let request = http::Request::builder().method(Method::DELETE).uri(path).header("content-type", JSON);
        let body = Body { json: options, sensitivity: Sensitivity::Public };
        if_found(self.send(action, request, Some(body)).await).map(drop)
    }
}

fn if_found(result: Result<Value>) -> Result<Option<Value>> {
    match result {
        Err(Error::Api { code: 404, .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// Runs requests side by side, and keeps their order.
///
/// The requests are collected before the future is made. If it held the caller's iterator, the
/// compiler could not prove it `Send`, because of the lifetimes of that iterator's closures.
pub(crate) fn all<'a, T: Send + 'a>(
    requests: impl IntoIterator<Item = impl Future<Output = Result<T>> + Send + 'a>,
) -> BoxFuture<'a, Result<Vec<T>>> {
    stream::iter(Vec::from_iter(requests)).buffered(REQUESTS_AT_ONCE).try_collect().boxed()
}
