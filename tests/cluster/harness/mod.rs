//! A cluster with no nodes: etcd, kube-apiserver, the garbage collector, a registry and a package manager.
//!
//! There is no kubelet, so the harness marks each Deployment available itself.

pub mod api;
mod crossplane;
pub mod records;
mod stand_in;

use std::fs::{self, File};
use std::ops::Deref;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use self::api::{Api, BETA, CONFIG_MAPS, CRDS, DEPLOYMENTS, PKG, SECRETS, TOKEN, items, name, text};
use crate::support::fixture::{Layout, Package};
use crate::support::registry::{Registry, free_port};
use crate::support::{Run, Sandbox, parts};

pub struct Cluster {
    pub api: Api,
    pub registry: Registry,
    /// Crossplane's version; empty if it is not installed.
    pub version: String,
    /// Deployments whose image has this text never become available.
    crashing: Arc<Mutex<Option<String>>>,
    stopping: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
    processes: Vec<Child>,
    sandbox: Sandbox,
}

impl Deref for Cluster {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(120), "never happened: {what}");
        thread::sleep(Duration::from_millis(100));
    }
}

/// The documents of a YAML stream.
pub fn documents(text: &str) -> Vec<Value> {
    let source = xpkg::yaml::Source::new("a stream".into(), text.into());
    source.documents().unwrap().iter().map(|document| document.root().to_json()).collect()
}

impl Cluster {
    /// An API server and a registry. `None`, after saying so, if a program is missing.
    pub fn bare() -> Option<Self> {
        let (server, etcd, registry) = (parts::program("kube-apiserver")?, parts::program("etcd")?, Registry::start()?);
        let (mut sandbox, port) = (Sandbox::new(), free_port());
        let (api, kubeconfig) = (Api::new(port), sandbox.path("../kubeconfig"));
        sandbox.set("KUBECONFIG", &kubeconfig).set("XPKG_TIMEOUT", "2m").set("NO_PROXY", "127.0.0.1");
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": {"server": api.server, "certificate-authority": sandbox.path("../certs/apiserver.crt")}}],
            "users": [{"name": "admin", "user": {"token": TOKEN}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "test",
        });
        sandbox.write("../kubeconfig", config.to_string());
        sandbox.write("../tokens.csv", format!("{TOKEN},admin,admin,system:masters\n"));
        let key = rcgen::KeyPair::generate().unwrap();
        sandbox.write("../accounts.key", key.serialize_pem());
        sandbox.write("../accounts.pub", key.public_key_pem());
        let (crashing, stopping) = (Arc::default(), Arc::default());
        let (threads, processes) = (Vec::new(), Vec::new());
        let mut cluster =
            Self { api, registry, version: String::new(), crashing, stopping, threads, processes, sandbox };

        let (store, peers) = (format!("http://127.0.0.1:{}", free_port()), format!("http://127.0.0.1:{}", free_port()));
        let arguments = format!(
            "--data-dir ../etcd --unsafe-no-fsync --listen-client-urls {store} --advertise-client-urls {store} \
             --listen-peer-urls {peers} --initial-advertise-peer-urls {peers} --initial-cluster default={peers}"
        );
        cluster.spawn(cluster.command(etcd, &arguments));
        let arguments = format!(
            "--etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} \
             --endpoint-reconciler-type=none --cert-dir=../certs --token-auth-file=../tokens.csv \
             --authorization-mode=RBAC --service-account-issuer=https://127.0.0.1:{port} \
             --service-account-key-file=../accounts.pub --service-account-signing-key-file=../accounts.key \
             --service-cluster-ip-range=10.0.0.0/24 --disable-admission-plugins=ServiceAccount"
        );
        cluster.spawn(cluster.command(server, &arguments));
        eventually("the API server is ready", || {
            cluster.api.send(reqwest::Method::GET, "/readyz", "json", None).is_ok()
                && !cluster.api.get("/api/v1/namespaces/default").is_null()
        });
        Some(cluster)
    }

