//! A blocking client for the API server that shares no code with xpkg.

use std::sync::LazyLock;

use reqwest::Method;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

pub const TOKEN: &str = "admin-token";
pub const PKG: &str = "/apis/pkg.crossplane.io/v1";
pub const BETA: &str = "/apis/pkg.crossplane.io/v1beta1";
pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
pub const CONFIG_MAPS: &str = "/api/v1/namespaces/crossplane-system/configmaps";
pub const SECRETS: &str = "/api/v1/namespaces/crossplane-system/secrets";
pub const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/crossplane-system/leases/xpkg";
pub const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/crossplane-system/deployments";

pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());

#[derive(Clone)]
pub struct Api {
    pub server: String,
    client: reqwest::Client,
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// The path of an object, given that its plural is regular.
pub fn path_of(object: &Value) -> String {
    let (version, kind) = (text(&object["apiVersion"]), text(&object["kind"]).to_lowercase());
    let root = if version.contains('/') { "apis" } else { "api" };
    let scope = object["metadata"]["namespace"].as_str().map(|it| format!("/namespaces/{it}")).unwrap_or_default();
    let plural = kind.strip_suffix("cy").map_or(format!("{kind}s"), |stem| format!("{stem}cies"));
    format!("/{root}/{version}{scope}/{plural}/{}", name(object))
}

impl Api {
    pub fn new(port: u16) -> Self {
        let client = reqwest::Client::builder().no_proxy().danger_accept_invalid_certs(true).build().unwrap();
        Self { server: format!("https://127.0.0.1:{port}"), client }
    }

    pub fn send(&self, method: Method, path: &str, format: &str, body: Option<&Value>) -> Result<Value, String> {
        let request = self.client.request(method, format!("{}{path}", self.server)).bearer_auth(TOKEN);
        let request = request.header("content-type", format!("application/{format}"));
        let request = request.body(body.map(Value::to_string).unwrap_or_default());
        RUNTIME.block_on(async {
            let response = request.send().await.map_err(|error| error.to_string())?;
            let (status, body) = (response.status(), response.json::<Value>().await.unwrap_or_default());
            if status.is_success() { Ok(body) } else { Err(text(&body["message"]).into()) }
        })
    }

    /// Null if there is no such object.
    pub fn get(&self, path: &str) -> Value {
        self.send(Method::GET, path, "json", None).unwrap_or_default()
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        items(&self.get(path)["items"]).to_vec()
    }

    pub fn try_apply(&self, object: &Value) -> Result<Value, String> {
        self.try_apply_as("somebody", object)
    }

    pub fn try_apply_as(&self, manager: &str, object: &Value) -> Result<Value, String> {
        let path = format!("{}?fieldManager={manager}&force=true&fieldValidation=Strict", path_of(object));
        self.send(Method::PATCH, &path, "apply-patch+yaml", Some(object))
    }

    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        self.try_apply(object).unwrap()
    }

    pub fn try_merge(&self, path: &str, patch: &Value) -> Result<Value, String> {
        self.send(Method::PATCH, path, "merge-patch+json", Some(patch))
    }

    #[track_caller]
    pub fn merge(&self, path: &str, patch: &Value) -> Value {
        self.try_merge(path, patch).unwrap()
    }

    #[track_caller]
    pub fn delete(&self, path: &str) {
        self.send(Method::DELETE, path, "json", None).unwrap();
    }
}
