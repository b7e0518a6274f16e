//! Requests to the API server.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::{AsyncBufReadExt, Stream, StreamExt, TryStreamExt, stream};
use http::Method;
use kube::config::{KubeConfigOptions, Kubeconfig};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::collection::{Collection, escape, root_of};
use super::object::{Key, Object};
use crate::cluster::{Error, Result};
use crate::json::Json;

const JSON: &str = "application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(70);
const REQUESTS_AT_ONCE: usize = 16;

/// Which cluster, and as whom.
#[derive(Clone, Debug, Default)]
pub struct Access {
    /// The kubeconfig file, in place of `KUBECONFIG` and `~/.kube/config`.
    pub kubeconfig: Option<PathBuf>,
    /// The context, in place of the current one.
    pub context: Option<String>,
    /// Crossplane's namespace, for when its Deployment cannot be found.
    pub namespace: Option<String>,
    /// The user to impersonate.
    pub user: Option<String>,
    /// The groups to impersonate.
    pub groups: Vec<String>,
    /// The UID to impersonate.
    pub uid: Option<String>,
}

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

/// News of a collection.
pub(crate) enum Event {
    Listed(Vec<Value>),
    Changed(Value),
    Deleted(Value),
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
    pub async fn connect(access: &Access) -> Result<Self> {
        let unusable = |error: &dyn std::error::Error| Error::Kubeconfig(error.to_string());
        let options = KubeConfigOptions { context: access.context.clone(), ..KubeConfigOptions::default() };
        let mut config = match access.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
            Ok(file) => kube::Config::from_custom_kubeconfig(file, &options).await.map_err(|error| unusable(&error))?,
            Err(error) if access.kubeconfig.is_some() || access.context.is_some() => return Err(unusable(&error)),
            Err(error) => kube::Config::incluster().map_err(|_| unusable(&error))?,
        };
        config.connect_timeout = Some(Duration::from_secs(10));
        if access.user.is_some() {
            config.auth_info.impersonate = access.user.clone();
            config.auth_info.impersonate_groups = Some(access.groups.clone());
            if let Some(uid) = &access.uid {
                let value = uid.parse().map_err(|error| unusable(&error))?;
                config.headers.push((http::HeaderName::from_static("impersonate-uid"), value));
            }
        }
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let client = kube::Client::try_from(config).map_err(|error| unusable(&error))?;
        Ok(Self { client, server, namespace: access.namespace.clone(), discovered: Arc::default() })
    }

    /// The namespace of an object that names none.
    fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    fn failed(&self, action: &str, error: &kube::Error) -> Error {
        match error {
            kube::Error::Api(status) => {
                // The server's words on a bad Secret can quote its values.
                let is_private = action.starts_with("write Secret ") && !matches!(status.code, 401 | 403);
                let message = if is_private { status.reason.clone() } else { status.message.clone() };
                Error::Api { action: action.into(), code: status.code, message }
            }
            _ => {
                let causes = std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
                let reason = causes.last().map(ToString::to_string).unwrap_or_default();
                Error::Unreachable { server: self.server.clone(), reason }
            }
        }
    }

    async fn send(&self, action: &str, request: http::request::Builder, body: Option<&Value>) -> Result<Value> {
        let unreachable = |reason: String| Error::Unreachable { server: self.server.clone(), reason };
        let body = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
        let request = request.body(body).map_err(|error| unreachable(error.to_string()))?;
        let answer = tokio::time::timeout(REQUEST_TIMEOUT, self.client.request(request)).await;
        answer.map_err(|_| unreachable("it did not answer".into()))?.map_err(|error| self.failed(action, &error))
    }

    async fn read(&self, action: &str, path: &str, accept: &str) -> Result<Option<Value>> {
        if_found(self.send(action, http::Request::get(path).header("accept", accept), None).await)
    }

    /// Where an object is kept, if the cluster serves its type.
    pub(crate) async fn locate(&self, key: &Key) -> Result<Option<Collection>> {
        let find = |list: &Value| {
            let is_it = |entry: &&Value| entry["kind"] == key.kind && !entry.text_at("/name").contains('/');
            let entry = list.list_at("/resources").iter().find(is_it)?;
            let namespace = match key.namespace.as_str() {
                _ if entry["namespaced"] != true => "",
                "" => self.default_namespace(),
                namespace => namespace,
            };
            let plural = entry.text_at("/name").into();
            Some(Collection { plural, ..Collection::of(&key.api_version, &key.kind).within(namespace) })
        };
        if let Some(known) = self.discovered.lock().get(&key.api_version).and_then(find) {
            return Ok(Some(known));
        }
        let action = format!("discover {}", key.api_version);
        let list = self.read(&action, &root_of(&key.api_version), JSON).await?.unwrap_or_default();
        let found = find(&list);
        self.discovered.lock().insert(key.api_version.clone(), list);
        Ok(found)
    }

    pub(crate) async fn get(&self, collection: &Collection, name: &str) -> Result<Option<Value>> {
        self.read(&format!("read {} `{name}`", collection.kind), &collection.path_of(name), JSON).await
    }

    /// The object that an entry of a revision's `objectRefs` names.
    pub(crate) async fn referred_to(&self, reference: &Value) -> Result<Option<Value>> {
        let home = Collection::of(reference.text_at("/apiVersion"), reference.text_at("/kind"));
        self.get(&home, reference.text_at("/name")).await
    }

    /// An object that was once written, even if the version that it was written in has since gone.
    pub(crate) async fn find_any_version(&self, key: &Key) -> Result<Option<(Collection, Value)>> {
        let mut home = self.locate(key).await?;
        if home.is_none() && !key.group().is_empty() {
            let action = format!("discover {}", key.group());
            let group = self.read(&action, &format!("/apis/{}", escape(key.group())), JSON).await?.unwrap_or_default();
            for version in group.list_at("/versions") {
                let key = Key { api_version: version.text_at("/groupVersion").into(), ..key.clone() };
                home = self.locate(&key).await?;
                if home.is_some() {
                    break;
                }
            }
        }
        let Some(home) = home else { return Ok(None) };
        Ok(self.get(&home, &key.name).await?.map(|object| (home, object)))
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
        let (action, mut objects, mut next) = (format!("list {}", collection.plural), Vec::new(), String::new());
        loop {
            let path = format!("{}?limit=500&labelSelector={}&continue={next}", collection.path(), escape(selector));
            let Some(mut page) = self.read(&action, &path, accept).await? else { return Ok(None) };
            if let Some(Value::Array(items)) = page.get_mut("items").map(Value::take) {
                objects.extend(items.into_iter().map(|item| collection.stamp(item)));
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
            let object = collection.stamp(event.get_mut("object")?.take());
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
        self.send(&format!("write {}", object.key()), request.header("content-type", JSON), Some(object)).await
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
        self.send(&format!("write {} `{name}`", at.kind), request, Some(body)).await
    }

    /// Deletes this very object, and not another that has since taken its name.
    pub(crate) async fn delete(&self, collection: &Collection, object: &Value) -> Result<()> {
        let request = http::Request::builder().method(Method::DELETE).uri(collection.path_of(object.name()));
        let options = json!({"preconditions": {"uid": object.uid()}, "propagationPolicy": "Background"});
        let action = format!("delete {}", object.key());
        if_found(self.send(&action, request.header("content-type", JSON), Some(&options)).await).map(drop)
    }
}

fn if_found(result: Result<Value>) -> Result<Option<Value>> {
    match result {
        Err(Error::Api { code: 404, .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// Runs requests side by side, and keeps their order.
pub(crate) async fn all<T>(requests: impl IntoIterator<Item = impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    stream::iter(requests).buffered(REQUESTS_AT_ONCE).try_collect().await
}
