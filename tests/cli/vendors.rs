//! Each vendor's stand-in: xpkg gets through, or says what stopped it and what to do.

use std::time::Duration;

use serde_json::json;

use crate::need;
use crate::support::proxy::modes::{self, refusal};
use crate::support::proxy::{Action, Auth, Proxy, first, vendors};
use crate::support::registry::Registry;
use crate::transport::{SOURCE, guarded, large_package};
use crate::world::{ACME, Graph, locked, serve, signed_platform};

#[test]
fn a_signed_platform_goes_into_and_out_of_each_vendors_stand_in() {
    let (sandbox, registry) = (signed_platform(), need!(Registry::start()));
    let storage = Proxy::plain(&registry.host);
    storage.set([modes::signed_storage()]);
    sandbox.xpkg("mirror --mirror oci:upstream --to oci:direct.tar").ok();
    let lock = sandbox.read("xpkg.lock");
    for vendors::Vendor { name, prefix, auth, quirks } in vendors::all(&storage.host) {
        let (username, password) = vendors::LOGIN.split_once(':').unwrap();
        let login = auth
            .refresh_token
            .map_or(json!({"username": username, "password": password}), |token| json!({"identitytoken": token}));
        let proxy = guarded(&registry, auth);
        proxy.set(quirks);
        sandbox.write("../home/.docker/config.json", json!({"auths": {&proxy.host: login}}).to_string());
        let (rule, cache) = (format!("{ACME}={}/{prefix}", proxy.host), format!("--cache-dir {name}-cache"));
        let fill = format!("mirror --mirror oci:upstream --to {rule}");
        let warnings = sandbox.xpkg(&fill).ok().stderr.matches("only xpkg looks").count();
        assert_eq!(warnings, usize::from(name == "gitlab"), "{name}");
        std::fs::remove_file(sandbox.path("xpkg.lock")).unwrap();
        sandbox.xpkg(&format!("lock --mirror {rule} {cache}")).ok();
        assert_eq!(sandbox.read("xpkg.lock"), lock, "{name}");
        sandbox.xpkg(&format!("mirror --mirror {rule} --to oci:{name}.tar {cache}")).ok();
        sandbox.run("cmp", &format!("direct.tar {name}.tar")).ok();
        sandbox.xpkg(&fill).ok().reports("5 already in sync");
        sandbox.xpkg(&format!("{fill} --check")).ok();
    }
    assert!(storage.take_log().iter().any(|seen| seen.is("GET", "/blobs/")));
}

#[test]
fn a_rule_that_stops_a_push_is_named_with_the_way_out() {
    let (registry, (sandbox, layer)) = (need!(Registry::start()), large_package());
    let proxy = Proxy::with_tokens(&registry.host, Duration::ZERO);
    for (index, vendors::Obstacle { vendor, mode, cause, hint }) in vendors::obstacles().into_iter().enumerate() {
        proxy.set([mode]).take_log();
        let copy = format!("copy {SOURCE} {}/a/b/c/d/{vendor}{index}:v1.0.0", proxy.host);
        sandbox.xpkg(&copy).exits(3).reports(&proxy.host).reports(cause).reports(hint).never_says("tried");
        assert!(proxy.take_log().iter().filter(|seen| seen.is("PUT", &layer)).count() <= 1, "{vendor}: {cause}");
    }
    proxy.set([vendors::needs_repository_in_project()]);
    sandbox
        .xpkg(&format!("copy {SOURCE} {}/project/x:v1.0.0", proxy.host))
        .exits(3)
        .reports("NAME_INVALID")
        .reports("form or depth");
}

#[test]
fn a_rule_that_stops_a_pull_is_named_at_once() {
    let graph = Graph::new(&["p:v1.0.0"]);
    let registry = need!(serve(&graph.sandbox, "upstream", "r.test"));
    let proxy = Proxy::plain(&registry.host);
    let inspect = format!("inspect r.test/org/p:v1.0.0 --mirror r.test={}", proxy.host);
    for limit in vendors::out_of_pulls() {
        proxy.set([limit]).take_log();
        graph.sandbox.xpkg(&inspect).exits(3).reports("429").reports("allowance of pulls").reports("xpkg login");
        assert_eq!(proxy.take_log().iter().filter(|seen| seen.is("GET", "/manifests/")).count(), 1);
    }
    proxy.set([vendors::holds_back_unsigned()]);
    graph.sandbox.xpkg(&inspect).exits(3).reports("not signed by cosign").reports("sign the image");
}

