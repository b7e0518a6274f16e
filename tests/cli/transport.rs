//! Logins, tokens, TLS and proxies, against a real registry behind the test proxy.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::need;
use crate::support::fixture::{Layout, Package};
use crate::support::proxy::modes::{self, always, refusal, refusal_saying};
use crate::support::proxy::{Action, Answer, Auth, Authority, Options, Proxy, first, mode};
use crate::support::registry::Registry;
use crate::support::{Run, Sandbox};
use crate::world::{Graph, serve, signed_platform};

pub const SOURCE: &str = "oci:source:r.test/org/provider-x:v1.0.0";

/// A sandbox with a 10 MiB package at `SOURCE`, and the digest of its large layer.
pub fn large_package() -> (Sandbox, String) {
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

pub fn guarded(registry: &Registry, auth: Auth) -> Proxy {
    Proxy::start(&registry.host, Options { auth: Some(auth), ..Options::default() })
}

/// Puts `docker-credential-test` on the `PATH`.
fn install_helper(sandbox: &mut Sandbox, script: &str) {
    sandbox.write("bin/docker-credential-test", format!("#!/bin/sh\n{script}\n"));
    sandbox.run("chmod", "+x bin/docker-credential-test").ok();
    sandbox.set("PATH", format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap()));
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
            .reports("not allowed")
            .reports(".docker/config.json")
            .reports(&format!("xpkg login {host}"));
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
    std::fs::rename(sandbox.path("../home/.config/containers/auth.json"), sandbox.path("auth.json")).unwrap();
    sandbox.xpkg(&format!("versions {}/org/x", proxy.host)).exits(3);
    sandbox.set("REGISTRY_AUTH_FILE", "auth.json").xpkg(&format!("versions {}/org/x", proxy.host)).ok();

    let proxy = guarded(&registry, Auth { refresh_token: Some("refresh-me"), ..Auth::default() });
    install_helper(
        &mut sandbox,
        "case $1 in\nget) cat \"$HOME/stored\" ;;\nstore) cat > \"$HOME/stored\" ;;\nerase) rm \"$HOME/stored\" ;;\nesac",
    );
    sandbox.write("../home/.docker/config.json", json!({"credsStore": "test", "auths": {&proxy.host: {}}}).to_string());
    let list = format!("versions {}/org/x", proxy.host);
    sandbox.xpkg(&list).exits(3).reports("docker-credential-test");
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
    sandbox.write("ca.pem", authority.pem());
    sandbox.write("client.pem", certificate);
    sandbox.write("client.key", key);
    let copy = format!("copy {SOURCE} {}/org/x:v1.0.0", proxy.host);
    sandbox.xpkg(&copy).exits(3).reports("certificate").reports("--ca-file");
    sandbox.xpkg(&format!("{copy} --ca-file ca.pem")).ok();
    assert!(proxy.take_log().iter().all(|seen| seen.is_http2));
    sandbox.xpkg(&format!("{copy} --insecure-skip-tls-verify")).ok();
    // This variable names the system's roots.
    Run::of(sandbox.xpkg_command(&copy).env("SSL_CERT_FILE", "ca.pem")).ok();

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
fn no_proxy_takes_registry_token_and_blob_requests_past_the_proxy() {
    let (mut sandbox, authority) = (large_package().0, Authority::new());
    let registry = need!(serve(&sandbox, "source", "r.test"));
    let options = || Options { auth: Some(Auth::default()), tls: Some(authority.server(false)), ..Options::default() };
    let (tunnel, direct) = (Proxy::start(&registry.host, options()), Proxy::start(&registry.host, options()));
    sandbox.write("ca.pem", authority.pem());
    sandbox.set("HTTPS_PROXY", format!("http://{}", tunnel.host));
    // Loopback is never proxied. This address leads to the same listener, and needs no name server.
    let host = direct.host.replace("127.0.0.1", "0.0.0.0");
    for (index, (exempt, used, unused)) in
        [("other.test", &tunnel, &direct), ("other.test,0.0.0.0", &direct, &tunnel)].into_iter().enumerate()
    {
        let pull =
            format!("pull {host}/org/provider-x:v1.0.0 --ca-file ca.pem -o {index}.xpkg --cache-dir cache{index}");
        sandbox.set("NO_PROXY", exempt).xpkg(&pull).ok();
        let log = used.take_log();
        assert!(
            ["/token", "/manifests/", "/blobs/"].iter().all(|part| log.iter().any(|seen| seen.is("GET", part))),
            "{exempt}"
        );
        assert!(unused.take_log().is_empty(), "{exempt}");
    }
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
    sandbox.xpkg(&format!("pull {}/org/x:v1.0.0", proxy.host)).exits(3).reports("has no TLS").never_says("s3cret");
    proxy.set([modes::redirects_blobs(&registry.host)]);
    sandbox.xpkg("pull registry.test/org/x:v1.0.0 --plain-http registry.test").exits(3).reports("is on this machine");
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
fn a_token_for_many_long_names_still_fits_a_header() {
    let (mut graph, registry) = (Graph::new(&[]), need!(Registry::start()));
    for index in 0..32 {
        graph.publish(&format!("p{index}:v1.0.0"), |package| package);
    }
    let proxy = guarded(&registry, Auth { has_long_tokens: true, ..Auth::default() });
    let prefix = ["a-long-team-name"; 10].join("/");
    graph
        .sandbox
        .xpkg(&format!("mirror --from oci:upstream --to {}/{prefix} --dry-run", proxy.host))
        .ok()
        .reports("32 images");
}

#[test]
fn a_token_is_renewed_before_it_expires() {
    let (registry, sandbox) = (need!(Registry::start()), large_package().0);
    let auth = Auth { lifetime: Some(1), ..Auth::default() };
    let proxy = Proxy::start(
        &registry.host,
        Options { auth: Some(auth.clone()), delay: Duration::from_millis(400), tls: None },
    );
    sandbox.xpkg(&format!("copy {SOURCE} {}/org/x:v1.0.0", proxy.host)).ok();
    // The proxy refuses no token, so only the stated lifetime can have caused another.
    assert!(auth.issued.lock().len() > 1);
}

#[test]
fn a_helper_need_not_read_its_input() {
    let (registry, mut sandbox) = (need!(Registry::start()), Sandbox::new());
    install_helper(&mut sandbox, "exit 0");
    sandbox.write("../home/.docker/config.json", json!({"credsStore": "test"}).to_string());
    // More than a pipe holds, so that the helper is sure to end first.
    let password = "x".repeat(200_000);
    with_input(&sandbox, &format!("login {} -u ci --password-stdin", registry.host), &password).ok();
}

#[test]
fn a_helper_is_asked_again_when_its_login_expires_in_mid_push() {
    let (registry, mut sandbox) = (need!(Registry::start()), large_package().0);
    install_helper(&mut sandbox, r#"printf '{"Username": "ci", "Secret": "%s"}' "$(cat "$HOME/password")""#);
    for is_basic in [true, false] {
        let auth = Auth::default();
        let proxy = if is_basic { Proxy::plain(&registry.host) } else { guarded(&registry, auth.clone()) };
        sandbox.write("../home/.docker/config.json", json!({"credHelpers": {&proxy.host: "test"}}).to_string());
        sandbox.write("../home/password", "early");
        let (file, rotated) = (sandbox.path("../home/password"), sandbox.path("../home/password"));
        let expires = first(1, "POST", "/uploads/", move || {
            std::fs::write(&rotated, "late").unwrap();
            auth.revoke();
            Action::Pass
        });
        let checks = mode(move |seen| {
            let valid =
                format!("Basic {}", BASE64_STANDARD.encode(format!("ci:{}", std::fs::read_to_string(&file).unwrap())));
            match seen.header("authorization") {
                sent if sent == valid || !is_basic && seen.path() != "/token" => Action::Pass,
                "" => Action::Reply(refusal(401, "UNAUTHORIZED").header("www-authenticate", "Basic realm=\"test\"")),
                _ => Action::Reply(refusal(403, "DENIED")),
            }
        });
        proxy.set([expires, checks]);
        sandbox.xpkg(&format!("copy {SOURCE} {}/org/basic-{is_basic}:v1.0.0", proxy.host)).ok();
        assert_eq!(sandbox.read("../home/password"), "late");
    }
}

const SECRET: &str = "s3cret-s3cret";

/// A registry that wants the login `ci:SECRET`, and the command that lists versions in it.
fn wants_secret(registry: &Registry) -> (Proxy, String) {
    let proxy = guarded(registry, Auth { login: Some("ci:s3cret-s3cret"), ..Auth::default() });
    let list = format!("-v versions {}/org/x", proxy.host);
    (proxy, list)
}

fn store_secret(sandbox: &Sandbox, proxy: &Proxy) {
    let config = json!({"auths": {&proxy.host: {"username": "ci", "password": SECRET}}});
    sandbox.write("../home/.docker/config.json", config.to_string());
}

#[test]
fn a_malformed_docker_configuration_is_not_quoted() {
    let (registry, sandbox) = (need!(Registry::start()), Sandbox::new());
    let (proxy, list) = wants_secret(&registry);
    let host = &proxy.host;
    for config in [
        format!(r#"{{"auths": {{"{host}": {{"auth": {SECRET}}}}}}}"#),
        json!(SECRET).to_string(),
        json!({"auths": SECRET}).to_string(),
        json!({"auths": {host: SECRET}}).to_string(),
        json!({"auths": {host: {"auth": SECRET}}}).to_string(),
        json!({"auths": {host: {"auth": [SECRET]}}}).to_string(),
    ] {
        sandbox.write("../home/.docker/config.json", config);
        sandbox.xpkg(&list).exits(3).reports("config.json` (").never_says("s3cret");
    }
}

#[test]
fn what_a_credential_helper_prints_is_not_shown() {
    let (registry, mut sandbox) = (need!(Registry::start()), Sandbox::new());
    let (_proxy, list) = wants_secret(&registry);
    sandbox.write("../home/.docker/config.json", json!({"credsStore": "test"}).to_string());
    for code in [0, 1] {
        install_helper(&mut sandbox, &format!("echo '\"{SECRET}\"'; echo {SECRET} >&2; exit {code}"));
        sandbox.xpkg(&list).exits(3).reports("docker-credential-test").never_says("s3cret");
    }
}

#[test]
fn a_token_reply_that_does_not_parse_is_not_quoted() {
    let (registry, sandbox) = (need!(Registry::start()), Sandbox::new());
    let (proxy, list) = wants_secret(&registry);
    for body in [json!(SECRET), json!({"token": [SECRET]}), json!({"token": format!("{SECRET}\n")})] {
        proxy.set([always("GET", "/token", Answer::new(200, body))]);
        sandbox.xpkg(&list).exits(3).reports("its token service gave").never_says("s3cret");
    }
}

#[test]
fn a_login_that_a_token_service_quotes_is_masked() {
    let (registry, sandbox) = (need!(Registry::start()), Sandbox::new());
    let (proxy, list) = wants_secret(&registry);
    store_secret(&sandbox, &proxy);
    let words = format!("{SECRET} in {} has expired", BASE64_STANDARD.encode(format!("ci:{SECRET}")));
    proxy.set([always("GET", "/token", refusal_saying(401, "UNAUTHORIZED", &words))]);
    sandbox.xpkg(&list).exits(3).reports("*** in *** has expired").never_says("s3cret");
}

#[test]
fn a_token_that_a_registry_quotes_is_masked() {
    let (registry, sandbox) = (need!(Registry::start()), Sandbox::new());
    let proxy = guarded(&registry, Auth { has_long_tokens: true, ..Auth::default() });
    proxy.set([mode(|seen| {
        let words = format!("{} is odd", seen.header("authorization"));
        let answer = refusal_saying(409, "DENIED", &words).header("warning", format!("299 - \"{words}\""));
        if seen.is("GET", "/tags/") { Action::Reply(answer) } else { Action::Pass }
    })]);
    let run = sandbox.xpkg(&format!("-v versions {}/org/x", proxy.host)).exits(3);
    run.reports("says: Bearer *** is odd").reports("DENIED: Bearer *** is odd").never_says("token-");
}

/// A proxy that redirects each download to a signed address at one that hangs up.
fn redirects_to_broken_storage(registry: &Registry) -> [Proxy; 2] {
    let [proxy, storage] = [(); 2].map(|()| Proxy::plain(&registry.host));
    storage.set([mode(|_| Action::Interrupt(None))]);
    let signed = format!("http://ci:{SECRET}@{}/downloads/{SECRET}?signature={SECRET}", storage.host);
    proxy.set([always("GET", "/manifests/", Answer::new(307, "").header("location", signed))]);
    [proxy, storage]
}

#[test]
fn the_signed_address_of_a_redirect_is_not_shown() {
    let [proxy, storage] = redirects_to_broken_storage(&need!(Registry::start()));
    let run = Sandbox::new().xpkg(&format!("-v inspect {}/org/x:v1.0.0", proxy.host)).exits(3);
    run.reports(&format!("GET http://{}/...", storage.host)).never_says("s3cret");
}

#[test]
fn the_signed_address_of_a_redirect_is_in_no_source_of_the_librarys_error() {
    let [proxy, _storage] = redirects_to_broken_storage(&need!(Registry::start()));
    let client = xpkg::oci::Client::new(xpkg::oci::Settings::default());
    let image = client.image(&format!("{}/org/x:v1.0.0", proxy.host).parse().unwrap()).unwrap();
    let error = tokio::runtime::Runtime::new().unwrap().block_on(image.manifest()).unwrap_err();
    let sources: Vec<_> =
        std::iter::successors(Some(&error as &dyn std::error::Error), |error| (*error).source()).collect();
    assert!(sources.iter().any(|source| source.is::<reqwest::Error>()), "{sources:?}");
    assert!(sources.iter().all(|source| !format!("{source} {source:?}").contains("s3cret")), "{sources:?}");
}

#[test]
fn the_address_of_an_upload_is_not_shown() {
    let (graph, registry) = (Graph::new(&["p:v1.0.0"]), need!(Registry::start()));
    let proxy = Proxy::plain(&registry.host);
    let query = format!("_state={SECRET}");
    let opened = Answer::new(202, "").header("location", format!("/v2/org/p/blobs/uploads/{SECRET}?{query}"));
    let quotes_query = mode(|seen| match seen.target.split_once('?') {
        Some((_, query)) => Action::Reply(refusal_saying(400, "BLOB_UPLOAD_INVALID", query)),
        None => Action::Pass,
    });
    proxy.set([always("POST", "/uploads/", opened), quotes_query]);
    let run = graph.sandbox.xpkg(&format!("-v copy r.test/org/p:v1.0.0 {}/org/p:v1.0.0", proxy.host)).exits(3);
    run.reports("/blobs/uploads/...").reports("BLOB_UPLOAD_INVALID: ***").never_says("s3cret");
}

#[test]
fn the_login_in_a_proxy_variable_is_not_shown() {
    let (registry, mut sandbox) = (need!(Registry::start()), Sandbox::new());
    let proxy = Proxy::plain(&registry.host);
    proxy.set([mode(|_| Action::Reply(Answer::new(407, "")))]);
    sandbox.set("HTTP_PROXY", format!("http://ci:{SECRET}@{}", proxy.host));
    let run = sandbox.xpkg("-v versions registry.test/org/x --plain-http registry.test").exits(3);
    run.reports("407").never_says("s3cret");
}

#[test]
fn a_client_key_that_cannot_be_used_is_not_quoted() {
    let (registry, mut sandbox) = (need!(Registry::start()), Sandbox::new());
    let (certificate, key) = Authority::new().client_pems();
    let line_of_key = key.lines().nth(2).unwrap();
    let list = format!("-v versions {}/org/x", registry.host);
    sandbox.set("XPKG_CLIENT_CERT", "client.pem").write("client.pem", certificate);
    for damaged in [key.replace('\n', " "), key.replace('\n', "\\n"), key.replace("-----END", "END")] {
        sandbox.write("client.key", damaged);
        let run = sandbox.xpkg(&format!("{list} --client-key client.key")).exits(2);
        run.reports("cannot use the client certificate `client.pem`: it or its key").never_says(line_of_key);
    }
    let run = sandbox.set("XPKG_CLIENT_KEY", &key).xpkg(&list).exits(2);
    run.reports("a private key, given where its file's name belongs").never_says(line_of_key);
}

#[test]
fn a_login_in_an_argument_is_not_quoted() {
    for command in ["inspect {}/org/x:v1", "versions {}/org/x", "tree --mirror up.test={}", "logout {}"] {
        let command = command.replace("{}", &format!("ci:{SECRET}@r.test"));
        Sandbox::new().xpkg(&format!("--offline {command}")).exits(2).reports("xpkg login").never_says("s3cret");
    }
}
