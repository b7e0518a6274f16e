use serde_json::{Value, json};

use super::*;
use crate::yaml::Source;

fn parse(text: &str) -> Value {
    Source::new("test".into(), text.into()).only_document().unwrap().root().to_json()
}

fn with_versions(versions: Value) -> Crd {
    Crd::new(json!({}), json!({"group": "a.b", "names": {"kind": "T", "plural": "ts"}, "versions": versions}))
}

fn impacts(old: &Crd, new: &Crd) -> Vec<Impact> {
    compare(std::slice::from_ref(old), std::slice::from_ref(new)).iter().map(|change| change.impact).collect()
}

#[test]
fn narrowing_a_field_breaks_and_widening_it_does_not() {
    let crd = |field: &str| {
        let schema = json!({"properties": {"spec": parse(field)}});
        with_versions(json!([{"name": "v1", "served": true, "schema": {"openAPIV3Schema": schema}}]))
    };
    for (wide, narrow) in [
        ("{properties: {a: {}}}", "{properties: {}}"),
        ("{properties: {a: {}}}", "{properties: {a: {}}, required: [a]}"),
        ("{items: {properties: {a: {}}}}", "{items: {}}"),
        ("{additionalProperties: {type: number}}", "{additionalProperties: {type: integer}}"),
        ("{x-kubernetes-int-or-string: true}", "{type: string}"),
        ("{x-kubernetes-preserve-unknown-fields: true}", "{}"),
        ("{enum: [a, b]}", "{enum: [a]}"),
        ("{}", "{enum: [a]}"),
        ("{minimum: 1}", "{minimum: 2}"),
        ("{maxLength: 9}", "{maxLength: 8}"),
        ("{multipleOf: 2}", "{multipleOf: 4}"),
        ("{}", "{pattern: a}"),
        ("{nullable: true}", "{}"),
        ("{default: a}", "{}"),
        ("{x-kubernetes-list-type: atomic}", "{x-kubernetes-list-type: set}"),
        ("{}", "{x-kubernetes-validations: [{rule: self.a}]}"),
        ("{}", "{oneOf: [{required: [a]}]}"),
    ] {
        assert_eq!(impacts(&crd(wide), &crd(narrow)), [Impact::Breaking], "{wide} to {narrow}");
        assert_eq!(impacts(&crd(narrow), &crd(wide)), [Impact::Compatible], "{narrow} to {wide}");
    }
    let defaulted = crd("{properties: {a: {default: b}}, required: [a]}");
    assert_eq!(impacts(&crd("{}"), &defaulted), [Impact::Compatible]);
    assert_eq!(impacts(&crd("{description: a}"), &crd("{description: b, minItems: 0}")), []);
}

#[test]
fn a_new_storage_version_is_one_way_and_a_lost_version_breaks() {
    let crd = |versions: &[(&str, bool, bool)]| {
        let entry = |(name, served, storage): &(_, _, _)| json!({"name": name, "served": served, "storage": storage});
        with_versions(versions.iter().map(entry).collect())
    };
    let (first, both) = (crd(&[("v1", true, true)]), crd(&[("v1", true, false), ("v2", true, true)]));
    assert_eq!(impacts(&first, &both), [Impact::OneWay, Impact::Compatible]);
    assert_eq!(impacts(&both, &crd(&[("v1", false, false), ("v2", true, true)])), [Impact::Breaking]);
    assert_eq!(impacts(&both, &crd(&[("v2", true, true)])), [Impact::Breaking]);
    assert_eq!(compare(&[first], &[])[0].to_string(), "T.a.b was removed");
}

#[test]
fn field_paths_read_as_crossplane_reads_them() {
    for text in ["a.b", "a[0].b", "a[b.c/d]", "a[*].b", "a[0][1]"] {
        assert_eq!(text.parse::<FieldPath>().unwrap().to_string(), text);
    }
    assert_eq!("a['b']".parse(), Ok(FieldPath::of(&["a", "b"])));
    for text in [".a", "a.", "a..b", "a[", "a[]", "a]", "a.[0]"] {
        assert!(text.parse::<FieldPath>().is_err(), "{text}");
    }
}

#[test]
fn listing_parses_no_schema_unless_the_names_come_after_it() {
    let head = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: ts.a.b}\nspec:\n";
    let names = "  group: a.b\n  names: {kind: T, plural: ts}\n";
    let list = |rest: String| Inventory::new(Source::new("test".into(), format!("{head}{rest}"))).unwrap();
    let lazy = list(format!("{names}  versions: [not: YAML: at all\n"));
    assert_eq!(lazy.types().count(), 1);
    assert!(lazy.crds(Era::V2, |_| false).is_ok() && lazy.crds(Era::V2, |_| true).is_err());
    assert_eq!(list(format!("  versions: []\n{names}")).types().count(), 1);
}

#[test]
fn a_beta_crd_shares_its_schema_between_versions() {
    let old = "{apiVersion: apiextensions.k8s.io/v1beta1, kind: CustomResourceDefinition, spec: {group: a.b,
        names: {kind: T, plural: ts}, version: v1, validation: {openAPIV3Schema: {type: object}}}}";
    let crd = Crd::from_object(parse(old), Era::V1).remove(0);
    assert_eq!((crd.storage(), crd.schema("v1")), (Some("v1"), Some(&json!({"type": "object"}))));
}

#[test]
fn a_rule_beyond_the_interpreter_is_not_checked() {
    let (deep, long, dense) = ("(".repeat(4000), "1+".repeat(2000) + "1>0", "1+".repeat(62) + "1>0");
    for (rule, is_checked) in
        [("self.invented()", false), ("self ==", false), (&deep, false), (&long, true), (&dense, true)]
    {
        let schema = json!({"type": "object", "x-kubernetes-validations": [{"rule": rule}]});
        let crd = with_versions(json!([{"name": "v1", "schema": {"openAPIV3Schema": schema}}]));
        let validation =
            Validator::default().validate(&crd, "v1", &parse("{apiVersion: a.b/v1, kind: T, metadata: {name: a}}"));
        assert!(validation.violations.is_empty());
        assert_eq!(validation.unchecked.len(), usize::from(!is_checked), "{rule}");
    }
}
