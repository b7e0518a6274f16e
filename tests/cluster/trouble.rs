//! Installs that go wrong, and what their user sees.

use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::harness::api::{CRDS, LEASE, text};
use crate::harness::{Cluster, eventually, holds};
use crate::need;
use crate::packages::{GROUP, crd, crd_in, publish};
use crate::support::fixture::Package;
use crate::support::parts;
use crate::support::proxy::{Auth, Options, Proxy};

#[test]
fn atomic_says_why_it_cannot_roll_back_and_a_terminal_shows_the_rerun() {
    let (script, cluster) = (need!(parts::program("script")), need!(Cluster::start()));
    let version = |tag: &str, stored: &[&str]| {
        Package::at(&format!("provider-disk:{tag}")).holding(crd_in(GROUP, "Disk", stored))
    };
    let [_, second, third] = cluster.publish([
        ("provider-disk:v1.0.0", version("v1.0.0", &["v1"])),
        ("provider-disk:v1.1.0", version("v1.1.0", &["v1"])),
        ("provider-disk:v2.0.0", version("v2.0.0", &["v1", "v2"])),
    ]);
    let project = |tag: &str| cluster.project(&format!("packages: [{{package: '@provider-disk', version: {tag}}}]"));
    let spec =
        json!({"package": format!("{}:v1.0.0", cluster.repo("provider-disk")), "skipDependencyResolution": true});
    cluster.api.apply(
        &json!({"apiVersion": "pkg.crossplane.io/v1", "kind": "Provider", "metadata": {"name": "disk"}, "spec": spec}),
    );
    eventually("the provider is healthy", || holds(&cluster.package("providers/disk"), "Healthy"));

    // Going back to no release at all would delete a package that was there before.
    project("v1.1.0");
    cluster.crash(Some(&second));
    cluster
        .xpkg("install --atomic --timeout 1s")
        .exits(3)
        .reports("cannot be rolled back: Provider `disk` was installed before this project took it over");
    assert!(text(&cluster.package("providers/disk")["spec"]["package"]).ends_with(&second));

    let mut terminal = cluster.command(script, "-qfec 'stty cols 200 rows 40 && $XPKG install' ../screen");
    let mut terminal = terminal.env("TERM", "xterm").stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    // At the end of its input, `script` would type Ctrl-D.
    let _keyboard = terminal.stdin.take();
    let screen = || String::from_utf8_lossy(&std::fs::read(cluster.path("../screen")).unwrap_or_default()).into_owned();
    eventually("the package's line is drawn again", || screen().matches("keeps crashing").count() > 2);
    cluster.crash(None);
    assert!(terminal.wait().unwrap().success(), "{}", screen());
    let screen = screen();
    let (before, after) =
        screen.rsplit_once("Healthy\u{1b}[0m Provider `disk`").unwrap_or_else(|| panic!("{screen:?}"));
    assert!(before.contains("\u{1b}[2K") && before.contains(" Provider `disk`: "), "{screen:?}");
    assert!(!before.contains("Waiting") && !after.contains("crashing"), "{screen:?}");

    // The failed upgrade has already stored a version that the release before it lacks.
    project("v2.0.0");
    cluster.crash(Some(&third));
    cluster.xpkg("install --timeout 1s").exits(3);
    eventually("v2 is stored", || {
        cluster.api.get(&format!("{CRDS}/disks.{GROUP}"))["status"]["storedVersions"] == json!(["v1", "v2"])
    });
    let run = cluster.xpkg("install --atomic --timeout 1s").exits(3).reports("timed out after 1s");
    run.reports("cannot be rolled back: `disks.cloud.example.org` has objects stored as v2")
        .reports("status.storedVersions");
    assert!(text(&cluster.package("providers/disk")["spec"]["package"]).ends_with(&third));
    assert_eq!(cluster.xpkg("status --json").exits(1).json()["releases"][1]["state"], "failed");

    // An install whose Lease has passed to another stops, and leaves the Lease to its new holder.
    let waiting = cluster.xpkg_command("install").stderr(Stdio::piped()).spawn().unwrap();
    eventually("the Lease is taken", || {
        cluster.api.try_merge(LEASE, &json!({"spec": {"holderIdentity": "rival"}})).is_ok()
    });
    let stopped = waiting.wait_with_output().unwrap();
    assert_eq!(stopped.status.code(), Some(3));
    assert!(String::from_utf8_lossy(&stopped.stderr).contains("could not be renewed"));
    assert_eq!(cluster.api.get(LEASE)["spec"]["holderIdentity"], "rival");
}

