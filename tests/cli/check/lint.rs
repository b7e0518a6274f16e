use serde_json::json;

use super::{announced, assert_finds, crd, found, keywords};
use crate::support::{Run, Sandbox, repository};
use crate::world::Graph;

const META: &str = "
apiVersion: meta.pkg.crossplane.io/v1
kind: Configuration
metadata: {name: databases}
spec:
  crossplane: {version: '>=v1.20.0, <v2.0.0'}
  dependsOn:
    - {provider: r.test/org/provider-aws-rds, version: '>=v1.0.0'}
    - {function: r.test/org/function-patch-and-transform, version: '>=v1.0.0'}
";

const XRD: &str = "
apiVersion: apiextensions.crossplane.io/v1
kind: CompositeResourceDefinition
metadata: {name: xdatabases.example.org}
spec:
  group: example.org
  names: {kind: XDatabase, plural: xdatabases}
  claimNames: {kind: Database, plural: databases}
  versions:
    - name: v1
      served: true
      referenceable: true
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties: {region: {type: string}, storage: {type: integer}}
            status:
              properties: {address: {type: string}}
";

/// A configuration that depends on a provider family and on a function.
fn package() -> Sandbox {
    let mut graph = Graph::new(&[]);
    let instance = crd(
        "Instance",
        "rds.aws.upbound.io/v1beta1",
        "
        type: object
        x-kubernetes-validations:
          - {rule: has(self.forProvider.instanceClass), message: spec.forProvider.instanceClass is a required parameter}
        properties:
          forProvider:
            type: object
            required: [region]
            properties:
              region: {type: string, enum: [north, south]}
              instanceClass: {type: string}
              allocatedStorage: {type: number}
              tags: {type: object, additionalProperties: {type: string}}
              zones: {type: array, items: {type: string}}",
    );
    let mut input = crd("Resources", "pt.fn.crossplane.io/v1beta1", "{}");
    let open = json!({"type": "array", "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    input["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] =
        json!({"resources": open, "patchSets": open});
    let config = crd("ProviderConfig", "aws.upbound.io/v1beta1", "type: object");
    graph.publish("provider-aws-rds:v1.0.0 provider-family-aws=v1.0.0", |package| package.holding(instance));
    graph.publish("provider-family-aws:v1.0.0", |package| package.holding(config));
    graph.publish("function-patch-and-transform:v1.0.0", |package| package.holding(input));
    graph.sandbox.write(".xpkgignore", "upstream\n");
    graph.sandbox.write("crossplane.yaml", META);
    graph.sandbox.write("apis/xrd.yaml", XRD);
    graph.sandbox
}

/// Lints the files, whose findings must be exactly those that they announce, and gives the text.
#[track_caller]
fn expect(sandbox: &Sandbox, files: &[(&str, &str)]) -> Run {
    for (path, text) in files {
        sandbox.write(path, text);
    }
    let expected: Vec<_> = files.iter().flat_map(|(path, text)| announced(path, text)).collect();
    let json = assert_finds(sandbox.xpkg("lint --json"), &expected);
    sandbox.xpkg("lint --show-unchecked").exits(json.code)
}

#[test]
fn each_keyword_is_judged() {
    let (sandbox, (crd, cases)) = (Sandbox::new(), keywords::cases());
    sandbox.write("crd.yaml", crd.to_string());
    sandbox.write("cases.yaml", keywords::stream(cases.iter().map(|(_, object)| object)));
    let outcomes = keywords::outcomes(&sandbox.xpkg("lint crd.yaml cases.yaml --json").exits(1).json(), cases.len());
    let wrong: Vec<_> = cases.iter().zip(outcomes).filter(|((expected, _), outcome)| expected != outcome).collect();
    assert!(
        wrong.is_empty(),
        "{}",
        wrong.iter().map(|((want, object), got)| format!("{want}, not {got}: {object}\n")).collect::<String>()
    );
}

#[test]
fn the_demo_package_and_project_are_clean() {
    let sandbox = Sandbox::new();
    sandbox.copy_in(&repository("testdata"), ".");
    let mirror = format!("--deny-warnings --mirror oci:{}", repository("registry-fixtures/platform").display());
    sandbox.xpkg(&format!("lint -f packages/platform {mirror}")).ok().reports("3 objects: 2 valid, 1 part not checked");
    sandbox.xpkg(&format!("lint -f project {mirror}")).ok().reports("1 object: 1 valid");
}

#[test]
fn the_tutorial_mistakes_are_each_at_their_line() {
    let composition = "
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata: {name: database}
spec:
  compositeTypeRef:
    apiVersion: example.org/v1alpha1 #! error composite-type
    kind: XDatabase
  resources: []
";
    let examples = "
apiVersion: example.org/v1alpha1 #! error unknown-version
kind: Database
metadata: {name: orders}
spec: {}
---
apiVersion: pkg.crossplane.io/v1beta1
kind: DeploymentRuntimeConfig
metadata: {name: irsa}
spec:
  serviceAccountTemplate:
    metadata:
      annotations:
      eks.amazonaws.com/role-arn: some-role #! error unknown-field
---
apiVersion: aws.crossplane.io/v1beta1 #! error unknown-type
kind: ProviderConfig
metadata: {name: default}
";
    expect(&package(), &[("apis/composition.yaml", composition), ("examples/all.yaml", examples)])
        .prints("use `example.org/v1`")
        .prints("indent it under `annotations`")
        .prints("did you mean the group `aws.upbound.io`?");
}

const TEMPLATES: &str = "
patchSets:
  - name: common
    patches:
      - {fromFieldPath: spec.region, toFieldPath: spec.forProvider.region}
resources:
  - name: sound
    base: {apiVersion: rds.aws.upbound.io/v1beta1, kind: Instance}
    patches:
      - {type: PatchSet, patchSetName: common}
      - {fromFieldPath: 'metadata.labels[a.b/c]', toFieldPath: spec.forProvider.instanceClass}
      - {fromFieldPath: spec.storage, toFieldPath: spec.forProvider.allocatedStorage}
      - {fromFieldPath: spec.claimRef.name, toFieldPath: 'spec.forProvider.zones[1]'}
      - {fromFieldPath: spec.region, toFieldPath: 'spec.forProvider.zones[*]'}
      - {type: ToCompositeFieldPath, fromFieldPath: spec.forProvider.tags.x, toFieldPath: status.address}
  - name: unsound
    base:
      apiVersion: rds.aws.upbound.io/v1beta1
      kind: Instance
      spec:
        forProvider: #! error missing-field
          region: east #! error invalid-value
          tag: {} #! error unknown-field
    patches:
      - {type: PatchSet, patchSetName: comon} #! error patch-path
      - {fromFieldPath: spec.storge, toFieldPath: spec.forProvider.allocatedStorage} #! error patch-path
      - {fromFieldPath: spec.region, toFieldPath: spec.forProvider.zones.first} #! error patch-path
      - {fromFieldPath: spec.region} #! error patch-path
      - {fromFieldPath: 'spec.region[', toFieldPath: metadata.name} #! error patch-path
      - {fromFieldPath: spec.region, toFieldPath: spec.forProvider.allocatedStorage} #! error wrong-type
      - {type: ToCompositeFieldPath, fromFieldPath: metadata.name, toFieldPath: status.adress} #! error patch-path
      - type: CombineFromComposite
        toFieldPath: metadata.name
        combine:
          strategy: string
          variables: [{fromFieldPath: spec.zone}] #! error patch-path
  - name: foreign
    base: {apiVersion: s3.aws.upbound.io/v1beta1, kind: Bucket} #! error unknown-type
";

fn composition(rest: &str, templates: &str, indent: usize) -> String {
    let head = "apiVersion: apiextensions.crossplane.io/v1\nkind: Composition\nmetadata: {name: database}\nspec:
  compositeTypeRef: {apiVersion: example.org/v1, kind: XDatabase}";
    format!("{head}{rest}{}\n", templates.replace('\n', &format!("\n{}", " ".repeat(indent))))
}

const STEP: &str = "
  mode: Pipeline
  pipeline:
    - step: render
      functionRef: {name: org-function-patch-and-transform}
      input:
        apiVersion: pt.fn.crossplane.io/v1beta1
        kind: Resources";

#[test]
fn patches_are_checked_on_both_sides_in_both_forms() {
    for text in [composition("", TEMPLATES, 2), composition(STEP, TEMPLATES, 8)] {
        expect(&package(), &[("apis/composition.yaml", &text)])
            .prints("did you mean `storage`?")
            .prints("`spec.forProvider.instanceClass` is required")
            .never_says("`spec.forProvider.region` is required");
    }
}

#[test]
fn a_later_step_may_supply_a_required_field() {
    let bare = "\nresources: [{name: a, base: {apiVersion: rds.aws.upbound.io/v1beta1, kind: Instance, spec: {forProvider: {instanceClass: a}}}}]";
    let sandbox = package();
    expect(&sandbox, &[("apis/composition.yaml", &composition(STEP, &format!("{bare} #! error missing-field"), 8))]);
    let later =
        composition(STEP, bare, 8) + "    - {step: more, functionRef: {name: org-function-patch-and-transform}}\n";
    expect(&sandbox, &[("apis/composition.yaml", &later)]).prints("which a later step may see to");
}

#[test]
fn function_input_must_fit_its_schema() {
    let text = composition(STEP, "\nresorces: [] #! error unknown-field", 8);
    expect(&package(), &[("apis/composition.yaml", &text)]).prints("did you mean `resources`?");
}

#[test]
fn a_composition_is_not_for_a_claim() {
    let text = composition(" #! error composite-type", "", 0).replace("XDatabase", "Database");
    expect(&package(), &[("apis/composition.yaml", &text)]).prints("Database is a claim");
}

#[test]
fn an_xrd_must_make_a_crd() {
    let xrd = XRD
        .replace("xdatabases.example.org}", "databases.example.org} #! error invalid-definition")
        .replace("  versions:", "  versions: #! error invalid-definition")
        .replace("referenceable: true", "referenceable: false")
        .replace(
            "{type: integer}}",
            "{type: int}} #! error invalid-definition\n              requierd: [] #! warning invalid-definition",
        );
    expect(&package(), &[("apis/xrd.yaml", &xrd)]).prints("did you mean `required`?");
}

#[test]
fn what_cannot_be_checked_is_never_valid() {
    let examples = "
{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}
---
{apiVersion: helm.crossplane.io/v1beta1, kind: Release, metadata: {name: a}} #! warning unknown-type
";
    let sandbox = package();
    expect(&sandbox, &[("examples/a.yaml", examples)]).reports("3 objects: 1 valid, 1 warning, 2 parts not checked");
    sandbox.xpkg("lint --deny-warnings").exits(1);
    assert_eq!(found(&sandbox.xpkg("lint examples/a.yaml --json").exits(1)), ["examples/a.yaml:4 error unknown-type"]);
    sandbox.xpkg("lint examples/a.yaml --no-dependencies").ok().reports("1 valid, 2 parts not checked");
}

#[test]
fn a_broken_file_hides_no_other_finding() {
    let stray = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}} #! error malformed";
    let claim =
        "apiVersion: example.org/v1\nkind: Database\nmetadata: {name: a}\nspec: {}\nspec: {} #! warning duplicate-key";
    expect(
        &package(),
        &[("apis/stray.yaml", stray), ("examples/a.yaml", "a: b: c #! error malformed"), ("examples/b.yaml", claim)],
    );
}

