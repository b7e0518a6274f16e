//! Resource templates and their patches, in a Composition's `resources` or in patch-and-transform's input.

use serde_json::Value;

use super::types::TypeUse;
use crate::diagnostic::closest;
use crate::json::Json;
use crate::lint::Code;
use crate::lint::context::Linter;
use crate::lint::document::{DocumentReport, group_version_kind};
use crate::lint::finding::PendingFinding;
use crate::schema::{Crd, FieldPath, Lookup, ViolationKind, lookup};

/// A type and one of its versions; `None` for the environment or an unknown type.
type VersionedType<'a> = Option<(&'a Crd, &'a str)>;

/// A list of resource templates, with the patch sets and the composite that their patches refer to.
pub(crate) struct Templates<'a> {
    /// Where `parent` is in the Composition.
    pub path: FieldPath,
    /// The object with `resources`, `patchSets` and `environment`.
    pub parent: &'a Value,
    pub composite: VersionedType<'a>,
    /// Whether no later step can add to these resources.
    pub is_final: bool,
}

impl<'a> Templates<'a> {
    /// A resource's patches, with those of its patch sets in their place.
    fn patches_of(
        &self,
        report: &mut DocumentReport<'_>,
        resource: &'a Value,
        path: &FieldPath,
    ) -> Vec<(FieldPath, &'a Value)> {
        let sets = self.parent["patchSets"].items();
        let mut patches = Vec::new();
        for (path, patch) in items_with_paths(resource, path, "patches") {
            if patch["type"] != "PatchSet" {
                patches.push((path, patch));
                continue;
            }
            let name = patch["patchSetName"].text();
            match sets.iter().position(|set| set["name"] == name) {
                Some(index) => patches.extend(items_with_paths(
                    &sets[index],
                    &self.path.child("patchSets").child(index),
                    "patches",
                )),
                None => {
                    let meant = closest(name, sets.iter().map(|set| set["name"].text()));
                    let fix =
                        meant.map_or("define it under `patchSets`".into(), |meant| format!("did you mean `{meant}`?"));
                    let finding =
                        PendingFinding::error(Code::PatchPath, format!("there is no patch set `{name}`"), fix);
                    report.add(&path.child("patchSetName"), finding);
                }
            }
        }
        patches
    }
}

fn items_with_paths<'a>(parent: &'a Value, path: &FieldPath, key: &str) -> Vec<(FieldPath, &'a Value)> {
    parent[key].items().iter().enumerate().map(|(index, item)| (path.child(key).child(index), item)).collect()
}

impl Linter<'_> {
    pub(crate) fn check_templates(&self, report: &mut DocumentReport<'_>, templates: &Templates<'_>) {
        let composite = templates.composite;
        for (path, patch) in
            items_with_paths(&templates.parent["environment"], &templates.path.child("environment"), "patches")
        {
            match patch["type"].text() {
                "ToCompositeFieldPath"
                | "CombineToComposite"
                | "FromEnvironmentFieldPath"
                | "CombineFromEnvironment" => check_patch(report, patch, &path, None, composite),
                _ => check_patch(report, patch, &path, composite, None),
            };
        }
        for (path, resource) in items_with_paths(templates.parent, &templates.path, "resources") {
            self.check_template(report, templates, resource, &path);
        }
    }

    fn check_template(
        &self,
        report: &mut DocumentReport<'_>,
        templates: &Templates<'_>,
        resource: &Value,
        path: &FieldPath,
    ) {
        let base = &resource["base"];
        let base_path = path.child("base");
        let composite = templates.composite;
        let (_, version, kind) = group_version_kind(base);
        if base.is_null() {
            report.skip(path, "the resource comes from an earlier step");
        }
        // Only the composites of Crossplane 2 are meant to compose types that no package ships.
        let is_modern =
            composite.and_then(|(crd, version)| crd.schema(version)?.pointer("/properties/spec/properties/crossplane"));
        let usage = if is_modern.is_some() { TypeUse::Applied } else { TypeUse::Packaged };
        let composed = self.served_type(report, base, &base_path, usage).map(|crd| (crd, version));

        let mut supplied = vec![FieldPath::of(&["metadata", "name"])];
        for (path, patch) in templates.patches_of(report, resource, path) {
            let (from, to, writes_resource) = match patch["type"].text() {
                "" | "FromCompositeFieldPath" | "CombineFromComposite" => (composite, composed, true),
                "FromEnvironmentFieldPath" | "CombineFromEnvironment" => (None, composed, true),
                "ToCompositeFieldPath" | "CombineToComposite" => (composed, composite, false),
                "ToEnvironmentFieldPath" | "CombineToEnvironment" => (composed, None, false),
                other => {
                    let fix = "use a type such as `FromCompositeFieldPath` or `ToCompositeFieldPath`";
                    report.add(
                        &path.child("type"),
                        PendingFinding::error(Code::PatchPath, format!("there is no patch type `{other}`"), fix),
                    );
                    continue;
                }
            };
            let written = check_patch(report, patch, &path, from, to);
            if writes_resource {
                supplied.extend(written);
            }
        }
        for (list, key) in [("connectionDetails", "fromFieldPath"), ("readinessChecks", "fieldPath")] {
            for (path, entry) in items_with_paths(resource, path, list) {
                check_field_path(report, &entry[key], &path.child(key), composed);
            }
        }

        let Some((crd, _)) = composed else { return };
        let mut validation = self.validator.validate_partial(crd, version, base, &supplied);
        if !templates.is_final {
            let open = validation
                .violations
                .extract_if(.., |violation| matches!(violation.kind, ViolationKind::Missing | ViolationKind::Rule));
            validation.unchecked.extend(
                open.map(|violation| (violation.path, format!("{}, which a later step may see to", violation.message))),
            );
        }
        report.record(&base_path, kind, validation);
    }
}

