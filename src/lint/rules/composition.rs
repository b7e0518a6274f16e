//! A Composition's references: to its composite, its functions and their inputs.

use serde_json::Value;

use super::patches::Templates;
use super::types::TypeUse;
use crate::diagnostic::closest;
use crate::json::Json;
use crate::lint::Code;
use crate::lint::context::Linter;
use crate::lint::document::{DocumentReport, group_version_kind};
use crate::lint::finding::PendingFinding;
use crate::lint::input::Origin;
use crate::lint::type_index::TypeLookup;
use crate::oci::Repository;
use crate::package::{Kind, default_object_name};
use crate::project::object_name;
use crate::schema::{Crd, FieldPath, Step};

/// The steps of a Composition's or an Operation's pipeline.
fn steps(object: &Value) -> Vec<(FieldPath, &Value)> {
    let keys: &[_] = match group_version_kind(object) {
        ("apiextensions.crossplane.io", _, "Composition") | ("ops.crossplane.io", _, "Operation") => {
            &["spec", "pipeline"]
        }
        ("ops.crossplane.io", ..) => &["spec", "operationTemplate", "spec", "pipeline"],
        _ => return Vec::new(),
    };
    let pipeline = keys.iter().fold(object, |value, key| &value[key]);
    pipeline.items().iter().enumerate().map(|(index, step)| (FieldPath::of(keys).child(index), step)).collect()
}

fn is_patch_and_transform(input: &Value) -> bool {
    matches!(group_version_kind(input), ("pt.fn.crossplane.io", _, "Resources"))
}

impl Linter<'_> {
    pub(crate) fn check_composition(&self, report: &mut DocumentReport<'_>, composition: &Value) {
        let composite = self.composite_of(report, &composition["spec"]["compositeTypeRef"]);
        let templates =
            Templates { path: FieldPath::of(&["spec"]), parent: &composition["spec"], composite, is_final: true };
        self.check_templates(report, &templates);
        self.check_inputs(report, composition);

        let steps = steps(composition);
        let may_compose = |(_, step): &(_, &Value)| !step["functionRef"]["name"].text().ends_with("auto-ready");
        for (index, (path, step)) in steps.iter().enumerate() {
            if is_patch_and_transform(&step["input"]) {
                let is_final = !steps[index + 1..].iter().any(may_compose);
                let templates = Templates { path: path.child("input"), parent: &step["input"], composite, is_final };
                self.check_templates(report, &templates);
            } else if may_compose(&steps[index]) {
                report.skip(path, "what a function composes is known only when it runs");
            }
        }
    }

    /// The composite's type and the version that patches see, as far as they can be told.
    fn composite_of<'a>(&'a self, report: &mut DocumentReport<'_>, reference: &Value) -> Option<(&'a Crd, &'a str)> {
        let path = FieldPath::of(&["spec", "compositeTypeRef"]);
        let (group, version, kind) = group_version_kind(reference);
        let crd = match self.types.get(group, kind, report.origin, report.file()) {
            TypeLookup::Found(crd) => crd,
            _ => self.served_type(report, reference, &path, TypeUse::Packaged)?,
        };
        if !crd.has_category("composite") {
            let what = if crd.has_category("claim") { "a claim" } else { "not defined by an XRD" };
            let message = format!("{kind} is {what}, and a Composition is for a composite");
            report.add(
                &path.child("kind"),
                PendingFinding::error(Code::CompositeType, message, "use the XRD's `spec.names.kind`"),
            );
            return None;
        }
        let referenceable = crd.storage()?;
        if referenceable != version {
            let message = format!("the referenceable version of {kind} is `{referenceable}`, not `{version}`");
            let fix = format!("use `{group}/{referenceable}`");
            report.add(&path.child("apiVersion"), PendingFinding::error(Code::CompositeType, message, fix));
        }
        Some((crd, referenceable))
    }

    /// Validates each step's `input` against the schema that its function ships.
    pub(crate) fn check_inputs(&self, report: &mut DocumentReport<'_>, object: &Value) {
        for (path, step) in steps(object) {
            let path = path.child("input");
            let input = &step["input"];
            let Some(crd) = self.served_type(report, input, &path, TypeUse::FunctionInput) else { continue };
            let (_, version, kind) = group_version_kind(input);
            // An input is never stored, so it needs no name.
            let mut validation =
                self.validator.validate_partial(crd, version, input, &[FieldPath::of(&["metadata", "name"])]);
            // Patches may still correct a template's metadata.
            let is_in_template = |path: &FieldPath| path.0.get(2..4) == Some(&["base", "metadata"].map(Step::from));
            validation
                .violations
                .retain(|violation| !is_patch_and_transform(input) || !is_in_template(&violation.path));
            report.record(&path, kind, validation);
        }
    }

    /// The functions of the graph, each with the name that it will be installed under.
    fn functions(&self) -> Vec<(&Repository, String)> {
        let Some(project) = self.input.project() else { return Vec::new() };
        let locked = self.dependencies.iter().map(|(locked, _)| (&locked.package, Some(locked.kind)));
        let roots =
            project.roots.iter().filter(|_| self.has_unread_dependencies).map(|root| (&root.package, root.kind));
        let functions = locked.chain(roots).filter(|(_, kind)| *kind == Some(Kind::Function));
        functions.map(|(package, _)| (package, object_name(&project.roots, package))).collect()
    }

    /// Checks that each step's `functionRef` is the name under which some function will be installed.
    pub(crate) fn check_function_names(&self, report: &mut DocumentReport<'_>, object: &Value) {
        let functions = std::cell::LazyCell::new(|| self.functions());
        for (path, step) in steps(object) {
            let path = path.child("functionRef").child("name");
            let Some(name) = step["functionRef"]["name"].as_str() else { continue };
            // An example's Function installs nothing for those who install the package.
            let files =
                self.input.files.iter().filter(|(origin, _)| *origin == Origin::Manifest || *origin == report.origin);
            let mut declared = files.flat_map(|(_, inventory)| inventory.items());
            if functions.iter().any(|(_, installed)| installed == name)
                || declared.any(|item| item.name.kind == "Function" && item.name.name == name)
            {
                continue;
            }
            let near = closest(name, functions.iter().map(|(_, installed)| installed.as_str()));
            let by_name = functions
                .iter()
                .find(|(package, _)| package.base_name() == name || default_object_name(package) == name);
            let finding = match by_name.or(functions.iter().find(|(_, installed)| Some(installed.as_str()) == near)) {
                Some((package, installed)) => {
                    let fix = match report.origin {
                        Origin::Dependency => format!("list `{package}` in `xpkg.yaml` with `name: {name}`"),
                        _ => format!("use `name: {installed}`"),
                    };
                    let message = format!("`{package}` will be installed as `{installed}`, not `{name}`");
                    PendingFinding::error(Code::FunctionName, message, fix)
                }
                None if self.has_unread_dependencies || self.input.embeds_functions => {
                    report.skip(&path, format!("the function `{name}` may come from a dependency or from the build"));
                    continue;
                }
                None => {
                    let message = format!("no function in the graph will be installed as `{name}`");
                    let is_ours = matches!(report.origin, Origin::Package | Origin::Manifest);
                    PendingFinding::error(Code::FunctionName, message, "depend on the function")
                        .only_warn_unless(is_ours)
                }
            };
            report.add(&path, finding);
        }
    }
}