#[test]
fn a_dry_run_lists_the_repositories_that_must_be_created_first() {
    let (graph, registry) = (Graph::new(&["top:v1.0.0 base=v1", "base:v1.0.0"]), need!(Registry::start()));
    let (sandbox, proxy) = (graph.want(&["top=v1"]), Proxy::plain(&registry.host));
    sandbox.xpkg("lock").ok();
    let mirror = format!("mirror --to {}/m", proxy.host);
    proxy.set([modes::only_repositories(Vec::new())]);
    sandbox.xpkg(&mirror).exits(3).reports("create it first").reports("--dry-run");
    let listed = sandbox.xpkg(&format!("{mirror} --dry-run")).ok().stdout;
    let names: Vec<_> =
        listed.lines().map(|line| line.split_once('/').unwrap().1.split(':').next().unwrap().to_owned()).collect();
    assert_eq!(names, ["m/r.test/org/base", "m/r.test/org/top"]);
    proxy.set([modes::only_repositories(names)]);
    sandbox.xpkg(&mirror).ok();
}

#[test]
fn an_immutable_tag_is_named_and_does_not_fail_a_write_whose_answer_was_lost() {
    let (graph, registry) = (Graph::new(&["p:v1.0.0", "p:v2.0.0"]), need!(Registry::start()));
    let proxy = Proxy::with_tokens(&registry.host, Duration::ZERO);
    for (vendor, answer) in vendors::overwrite_refusals() {
        let loses_answer =
            first(1, "PUT", "/manifests/", || Action::Rewrite(Box::new(|_, _| refusal(502, "UNAVAILABLE"))));
        proxy.set([modes::immutable_tags(answer), loses_answer]);
        let copy = |version| {
            graph.sandbox.xpkg(&format!("copy oci:upstream:r.test/org/p:{version} {}/{vendor}/p:latest", proxy.host))
        };
        copy("v1.0.0").ok();
        copy("v2.0.0").exits(3).reports("p:latest").reports("the tag is immutable").reports("Use another tag");
    }
}

#[test]
fn immutable_tags_take_one_signature_and_say_why_not_a_second() {
    let (sandbox, registry) = (signed_platform(), need!(Registry::start()));
    let proxy = Proxy::plain(&registry.host);
    proxy.set([modes::immutable_tags(vendors::overwrite_refusals().remove(0).1)]);
    let mirror = format!("mirror --mirror oci:upstream --to {ACME}={}/m", proxy.host);
    sandbox.xpkg(&mirror).ok();
    sandbox.xpkg("keygen --output-key-prefix later").ok();
    sandbox.xpkg(&format!("sign oci:upstream:{ACME}/platform:v1.0.0 --key later.key")).ok();
    let sign = |format| format!("sign {}/m/platform:v1.0.0 --key later.key --format {format}", proxy.host);
    for command in [&mirror, &sign("legacy"), &sign("bundle")] {
        sandbox.xpkg(command).exits(3).reports("platform:sha256-").reports("`sha256-*` tags");
    }
    proxy.set([]);
    sandbox.xpkg(&mirror).ok();
    sandbox.xpkg(&format!("verify {}/m/platform:v1.0.0 --key later.pub", proxy.host)).ok().prints("legacy, bundle");
}

#[test]
fn a_stale_token_is_replaced_though_the_registry_then_asks_for_basic() {
    let (registry, (sandbox, _)) = (need!(Registry::start()), large_package());
    let auth = Auth { refuses_tokens_as_basic: true, ..Auth::default() };
    let (proxy, issuer) = (guarded(&registry, auth.clone()), auth.clone());
    proxy.set([first(1, "POST", "/uploads/", move || {
        issuer.revoke();
        Action::Pass
    })]);
    sandbox.xpkg(&format!("copy {SOURCE} {}/org/x:v1.0.0", proxy.host)).ok();
    assert!(auth.issued.lock().len() > 1);
}

