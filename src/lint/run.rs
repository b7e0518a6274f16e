//! Runs every check on a subject, one document at a time on all cores.

use rayon::prelude::*;
use serde_json::Value;

use super::crossplane_versions::Admitted;
use super::document::Sheet;
use super::finding::{Lines, Remark};
use super::input::{Role, malformed};
use super::rules::{definition, features, image_config};
use super::type_index::{Known, Types, is_kubernetes};
use super::{Code, Report, Result, Subject};
use crate::diagnostic::joined;
use crate::json::Json;
use crate::oci::Client;
use crate::project::{Lock, Locked};
use crate::schema::{Crd, FieldPath, Inventory, Item, Validator};

/// The packages of a lock, with what each holds.
pub struct Closure {
    pub(super) packages: Vec<(Locked, Inventory)>,
}

impl Closure {
    /// Lists every locked package.
    pub async fn read(client: &Client, lock: &Lock) -> Result<Self> {
        let inventories = Inventory::read_all(client, lock.packages().iter().map(Locked::reference)).await?;
        Ok(Self { packages: lock.packages().iter().cloned().zip(inventories).collect() })
    }
}

/// How an object's type is used, which decides whether an unknown one is an error.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Use {
    /// The object is applied to a cluster, which may have types from elsewhere.
    Applied,
    /// The type can only come from a package.
    Packaged,
    /// A function reads it, and need not ship its schema.
    Input,
}

pub(super) struct Linter<'a> {
    pub subject: &'a Subject,
    pub dependencies: &'a [(Locked, Inventory)],
    /// Whether there are dependencies that were not read.
    pub is_partial: bool,
    pub admitted: Admitted,
    pub types: Types<'a>,
    pub validator: Validator,
    pub rewrites: Vec<image_config::Rewrite>,
}

/// Checks a subject. With no closure, whatever a dependency might define counts as not checked.
pub fn lint(subject: &Subject, closure: Option<&Closure>, allowed: &[Code]) -> Result<Report> {
    let dependencies = closure.map_or(&[][..], |closure| &closure.packages);
    let local = subject.files.iter().map(|(role, inventory)| (*role, inventory));
    let inventories = local.chain(dependencies.iter().map(|(_, inventory)| (Role::Dependency, inventory)));
    let admitted = Admitted::new(subject, dependencies);
    let linter = Linter {
        subject,
        dependencies,
        is_partial: closure.is_none() && !subject.project.roots.is_empty(),
        types: Types::new(admitted.era(), inventories.clone()),
        admitted,
        validator: Validator::default(),
        rewrites: image_config::rewrites(subject),
    };
    let documents: Vec<_> = inventories
        .flat_map(|(role, inventory)| inventory.items().iter().map(move |item| (role, inventory, item)))
        // These are generated, and are the bulk of a provider.
        .filter(|(.., item)| {
            !["CustomResourceDefinition", "ManagedResourceDefinition"].contains(&item.name.kind.as_str())
        })
        .collect();
    let reports = documents.into_par_iter().map(|(role, inventory, item)| linter.check_document(role, inventory, item));
    let report = reports.try_reduce(Report::default, |left, right| Ok(left.merge(right)))?;
    let findings = subject.malformed.iter().cloned().chain(linter.check_graph()).collect();
    Ok(report.merge(Report { findings, ..Report::default() }).finish(allowed))
}

/// The group, version and kind that an object or a reference names.
pub(super) fn type_of(object: &Value) -> (&str, &str, &str) {
    let api_version = object["apiVersion"].text();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    (group, version, object["kind"].text())
}

