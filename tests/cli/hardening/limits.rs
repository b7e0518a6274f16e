//! Each limit from both sides, and input that is small but stands for much work.
//!
//! Every run has a cap on memory and on CPU time. The caps are several times what a debug build
//! needs, and a small part of what work that grew quadratically would.

use serde_json::{Value, json};

use super::{crd, object};
use crate::batch::{BUILD_ONE, family_with_note};
use crate::support::fixture::{Layer, Layout, Package, gzip, tar};
use crate::support::proxy::modes::always;
use crate::support::proxy::{Answer, Proxy};
use crate::support::{Run, Sandbox};
use crate::world::Graph;

const MIB: usize = 1 << 20;
const NAME: &str = "r.test/org/p:v1.0.0";
const INSPECT: &str = "inspect oci:upstream";

fn capped(sandbox: &Sandbox, mebibytes: usize, arguments: &str) -> Run {
    let script = format!("ulimit -d {} && ulimit -t 120 && exec \"$XPKG\" {arguments}", mebibytes * 1024);
    // Each thread's stack counts, so their number must not depend on the machine.
    Run::of(sandbox.command("sh", "-c").arg(script).envs([("RAYON_NUM_THREADS", "2"), ("TOKIO_WORKER_THREADS", "2")]))
}

fn holding(documents: &str) -> Sandbox {
    let mut graph = Graph::new(&[]);
    graph.publish(NAME, |package| package.holding(documents));
    graph.sandbox
}

fn with_layers(layers: impl FnOnce(&Layout) -> Vec<Layer>) -> Sandbox {
    let Graph { sandbox, mut layout } = Graph::new(&[]);
    layout.name(NAME, &layout.image("amd64", &layers(&layout)));
    layout.save();
    sandbox
}

fn header(name: &str, kind: tar::EntryType, size: usize) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.set_path(name).unwrap();
    header.set_entry_type(kind);
    header.set_size(size as u64);
    header.set_cksum();
    header.as_bytes().into()
}

/// A layer of `start`, then `filler` a number of times. Both formats allow frames to be joined.
fn repeating(layout: &Layout, is_zstd: bool, start: &[u8], filler: &[u8], times: usize) -> Layer {
    let pack = |bytes: &[u8]| if is_zstd { zstd::encode_all(bytes, 1).unwrap() } else { gzip(bytes, 6) };
    layout.layer_as(b"", if is_zstd { "+zstd" } else { "+gzip" }, &[pack(start), pack(filler).repeat(times)].concat())
}

#[test]
fn a_stream_may_have_200_mib() {
    let of_size = |size: usize| {
        let mut start = format!("{}---\n", Package::at(NAME).stream()).into_bytes();
        start.resize(size - 199 * MIB, b' ');
        let start = [header("package.yaml", tar::EntryType::Regular, size), start].concat();
        with_layers(|layout| {
            vec![repeating(layout, true, &start, format!("#{}\n", "a".repeat(MIB - 2)).as_bytes(), 199)]
        })
    };
    capped(&of_size(200 * MIB), 600, INSPECT).ok().prints("Configuration");
    capped(&of_size(200 * MIB + 1), 200, INSPECT).exits(2).reports("larger than the limit of 200 MiB");
}

#[test]
fn a_layer_may_not_unpack_without_end() {
    let (size, filler) = (100 << 30, vec![b'a'; 8 * MIB]);
    let bomb =
        |is_zstd, kind| with_layers(|layout| vec![repeating(layout, is_zstd, &header("a", kind, size), &filler, 1000)]);
    capped(&bomb(true, tar::EntryType::Regular), 200, INSPECT).exits(2).reports("100 times its size and 512 MiB");
    for (is_zstd, kind) in [(false, tar::EntryType::GNULongName), (true, tar::EntryType::XHeader)] {
        capped(&bomb(is_zstd, kind), 200, INSPECT).exits(2).reports("name and attributes are larger than the limit");
    }
    let start = header("a", tar::EntryType::Regular, 400 * MIB);
    let many = with_layers(|layout| vec![repeating(layout, true, &start, &filler, 50); 1000]);
    capped(&many, 200, INSPECT).exits(2).reports("100 times its size and 512 MiB");
}

#[test]
fn a_layer_larger_than_memory_is_copied() {
    let sandbox = with_layers(|layout| vec![layout.layer_as(b"", "", &vec![0; 256 * MIB])]);
    capped(&sandbox, 200, &format!("copy oci:upstream oci:copy.tar:{NAME}")).ok();
    assert!(sandbox.path("copy.tar").metadata().unwrap().len() > 256 << 20);
}

