//! Resource templates and their patches, in a Composition's `resources` or in patch-and-transform's input.

use serde_json::Value;

use crate::diagnostic::closest;
use crate::json::Json;
use crate::lint::Code;
use crate::lint::document::Sheet;
use crate::lint::finding::Remark;
use crate::lint::run::{Linter, Use, type_of};
use crate::schema::{Crd, FieldPath, Lookup, ViolationKind, lookup};

/// A type and one of its versions; `None` for the environment or an unknown type.
type Side<'a> = Option<(&'a Crd, &'a str)>;

pub(crate) struct Templates<'a> {
    /// Where `holder` is in the Composition.
    pub path: FieldPath,
    /// The object with `resources`, `patchSets` and `environment`.
    pub holder: &'a Value,
    pub composite: Side<'a>,
    /// Whether no later step can add to these resources.
    pub is_final: bool,
}

impl<'a> Templates<'a> {
    /// A resource's patches, with those of its patch sets in their place.
    fn patches_of(&self, sheet: &mut Sheet<'_>, resource: &'a Value, path: &FieldPath) -> Vec<(FieldPath, &'a Value)> {
        let sets = self.holder["patchSets"].items();
        let mut patches = Vec::new();
        for (path, patch) in listed(resource, path, "patches") {
            let name = patch["patchSetName"].text();
            match sets.iter().position(|set| set["name"] == name) {
                _ if patch["type"] != "PatchSet" => patches.push((path, patch)),
                Some(index) => {
                    patches.extend(listed(&sets[index], &self.path.child("patchSets").child(index), "patches"))
                }
                None => {
                    let meant = closest(name, sets.iter().map(|set| set["name"].text()));
                    let fix =
                        meant.map_or("define it under `patchSets`".into(), |meant| format!("did you mean `{meant}`?"));
                    let remark = Remark::error(Code::PatchPath, format!("there is no patch set `{name}`"), fix);
                    sheet.add(&path.child("patchSetName"), remark);
                }
            }
        }
        patches
    }
}

fn listed<'a>(holder: &'a Value, path: &FieldPath, key: &str) -> Vec<(FieldPath, &'a Value)> {
    holder[key].items().iter().enumerate().map(|(index, item)| (path.child(key).child(index), item)).collect()
}

impl Linter<'_> {
    pub(crate) fn check_templates(&self, sheet: &mut Sheet<'_>, templates: &Templates<'_>) {
        let composite = templates.composite;
        for (path, patch) in listed(&templates.holder["environment"], &templates.path.child("environment"), "patches") {
            match patch["type"].text() {
                "ToCompositeFieldPath"
                | "CombineToComposite"
                | "FromEnvironmentFieldPath"
                | "CombineFromEnvironment" => check_patch(sheet, patch, &path, None, composite),
                _ => check_patch(sheet, patch, &path, composite, None),
            };
        }
        for (path, resource) in listed(templates.holder, &templates.path, "resources") {
            self.check_template(sheet, templates, resource, &path);
        }
    }

    fn check_template(&self, sheet: &mut Sheet<'_>, templates: &Templates<'_>, resource: &Value, path: &FieldPath) {
        let (base, base_path, composite) = (&resource["base"], path.child("base"), templates.composite);
        let (_, version, kind) = type_of(base);
        if base.is_null() {
            sheet.skip(path, "the resource comes from an earlier step");
        }
        // Only the composites of Crossplane 2 are meant to compose types that no package ships.
        let is_modern =
            composite.and_then(|(crd, version)| crd.schema(version)?.pointer("/properties/spec/properties/crossplane"));
        let usage = if is_modern.is_some() { Use::Applied } else { Use::Packaged };
        let composed = self.resolve(sheet, base, &base_path, usage).map(|crd| (crd, version));

        let mut supplied = vec![FieldPath::of(&["metadata", "name"])];
        for (path, patch) in templates.patches_of(sheet, resource, path) {
            let (from, to, is_inward) = match patch["type"].text() {
                "" | "FromCompositeFieldPath" | "CombineFromComposite" => (composite, composed, true),
                "FromEnvironmentFieldPath" | "CombineFromEnvironment" => (None, composed, true),
                "ToCompositeFieldPath" | "CombineToComposite" => (composed, composite, false),
                "ToEnvironmentFieldPath" | "CombineToEnvironment" => (composed, None, false),
                other => {
                    let fix = "use a type such as `FromCompositeFieldPath` or `ToCompositeFieldPath`";
                    sheet.add(
                        &path.child("type"),
                        Remark::error(Code::PatchPath, format!("there is no patch type `{other}`"), fix),
                    );
                    continue;
                }
            };
            supplied.extend(check_patch(sheet, patch, &path, from, to).filter(|_| is_inward));
        }
        for (list, key) in [("connectionDetails", "fromFieldPath"), ("readinessChecks", "fieldPath")] {
            for (path, entry) in listed(resource, path, list) {
                follow(sheet, &entry[key], &path.child(key), composed);
            }
        }

        let Some((crd, _)) = composed else { return };
        let mut verdict = self.validator.validate_partial(crd, version, base, &supplied);
        if !templates.is_final {
            let open = verdict
                .problems
                .extract_if(.., |problem| matches!(problem.fault, ViolationKind::Missing | ViolationKind::Rule));
            verdict.unchecked.extend(
                open.map(|problem| (problem.path, format!("{}, which a later step may see to", problem.message))),
            );
        }
        sheet.record(&base_path, kind, verdict);
    }
}

/// Checks both ends, and gives the path that is written.
fn check_patch(
    sheet: &mut Sheet<'_>,
    patch: &Value,
    path: &FieldPath,
    from: Side<'_>,
    to: Side<'_>,
) -> Option<FieldPath> {
    let is_combined = patch["type"].text().starts_with("Combine");
    for (path, variable) in listed(&patch["combine"], &path.child("combine"), "variables") {
        follow(sheet, &variable["fromFieldPath"], &path.child("fromFieldPath"), from);
    }
    let needed = if is_combined { "toFieldPath" } else { "fromFieldPath" };
    if patch[needed].is_null() {
        sheet.add(path, Remark::error(Code::PatchPath, format!("this patch has no `{needed}`"), "add it"));
    }
    let source =
        if is_combined { None } else { follow(sheet, &patch["fromFieldPath"], &path.child("fromFieldPath"), from) };
    let key = if patch["toFieldPath"].is_null() { "fromFieldPath" } else { "toFieldPath" };
    let destination = follow(sheet, &patch[key], &path.child(key), to);
    if let (Some(given), Some(wanted)) = (source, destination)
        && patch["transforms"].items().is_empty()
        && given != wanted
        && ![given, wanted].iter().all(|name| ["integer", "number"].contains(name))
    {
        let message = format!("the patch copies a value of type {given} into a field of type {wanted}");
        sheet.add(&path.child(key), Remark::error(Code::WrongType, message, "add a transform, or name another field"));
    }
    patch[key].as_str()?.parse().ok()
}

/// Checks the path that is `written` at `place`, and gives the type of its field if that is known.
fn follow<'a>(sheet: &mut Sheet<'_>, written: &Value, place: &FieldPath, side: Side<'a>) -> Option<&'a str> {
    let written = written.as_str()?;
    let (message, fix) = match written.parse() {
        Err(reason) => {
            (format!("`{written}` is not a field path: {reason}"), "write it like `spec.items[0].name`".into())
        }
        Ok(path) => {
            let (crd, version) = side?;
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
    sheet.add(place, Remark::error(Code::PatchPath, message, fix));
    None
}
