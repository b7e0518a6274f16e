//! What the OCI distribution specification asks of a client, and how few requests that takes.

use std::time::Duration;

use crate::need;
use crate::support::parts::program;
use crate::support::proxy::modes::{self, refusal};
use crate::support::proxy::{Action, Answer, Gate, Proxy, Seen, first, mode, together};
use crate::support::registry::Registry;
use crate::transport::{SOURCE, large_package};
use crate::world::{ACME, Graph, serve, signed_platform};

#[test]
fn each_warning_is_shown_once_and_changes_nothing() {
    let graph = Graph::new(&["p:v1.0.0"]);
    let registry = need!(serve(&graph.sandbox, "upstream", "r.test"));
    let proxy = Proxy::plain(&registry.host);
    let warnings = [r#"299 - "Moving to \"new\", soon.", 299 - "Second""#, r#"110 cache "Response is stale""#];
    proxy.set([mode(move |_| {
        Action::Rewrite(Box::new(move |_, mut answer| {
            answer.headers.extend(warnings.map(|text| ("warning".into(), text.into())));
            answer
        }))
    })]);
    let run = graph.sandbox.xpkg(&format!("-q --json pull r.test/org/p:v1.0.0 --mirror r.test={}", proxy.host)).ok();
    assert_eq!(
        run.stderr,
        format!("warning: {0} says: Moving to \"new\", soon.\nwarning: {0} says: Second\n", proxy.host)
    );
    assert!(run.json()["digest"].is_string() && proxy.take_log().len() > 1);
}

#[test]
fn a_fallback_tag_that_is_no_index_lists_nothing_and_is_not_overwritten() {
    let (sandbox, registry, crane) = (signed_platform(), need!(Registry::start()), need!(program("crane")));
    let (source, proxy) = (format!("oci:upstream:{ACME}/platform:v1.0.0"), Proxy::plain(&registry.host));
    let repository = format!("{}/org/platform", proxy.host);
    let digest = sandbox.xpkg(&format!("inspect {source} --json")).json()["digest"].as_str().unwrap().replace(':', "-");
    let (other, image) = (large_package().0, format!("{repository}:v1.0.0"));
    other.xpkg(&format!("copy {SOURCE} {repository}:{digest}")).ok();
    let held = || sandbox.run(&crane, &format!("digest {repository}:{digest}")).ok().line();
    let before = held();

    let refused = |command: String| sandbox.xpkg(&command).exits(1).reports(&digest).reports("other than an index");
    refused(format!("copy {source} {image}"));
    // A registry that lists referrers by itself has no use for the tag.
    proxy.set([modes::referrers_api()]);
    sandbox.xpkg(&format!("copy {source} {image}")).ok();
    proxy.set([]);
    sandbox.xpkg(&format!("verify {image} --key cosign.pub")).ok().prints("legacy)");
    refused(format!("sign {image} --key cosign.key --format bundle"));
    assert_eq!(held(), before);
}

#[test]
fn a_manifest_must_be_the_kind_that_it_is_served_as() {
    let graph = Graph::new(&["p:v1.0.0"]);
    let registry = need!(serve(&graph.sandbox, "upstream", "r.test"));
    let proxy = Proxy::plain(&registry.host);
    let inspect = |content_type: &'static str| {
        let relabel = move || Action::Rewrite(Box::new(move |_, answer| answer.header("content-type", content_type)));
        proxy.set([first(usize::MAX, "GET", "/manifests/", relabel)]);
        graph.sandbox.xpkg(&format!("inspect r.test/org/p:v1.0.0 --mirror r.test={}", proxy.host))
    };
    inspect("application/vnd.oci.image.index.v1+json; charset=utf-8").exits(3).reports("is served as");
    inspect("application/vnd.oci.image.manifest.v1+json; charset=utf-8").ok();
    inspect("application/octet-stream").ok();
}

#[test]
fn an_upload_follows_the_registry_to_another_origin_without_its_credentials() {
    let (registry, (sandbox, layer)) = (need!(Registry::start()), large_package());
    let (proxy, storage) = (Proxy::with_tokens(&registry.host, Duration::ZERO), Proxy::plain(&registry.host));
    let (from, to) = (proxy.host.clone(), storage.host.clone());
    let offloads = first(usize::MAX, "POST", "/uploads/", move || {
        let (from, to) = (from.clone(), to.clone());
        Action::Rewrite(Box::new(move |_, answer| {
            let headers =
                answer.headers.iter().map(|(name, value)| (name.clone(), value.replace(&from, &to))).collect();
            Answer { headers, ..answer }
        }))
    });
    let to = storage.host.clone();
    let redirects = mode(move |seen| {
        let answer = Answer::new(307, "").header("location", format!("http://{to}{}", seen.target));
        if seen.is("PUT", "/uploads/") { Action::Serve(Box::new(|_| answer)) } else { Action::Pass }
    });
    for (name, quirk) in [("offloaded", offloads), ("redirected", redirects)] {
        proxy.set([quirk]);
        sandbox.xpkg(&format!("copy {SOURCE} {}/org/{name}:v1.0.0", proxy.host)).ok();
        let log = storage.take_log();
        assert!(log.iter().any(|seen| seen.is("PUT", &layer)), "{name}");
        assert!(log.iter().all(|seen| seen.header("authorization").is_empty() && seen.query("digest").len() == 1));
    }
}