#[test]
fn a_manifest_and_a_config_may_have_4_mib() {
    let padded = |value: Value, size: usize| {
        let mut bytes = value.to_string().into_bytes();
        bytes.resize(size, b' ');
        bytes
    };
    for (manifest_size, config_size, fits) in
        [(4 * MIB, 4 * MIB, true), (4 * MIB + 1, 100, false), (1000, 4 * MIB + 1, false)]
    {
        let Graph { sandbox, mut layout } = Graph::new(&[]);
        let layer = layout.layer(&[("package.yaml", Package::at(NAME).stream().as_bytes())]);
        let config = layout.blob("config", &padded(json!({"os": "linux"}), config_size));
        let manifest = json!({"schemaVersion": 2, "config": config, "layers": [layer.descriptor]});
        layout.name(NAME, &layout.blob("application/vnd.oci.image.manifest.v1+json", &padded(manifest, manifest_size)));
        layout.save();
        let run = capped(&sandbox, 200, INSPECT);
        if fits {
            run.ok()
        } else {
            run.exits(2).reports("4 MiB")
        };
    }
}

#[test]
fn a_file_that_is_listed_many_times_is_hashed_once() {
    let (sandbox, layer) = (Sandbox::new(), tar(&[("package.yaml", Package::at(NAME).stream().as_bytes())]));
    let listing =
        json!([{"Config": "config", "Layers": ([vec!["large"; 20_000], vec!["layer"]].concat())}]).to_string();
    let large = vec![0; 50 * MIB];
    sandbox.write(
        "a.tar",
        tar(&[("manifest.json", listing.as_bytes()), ("config", b"{}"), ("large", &large), ("layer", &layer)]),
    );
    capped(&sandbox, 300, "inspect a.tar").ok().prints("Configuration");
}

#[test]
fn attestations_cannot_fill_memory() {
    let mut graph = Graph::new(&[]);
    let tag = graph.publish(NAME, |package| package).replace(':', "-");
    let layers = vec![graph.layout.layer_as(b"", "", &vec![0; 32 * MIB]); 200];
    graph.layout.name(&format!("r.test/org/p:{tag}.att"), &graph.layout.image("amd64", &layers));
    graph.layout.save();
    capped(&graph.sandbox, 1500, INSPECT).ok().prints("Signatures  none");
}

#[test]
fn an_image_may_have_about_10_000_attachments() {
    let Graph { sandbox, layout } = Graph::new(&[]);
    let (subject, config) = (layout.image("amd64", &[]), layout.blob("application/vnd.oci.empty.v1+json", b"{}"));
    let mut entries = vec![subject.clone()];
    entries[0]["annotations"] = json!({"org.opencontainers.image.ref.name": NAME});
    // Other tools list a referrer in the index, with no name.
    entries.extend((0..10_001).map(|number| {
        let annotations = json!({"number": number.to_string()});
        let referrer = json!({"schemaVersion": 2, "config": config, "subject": subject, "annotations": annotations});
        layout.blob("application/vnd.oci.image.manifest.v1+json", referrer.to_string().as_bytes())
    }));
    let copy = |count: usize| {
        sandbox.write("upstream/index.json", json!({"schemaVersion": 2, "manifests": entries[..=count]}).to_string());
        capped(&sandbox, 600, &format!("copy oci:upstream:{NAME} oci:copy-{count}.tar"))
    };
    copy(9999).ok().reports("9999 attachments");
    copy(10_001).exits(2).reports("limit of 10000 attachments");
}

#[test]
fn indexes_may_nest_3_deep() {
    for (depth, code) in [(3, 0), (4, 2)] {
        let Graph { sandbox, mut layout } = Graph::new(&[]);
        layout.name(NAME, &(0..depth).fold(layout.image("amd64", &[]), |child, _| layout.index(&[child])));
        layout.save();
        let run = capped(&sandbox, 200, "copy oci:upstream oci:copy").exits(code);
        assert_eq!(run.stderr.contains("nested more than 3 deep"), depth == 4);
    }
}

#[test]
fn values_may_nest_256_deep_in_every_command() {
    // The spec is at level 2 of its object, and its schema at level 8 of the CRD.
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    let schema = |bound| (8..256).fold(json!({"maxItems": bound}), |items, _| json!({"type": "array", "items": items}));
    let (old, new) = (holding(&crd(schema(2)).to_string()), holding(&crd(schema(1)).to_string()));
    let diff = format!("diff oci:upstream oci:{}", new.path("upstream").display());
    capped(&old, 200, &diff).exits(1).prints("changed maxItems from 2 to 1");
    old.write("a.yaml", format!("{}{}", crd(schema(2)), object(&nested(255))));
    capped(&old, 200, "lint a.yaml").ok().reports("1 valid");
    for flag in ["", "--json-schema"] {
        capped(&old, 200, &format!("get-crds a.yaml -o out {flag}")).ok().reports("Wrote 1");
    }
    capped(&holding(&nested(257)), 200, INSPECT).exits(2).reports("nested more than 256 deep");
}

