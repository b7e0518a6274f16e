//! Logins, TLS, faults and vendors, against a real registry behind the test proxy.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;

use crate::need;
use crate::support::fixture::{Layout, Package, digest};
use crate::support::proxy::modes::{self, Paging, always, refusal};
use crate::support::proxy::{Action, Answer, Auth, Authority, Mode, Options, Proxy, first, mode};
use crate::support::registry::Registry;
use crate::support::{Run, Sandbox};
use crate::world::{Graph, serve, signed_platform};

const SOURCE: &str = "oci:source:r.test/org/provider-x:v1.0.0";

/// A sandbox with a 10 MiB package at `SOURCE`, and the digest of its large layer.
fn large_package() -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    let mut layout = Layout::new(&sandbox.path("source"));
    let layer = layout.noise(1, 10 << 20);
    layout.add(
        "r.test/org/provider-x:v1.0.0",
        &Package { runtimes: vec![vec![layer.clone()]], ..Package::new("Provider", "provider-x") },
    );
    layout.save();
    (sandbox, layer.descriptor["digest"].as_str().unwrap()[7..].into())
}

fn guarded(registry: &Registry, auth: Auth) -> Proxy {
    Proxy::start(&registry.host, Options { auth: Some(auth), ..Options::default() })
}

fn with_input(sandbox: &Sandbox, arguments: &str, input: &str) -> Run {
    sandbox.write("../input", input);
    Run::of(sandbox.xpkg_command(arguments).stdin(std::fs::File::open(sandbox.path("../input")).unwrap()))
}

#[test]
fn login_serves_basic_and_bearer_registries_and_never_shows_the_secret() {
    let (registry, sandbox) = (need!(Registry::start()), large_package().0);
    sandbox.write("../home/.docker/config.json", r#"{"psFormat": "kept"}"#);
    for is_basic in [true, false] {
        let proxy = guarded(&registry, Auth { login: Some("ci:hunter:2"), is_basic, ..Auth::default() });
        let (host, copy) = (&proxy.host, format!("-v copy {SOURCE} {}/org/x:v1.0.0", proxy.host));
        sandbox
            .xpkg(&copy)
            .exits(3)
            .says("not allowed")
            .says(".docker/config.json")
            .says(&format!("xpkg login {host}"));
        with_input(&sandbox, &format!("login {host} -u ci --password-stdin"), "wrong\n").exits(3).never_says("wrong\n");
        with_input(&sandbox, &format!("-v login {host} -u ci --password-stdin"), "hunter:2\r\n")
            .ok()
            .never_says("hunter");
        sandbox.xpkg(&copy).ok().never_says("hunter").never_says("token-").never_says("Y2k6aHVudGVyOjI");
        sandbox.run(need!(crate::support::parts::program("crane")), &format!("digest {host}/org/x:v1.0.0")).ok();
        sandbox.xpkg(&format!("logout {host}")).ok();
        sandbox.xpkg(&copy).exits(3);
    }
    assert!(sandbox.read("../home/.docker/config.json").contains("kept"));
}

#[test]
fn podman_files_helpers_and_identity_tokens_are_found() {
    let (registry, mut sandbox) = (need!(Registry::start()), large_package().0);
    let proxy = guarded(&registry, Auth { login: Some("ci:secret"), ..Auth::default() });
    sandbox.write(
        "../home/.config/containers/auth.json",
        json!({"auths": {&proxy.host: {"auth": "Y2k6c2VjcmV0"}}}).to_string(),
    );
    sandbox.xpkg(&format!("copy {SOURCE} {}/org/x:v1.0.0", proxy.host)).ok();

    let proxy = guarded(&registry, Auth { refresh_token: Some("refresh-me"), ..Auth::default() });
    sandbox.write("bin/docker-credential-test", "#!/bin/sh\ncase $1 in\nget) cat \"$HOME/stored\" ;;\nstore) cat > \"$HOME/stored\" ;;\nerase) rm \"$HOME/stored\" ;;\nesac\n");
    sandbox.run("chmod", "+x bin/docker-credential-test").ok();
    sandbox.set("PATH", format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap()));
    sandbox.write("../home/.docker/config.json", json!({"credsStore": "test", "auths": {&proxy.host: {}}}).to_string());
    let list = format!("versions {}/org/x", proxy.host);
    sandbox.xpkg(&list).exits(3).says("docker-credential-test");
    with_input(&sandbox, &format!("login {} -u '<token>' --password-stdin", proxy.host), "refresh-me").ok();
    assert_eq!(sandbox.xpkg(&list).ok().line(), "v1.0.0");
    assert!(!sandbox.read("../home/.docker/config.json").contains("refresh-me"));
    sandbox.xpkg(&format!("logout {}", proxy.host)).ok();
    sandbox.xpkg(&list).exits(3);
}