/// Checks the source and the destination of a patch, and gives the path that it writes to.
fn check_patch(
    report: &mut DocumentReport<'_>,
    patch: &Value,
    path: &FieldPath,
    from: VersionedType<'_>,
    to: VersionedType<'_>,
) -> Option<FieldPath> {
    let is_combined = patch["type"].text().starts_with("Combine");
    for (path, variable) in items_with_paths(&patch["combine"], &path.child("combine"), "variables") {
        check_field_path(report, &variable["fromFieldPath"], &path.child("fromFieldPath"), from);
    }
    let needed = if is_combined { "toFieldPath" } else { "fromFieldPath" };
    if patch[needed].is_null() {
        report.add(path, PendingFinding::error(Code::PatchPath, format!("this patch has no `{needed}`"), "add it"));
    }
    let source = if is_combined {
        None
    } else {
        check_field_path(report, &patch["fromFieldPath"], &path.child("fromFieldPath"), from)
    };
    let key = if patch["toFieldPath"].is_null() { "fromFieldPath" } else { "toFieldPath" };
    let destination = check_field_path(report, &patch[key], &path.child(key), to);
    if let (Some(given), Some(wanted)) = (source, destination)
        && patch["transforms"].items().is_empty()
        && given != wanted
        && ![given, wanted].iter().all(|name| ["integer", "number"].contains(name))
    {
        let message = format!("the patch copies a value of type {given} into a field of type {wanted}");
        report.add(
            &path.child(key),
            PendingFinding::error(Code::WrongType, message, "add a transform, or name another field"),
        );
    }
    patch[key].as_str()?.parse().ok()
}

/// Checks the path that is `written` at `place`, and gives the type of its field if that is known.
fn check_field_path<'a>(
    report: &mut DocumentReport<'_>,
    written: &Value,
    place: &FieldPath,
    object_type: VersionedType<'a>,
) -> Option<&'a str> {
    let written = written.as_str()?;
    let (message, fix) = match written.parse() {
        Err(reason) => {
            (format!("`{written}` is not a field path: {reason}"), "write it like `spec.items[0].name`".into())
        }
        Ok(path) => {
            let (crd, version) = object_type?;
            match lookup(crd.schema(version)?, &path) {
                Lookup::Found(field) => return field["type"].as_str(),
                Lookup::Open => return None,
                Lookup::Missing { path, hint } => (
                    format!("{} has no field `{path}`", crd.type_name().kind),
                    hint.unwrap_or("name a field of its schema".into()),
                ),
            }
        }
    };
    report.add(place, PendingFinding::error(Code::PatchPath, message, fix));
    None
}
