//! Provider families.

use serde_json::json;

use crate::build::stream;
use crate::examples::secret;
use crate::images::stand_in_for_docker;
use crate::need;
use crate::support::proxy::Proxy;
use crate::support::registry::Registry;
use crate::support::{Sandbox, parts};

const FLAGS: &str = "batch --provider-name provider-aws --family-base-image build/base -p bin";

fn family(services: &[&str]) -> Sandbox {
    let mut sandbox = Sandbox::new();
    stand_in_for_docker(&mut sandbox);
    for (service, platform) in services.iter().flat_map(|service| [(service, "linux_amd64"), (service, "linux_arm64")])
    {
        sandbox.write(&format!("bin/{platform}/{service}"), platform);
    }
    sandbox
}

#[test]
fn the_real_aws_template_gives_a_family_that_resolves() {
    let (sandbox, registry) = (family(&["config", "s3", "eks"]), need!(Registry::start()));
    let (archive, proxy) = (need!(parts::corpus()).join("provider-aws.tar.xz"), Proxy::plain(&registry.host));
    sandbox.run("tar", &format!("xf {} --strip-components 1 --wildcards '*.tmpl' '*/crds/aws.*' '*/crds/s3*' '*/crds/eks.*' '*/examples/s3'", archive.display())).ok();
    let variables = format!(
        "'ProviderName=aws;ProviderAuthGroup=aws;XpkgRegOrg={}/org' --template-var 'DepConstraint=>= 0.0.0'",
        proxy.host
    );
    let batch = format!(
        "{FLAGS} --smaller-providers config,s3,eks --family-package-url-format {}/org/%s:v1.0.0 --crd-group-override config=aws --package-repo-override config=provider-family-aws --template-var {variables}",
        proxy.host
    );
    sandbox.xpkg(&format!("{batch} --build-only -o out --store-packages s3")).ok();
    assert!(proxy.take_log().is_empty());
    let stored = sandbox.xpkg("inspect out/linux_arm64/provider-aws-s3-v1.0.0.xpkg --json").ok().json();
    assert_eq!((stored["apis"].as_array().unwrap().len(), &stored["platforms"]), (50, &json!(["linux/arm64"])));

    sandbox.xpkg(&batch).ok().prints("/org/provider-family-aws:v1.0.0@sha256:");
    let mut uploads: Vec<_> = proxy.take_log().iter().flat_map(|seen| seen.query("digest")).collect();
    uploads.sort();
    // Two bases and two programs in all; a stream and two configs each; and the examples of s3.
    assert_eq!((uploads.len(), uploads.array_windows().any(|[left, right]| left == right)), (2 + 2 + 3 * 3 + 1, false));
    let (crane, s3) = (need!(parts::program("crane")), format!("{}/org/provider-aws-s3", proxy.host));
    sandbox.run(&crane, &format!("validate --remote {s3}:v1.0.0")).ok();
    sandbox.run(&crane, &format!("export --platform linux/arm64 {s3}:v1.0.0 files.tar")).ok();
    assert_eq!(sandbox.run("tar", "xOf files.tar usr/local/bin/provider").ok().stdout, "linux_arm64");
    sandbox.write("xpkg.yaml", format!("packages: [{{package: '{s3}', version: v1}}]"));
    sandbox.xpkg("tree").ok().prints("provider-family-aws v1.0.0 (>= 0.0.0)");
}

