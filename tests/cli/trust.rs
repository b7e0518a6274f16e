//! Signatures, against real cosign and against tampering.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::Ordering;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::need;
use crate::sigstore::{self, ISSUER, SUBJECT, Sigstore};
use crate::support::fixture::digest;
use crate::support::parts::program;
use crate::support::proxy::Proxy;
use crate::support::proxy::modes::{always, refusal};
use crate::support::{Sandbox, repository};
use crate::world::{ACME, Graph, serve, signed_platform};

/// With these, cosign contacts only the registry.
const COSIGN_SIGN: &str = "--yes --use-signing-config=false --tlog-upload=false --allow-http-registry";
const COSIGN_VERIFY: &str = "--insecure-ignore-tlog=true --allow-http-registry";
const FORMATS: [(&str, bool); 2] = [("legacy", false), ("bundle", true)];

#[test]
fn cosign_and_xpkg_verify_each_others_formats_with_each_others_keys() {
    let (graph, cosign) = (Graph::new(&["p:legacy", "p:bundle", "q:legacy", "q:bundle"]), need!(program("cosign")));
    let (sandbox, registry) = (&graph.sandbox, need!(serve(&graph.sandbox, "upstream", "r.test")));
    sandbox.xpkg("keygen --output-key-prefix ours").ok();
    sandbox.run(&cosign, "generate-key-pair --output-key-prefix theirs").ok();
    let xpkg = |arguments: &str| crate::support::Run::of(sandbox.xpkg_command(arguments).env_remove("XPKG_MIRROR"));
    for (format, is_bundle) in FORMATS {
        let signed =
            xpkg(&format!("sign {}/org/p:{format} --key theirs.key --format {format}", registry.host)).ok().line();
        sandbox
            .run(&cosign, &format!("verify --key=theirs.pub {COSIGN_VERIFY} --new-bundle-format={is_bundle} {signed}"))
            .ok();
        assert_ne!(
            sandbox
                .run(
                    &cosign,
                    &format!("verify --key=ours.pub {COSIGN_VERIFY} --new-bundle-format={is_bundle} {signed}")
                )
                .code,
            0
        );

        let image = format!("{}/org/q:{format}", registry.host);
        sandbox.write("predicate.json", "{}");
        sandbox.run(&cosign, &format!("attest --key=ours.key {COSIGN_SIGN} --new-bundle-format={is_bundle} --predicate predicate.json --type https://example.test/checked {image}")).ok();
        xpkg(&format!("verify {image} --key ours.pub")).exits(1).reports("which is not a signature");
        xpkg(&format!("verify {image} --key ours.pub --attestation https://example.test/checked")).ok();
        xpkg(&format!("verify {image} --key ours.pub --attestation cyclonedx"))
            .exits(1)
            .reports("no attestation of type `https://cyclonedx.org/bom`");
        sandbox
            .run(&cosign, &format!("sign --key=ours.key {COSIGN_SIGN} --new-bundle-format={is_bundle} {image}"))
            .ok();
        let run = xpkg(&format!("verify {image} --key ours.pub --json")).ok();
        assert_eq!(
            (&run.json()[0]["formats"], run.stderr.contains("Crossplane looks for the legacy format")),
            (&json!([format]), is_bundle)
        );
        xpkg(&format!("sign {image} --key ours.key --format {format}")).ok().reports("already signed");
    }
}

