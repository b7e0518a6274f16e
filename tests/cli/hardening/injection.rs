//! Text from a package or a registry gives no orders to a terminal, a CI runner or a parser.

use serde_json::{Value, json};

use super::{crd, object};
use crate::check::keywords::documents;
use crate::need;
use crate::support::proxy::modes::always;
use crate::support::proxy::{Answer, Proxy};
use crate::support::{Run, Sandbox};
use crate::world::Graph;

/// Ways to attack that need no line break come first, since YAML would write those unquoted.
const ORDERS: [&str; 4] = [
    "a ##[error]b ##vso[task.complete]",
    "a\u{202e}b\u{2066}c'",
    "::error::a",
    "\u{1b}]0;a\u{7}\u{9b}2J\u{7f}\r::error::b\n  ::error::c\u{85}d: e\u{2028}f: g\n---\nh: \"|`<img> @i\\",
];

#[track_caller]
fn inert(run: Run) -> Run {
    for text in [&run.stdout, &run.stderr] {
        let is_control = |character: char| character.is_control() && character != '\n';
        assert!(!text.contains(is_control) && !text.contains(['\u{202e}', '\u{2066}', '\u{2028}']), "{run:?}");
        assert!(!text.lines().any(|line| line.trim_start().starts_with("::")), "{run:?}");
    }
    run.never_says("##[").never_says("##vso[")
}

/// JSON that is YAML too, whatever characters it holds.
fn as_yaml(value: &Value) -> String {
    let escape = |character: char| match character {
        ' '..='~' => character.into(),
        _ => format!("\\u{:04x}", u32::from(character)),
    };
    value.to_string().chars().map(escape).collect()
}

/// A locked project whose provider has `order` wherever text is allowed.
fn project(order: &str) -> Sandbox {
    let mut graph = Graph::new(&["provider-a:v0.1.0"]);
    let mut definition = crd(json!({"type": "object", "required": [order], "properties": {order: {"enum": [order]}}}));
    definition["spec"]["versions"].as_array_mut().unwrap().push(json!({"name": order, "served": true}));
    let mut renamed = crd(json!({}));
    (renamed["metadata"]["name"], renamed["spec"]["names"]) = (order.into(), json!({"kind": order, "plural": order}));
    let mut meta = crate::support::fixture::Package::new("Provider", order)
        .with("/metadata/labels/pkg.crossplane.io~1provider-family", order);
    for key in ["description", "license", "maintainer"] {
        meta = meta.with(&format!("/metadata/annotations/meta.crossplane.io~1{key}"), order);
    }
    let stream = [&meta.meta, &definition, &renamed].map(as_yaml).join("\n---\n");
    let image = graph.layout.image(order, &[graph.layout.layer(&[("package.yaml", stream.as_bytes())])]);
    graph.layout.name("r.test/org/provider-a:v1.0.0", &image);
    graph.layout.save();
    inert(graph.want(&["provider-a=v1"]).xpkg("lock").ok());
    graph.sandbox
}

#[test]
fn every_report_on_a_package_is_inert_and_its_data_reads_back() {
    const DIFF: &str = "diff r.test/org/provider-a:v0.1.0 r.test/org/provider-a:v1.0.0";
    for order in ORDERS {
        let sandbox = project(order);
        sandbox.write("a.yaml", object("{}") + &object(&as_yaml(&json!({order: 1}))));
        for (command, code) in [
            ("inspect r.test/org/provider-a:v1.0.0", 0),
            (DIFF, 0),
            ("lint a.yaml", 1),
            ("tree", 0),
            ("outdated", 0),
            ("export", 0),
        ] {
            inert(sandbox.xpkg(command).exits(code));
            inert(sandbox.xpkg(&format!("{command} --json")).exits(code)).json();
        }
        inert(sandbox.xpkg(&format!("{DIFF} --format markdown")).ok());
        assert_eq!(sandbox.xpkg("inspect r.test/org/provider-a:v1.0.0 --json").json()["name"], order);
        assert_eq!(inert(sandbox.xpkg("sbom").ok()).json()["components"][0]["description"], order);
        assert_eq!(inert(sandbox.xpkg("lock --json").ok()).json()["packages"][0]["family"], order);
        assert_eq!(documents(&sandbox.read("xpkg.lock"))[0]["packages"][0]["family"], order);
    }
}

