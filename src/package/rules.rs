//! What each kind of package may hold.

use super::meta::META_GROUP;
use super::{Kind, Object, ObjectName};
use crate::diagnostic::joined;
use crate::yaml::{self, Document, Node};

const STRAY_HINT: &str = "move it to the examples directory, or leave its file out with `.xpkgignore` or `--ignore`";

/// The group, versions and kind of each type that a kind of package may hold.
fn allowed(kind: Kind) -> &'static [(&'static str, &'static [&'static str], &'static str)] {
    const CRD: (&str, &[&str], &str) = ("apiextensions.k8s.io", &["v1", "v1beta1"], "CustomResourceDefinition");
    match kind {
        Kind::Configuration => &[
            ("apiextensions.crossplane.io", &["v1", "v2"], "CompositeResourceDefinition"),
            ("apiextensions.crossplane.io", &["v1"], "Composition"),
            ("apiextensions.crossplane.io", &["v1alpha1"], "ManagedResourceActivationPolicy"),
            ("ops.crossplane.io", &["v1alpha1"], "Operation"),
            ("ops.crossplane.io", &["v1alpha1"], "CronOperation"),
            ("ops.crossplane.io", &["v1alpha1"], "WatchOperation"),
        ],
        Kind::Provider => &[
            CRD,
            ("apiextensions.crossplane.io", &["v1alpha1"], "ManagedResourceDefinition"),
            ("admissionregistration.k8s.io", &["v1"], "ValidatingWebhookConfiguration"),
            ("admissionregistration.k8s.io", &["v1"], "MutatingWebhookConfiguration"),
        ],
        Kind::Function => &[CRD],
    }
}

/// Whether `text` mentions an API group whose objects belong in a package.
pub(super) fn names_content_group(text: &str) -> bool {
    text.contains(META_GROUP) || Kind::ALL.into_iter().flat_map(allowed).any(|(group, ..)| text.contains(group))
}

/// Whether some line gives an `apiVersion` that belongs in a package. Works on text that does not parse.
pub(super) fn claims_to_be_content(text: &str) -> bool {
    text.lines()
        .any(|line| line.trim_start_matches(['{', '"', ' ']).starts_with("apiVersion") && names_content_group(line))
}

/// Fields where people often write the wrong sort of value, which Crossplane would fail to decode.
const SHAPES: [(&str, &str); 17] = [
    ("metadata", "object"),
    ("metadata.labels", "object"),
    ("metadata.labels.*", "string"),
    ("metadata.annotations", "object"),
    ("metadata.annotations.*", "string"),
    ("spec", "object"),
    ("spec.group", "string"),
    ("spec.names", "object"),
    ("spec.versions", "array"),
    ("spec.versions.*.name", "string"),
    ("spec.versions.*.served", "boolean"),
    ("spec.versions.*.storage", "boolean"),
    ("spec.versions.*.referenceable", "boolean"),
    ("spec.compositeTypeRef", "object"),
    ("spec.compositeTypeRef.*", "string"),
    ("spec.pipeline", "array"),
    ("spec.capabilities", "array"),
];

pub(super) fn check_shapes(document: &Document<'_>) -> Result<(), yaml::Error> {
    SHAPES.iter().try_for_each(|(path, expected)| check_shape(document, document.root(), "", path, expected))
}

/// Checks what `path` leads to from `node`, whose own key is `key`. A `*` stands for every field or item.
fn check_shape(
    document: &Document<'_>,
    node: &Node<'_>,
    key: &str,
    path: &str,
    expected: &str,
) -> Result<(), yaml::Error> {
    let (step, rest) = path.split_once('.').unwrap_or((path, ""));
    match step {
        "" if [expected, "null"].contains(&node.type_name()) => Ok(()),
        "" => {
            let error = document.error(node, format!("`{key}` must be of type {expected}, not {}", node.type_name()));
            Err(if expected == "string" { error.with_hint("put the value in quotes") } else { error })
        }
        "*" => node
            .fields()
            .chain(node.items().iter().map(|item| (key, item)))
            .try_for_each(|(key, child)| check_shape(document, child, key, rest, expected)),
        _ => node.get(step).map_or(Ok(()), |child| check_shape(document, child, step, rest, expected)),
    }
}

/// Refuses an object that a package of this `kind` may not hold.
pub(super) fn check_object(object: &Object, kind: Kind) -> Result<(), yaml::Error> {
    let ObjectName { api_version, kind: object_kind, name } = &object.name;
    let (group, version) = object.name.group_and_version();
    let kinds = || joined(allowed(kind).iter().map(|(.., kind)| kind), ", ");
    match allowed(kind).iter().find(|(.., allowed)| allowed == object_kind) {
        _ if object_kind.is_empty() => Err(object
            .error(format!("this document has no `kind`; a {kind} may hold only {}", kinds()))
            .with_hint(STRAY_HINT)),
        None => {
            Err(object.error(format!("a {kind} may not hold `{object_kind}`, only {}", kinds())).with_hint(STRAY_HINT))
        }
        Some((allowed_group, versions, _)) if *allowed_group != group || !versions.contains(&version) => {
            let expected = joined(versions.iter().map(|version| format!("`{allowed_group}/{version}`")), " or ");
            Err(object.error(format!("the `apiVersion` of a {object_kind} is {expected}, not `{api_version}`")))
        }
        _ if name.is_empty() => Err(object.error(format!("the {object_kind} has no `metadata.name`"))),
        _ => Ok(()),
    }
}