#[test]
fn keys_are_private_never_overwritten_and_needed_before_anything_is_pushed() {
    let mut sandbox = Sandbox::new();
    sandbox.xpkg("keygen").ok();
    let key = sandbox.read("cosign.key");
    assert_eq!(fs::metadata(sandbox.path("cosign.key")).unwrap().permissions().mode() & 0o777, 0o600);
    sandbox.xpkg("keygen").exits(1).reports("never overwritten");
    assert_eq!(sandbox.read("cosign.key"), key);
    sandbox.xpkg(&format!("build -f {} -o p.xpkg", repository("testdata/packages/platform").display())).ok();
    let place = "oci:registry:r.test/org/p:v1.0.0";
    sandbox.xpkg(&format!("push {place} --key cosign.pub")).exits(2).reports("not a private key");
    sandbox.xpkg(&format!("push {place} '--key={key}'")).exits(2).never_says(key.lines().nth(2).unwrap());
    sandbox.xpkg(&format!("push {place} --keyless")).exits(2).reports("OIDC token");
    sandbox
        .set("COSIGN_PASSWORD", "wrong")
        .xpkg(&format!("push {place} --key cosign.key"))
        .exits(2)
        .reports("password does not open");
    assert!(!sandbox.path("registry").exists());
    sandbox
        .set("COSIGN_PASSWORD", "secret")
        .set("KEY", key.replace('\n', "\r\n"))
        .xpkg(&format!("push {place} --key env://KEY"))
        .ok();
    let index = sandbox.read("registry/index.json");
    sandbox.xpkg(&format!("sign {place}")).exits(2).reports("--keyless");
    sandbox.xpkg(&format!("sign {place} --key cosign.key")).ok();
    assert_eq!(sandbox.read("registry/index.json"), index);
}

/// A layout whose blobs can be changed, with the digests above them made to fit.
struct Tampering<'a>(&'a Sandbox);

impl Tampering<'_> {
    fn entry(&self, name: &str) -> Value {
        let index: Value = serde_json::from_str(&self.0.read("upstream/index.json")).unwrap();
        index["manifests"]
            .as_array()
            .unwrap()
            .iter()
            .find(|entry| entry["annotations"]["org.opencontainers.image.ref.name"] == name)
            .unwrap()
            .clone()
    }

    /// Changes the JSON that `descriptor` names, after following the pointers in `path` from blob to blob.
    fn rewrite(&self, descriptor: &mut Value, path: &[&str], change: &dyn Fn(&mut Value)) {
        let blob_path = |digest: &str| format!("upstream/blobs/{}", digest.replace(':', "/"));
        let mut blob: Value =
            serde_json::from_str(&self.0.read(&blob_path(descriptor["digest"].as_str().unwrap()))).unwrap();
        match path.split_first() {
            Some((pointer, rest)) => self.rewrite(blob.pointer_mut(pointer).unwrap(), rest, change),
            None => change(&mut blob),
        }
        let text = blob.to_string();
        self.0.write(&blob_path(&digest(text.as_bytes())), &text);
        (descriptor["digest"], descriptor["size"]) = (digest(text.as_bytes()).into(), text.len().into());
    }

    /// Changes what `from` names, and files the result under `to`.
    fn change(&self, from: &str, to: &str, path: &[&str], change: &dyn Fn(&mut Value)) {
        let (mut entry, mut index) =
            (self.entry(from), serde_json::from_str::<Value>(&self.0.read("upstream/index.json")).unwrap());
        self.rewrite(&mut entry, path, change);
        entry["annotations"]["org.opencontainers.image.ref.name"] = to.into();
        let entries = index["manifests"].as_array_mut().unwrap();
        entries.retain(|other| other["annotations"] != entry["annotations"]);
        entries.push(entry);
        self.0.write("upstream/index.json", index.to_string());
    }

    /// The name under which `p:<tag>` has its signature in one format.
    fn attached(&self, tag: &str, is_bundle: bool) -> String {
        format!(
            "r.test/org/p:{}{}",
            self.entry(&format!("r.test/org/p:{tag}"))["digest"].as_str().unwrap().replace(':', "-"),
            if is_bundle { "" } else { ".sig" }
        )
    }
}