    /// A cluster with a package manager.
    pub fn start() -> Option<Self> {
        let collector = parts::program("kube-controller-manager")?;
        let mut cluster = Self::bare()?;
        cluster.api.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "crossplane-system"}}));
        match std::env::var_os("XPKG_TEST_CROSSPLANE").filter(|path| !path.is_empty()) {
            Some(binary) => crossplane::start(&mut cluster, Path::new(&binary), &parts::corpus()?),
            None => stand_in::start(&mut cluster),
        }
        cluster.deploy_chart(&[]);
        // The collector looks for new types only twice a minute, so it starts after Crossplane's are there.
        let arguments =
            "--kubeconfig=../kubeconfig --controllers=garbagecollector --leader-elect=false --secure-port=0";
        cluster.spawn(cluster.command(collector, arguments));
        let crashing = cluster.crashing.clone();
        cluster.repeat(move |api| mark_available(api, crashing.lock().as_deref()));
        Some(cluster)
    }

    fn spawn(&mut self, mut command: Command) {
        let program = Path::new(command.get_program()).file_name().unwrap().display().to_string();
        let log = File::create(self.path(format!("../{program}.log"))).unwrap();
        self.processes.push(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
    }

    fn repeat(&mut self, mut pass: impl FnMut(&Api) + Send + 'static) {
        let (api, stopping) = (self.api.clone(), self.stopping.clone());
        self.threads.push(thread::spawn(move || {
            while !stopping.load(Ordering::Relaxed) {
                pass(&api);
                thread::sleep(Duration::from_millis(120));
            }
        }));
    }

    /// Applies CRDs and waits until they are established.
    pub fn define(&self, crds: &[Value]) {
        crds.iter().for_each(|crd| _ = self.api.apply(crd));
        for crd in crds {
            eventually(name(crd), || holds(&self.api.get(&format!("{CRDS}/{}", name(crd))), "Established"));
        }
    }

    /// The Deployment that Crossplane's Helm chart makes, with these providers in its values.
    pub fn deploy_chart(&self, providers: &[&str]) {
        let labels = json!({"app.kubernetes.io/component": "cloud-infrastructure-controller"});
        let image = format!("xpkg.crossplane.io/crossplane/crossplane:{}", self.version);
        let arguments: Vec<_> =
            ["core", "init"].into_iter().chain(providers.iter().flat_map(|it| ["--provider", it])).collect();
        let pod = json!({
            "initContainers": [{"name": "crossplane-init", "image": image, "args": arguments}],
            "containers": [{"name": "crossplane", "image": image, "args": ["core", "start"]}],
        });
        self.api.apply(&json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "crossplane", "namespace": "crossplane-system", "labels": labels},
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
        }));
    }

    /// Lets the user `name` do anything with packages, ConfigMaps and Leases, and nothing with Secrets.
    pub fn add_user_without_secrets(&self, name: &str) {
        let rbac = "rbac.authorization.k8s.io";
        let groups =
            ["pkg.crossplane.io", "apiextensions.crossplane.io", "apiextensions.k8s.io", "apps", "coordination.k8s.io"];
        let rules = json!([
            {"apiGroups": groups, "resources": ["*"], "verbs": ["*"]},
            {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]},
        ]);
        let object = |kind: &str| json!({"apiVersion": format!("{rbac}/v1"), "kind": kind, "metadata": {"name": name}});
        let mut role = object("ClusterRole");
        role["rules"] = rules;
        self.api.apply(&role);
        let mut binding = object("ClusterRoleBinding");
        binding["roleRef"] = json!({"apiGroup": rbac, "kind": "ClusterRole", "name": name});
        binding["subjects"] = json!([{"apiGroup": rbac, "kind": "User", "name": name}]);
        self.api.apply(&binding);
        eventually("the role applies", || {
            !self.xpkg(&format!("status --project none --as {name}")).stderr.contains("403")
        });
    }

    pub fn is_v1(&self) -> bool {
        self.version.starts_with("v1.")
    }

    pub fn crash(&self, image: Option<&str>) {
        *self.crashing.lock() = image.map(Into::into);
    }

    /// A repository in this cluster's registry.
    pub fn repo(&self, name: &str) -> String {
        format!("{}/acme/{name}", self.registry.host)
    }

    /// Runs a command where there is neither a root file nor a key. `@` stands for the start of a package's name.
    pub fn xpkg_elsewhere(&self, arguments: &str) -> Run {
        Run::of(self.xpkg_command(&arguments.replace('@', &self.repo(""))).current_dir(self.path("../tmp")))
    }

    /// Publishes packages as `acme/NAME:TAG`, and gives their digests.
    pub fn publish<const N: usize>(&self, packages: [(&str, Package); N]) -> [String; N] {
        let directory = tempfile::tempdir_in(self.path("../tmp")).unwrap();
        let mut layout = Layout::new(directory.path());
        let digests = packages.map(|(name, package)| layout.add(&format!("staging.test/acme/{name}"), &package));
        layout.save();
        self.xpkg(&format!(
            "mirror --from oci:{} --to staging.test={}",
            directory.path().display(),
            self.registry.host
        ))
        .ok();
        digests
    }

    /// Writes `xpkg.yaml`, in which `@` stands for the registry's `acme/`, and locks it.
    pub fn project(&self, text: &str) {
        self.write("xpkg.yaml", text.replace('@', &self.repo("")));
        self.xpkg("lock").ok();
    }

    /// A package's object, by `providers/NAME`.
    pub fn package(&self, path: &str) -> Value {
        self.api.get(&format!("{PKG}/{path}"))
    }

    /// The name of every package.
    pub fn names(&self) -> Vec<String> {
        let all = ["configurations", "providers", "functions"].map(|plural| self.api.list(&format!("{PKG}/{plural}")));
        all.iter().flatten().map(|package| name(package).into()).collect()
    }

    /// `NAME:VERSION` for each entry of Crossplane's Lock, sorted.
    pub fn lock_entries(&self) -> Vec<String> {
        let lock = self.api.get(&format!("{BETA}/locks/lock"));
        let entry =
            |it: &Value| format!("{}:{}", text(&it["source"]).rsplit('/').next().unwrap(), text(&it["version"]));
        let mut entries: Vec<_> = items(&lock["packages"]).iter().map(entry).collect();
        entries.sort();
        entries
    }

    /// Asserts, by Crossplane's own account, that a package runs `digest` and is healthy.
    #[track_caller]
    pub fn assert_runs(&self, path: &str, digest: &str) {
        let (package, kind) = (self.package(path), path.split_once("s/").unwrap().0);
        let revision = self.package(&format!("{kind}revisions/{}", text(&package["status"]["currentRevision"])));
        assert!(name(&revision).ends_with(&digest["sha256:".len()..][..12]), "{}", package["status"]);
        assert_eq!(revision["spec"]["desiredState"], "Active");
        assert!(holds(&revision, if self.is_v1() { "Healthy" } else { "RevisionHealthy" }), "{}", revision["status"]);
        let deployment = self.api.get(&format!("{DEPLOYMENTS}/{}", name(&revision)));
        assert!(kind == "configuration" || holds(&deployment, "Available"), "{path} is not running");
    }

    /// Changes whenever anything that xpkg writes does.
    pub fn state(&self) -> Vec<Value> {
        let specs = ["configurations", "providers", "functions"].map(|plural| format!("{PKG}/{plural}"));
        let specs = specs.iter().flat_map(|path| self.api.list(path));
        let specs =
            specs.map(|it| json!([name(&it), it["spec"], it["metadata"]["labels"], it["metadata"]["annotations"]]));
        let others =
            [format!("{BETA}/imageconfigs"), CONFIG_MAPS.into(), format!("{SECRETS}?labelSelector=xpkg/history")];
        specs.chain(others.iter().flat_map(|path| self.api.list(path))).collect()
    }
}