#[test]
fn tls_and_proxy_settings_cover_registry_token_and_blob_requests() {
    let (registry, mut sandbox, authority) = (need!(Registry::start()), large_package().0, Authority::new());
    let secure = |demands_certificate| {
        Proxy::start(
            &registry.host,
            Options {
                auth: Some(Auth::default()),
                tls: Some(authority.server(demands_certificate)),
                ..Options::default()
            },
        )
    };
    let (proxy, (certificate, key)) = (secure(false), authority.client_pems());
    [("ca.pem", authority.pem()), ("client.pem", certificate), ("client.key", key)]
        .iter()
        .for_each(|(path, text)| sandbox.write(path, text));
    let copy = format!("copy {SOURCE} {}/org/x:v1.0.0", proxy.host);
    sandbox.xpkg(&copy).exits(3).says("certificate").says("--ca-file");
    sandbox.xpkg(&format!("{copy} --ca-file ca.pem")).ok();
    assert!(proxy.take_log().iter().all(|seen| seen.is_http2));
    sandbox.xpkg(&format!("{copy} --insecure-skip-tls-verify")).ok();

    let mutual = secure(true);
    sandbox
        .xpkg(&format!(
            "versions {}/org/x --ca-file ca.pem --client-cert client.pem --client-key client.key",
            mutual.host
        ))
        .ok();
    sandbox.xpkg(&format!("versions {}/org/x --ca-file ca.pem", mutual.host)).exits(3);

    // Only the tunnel knows this host.
    sandbox.set("HTTPS_PROXY", format!("http://{}", proxy.host));
    sandbox.xpkg("pull registry.test/org/x:v1.0.0 --ca-file ca.pem").ok();
    let log = proxy.take_log();
    assert!(
        [("CONNECT", "registry.test:443"), ("GET", "/token"), ("GET", "/blobs/")]
            .iter()
            .all(|(method, part)| log.iter().any(|seen| seen.is(method, part)))
    );
    sandbox.set("NO_PROXY", "other.test").xpkg("versions registry.test/org/x --insecure-skip-tls-verify").ok();
}

#[test]
fn plain_http_is_only_for_loopback_and_named_hosts() {
    let (registry, mut sandbox) = (need!(Registry::start()), large_package().0);
    let proxy = Proxy::plain(&registry.host);
    let copy = format!("copy {SOURCE} registry.test/org/x:v1.0.0");
    sandbox.set("HTTP_PROXY", format!("http://{}", proxy.host)).xpkg(&copy).exits(3);
    assert!(proxy.take_log().is_empty());
    sandbox.xpkg(&format!("{copy} --plain-http registry.test")).ok();
    proxy.set([modes::redirects_blobs("registry.test")]);
    sandbox.xpkg(&format!("pull {}/org/x:v1.0.0", proxy.host)).exits(3).says("has no TLS").never_says("s3cret");
}

#[test]
fn downloads_survive_resets_corruption_and_silence() {
    let (sandbox, layer) = large_package();
    let registry = need!(serve(&sandbox, "source", "r.test"));
    let proxy = Proxy::with_tokens(&registry.host, Duration::ZERO);
    let flip = || {
        Action::Rewrite(Box::new(|_, answer| Answer {
            body: [&answer.body[..9], &[!answer.body[9]], &answer.body[10..]].concat().into(),
            ..answer
        }))
    };
    let cases: [(&str, Mode, bool); 5] = [
        ("reset", first(3, "GET", &layer, || Action::CutBody), true),
        ("silent", first(1, "GET", &layer, || Action::StallBody), true),
        ("unanswered", first(1, "GET", &layer, || Action::Stall), false),
        ("flipped", first(1, "GET", &layer, flip), false),
        ("flipped-manifest", first(1, "GET", "/manifests/", flip), false),
    ];
    for (name, fault, resumes) in cases {
        proxy.set([fault]).take_log();
        sandbox.xpkg(&format!("pull {}/org/provider-x:v1.0.0 -o oci:{name} --stall-timeout 2s", proxy.host)).ok();
        assert_eq!(digest(&std::fs::read(sandbox.path(format!("{name}/blobs/sha256/{layer}"))).unwrap())[7..], layer);
        assert!(!resumes || proxy.take_log().iter().any(|seen| seen.header("range").starts_with("bytes=")), "{name}");
    }

    proxy.set([first(usize::MAX, "GET", &layer, flip)]);
    sandbox
        .xpkg(&format!("pull {}/org/provider-x:v1.0.0 -o bad.xpkg", proxy.host))
        .exits(3)
        .says(&proxy.host)
        .says("does not match");
    sandbox
        .xpkg(&format!("copy {0}/org/provider-x:v1.0.0 {1}/org/y:v1.0.0", proxy.host, registry.host))
        .exits(3)
        .says("does not match");
    assert!(!sandbox.path("bad.xpkg").exists() && !registry.storage("repositories/org/y/_manifests").exists());
    proxy.set([first(usize::MAX, "GET", "/tags/", || Action::Stall)]);
    sandbox
        .xpkg(&format!("versions {}/org/provider-x --stall-timeout 500ms", proxy.host))
        .exits(3)
        .says(&proxy.host)
        .says("silent");
}