#[test]
fn each_forgery_fails_with_its_own_reason() {
    for (format, is_bundle) in FORMATS {
        let graph = Graph::new(&["p:signed", "p:other"]);
        let (sandbox, layout) = (&graph.sandbox, Tampering(&graph.sandbox));
        [
            "keygen",
            "keygen --output-key-prefix wrong",
            &format!("sign oci:upstream:r.test/org/p:signed --key cosign.key --format {format}"),
        ]
        .iter()
        .for_each(|command| drop(sandbox.xpkg(command).ok()));
        let verify = |tag: &str, key: &str| sandbox.xpkg(&format!("verify r.test/org/p:{tag} --key {key}.pub"));
        verify("signed", "cosign").ok().prints("a cluster would not accept it");
        verify("signed", "wrong").exits(1).reports("not made with this key");
        verify("other", "cosign").exits(1).reports("it has no signature");
        sandbox
            .xpkg(&format!("verify r.test/org/p:signed --issuer {ISSUER} --subject-regexp ."))
            .exits(1)
            .reports("keyless signature is required");

        let (own, other) = (layout.attached("signed", is_bundle), layout.attached("other", is_bundle));
        let subject = layout.entry("r.test/org/p:other")["digest"].clone();
        layout.change(&own, &other, if is_bundle { &["/manifests/0"] } else { &[] }, &|manifest| {
            _ = manifest.pointer_mut("/subject/digest").map(|digest| *digest = subject.clone())
        });
        verify("other", "cosign").exits(1).reports("is for another image");
        layout.change(&own, &own, if is_bundle { &["/manifests/0", "/layers/0"] } else { &["/layers/0"] }, &|blob| {
            match blob.pointer_mut("/dsseEnvelope/payload") {
                Some(payload) => {
                    *payload = BASE64_STANDARD
                        .encode([BASE64_STANDARD.decode(payload.as_str().unwrap()).unwrap(), b" ".into()].concat())
                        .into()
                }
                None => blob["optional"] = json!({"approved": true}),
            }
        });
        verify("signed", "cosign").exits(1).reports("has been changed");
    }
}