const CLAIM: &str = "apiVersion: example.org/v1\nkind: Database\nmetadata: {name: a}\nspec:\n  regoin: north\n";

#[test]
fn a_finding_has_a_code_a_snippet_and_a_fix_in_each_format() {
    let sandbox = package();
    sandbox.write("examples/a,b.yaml", CLAIM);
    insta::assert_snapshot!(sandbox.xpkg("lint").exits(1).stdout, @r"
    error[unknown-field]: Database: `spec.regoin` is not a known field
     --> examples/a,b.yaml:5:3
      |
    5 |   regoin: north
      |   ^^^^^^^^^^^^^
      |
      = fix: did you mean `region`?
    ");
    assert_eq!(
        sandbox.xpkg("lint --format github").exits(1).line(),
        "::error file=examples/a%2Cb.yaml,line=5,title=unknown-field::Database: `spec.regoin` is not a known field%0Afix: did you mean `region`?"
    );
    let finding = &sandbox.xpkg("lint --json").exits(1).json()["findings"][0];
    assert_eq!([&finding["snippet"], &finding["fix"]], ["  regoin: north", "did you mean `region`?"]);
}

#[test]
fn pipes_are_read_with_no_project() {
    let sandbox = Sandbox::new();
    sandbox.write("xrd.yaml", XRD);
    sandbox.write("claim.yaml", CLAIM);
    sandbox
        .run("bash", "-c 'cat claim.yaml | $XPKG lint <(cat xrd.yaml) -'")
        .exits(1)
        .prints("<stdin>:5")
        .prints("`region`?");
    sandbox.xpkg("lint").exits(2).reports("has no `xpkg.yaml`");
}

#[test]
fn an_empty_pipe_is_no_pass() {
    Sandbox::new().xpkg("lint -").exits(1).prints("error[malformed]: this is empty").prints("<stdin>:1");
}

#[test]
fn an_empty_file_passes_only_beside_one_with_an_object() {
    let sandbox = Sandbox::new();
    sandbox.write("empty.yaml", "---\n# Source: chart/templates/off.yaml\n");
    sandbox.write("xrd.yaml", XRD);
    assert_finds(sandbox.xpkg("lint empty.yaml --json"), &["empty.yaml:1 error malformed"]);
    sandbox.xpkg("lint empty.yaml xrd.yaml").ok().reports("1 valid");
}

#[test]
fn files_with_no_project_are_checked_for_the_given_crossplane() {
    let sandbox = Sandbox::new();
    sandbox.write("a.yaml", "{apiVersion: pkg.crossplane.io/v1alpha1, kind: ControllerConfig, metadata: {name: a}}");
    sandbox.xpkg("lint a.yaml --crossplane-version v1.20.0 --deny-warnings").ok();
    assert_finds(sandbox.xpkg("lint a.yaml --json"), &["a.yaml:1 warning unsupported-feature"]);
    assert_finds(
        sandbox.xpkg("lint a.yaml --json --crossplane-version v2.0.0"),
        &["a.yaml:1 error unsupported-feature"],
    );
}

#[test]
fn findings_are_allowed_by_flag_or_by_comment() {
    let sandbox = package();
    sandbox.write("examples/a.yaml", CLAIM);
    sandbox.xpkg("lint --allow wrong-type").exits(1);
    sandbox.xpkg("lint --allow wrong-type,unknown-field").ok().reports("1 allowed");
    sandbox.xpkg("lint --allow unknown-feild").exits(2).reports("a similar value exists: 'unknown-field'");
    for allowing in ["  # xpkg:allow unknown-field\n  regoin: north", "  regoin: north # xpkg:allow unknown-field"] {
        sandbox.write("examples/a.yaml", CLAIM.replace("  regoin: north", allowing));
        sandbox.xpkg("lint").ok().reports("1 allowed");
    }
}

#[test]
fn package_text_drives_neither_a_terminal_nor_a_runner() {
    let sandbox = package();
    sandbox.write("examples/a.yaml", CLAIM.replace("regoin", r#""\e[2J\n::notice::x ##[notice]y""#));
    for format in ["text", "github"] {
        let run = sandbox.xpkg(&format!("lint --format {format}")).exits(1);
        run.prints("notice::x").never_says("\u{1b}").never_says("\n::notice").never_says("##[");
    }
}

#[test]
fn odd_shapes_are_findings_and_never_crashes() {
    let sandbox = package();
    let text = format!("{XRD}---\n{}", composition(STEP, TEMPLATES, 8));
    let mut objects = Vec::new();
    for object in keywords::documents(&text) {
        let mut pointers = vec![String::new()];
        while let Some(pointer) = pointers.pop() {
            let value = object.pointer(&pointer).unwrap();
            pointers.extend(value.as_object().into_iter().flatten().map(|(key, _)| format!("{pointer}/{key}")));
            pointers.extend((0..value.as_array().map_or(0, Vec::len)).map(|index| format!("{pointer}/{index}")));
            for odd in [json!(7), json!("a[99999999999]"), json!([[]]), json!({"*": null})] {
                objects.push(object.clone());
                *objects.last_mut().unwrap().pointer_mut(&pointer).unwrap() = odd;
            }
        }
    }
    sandbox.write("../odd.yaml", keywords::stream(&objects));
    assert_eq!(sandbox.xpkg("lint ../odd.yaml --json").exits(1).json()["objects"], objects.len() + 1);
    sandbox.xpkg("get-crds ../odd.yaml --json-schema -o ../out").exits(2).reports("no safe file name");
}

#[test]
fn the_manual_lists_exactly_the_codes_that_exist() {
    let page = std::fs::read_to_string(crate::support::repository("docs/lint.md")).unwrap();
    let table = page.lines().skip_while(|line| *line != "### Codes").skip(4).take_while(|line| line.starts_with('|'));
    let listed = table.flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2));
    let codes = xpkg::lint::Code::ALL.iter().map(ToString::to_string);
    assert_eq!(listed.collect::<Vec<_>>(), codes.collect::<Vec<_>>());
}