#[test]
fn a_finding_is_one_annotation_and_a_change_is_one_row() {
    for order in ORDERS {
        let sandbox = project(order);
        sandbox.write("a.yaml", object("{}"));
        let mut run = sandbox.xpkg("lint a.yaml --format github").exits(1);
        run.stdout = run.stdout.strip_prefix("::error file=a.yaml,line=6,title=missing-field::").unwrap().into();
        assert_eq!(inert(run).stdout.lines().count(), 1);

        let table =
            sandbox.xpkg("diff r.test/org/provider-a:v0.1.0 r.test/org/provider-a:v1.0.0 --format markdown").stdout;
        let rows: Vec<_> = table.lines().skip_while(|line| !line.starts_with("|---")).skip(1).collect();
        assert_eq!(rows.len(), 2, "{table}");
        for row in rows {
            assert_eq!(row.split('`').step_by(2).collect::<Vec<_>>(), ["| compatible | ", " | ", " |"]);
            assert_eq!(row.replace("\\|", "").matches('|').count(), 4);
        }
    }
}

#[test]
fn exported_yaml_is_inert_and_kubectl_reads_it_back() {
    let graph = Graph::new(&["a:v1.0.0"]);
    let data: Value = ORDERS.into_iter().map(|order| (order, order)).collect();
    let map =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": "b"}, "data": data});
    let sandbox = graph.want(&["a=v1"]);
    sandbox.write("map.yaml", as_yaml(&map));
    sandbox.write("xpkg.yaml", sandbox.read("xpkg.yaml") + "resources: [map.yaml]\ncrossplane: v2.3.4\n");
    sandbox.xpkg("lock").ok();
    for format in ["yaml", "argocd", "flux", "k3d"] {
        let mut objects = documents(&inert(sandbox.xpkg(&format!("export --format {format}")).ok()).stdout);
        let embedded = objects[0]["files"].as_array().into_iter().flatten();
        let embedded: Vec<_> = embedded.flat_map(|file| documents(file["source"].as_str().unwrap())).collect();
        objects.extend(embedded);
        assert_eq!(objects.iter().filter(|object| object["data"] == data).count(), 1, "{format}");
    }
    sandbox.write("out.yaml", sandbox.xpkg("export").stdout);
    let kubectl = need!(crate::support::parts::program("kubectl"));
    let read = sandbox.run(kubectl, "label --local -f out.yaml a=b -o json").ok().stdout;
    let mut objects = serde_json::Deserializer::from_str(&read).into_iter::<Value>().map(Result::unwrap);
    assert!(objects.any(|object| object["data"] == data), "{read}");
}

#[test]
fn a_drawing_keeps_each_label_in_its_quotes() {
    let mut graph = Graph::new(&["b:v1.0.0"]);
    graph.publish("a:v1.0.0", |package| package.needs("r.test/org/b", "\u{85}>=v1.0.0 || <v0.1.*\u{2028}"));
    let (sandbox, file) = (graph.want(&["a=v1"]), "a\\\"]; b -> c\n%%{init}%%.yaml");
    sandbox.write(file, sandbox.read("xpkg.yaml"));
    let draw = |format| inert(Run::of(sandbox.xpkg_command(&format!("tree --format {format} -f")).arg(file)).ok());
    draw("dot")
        .prints(r#"  n0 [label="a\\\"]; b -> c\n%%{init}%%.yaml"];"#)
        .prints(r#"[label=">=v1.0.0 || <v0.1.*"];"#);
    draw("mermaid")
        .prints(r#"  n0["a#92;#34;]; b -#62; c#10;#37;#37;{init}#37;#37;.yaml"]"#)
        .prints(r##"|"#62;=v1.0.0 #124;#124; #60;v0.1.#42;"|"##);
}

#[test]
fn a_registrys_words_are_inert() {
    let (sandbox, proxy) = (Sandbox::new(), Proxy::plain("127.0.0.1:0"));
    for order in ORDERS {
        let error = json!({"errors": [{"code": order, "message": format!("refused {order}")}]});
        for (body, status) in [(error.to_string(), 400), (error.to_string(), 403), (format!("refused\n{order}"), 400)] {
            proxy.set([always("GET", "/", Answer::new(status, body))]);
            inert(sandbox.xpkg(&format!("inspect -v {}/a:v1", proxy.host)).exits(3));
        }
        proxy.set([always("GET", "/", Answer::new(200, json!({"tags": ["v1.0.0", order]})))]);
        inert(sandbox.xpkg(&format!("versions {}/a", proxy.host)).ok()).prints("v1.0.0");
    }
}

#[test]
fn a_templates_notes_are_inert() {
    let (sandbox, git) = (Sandbox::new(), need!(crate::support::parts::program("git")));
    sandbox.write("template/NOTES.txt", ORDERS.join("\n"));
    for arguments in ["init", "add .", "-c user.name=a -c user.email=a@e.test commit -m a"] {
        sandbox.run(&git, &format!("-C template {arguments}")).ok();
    }
    inert(sandbox.xpkg("init a template -d a").ok()).prints("\n  \\u003a:error::c");
}