#[test]
fn aliases_and_anchors_cannot_multiply_a_document() {
    let copies = |count| format!("a: &a [{}]\nb: [{}]\n", "x,".repeat(4999), "*a,".repeat(count));
    capped(&holding(&copies(80)), 300, INSPECT).ok();
    capped(&holding(&copies(81)), 300, INSPECT).exits(2).reports("aliases expand to too much data");

    let anchors: String = (0..250).map(|level| format!("&a{level} [")).collect();
    let nested = format!("a: {anchors}{}{}\n", "x,".repeat(100_000), "]".repeat(250));
    capped(&holding(&nested), 300, INSPECT).ok();
    let aliases: String = (0..250).map(|level| format!("*a{level},")).collect();
    capped(&holding(&format!("{nested}b: [{aliases}]")), 300, INSPECT).exits(2).reports("aliases expand");

    // Each of these is within the limits alone.
    let stream = format!("---\n{}", copies(80)).repeat(300);
    let sandbox = holding(&stream);
    sandbox.write("xpkg.yaml", &stream[..stream.len() / 10]);
    capped(&sandbox, 600, "lock").exits(2).reports("aliases expand");
    sandbox.write("xpkg.yaml", stream);
    capped(&sandbox, 200, "lock").exits(2).reports("xpkg.yaml:3: aliases expand");
}

#[test]
fn a_stream_may_have_100_000_documents_and_a_document_5_million_values() {
    // The fixture adds the meta object and a final separator.
    capped(&holding(&"a: 1\n---\n".repeat(99_997)), 300, INSPECT).ok();
    capped(&holding(&"a: 1\n---\n".repeat(99_998)), 300, INSPECT).exits(2).reports("limit of 100000 documents");
    let sandbox = Sandbox::new();
    sandbox.write("xpkg.yaml", format!("packages: [{}]", "a,".repeat(20_000_000)));
    capped(&sandbox, 2000, "lock").exits(2).reports("limit of 5000000 values");
}

#[test]
fn a_repository_may_have_100_000_tags() {
    let (sandbox, proxy) = (Sandbox::new(), Proxy::plain("127.0.0.1:0"));
    let list = |count: usize| {
        let tags: Vec<_> = (0..count).map(|patch| format!("v1.0.{patch}")).collect();
        proxy.set([always("GET", "/tags/", Answer::new(200, json!({"tags": tags})))]);
        capped(&sandbox, 300, &format!("versions {}/org/p", proxy.host))
    };
    assert_eq!(list(100_000).ok().stdout.lines().count(), 100_000);
    list(100_001).exits(3).reports("limit of 100000 tags");
}

#[test]
fn a_graph_may_have_10_000_packages() {
    let mut graph = Graph::new(&["leaf:v1.0.0"]);
    let leaves: Vec<_> = (1..10_000).map(|index| format!("r.test/org/leaf-{index}")).collect();
    leaves.iter().for_each(|leaf| graph.layout.alias(&format!("{leaf}:v1.0.0"), "r.test/org/leaf:v1.0.0"));
    let entries: Value = leaves.iter().map(|leaf| json!({"configuration": leaf, "version": "v1"})).collect();
    graph.publish("top:v1.0.0", |package| package.with("/spec/dependsOn", entries));
    capped(graph.want(&["top=v1"]), 600, "lock -q").ok();
    assert_eq!(capped(&graph.sandbox, 600, "tree").ok().stdout.lines().count(), 1 + 10_000);
    capped(graph.want(&["top=v1", "leaf=v1"]), 600, "lock -q").exits(2).reports("limit of 10000 packages");
}

#[test]
fn a_finding_on_every_line_takes_linear_time() {
    let sandbox = Sandbox::new();
    let fields: String = (0..30_000).map(|index| format!("\n  a{index}: 1\n  a{index}: 2")).collect();
    sandbox.write("a.yaml", format!("{}{}", crd(json!({"type": "object"})), object(&fields)));
    capped(&sandbox, 600, "lint a.yaml --json").exits(1).reports("30000 errors, 30000 warnings");
}