#[test]
fn uploads_survive_resets_silence_and_a_rejected_token() {
    let (registry, (sandbox, layer), auth) = (need!(Registry::start()), large_package(), Auth::default());
    let proxy = guarded(&registry, auth.clone());
    let revoke = move || {
        auth.revoke();
        Action::Interrupt(Some(refusal(401, "UNAUTHORIZED")))
    };
    let cases: [(&str, Mode); 4] = [
        ("reset", first(2, "PUT", &layer, || Action::Interrupt(None))),
        ("silent", first(1, "PUT", &layer, || Action::Stall)),
        ("unavailable", first(2, "PUT", &layer, || Action::Interrupt(Some(refusal(503, "UNAVAILABLE"))))),
        ("revoked", first(1, "PUT", &layer, revoke)),
    ];
    for (name, fault) in cases {
        proxy.set([fault]).take_log();
        sandbox.xpkg(&format!("copy {SOURCE} {}/org/{name}:v1.0.0 --stall-timeout 2s", proxy.host)).ok();
        assert!(proxy.take_log().iter().filter(|seen| seen.is("PUT", &layer)).count() > 1, "{name}");
        assert!(registry.storage(&format!("repositories/org/{name}/_layers/sha256/{layer}")).exists(), "{name}");
    }
}

#[test]
fn a_mirror_survives_a_fifth_of_all_requests_failing_and_heeds_retry_after() {
    let sandbox = signed_platform();
    let (source, target) = (need!(serve(&sandbox, "upstream", "registry.example.com")), need!(Registry::start()));
    let [from, to] = [&source, &target].map(|registry| Proxy::with_tokens(&registry.host, Duration::ZERO));
    let flaky = |seed| {
        let random = parking_lot::Mutex::new(fastrand::Rng::with_seed(seed));
        mode(move |_| {
            Some(random.lock().u16(..15))
                .filter(|roll| *roll < 3)
                .map_or(Action::Pass, |roll| Action::Reply(refusal([500, 502, 503][usize::from(roll)], "UNAVAILABLE")))
        })
    };
    from.set([flaky(1)]);
    to.set([flaky(2)]);
    sandbox.xpkg(&format!("mirror --mirror registry.example.com={} --to {}/m", from.host, to.host)).ok();
    sandbox.xpkg(&format!("mirror --check --mirror oci:upstream --to {}/m", target.host)).ok().never_says("warning");

    let list = format!("versions {}/acme/platform", from.host);
    from.set([first(1, "GET", "/tags/", || Action::Reply(refusal(429, "TOOMANYREQUESTS").header("retry-after", 1)))])
        .take_log();
    sandbox.xpkg(&list).ok();
    let log = from.take_log();
    assert!(log[log.len() - 1].at - log[log.len() - 2].at >= Duration::from_secs(1));
    from.set([always("GET", "/tags/", refusal(429, "TOOMANYREQUESTS").header("retry-after", 21_600))]);
    sandbox.xpkg(&list).exits(3).says(&from.host).says("429");
    from.set([always("GET", "/tags/", refusal(500, "BROKEN\u{1b}[2J"))]);
    sandbox.xpkg(&list).exits(3).says(&from.host).says("500").says("BROKEN").never_says("\u{1b}");
}

#[test]
fn a_registry_that_limits_the_rate_gets_fewer_requests_at_once() {
    let mut graph = Graph::new(&[]);
    (0..40).for_each(|index| drop(graph.publish(&format!("p{index}:v1.0.0"), |package| package)));
    let registry = need!(serve(&graph.sandbox, "upstream", "r.test"));
    let proxy = Proxy::start(&registry.host, Options { delay: Duration::from_millis(20), ..Options::default() });
    let (recent, refused) =
        (parking_lot::Mutex::new(Vec::<std::time::Instant>::new()), std::sync::Arc::new(AtomicUsize::new(0)));
    let counter = refused.clone();
    proxy.set([mode(move |seen| {
        let mut recent = recent.lock();
        recent.retain(|earlier| seen.at.saturating_duration_since(*earlier) < Duration::from_millis(20));
        if recent.len() >= 4 {
            counter.fetch_add(1, Ordering::Relaxed);
            return Action::Reply(refusal(429, "TOOMANYREQUESTS"));
        }
        recent.push(seen.at);
        Action::Pass
    })]);
    let roots: Vec<_> = (0..40).map(|index| format!("p{index}=v1.0.0")).collect();
    graph
        .want(&roots.iter().map(String::as_str).collect::<Vec<_>>())
        .xpkg(&format!("lock --mirror r.test={}", proxy.host))
        .ok();
    // Without slowing down, each of the 120 requests would be refused several times.
    assert!((1..160).contains(&refused.load(Ordering::Relaxed)), "{refused:?}");
}