#[test]
fn keyless_and_logged_signatures_verify_offline_and_with_cosign() {
    let (services, cosign) = (Sigstore::start(), need!(program("cosign")));
    for (format, is_bundle) in FORMATS {
        let mut graph = Graph::new(&["p:keyless", "p:late", "p:key"]);
        let url = format!("http://{}", services.server.host);
        graph
            .sandbox
            .set("XPKG_FULCIO_URL", &url)
            .set("XPKG_REKOR_URL", &url)
            .write("root.json", services.trusted_root());
        match is_bundle {
            true => graph.sandbox.set("SIGSTORE_ID_TOKEN", sigstore::token()),
            false => graph
                .sandbox
                .set("ACTIONS_ID_TOKEN_REQUEST_URL", format!("{url}/github?v=1"))
                .set("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "job-secret"),
        };
        let (sandbox, layout) = (&graph.sandbox, Tampering(&graph.sandbox));
        let sign = |tag: &str, how: &str| {
            drop(sandbox.xpkg(&format!("sign oci:upstream:r.test/org/p:{tag} {how} --format {format}")).ok())
        };
        let verify = |tag: &str, who: &str| {
            sandbox.xpkg(&format!("verify r.test/org/p:{tag} --offline --trusted-root root.json {who}"))
        };
        let identity = format!("--issuer {ISSUER} --subject {SUBJECT}");
        sandbox.xpkg("keygen").ok();
        services.server.take_log();
        sign("key", "--key cosign.key");
        assert!(services.server.take_log().is_empty());
        sign("key", "--key cosign.key --tlog");
        for (tag, age) in [("late", 3600), ("keyless", 5)] {
            services.keys.certificate_age.store(age, Ordering::Relaxed);
            sign(tag, "--keyless");
        }
        for (tag, who) in [
            ("key", "--key cosign.pub"),
            ("keyless", &identity),
            ("keyless", "--issuer-regexp issuer --subject-regexp '^https://ci.test/team/'"),
        ] {
            assert_eq!(
                verify(tag, &format!("{who} --json")).ok().json()[0]["clusterAccepts"],
                !is_bundle,
                "{format} {who}"
            );
        }
        verify("keyless", &format!("--issuer {ISSUER} --subject {SUBJECT}x"))
            .exits(1)
            .reports("not the required subject");
        verify("keyless", &format!("--issuer {ISSUER}x --subject {SUBJECT}"))
            .exits(1)
            .reports("not the required issuer");
        verify("late", &identity).exits(1).reports("outside the time");
        sandbox.xpkg(&format!("verify r.test/org/p:keyless {identity}")).exits(1);

        let registry = need!(serve(sandbox, "upstream", "r.test"));
        let by_cosign = |subject: &str| {
            let signer =
                format!("--trusted-root root.json --certificate-oidc-issuer {ISSUER} --certificate-identity {subject}");
            sandbox.run(
                &cosign,
                &format!(
                    "verify {signer} {COSIGN_VERIFY} --new-bundle-format={is_bundle} {}/org/p:keyless",
                    registry.host
                ),
            )
        };
        by_cosign(SUBJECT).ok();
        assert_ne!(by_cosign("someone-else").code, 0);

        let name = layout.attached("keyless", is_bundle);
        layout.change(&name, &name, if is_bundle { &["/manifests/0", "/layers/0"] } else { &[] }, &|blob| match blob
            .pointer_mut("/layers/0/annotations/dev.sigstore.cosign~1bundle")
        {
            Some(receipt) => *receipt = receipt.as_str().unwrap().replace("\"logIndex\":0", "\"logIndex\":1").into(),
            None => blob["verificationMaterial"]["tlogEntries"][0]["logIndex"] = "1".into(),
        });
        verify("keyless", &identity).exits(1).reports("log entry does not hold");
    }
}

#[test]
fn a_policy_covers_the_whole_graph_before_anything_is_written() {
    let mut sandbox = signed_platform();
    sandbox.set("XPKG_MIRROR", "oci:upstream").xpkg("keygen --output-key-prefix other").ok();
    let (project, lock) = (sandbox.read("xpkg.yaml"), sandbox.read("xpkg.lock"));
    let trust = |rules: &str| sandbox.write("xpkg.yaml", format!("{project}trust: [{rules}]\n"));
    sandbox.xpkg("verify").exits(2).reports("nothing says whose signature");
    // The longer prefix wins, and a prefix ends at a slash.
    for (rules, reason, failures) in [
        (
            format!("{{prefix: {ACME}, key: cosign.pub}}, {{prefix: {ACME}/provider-family-acme, key: other.pub}}"),
            "not made with this key",
            1,
        ),
        (
            format!("{{prefix: {ACME}/provider, key: cosign.pub}}, {{prefix: {ACME}/platform, unsigned: true}}"),
            "no trust rule covers it",
            4,
        ),
        (format!("{{prefix: {ACME}, key: cosign.pub, attestations: [spdx]}}"), "no attestation", 5),
    ] {
        trust(&rules);
        for command in ["verify", "lock --upgrade", "mirror --to oci:copy"] {
            assert_eq!(sandbox.xpkg(command).exits(1).stderr.matches(reason).count(), failures, "{command}");
        }
        sandbox.xpkg("lock --check").ok();
        assert!(sandbox.read("xpkg.lock") == lock && !sandbox.path("copy").exists());
    }
    trust(&format!("{{prefix: {ACME}, key: other.pub}}, {{prefix: {ACME}, key: cosign.pub}}"));
    assert_eq!(sandbox.xpkg("verify --offline").ok().stdout.matches("valid (key cosign.pub").count(), 5);

    let registry = need!(serve(&sandbox, "upstream", "registry.example.com"));
    let proxy = Proxy::plain(&registry.host);
    for part in [".sig", "/referrers/"] {
        proxy.set([always("GET", part, refusal(403, "DENIED"))]);
        sandbox
            .xpkg(&format!("verify --mirror registry.example.com={}", proxy.host))
            .exits(3)
            .never_says("no signature");
    }
}

#[test]
fn syft_reads_the_sbom() {
    let sandbox = signed_platform();
    let sbom = sandbox.xpkg("sbom --mirror oci:upstream").ok();
    let (document, lock) = (sbom.json(), sandbox.xpkg("lock --check --json").json());
    assert_eq!(document["components"][1]["hashes"][0]["content"], lock["packages"][1]["digest"].as_str().unwrap()[7..]);
    sandbox.write("sbom.json", sbom.stdout);
    let read = crate::support::Run::of(
        sandbox
            .command(need!(program("syft")), "convert sbom.json -o syft-json")
            .env("SYFT_CHECK_FOR_APP_UPDATE", "false"),
    )
    .ok()
    .json();
    let artifacts = read["artifacts"].as_array().unwrap();
    assert_eq!((artifacts.len(), read["artifactRelationships"].as_array().unwrap().len()), (5, 5));
    assert!(artifacts.iter().all(|artifact| artifact["purl"].as_str().unwrap().starts_with("pkg:oci/")
        && artifact["licenses"][0]["value"] == "Apache-2.0"));
}