#[test]
fn long_lists_in_schemas_compare_in_linear_time() {
    let side = |count: usize| {
        let names: Vec<_> = (0..count).map(|index| format!("a{index}")).collect();
        let fields: Value = names.iter().map(|name| (name, json!({}))).collect();
        let mut crd = crd(json!({"enum": names, "required": names, "properties": fields}));
        crd["spec"]["versions"]
            .as_array_mut()
            .unwrap()
            .extend(names.iter().map(|name| json!({"name": name, "served": true})));
        holding(&crd.to_string())
    };
    let (old, new) = (side(60_001), side(60_000));
    let run = capped(&old, 600, &format!("diff oci:upstream oci:{}", new.path("upstream").display()));
    run.exits(1)
        .prints("no longer allows \"a60000\"")
        .prints("spec.a60000 was removed")
        .prints("e.test a60000 was removed");
}

#[test]
fn a_schema_that_stands_for_endless_work_is_not_checked() {
    let with_list = |items, _| json!({"type": "object", "properties": {"a": {"type": "array", "default": vec![json!({}); 20], "items": items}}});
    let looping = (0..8).fold("true".into(), |body, level| format!("{:?}.all(v{level}, {body})", [0; 30]));
    let with_rule = |rule: String| json!({"type": "object", "x-kubernetes-validations": [{"rule": rule}]});
    let sandbox = Sandbox::new();
    for (schema, reason) in [
        ((0..9).fold(json!({"type": "object"}), with_list), "defaults expand to too much data"),
        (with_rule(looping), "a.yaml:6: the rule `"),
        (with_rule("a{} == self".into()), "a.yaml:6: the rule `"),
    ] {
        sandbox.write("a.yaml", format!("{}{}", crd(schema), object("{}")));
        capped(&sandbox, 1000, "lint a.yaml --show-unchecked")
            .ok()
            .prints(reason)
            .reports("0 valid")
            .never_says("panicked");
    }
}

#[test]
fn a_template_that_stands_for_endless_work_is_refused() {
    const WORK: &str = "limit of 32 MiB of text or about 500000 steps";
    let doubled = |times: u32, start: &str| {
        format!(r#"{{{{ $s := "{start}" }}}}{{{{ range {times} }}}}{{{{ $s = print $s $s }}}}{{{{ end }}}}"#)
    };
    let calls_itself_twice =
        r#"{{ define "a" }}{{ with slice . 1 }}{{ template "a" . }}{{ template "a" . }}{{ end }}{{ end }}"#;
    for (note, limit) in [
        (doubled(100, "a"), WORK),
        (doubled(18, "%[1]s") + "{{ printf $s $s }}", WORK),
        (doubled(16, "%60000[1]d") + "{{ printf $s 1 }}", WORK),
        (doubled(20, "\\n") + "{{ indent 60000 $s }}", WORK),
        (doubled(20, "a") + "{{ range 900000 }}{{ if eq $s $s }}{{ end }}{{ end }}", WORK),
        (format!("{{{{ range 900000 }}}}{}{{{{ end }}}}", "a".repeat(10_000)), WORK),
        (format!(r#"{calls_itself_twice}{{{{ template "a" "{}" }}}}"#, "a".repeat(60)), WORK),
        (r#"{{ $d := 1 }}{{ range 100 }}{{ $d = dict "a" $d "b" $d }}{{ end }}{{ $d }}"#.into(), WORK),
        (r#"{{ $d := 1 }}{{ range 900000 }}{{ $d = dict "a" $d }}{{ end }}"#.into(), "limit of 256 deep"),
        (r#"{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}"#.into(), "limit of 200 deep"),
        ("{{ range 9000000000000000000 }}{{ end }}".into(), "limit of 1000000 times"),
        (r#"{{ printf "%999999999999d" 1 }}"#.into(), "limit of 65535"),
        (r#"{{ printf "%.*f" 999999999999 1.5 }}"#.into(), "limit of 65535"),
        (r#"{{ indent 999999999999 "a" }}"#.into(), "limit of 65535"),
    ] {
        // The engine's stack, which is reserved and not used, takes 512 MiB of the cap.
        capped(&family_with_note(&note), 900, BUILD_ONE).exits(2).reports("crossplane.yaml.tmpl").reports(limit);
    }
}

#[test]
fn a_template_may_do_much_work_within_its_limits() {
    let note = r#"{{ range 50000 }}{{ $.Name }}{{ end }}{{ printf "%65535d" 1 }}"#;
    capped(&family_with_note(note), 900, BUILD_ONE).ok().prints("@sha256:");
}