#[test]
fn every_paging_style_gives_the_whole_list_or_an_error() {
    let mut graph = Graph::new(&["p:v1.0.0"]);
    (1..120).for_each(|minor| graph.layout.alias(&format!("r.test/org/p:v1.{minor}.0"), "r.test/org/p:v1.0.0"));
    graph.layout.save();
    let registry = need!(serve(&graph.sandbox, "upstream", "r.test"));
    let proxy = Proxy::with_tokens(&registry.host, Duration::ZERO);
    let list = format!("versions r.test/org/p --mirror r.test={}", proxy.host);
    for (paging, size) in [
        (Paging::Link, 7),
        (Paging::Opaque, 7),
        (Paging::Silent, 50),
        (Paging::Silent, 100),
        (Paging::BrokenLink, 7),
        (Paging::BrokenLink, 60),
    ] {
        proxy.set([modes::paged(paging, size)]);
        assert_eq!(graph.sandbox.xpkg(&list).ok().stdout.lines().count(), 120, "{paging:?}");
    }
    proxy.set([modes::paged(Paging::Hopeless, 7)]);
    graph.sandbox.xpkg(&list).exits(3).says("next page is broken");
    proxy.set([always(
        "GET",
        "/tags/",
        Answer::new(200, json!({"tags": (0..=100_000).map(|patch| format!("v1.0.{patch}")).collect::<Vec<_>>()})),
    )]);
    graph.sandbox.xpkg(&list).exits(3).says("limit of 100000 tags");
    proxy.set([always("GET", "/manifests/", Answer::new(200, " ".repeat(5 << 20)))]);
    graph
        .sandbox
        .xpkg(&format!("inspect r.test/org/p:v1.0.0 --mirror r.test={}", proxy.host))
        .exits(3)
        .says("limit of 4 MiB");
}

#[test]
fn one_token_serves_many_scopes_unless_the_registry_grants_only_one() {
    let (sandbox, registry) = (signed_platform(), need!(Registry::start()));
    for (prefix, grants_one_scope) in [("all", false), ("one", true)] {
        let auth = Auth { grants_one_scope, ..Auth::default() };
        let proxy = guarded(&registry, auth.clone());
        sandbox.xpkg(&format!("mirror --mirror oci:upstream --to {}/{prefix}", proxy.host)).ok();
        assert_eq!(auth.issued.lock().len() == 1, !grants_one_scope, "{:?}", auth.issued);
        sandbox.xpkg(&format!("verify --key cosign.pub --mirror {}/{prefix}", proxy.host)).ok();
    }
}

#[test]
fn a_signed_platform_goes_into_and_out_of_each_vendors_stand_in() {
    let (sandbox, registry) = (signed_platform(), need!(Registry::start()));
    let (storage, proxy) = (Proxy::plain(&registry.host), Proxy::with_tokens(&registry.host, Duration::ZERO));
    storage.set([modes::signed_storage()]);
    sandbox.xpkg("mirror --mirror oci:upstream --to oci:direct.tar").ok();
    let lock = sandbox.read("xpkg.lock");
    for (vendor, quirks) in modes::vendors(&storage.host) {
        proxy.set(quirks);
        let (mirror, cache) = (format!("{}/{vendor}", proxy.host), format!("--cache-dir {vendor}-cache"));
        sandbox.xpkg(&format!("mirror --mirror oci:upstream --to {mirror}")).ok();
        std::fs::remove_file(sandbox.path("xpkg.lock")).unwrap();
        sandbox.xpkg(&format!("lock --mirror {mirror} {cache}")).ok();
        assert_eq!(sandbox.read("xpkg.lock"), lock, "{vendor}");
        sandbox.xpkg(&format!("mirror --mirror {mirror} --to oci:{vendor}.tar {cache}")).ok();
        if vendor == "gitlab" {
            // It cannot show a fallback index, and the platforms must not be taken for referrers.
            sandbox.xpkg("verify --key cosign.pub --mirror oci:gitlab.tar").ok().says("legacy)");
        } else {
            sandbox.run("cmp", &format!("direct.tar {vendor}.tar")).ok();
        }
    }
    assert!(storage.take_log().iter().any(|seen| seen.is("GET", "/blobs/")));
}