#[test]
fn the_template_has_upstreams_helpers_and_one_bad_service_stops_the_push() {
    let sandbox = family(&["a", "b"]);
    let head =
        "apiVersion: meta.pkg.crossplane.io/v1\nkind: Provider\nmetadata:\n  name: {{ .Name }}\n  annotations:\n";
    let body = "    tier: {{ .Tier }}\n    {{- if .Tags }}\n    tags: \"{{ range $i, $t := .Tags }}{{ if $i }},{{ end }}{{ $t }}{{ end }}\"\n    meta: |\n{{ dict \"tags\" .Tags \"n\" 1 | toYAML | indent 6 }}\n    {{- end }}\n";
    sandbox.write("package/crossplane.yaml.tmpl", format!("{head}{body}"));
    sandbox.write("package/crds/keep", "");
    sandbox.write("services.yaml", "a: {Tier: own, Tags: [x, z]}\n");
    let batch = format!(
        "{FLAGS} --family-package-url-format oci:out:r.test/org/%s:v1.0.0 --service-metadata services.yaml --template-var Tier=global --provider-name-suffix-for-push next"
    );
    sandbox.xpkg(&format!("{batch} --smaller-providers a,absent")).exits(2).reports("bin/linux_amd64/absent");
    assert!(!sandbox.path("out").exists());
    sandbox.xpkg(&format!("{batch} --smaller-providers a,b")).ok().reports("has no types");
    let annotations = |service: &str| {
        stream(&sandbox, &format!("oci:out:r.test/org/provider-aws-next-{service}:v1.0.0"))
            .split_once("annotations:\n")
            .unwrap()
            .1
            .to_owned()
    };
    assert_eq!(
        annotations("a"),
        "    tier: global\n    tags: \"x,z\"\n    meta: |\n      \"n\": 1\n      tags:\n        - x\n        - z\n"
    );
    assert_eq!(annotations("b"), "    tier: global\n");
}

/// Builds what [`family_with_note`] wrote.
pub const BUILD_ONE: &str = "batch --provider-name p --family-base-image build/base -p bin --smaller-providers a \
    --family-package-url-format r.test/org/%s:v1.0.0 --service-metadata services.yaml --build-only";

/// A family of the one service `a`, in which `note` is the template of an annotation.
pub fn family_with_note(note: &str) -> Sandbox {
    let sandbox = family(&["a"]);
    let head = "apiVersion: meta.pkg.crossplane.io/v1\nkind: Provider\nmetadata:\n  name: {{ .Name }}\n";
    sandbox.write("package/crossplane.yaml.tmpl", format!("{head}  annotations:\n    note: |\n      {note}\n"));
    sandbox.write("package/crds/keep", "");
    sandbox.write("services.yaml", "a: {Tags: [x, z], Owners: {e: 5, d: 4, c: 3, b: 2, a: 1.5}}\n");
    sandbox
}

#[test]
fn a_range_over_a_map_is_in_the_order_of_its_keys() {
    let sandbox = family_with_note("{{ range $key, $value := .Owners }}{{ $key }}={{ $value }};{{ end }}");
    sandbox.xpkg(&format!("{BUILD_ONE} --store-packages a")).ok();
    assert!(stream(&sandbox, "linux_amd64/p-a-v1.0.0.xpkg").ends_with(" a=1.5;b=2;c=3;d=4;e=5;\n"));
}

#[test]
fn a_template_gives_the_digest_that_the_first_release_gave() {
    let note = r#"{{ printf "%s-%d" .Service (len .Tags) }} {{ .Absent }}{{ range .Tags }} {{ . }}{{ end }}
{{ dict "tags" .Tags "owners" .Owners | toYAML | indent 6 }}"#;
    family_with_note(note)
        .xpkg(BUILD_ONE)
        .ok()
        .prints("@sha256:5913b8c2c22928bfb9dd1f7db4cee3ba562973364f4971ca608b0effb8f2c420");
}

#[test]
fn a_services_private_files_are_no_examples_and_its_secrets_are_named() {
    let sandbox = family_with_note("a");
    sandbox.write(".gitignore", "/examples/a/ignored.yaml\n");
    for name in ["kept", "ignored", ".hidden"] {
        sandbox.write(&format!("examples/a/{name}.yaml"), secret(name));
    }
    sandbox.xpkg(BUILD_ONE).ok().reports("the Secret `kept`").never_says("ignored").never_says("hidden");
}