impl Linter<'_> {
    fn check_document(&self, role: Role, inventory: &Inventory, item: &Item) -> Result<Report> {
        let chunk = inventory.chunk(item);
        let lines = Lines::of_chunk(chunk);
        let document = match chunk.parse() {
            Ok(Some(document)) => document,
            Ok(None) => return Ok(Report::default()),
            Err(error) => return Ok(Report { findings: vec![malformed(error, &lines)?], ..Report::default() }),
        };
        let (object, root) = (document.root().to_json(), FieldPath::default());
        let mut sheet = Sheet::new(role, lines, &document);
        features::check(&self.admitted, &mut sheet, &object);
        self.check_function_names(&mut sheet, &object);
        if role == Role::Dependency {
            return Ok(sheet.into_findings());
        }
        let (group, version, kind) = type_of(&object);
        if version.is_empty() || kind.is_empty() {
            let message = "a Kubernetes object needs `apiVersion` and `kind`";
            let remark = Remark::error(Code::MissingField, message, "add them, or leave the file out");
            sheet.add(&root, remark.only_warn_unless(role != Role::Example));
            sheet.skip(&root, "the document names no type");
        } else if let Some(crd) = self.resolve(&mut sheet, &object, &root, Use::Applied) {
            sheet.record(&root, kind, self.validator.validate(crd, version, &object));
        }
        match (group, kind) {
            ("apiextensions.crossplane.io", "CompositeResourceDefinition") => definition::check(&mut sheet, &object),
            ("apiextensions.crossplane.io", "Composition") => self.check_composition(&mut sheet, &object),
            ("ops.crossplane.io", _) => self.check_inputs(&mut sheet, &object),
            ("pkg.crossplane.io", "ImageConfig") => image_config::check(&self.rewrites, &mut sheet, &object),
            _ => {}
        }
        Ok(sheet.into_report())
    }

    /// The type of the object at `path`, if its version is served. Otherwise the sheet says why not.
    pub(super) fn resolve(&self, sheet: &mut Sheet<'_>, object: &Value, path: &FieldPath, usage: Use) -> Option<&Crd> {
        let (group, version, kind) = type_of(object);
        match self.types.get(group, kind, sheet.role, sheet.file()) {
            // The schema of whatever holds the object reports these.
            _ if version.is_empty() || kind.is_empty() => {}
            Known::Type(crd) if crd.served().any(|served| served == version) => return Some(crd),
            Known::Type(crd) => {
                let served = joined(crd.served().map(|served| format!("`{group}/{served}`")), " or ");
                let fix = if served.is_empty() { "mark a version as served".into() } else { format!("use {served}") };
                let message = format!("{kind} is not served at `{version}`");
                sheet.add(&path.child("apiVersion"), Remark::error(Code::UnknownVersion, message, fix));
            }
            Known::Unreadable => sheet.skip(path, format!("the definition of {kind} cannot be read")),
            Known::Nothing if is_kubernetes(group) => sheet.skip(path, format!("{kind} is a type of Kubernetes")),
            Known::Nothing if self.is_partial => sheet.skip(path, format!("{kind} may be defined by a dependency")),
            Known::Nothing => self.report_unknown(sheet, (group, kind), path, usage),
        }
        None
    }

    fn report_unknown(&self, sheet: &mut Sheet<'_>, (group, kind): (&str, &str), path: &FieldPath, usage: Use) {
        let (meant, is_shipped) = (self.types.meant(group, kind), self.types.ships_group(group));
        let is_packaged =
            usage == Use::Packaged || [".crossplane.io", ".upbound.io"].iter().any(|end| group.ends_with(end));
        let is_certain =
            is_shipped || meant.is_some() || (is_packaged && sheet.role != Role::Example && usage != Use::Input);
        if !is_certain {
            sheet.skip(path, format!("no package defines {kind}.{group}"));
        }
        let (field, fix) = match meant {
            Some((other, _)) if other != group => ("apiVersion", format!("did you mean the group `{other}`?")),
            Some((_, other)) => ("kind", format!("did you mean `{other}`?")),
            None if usage == Use::Input && !is_certain => return,
            None => (if is_shipped { "kind" } else { "apiVersion" }, "depend on the package that defines it".into()),
        };
        let message = format!("no package in the graph defines {kind} in `{group}`");
        sheet.add(&path.child(field), Remark::error(Code::UnknownType, message, fix).only_warn_unless(is_certain));
    }
}