#[test]
fn an_upload_that_failed_is_cancelled() {
    let (registry, (sandbox, layer)) = (need!(Registry::start()), large_package());
    let proxy = Proxy::with_tokens(&registry.host, Duration::ZERO);
    proxy.set([first(1, "PUT", &layer, || Action::Serve(Box::new(|_| refusal(503, "UNAVAILABLE"))))]);
    sandbox.xpkg(&format!("copy {SOURCE} {}/org/x:v1.0.0", proxy.host)).ok();
    let log = proxy.take_log();
    let cancelled: Vec<_> = log.iter().filter(|seen| seen.method == "DELETE").map(Seen::path).collect();
    assert_eq!(cancelled, [log.iter().find(|seen| seen.is("PUT", &layer)).unwrap().path()]);
}

#[test]
fn a_small_push_takes_at_most_seven_round_trips() {
    let (graph, registry) = (Graph::new(&["p:v1.0.0"]), need!(Registry::start()));
    graph.sandbox.xpkg("pull r.test/org/p:v1.0.0 -o p.xpkg").ok();
    let proxy = Proxy::with_tokens(&registry.host, Duration::ZERO);
    proxy.set([together(3, "HEAD", "/v2/"), together(2, "POST", "/uploads/"), together(2, "PUT", "/uploads/")]);
    graph.sandbox.xpkg(&format!("push {}/org/p:v1.0.0", proxy.host)).ok();

    // One round trip connects, and one brings the challenge, since nothing goes without a token after that.
    let mut log = proxy.take_log();
    log.retain(|seen| seen.path() == "/token" || !seen.header("authorization").is_empty());
    let methods: Vec<_> = log.iter().map(|seen| seen.method.as_str()).collect();
    let round_trips: [&[&str]; 5] = [&["GET"], &["HEAD"; 3], &["POST"; 2], &["PUT"; 2], &["PUT"]];
    assert_eq!(methods, round_trips.concat());
}

#[test]
fn a_signature_that_another_signer_overwrites_is_added_again() {
    let graph = Graph::new(&["p:v1.0.0"]);
    let (sandbox, registry) = (&graph.sandbox, need!(serve(&graph.sandbox, "upstream", "r.test")));
    let (slow, quick) = (Proxy::plain(&registry.host), Proxy::plain(&registry.host));
    for key in ["slow", "quick"] {
        sandbox.xpkg(&format!("keygen --output-key-prefix {key}")).ok();
    }
    for format in ["legacy", "bundle"] {
        let sign = |proxy: &Proxy, key| {
            sandbox.xpkg(&format!("sign {}/org/p:v1.0.0 --key {key}.key --format {format}", proxy.host)).ok()
        };
        // Both read the list. Then the quick one writes, the slow one writes, and the quick one hears back.
        let [has_read, quick_wrote, slow_wrote] = [(); 3].map(|()| Gate::default());
        let gates = (has_read.clone(), quick_wrote.clone(), slow_wrote.clone());
        slow.set([first(1, "PUT", "/manifests/sha256-", move || {
            let (has_read, quick_wrote, slow_wrote) = gates.clone();
            has_read.open();
            quick_wrote.wait();
            Action::Rewrite(Box::new(move |_, answer| {
                slow_wrote.open();
                answer
            }))
        })]);
        quick.set([first(1, "PUT", "/manifests/sha256-", move || {
            let (quick_wrote, slow_wrote) = (quick_wrote.clone(), slow_wrote.clone());
            Action::Rewrite(Box::new(move |_, answer| {
                quick_wrote.open();
                slow_wrote.wait();
                answer
            }))
        })]);
        std::thread::scope(|scope| {
            scope.spawn(|| sign(&slow, "slow"));
            has_read.wait();
            sign(&quick, "quick");
        });
        for key in ["slow", "quick"] {
            let verify = format!("verify r.test/org/p:v1.0.0 --key {key}.pub --mirror r.test={}", registry.host);
            sandbox.xpkg(&verify).ok().prints(format);
        }
    }
}

#[test]
fn signers_that_share_a_layout_keep_each_others_signatures() {
    let graph = Graph::new(&["p:v1.0.0"]);
    let (sandbox, keys) = (&graph.sandbox, ["a", "b", "c"]);
    for key in keys {
        sandbox.xpkg(&format!("keygen --output-key-prefix {key}")).ok();
    }
    std::thread::scope(|scope| {
        for key in keys {
            scope.spawn(move || sandbox.xpkg(&format!("sign oci:upstream --key {key}.key")).ok());
        }
    });
    for key in keys {
        sandbox.xpkg(&format!("verify oci:upstream --key {key}.pub")).ok().prints("legacy, bundle");
    }
}
