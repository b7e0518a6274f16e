//! Runs the real Crossplane controller as a process.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::{Cluster, documents, eventually};
use crate::support::registry::free_port;

/// Crossplane listens on every interface, and contacts whatever registry a package names.
fn require_isolation() {
    let devices = fs::read_to_string("/proc/net/dev").expect("the real controller is run only on Linux");
    let others: Vec<_> = devices
        .lines()
        .filter_map(|line| line.split_once(':'))
        .map(|(name, _)| name.trim())
        .filter(|name| *name != "lo")
        .collect();
    assert!(
        others.is_empty(),
        "the real controller runs only where loopback is the one interface, and here there is {others:?}; \
         use `unshare -rn sh -c 'ip link set lo up && cargo test --offline --test cluster'`"
    );
}

pub fn start(cluster: &mut Cluster, binary: &Path, corpus: &Path) {
    require_isolation();
    cluster.version = cluster.run(binary, "--version").ok().line();
    let directory = corpus.join("crossplane-crds").join(if cluster.is_v1() { "v1.20" } else { "v2" });
    let files = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let files = files.filter(|path| path.extension().is_some_and(|extension| extension == "yaml"));
    cluster.define(&files.flat_map(|path| documents(&fs::read_to_string(path).unwrap())).collect::<Vec<_>>());

    // What `crossplane core init` and the chart would make.
    let (api, beta) = (&cluster.api, "pkg.crossplane.io/v1beta1");
    let account = json!({"name": "crossplane", "namespace": "crossplane-system"});
    api.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account}));
    api.apply(&json!({"apiVersion": beta, "kind": "Lock", "metadata": {"name": "lock"}}));
    api.apply(
        &json!({"apiVersion": beta, "kind": "DeploymentRuntimeConfig", "metadata": {"name": "default"}, "spec": {}}),
    );
    if !cluster.is_v1() {
        api.apply(&json!({
            "apiVersion": "apiextensions.crossplane.io/v1alpha1",
            "kind": "ManagedResourceActivationPolicy",
            "metadata": {"name": "default"},
            "spec": {"activate": ["*"]},
        }));
    }
    let identity = rcgen::generate_simple_self_signed(["crossplane".into()]).unwrap();
    cluster.write("../client/ca.crt", identity.cert.pem());
    cluster.write("../client/tls.crt", identity.cert.pem());
    cluster.write("../client/tls.key", identity.signing_key.serialize_pem());
    for directory in ["../crossplane-cache", "../crossplane-home"] {
        fs::create_dir(cluster.path(directory)).unwrap();
    }

    let (mut command, probe) = (cluster.command(binary, "core start"), free_port());
    command
        .env("HOME", cluster.path("../crossplane-home"))
        .env("DOCKER_CONFIG", cluster.path("../crossplane-home"))
        .env("WEBHOOK_ENABLED", "false")
        .env("TLS_CLIENT_CERTS_DIR", cluster.path("../client"))
        .env("XPKG_CACHE_DIR", cluster.path("../crossplane-cache"))
        .env("METRICS_PORT", free_port().to_string())
        .env("HEALTH_PROBE_PORT", probe.to_string());
    cluster.spawn(command);
    eventually("Crossplane starts", || {
        assert!(cluster.processes.last_mut().unwrap().try_wait().unwrap().is_none(), "Crossplane stopped");
        std::net::TcpStream::connect(("127.0.0.1", probe)).is_ok()
    });
}
