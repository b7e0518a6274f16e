//! Faults that pass and faults that persist, from a real registry behind the test proxy.

use std::time::Duration;

use serde_json::json;

use crate::need;
use crate::support::fixture::digest;
use crate::support::proxy::modes::{self, Paging, always, refusal};
use crate::support::proxy::{Action, Answer, Auth, Mode, Options, Proxy, Seen, first, mode};
use crate::support::registry::Registry;
use crate::support::{Run, Sandbox};
use crate::transport::{SOURCE, guarded, large_package};
use crate::world::{Graph, serve, signed_platform};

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
        .reports(&proxy.host)
        .reports("does not match");
    sandbox
        .xpkg(&format!("copy {0}/org/provider-x:v1.0.0 {1}/org/y:v1.0.0", proxy.host, registry.host))
        .exits(3)
        .reports("does not match");
    assert!(!sandbox.path("bad.xpkg").exists() && !registry.storage("repositories/org/y/_manifests").exists());
}

#[test]
fn a_registry_that_stays_silent_is_given_up_after_four_attempts() {
    let proxy = Proxy::plain(&need!(Registry::start()).host);
    proxy.set([first(usize::MAX, "GET", "/tags/", || Action::Stall)]);
    Sandbox::new()
        .xpkg(&format!("versions {}/org/provider-x --stall-timeout 500ms", proxy.host))
        .exits(3)
        .reports(&proxy.host)
        .reports("silent for 500ms (tried 4 times)");
}

#[test]
fn the_command_and_the_library_give_up_on_silence_after_twenty_seconds_by_default() {
    let help = Sandbox::new().xpkg("pull --help").ok().stdout;
    let (_, described) = help.split_once("--stall-timeout").unwrap();
    assert!(described.split_once("[default: ").unwrap().1.starts_with("20s]"), "{described}");
    assert_eq!(xpkg::oci::Transport::default().stall_timeout, Duration::from_secs(20));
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
fn a_mirror_survives_a_fifth_of_all_requests_failing() {
    let sandbox = signed_platform();
    let (source, target) = (need!(serve(&sandbox, "upstream", "registry.example.com")), need!(Registry::start()));
    let [from, to] = [&source, &target].map(|registry| Proxy::with_tokens(&registry.host, Duration::ZERO));
    let flaky = |seed| {
        let random = parking_lot::Mutex::new(fastrand::Rng::with_seed(seed));
        mode(move |_| match random.lock().usize(..15) {
            roll @ ..3 => Action::Reply(refusal([500, 502, 503][roll], "UNAVAILABLE")),
            _ => Action::Pass,
        })
    };
    from.set([flaky(1)]);
    to.set([flaky(2)]);
    sandbox.xpkg(&format!("mirror --mirror registry.example.com={} --to {}/m", from.host, to.host)).ok();
    sandbox.xpkg(&format!("mirror --check --mirror oci:upstream --to {}/m", target.host)).ok().never_says("warning");
}

/// Lists the versions of one package through a proxy with `fault`, and gives the requests that it saw.
fn list_through(fault: Mode) -> Option<(Run, Vec<Seen>)> {
    let graph = Graph::new(&["p:v1.0.0"]);
    let registry = serve(&graph.sandbox, "upstream", "r.test")?;
    let proxy = Proxy::plain(&registry.host);
    proxy.set([fault]);
    let run = graph.sandbox.xpkg(&format!("versions r.test/org/p --mirror r.test={}", proxy.host));
    Some((run, proxy.take_log()))
}

#[test]
fn a_retry_comes_no_sooner_than_the_registry_asks() {
    let busy = || Action::Reply(refusal(429, "TOOMANYREQUESTS").header("retry-after", 1));
    let (run, log) = need!(list_through(first(1, "GET", "/tags/", busy)));
    assert_eq!(run.ok().line(), "v1.0.0");
    assert!(log[1].at - log[0].at >= Duration::from_secs(1));
}

#[test]
fn a_wait_of_hours_is_not_sat_out() {
    let busy = refusal(429, "TOOMANYREQUESTS").header("retry-after", 21_600);
    let (run, log) = need!(list_through(always("GET", "/tags/", busy)));
    run.exits(3).reports("429").reports("a wait of 21600s");
    assert_eq!(log.len(), 1);
}

#[test]
fn a_server_error_that_persists_is_reported_in_the_registrys_words() {
    let (run, log) = need!(list_through(always("GET", "/tags/", refusal(500, "BROKEN\u{1b}[2J"))));
    run.exits(3).reports("127.0.0.1:").reports("500").reports("BROKEN").never_says("\u{1b}");
    assert_eq!(log.len(), 10);
}

#[test]
fn a_registry_that_limits_the_rate_gets_fewer_requests_at_once() {
    let mut graph = Graph::new(&[]);
    let mut top = "top:v1.0.0".to_owned();
    for index in 0..40 {
        graph.publish(&format!("p{index}:v1.0.0"), |package| package);
        top.push_str(&format!(" p{index}=v1.0.0"));
    }
    graph.publish(&top, |package| package);
    let registry = need!(serve(&graph.sandbox, "upstream", "r.test"));
    // The delay makes requests overlap, so that a client with no limit would have 40 waiting.
    let proxy = Proxy::start(&registry.host, Options { delay: Duration::from_millis(20), ..Options::default() });
    proxy.set([first(1, "GET", "/tags/", || Action::Reply(refusal(429, "TOOMANYREQUESTS")))]);
    graph.want(&["top=*"]).xpkg(&format!("lock --mirror r.test={}", proxy.host)).ok();

    // The limit falls to one. It then takes about N answers to raise it from N, so it grows as a square root.
    let log = proxy.take_log();
    assert!(log.len() > 40);
    for (earlier, seen) in log.iter().enumerate() {
        assert!(seen.others_waiting <= (2 * earlier).isqrt(), "{} beside request {earlier}", seen.others_waiting);
    }
}

#[test]
fn every_paging_style_gives_the_whole_list_or_an_error() {
    let mut graph = Graph::new(&["p:v1.0.0"]);
    for minor in 1..120 {
        graph.layout.alias(&format!("r.test/org/p:v1.{minor}.0"), "r.test/org/p:v1.0.0");
    }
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
    proxy.set([always("GET", "n=1000", refusal(413, "TOO_MANY_TAGS_REQUESTED")), modes::paged(Paging::Link, 100)]);
    assert_eq!(graph.sandbox.xpkg(&list).ok().stdout.lines().count(), 120);
    proxy.set([modes::paged(Paging::Hopeless, 7)]);
    graph.sandbox.xpkg(&list).exits(3).reports("next page is broken");
    proxy.set([always(
        "GET",
        "/tags/",
        Answer::new(200, json!({"tags": (0..=100_000).map(|patch| format!("v1.0.{patch}")).collect::<Vec<_>>()})),
    )]);
    graph.sandbox.xpkg(&list).exits(3).reports("limit of 100000 tags");
    proxy.set([always("GET", "/manifests/", Answer::new(200, " ".repeat(5 << 20)))]);
    graph
        .sandbox
        .xpkg(&format!("inspect r.test/org/p:v1.0.0 --mirror r.test={}", proxy.host))
        .exits(3)
        .reports("limit of 4 MiB");
}