#[test]
fn pull_secrets_open_a_private_registry() {
    const LOGIN: &str = "robot:hunter2";
    const SECRET: &str = "/api/v1/namespaces/crossplane-system/secrets/spare";
    let cluster = need!(Cluster::start());
    let [_, storage, _] = publish(&cluster, "v1.0.0");
    let [queue] = cluster.publish([("provider-queue:v1.0.0", Package::at("provider-queue:v1.0.0"))]);
    let auth = Auth { login: Some(LOGIN), is_basic: true, ..Auth::default() };
    let [mirror, private] = [(); 2]
        .map(|()| Proxy::start(&cluster.registry.host, Options { auth: Some(auth.clone()), ..Options::default() }));
    let login = json!({"auth": BASE64_STANDARD.encode(LOGIN)});
    let logins = json!({"auths": {&mirror.host: login, &private.host: login}}).to_string();
    cluster.write("../home/.docker/config.json", &logins);
    let secret = |name: &str| {
        let metadata = json!({"name": name, "namespace": "crossplane-system"});
        let data = json!({".dockerconfigjson": logins});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "kubernetes.io/dockerconfigjson", "stringData": data})
    };
    cluster.write("login.yaml", secret("login").to_string());
    let project = |more: &str| {
        let mirror = format!("{{from: '{}', to: '{}', pullSecret: login}}", cluster.registry.host, mirror.host);
        let packages = format!("packages:\n- {{package: '@provider-storage', version: v1.0.0}}\n{more}");
        cluster.project(&format!("mirrors: [{mirror}]\nresources: [login.yaml]\n{packages}"));
    };
    project("");
    cluster.xpkg("install").ok();
    cluster.assert_runs("providers/acme-provider-storage", &storage);
    let pulled = cluster.package("providers/acme-provider-storage")["status"]["resolvedPackage"].clone();
    assert!(text(&pulled).starts_with(&mirror.host), "{pulled}");

    // xpkg's own login is not the cluster's.
    let package = format!("package: '{}/acme/provider-queue', version: v1.0.0", private.host);
    project(&format!("- {{{package}}}"));
    cluster.xpkg("install --timeout 1s").exits(3);
    eventually("the cluster is refused", || cluster.xpkg("status").stdout.to_lowercase().contains("unauthorized"));
    cluster.write("login.yaml", format!("{}\n---\n{}", secret("login"), secret("spare")));
    project(&format!("- {{{package}, packagePullSecrets: [{{name: spare}}]}}"));
    cluster.xpkg("install").ok().never_says(text(&login["auth"]));
    cluster.assert_runs("providers/acme-provider-queue", &queue);

    // No release holds a Secret's values, so a rollback must not be what deletes one.
    cluster.xpkg("rollback").ok().reports("Restoring release 1");
    assert_eq!(cluster.names(), ["acme-provider-family-cloud", "acme-provider-storage"]);
    assert!(!cluster.api.get(SECRET).is_null());

    assert_cannot_forge_output(&cluster);
    cluster.xpkg("uninstall").ok();
    assert!(cluster.api.get(SECRET).is_null());
}

fn assert_cannot_forge_output(cluster: &Cluster) {
    const FORGED: &str = "\u{1b}[2J\u{9b}2J\nerror: forged\n";
    let mut hostile = crd("Tape");
    for field in ["/metadata/name", "/spec/names/kind", "/spec/names/plural"] {
        *hostile.pointer_mut(field).unwrap() = format!("tapes{FORGED}").into();
    }
    let package = |name: &str| Package::at(name).holding(hostile.to_string().replace('\u{9b}', r"\u009b"));
    cluster.publish(["provider-a:v1.0.0", "provider-b:v1.0.0"].map(|name| (name, package(name))));
    let root = |name: &str| json!({"package": cluster.repo(name), "version": "v1.0.0"});
    for (packages, arguments, code) in [
        (vec![root("provider-a")], "--dry-run", 0),
        (vec![root("provider-a")], "--apis-only", 3),
        (vec![root("provider-a")], "--apis-only --dry-run", 1),
        (vec![root("provider-a"), root("provider-b")], "--dry-run", 1),
    ] {
        cluster.write("hostile/xpkg.yaml", json!({"name": "hostile", "packages": packages}).to_string());
        cluster.xpkg("lock -f hostile").ok();
        let run = cluster.xpkg(&format!("install -f hostile {arguments}")).exits(code);
        let run = if code == 0 { run.prints(r"\nerror: forged") } else { run.reports(r"\nerror: forged") };
        run.never_says("\u{1b}").never_says("\u{9b}").never_says("\nerror: forged");
    }
}