pub fn holds(object: &Value, condition: &str) -> bool {
    items(&object["status"]["conditions"]).iter().any(|it| it["type"] == condition && it["status"] == "True")
}

fn mark_available(api: &Api, crashing: Option<&str>) {
    for deployment in api.list(DEPLOYMENTS) {
        let image = text(&deployment["spec"]["template"]["spec"]["containers"][0]["image"]);
        let (status, message) = match crashing.is_some_and(|crashing| image.contains(crashing)) {
            true => ("False", "the container keeps crashing"),
            false => ("True", "marked by the test harness"),
        };
        if deployment["status"]["conditions"][0]["status"] != status {
            let patch =
                json!({"status": {"conditions": [{"type": "Available", "status": status, "message": message}]}});
            let _ = api.try_merge(&format!("{DEPLOYMENTS}/{}/status", name(&deployment)), &patch);
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if thread::panicking() {
            for log in fs::read_dir(self.path(".."))
                .unwrap()
                .flatten()
                .filter(|it| it.path().extension().is_some_and(|it| it == "log"))
            {
                let text = fs::read_to_string(log.path()).unwrap_or_default();
                let tail: Vec<_> =
                    text.lines().rev().take(4).map(|line| line.chars().take(300).collect::<String>()).collect();
                eprintln!("--- the end of {}, last line first\n{}", log.file_name().display(), tail.join("\n"));
            }
        }
        self.stopping.store(true, Ordering::Relaxed);
        self.threads.drain(..).for_each(|thread| _ = thread.join());
        for process in self.processes.iter_mut().rev() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}