#[test]
fn a_limit_by_the_minute_gets_more_attempts_than_a_fault() {
    let graph = Graph::new(&["p:v1.0.0"]);
    let registry = need!(serve(&graph.sandbox, "upstream", "r.test"));
    let proxy = Proxy::plain(&registry.host);
    proxy.set([first(11, "GET", "/tags/", || Action::Reply(refusal(429, "TOOMANYREQUESTS")))]);
    assert_eq!(
        graph.sandbox.xpkg(&format!("versions r.test/org/p --mirror r.test={}", proxy.host)).ok().line(),
        "v1.0.0"
    );
    assert_eq!(proxy.take_log().iter().filter(|seen| seen.is("GET", "/tags/")).count(), 12);
}

#[test]
fn bundles_are_found_where_the_fallback_tag_answers_with_its_subject() {
    let (sandbox, registry) = (signed_platform(), need!(Registry::start()));
    let proxy = Proxy::plain(&registry.host);
    proxy.set([modes::digest_tags_alias_their_subject()]);
    let image = format!("{}/org/platform:v1.0.0", proxy.host);
    sandbox.xpkg(&format!("copy oci:upstream:{ACME}/platform:v1.0.0 {image}")).ok().reports("only xpkg looks");
    sandbox.xpkg("keygen --output-key-prefix later").ok();
    let sign = format!("sign {image} --key later.key --format bundle");
    sandbox.xpkg(&sign).ok().reports("only xpkg looks").reports("only legacy signatures");
    sandbox.xpkg(&sign).ok().reports("already signed");
    sandbox.xpkg(&format!("pull {image} -o oci:back")).ok();
    for place in [&image, "oci:back"] {
        sandbox.xpkg(&format!("verify {place} --key cosign.pub")).ok().prints("legacy, bundle");
        sandbox.xpkg(&format!("verify {place} --key later.pub")).ok().prints("bundle)");
    }
}

#[test]
fn a_tag_list_that_may_be_cut_short_is_never_used() {
    let (graph, registry) = (Graph::new(&["p:v1.0.0"]), need!(Registry::start()));
    let (sandbox, proxy) = (graph.want(&["p=*"]), Proxy::plain(&registry.host));
    sandbox.xpkg("keygen").ok();
    sandbox.xpkg("sign oci:upstream:r.test/org/p:v1.0.0 --key cosign.key").ok();
    sandbox.xpkg(&format!("mirror --from oci:upstream --to r.test={}", registry.host)).ok();
    let mirror = format!("--mirror r.test={}", proxy.host);
    for (index, cut) in [modes::cuts_tag_lists(10_000, true), modes::cuts_image_lists()].into_iter().enumerate() {
        proxy.set([cut]);
        for command in ["lock", "versions r.test/org/p"] {
            sandbox.xpkg(&format!("{command} {mirror}")).exits(3).reports("exactly 10000").reports("by digest");
        }
        // The list hides the signatures too, so a copy asks for them by name.
        sandbox.xpkg(&format!("pull r.test/org/p:v1.0.0 -o oci:copy{index} {mirror}")).ok();
        sandbox.xpkg(&format!("verify oci:copy{index} --key cosign.pub")).ok().prints("legacy, bundle");
    }
    proxy.set([modes::cuts_tag_lists(9_990, true)]);
    assert_eq!(locked(sandbox, &mirror), "p:v1.0.0");
    // Elsewhere it is a number like any other.
    proxy.set([modes::cuts_tag_lists(10_000, false)]);
    assert_eq!(sandbox.xpkg(&format!("versions r.test/org/p {mirror}")).ok().stdout.lines().count(), 10_000);
}

#[test]
fn an_upload_that_is_always_cut_off_points_at_a_time_limit() {
    let (registry, (sandbox, _)) = (need!(Registry::start()), large_package());
    let proxy = Proxy::plain(&registry.host);
    proxy.set([modes::limits_upload_time(1 << 20)]);
    let copy = format!("copy {SOURCE} {}/org/x:v1.0.0", proxy.host);
    sandbox.xpkg(&copy).exits(3).reports(&proxy.host).reports("into the upload").reports("ten minutes");
    assert!(!proxy.take_log().iter().any(|seen| seen.is("PUT", "/manifests/v1.0.0")));
    proxy.set([modes::limits_upload_time(20 << 20)]);
    sandbox.xpkg(&copy).ok();
}
