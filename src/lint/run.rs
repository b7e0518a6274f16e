//! Runs every rule on an input, one document at a time on all cores.

use rayon::prelude::*;

use super::context::Linter;
use super::crossplane_versions::CrossplaneVersions;
use super::document::{DocumentReport, group_version_kind};
use super::finding::PendingFinding;
use super::input::{Origin, malformed};
use super::lines::Lines;
use super::rules::image_config::{self, Rewrite};
use super::rules::types::TypeUse;
use super::rules::{definition, features, trust};
use super::type_index::TypeIndex;
use super::{Code, Input, Report, Result};
use crate::oci::Client;
use crate::project::{Lock, Locked};
use crate::schema::{FieldPath, Inventory, Item, Validator};

/// The packages of a lock, with the objects that each holds.
pub struct Closure {
    packages: Vec<(Locked, Inventory)>,
}

impl Closure {
    /// Lists the objects of every locked package.
    ///
    /// # Errors
    ///
    /// If a package cannot be fetched, or holds a document that is not YAML.
    pub(crate) async fn read(client: &Client, lock: &Lock) -> Result<Self> {
        let references: Vec<_> = lock.packages().iter().map(Locked::reference).collect();
        let inventories = Inventory::read_all(client, references).await?;
        Ok(Self { packages: lock.packages().iter().cloned().zip(inventories).collect() })
    }
}

/// Checks an input, and leaves out the findings whose code is `allowed`.
///
/// With no closure, whatever a dependency might define counts as not checked.
///
/// # Errors
///
/// Only if a check cannot be made. What is wrong with the input, even its syntax, is in the report.
pub fn lint(input: &Input, closure: Option<&Closure>, allowed: &[Code]) -> Result<Report> {
    let dependencies = closure.map_or(&[][..], |closure| &closure.packages);
    let local = input.files.iter().map(|(origin, inventory)| (*origin, inventory));
    let inventories = local.chain(dependencies.iter().map(|(_, inventory)| (Origin::Dependency, inventory)));
    let versions = CrossplaneVersions::new(input, dependencies);
    let linter = Linter {
        input,
        dependencies,
        has_unread_dependencies: closure.is_none() && !input.roots().is_empty(),
        types: TypeIndex::new(versions.era(), inventories.clone()),
        versions,
        validator: Validator::default(),
    };
    let rewrites = image_config::rewrites(input);
    let documents: Vec<_> = inventories
        .flat_map(|(origin, inventory)| inventory.items().iter().map(move |item| (origin, inventory, item)))
        // These are generated, and are the bulk of a provider.
        .filter(|(.., item)| {
            !["CustomResourceDefinition", "ManagedResourceDefinition"].contains(&item.name.kind.as_str())
        })
        .collect();
    let mut report = documents
        .into_par_iter()
        .map(|(origin, inventory, item)| check_document(&linter, &rewrites, origin, inventory, item))
        .try_reduce(Report::default, |left, right| Ok(left.merge(right)))?;
    report.findings.extend(input.malformed.iter().cloned());
    report.findings.extend(linter.check_graph());
    report.findings.extend(trust::check(input)?);
    Ok(report.finish(allowed))
}

fn check_document(
    linter: &Linter<'_>,
    rewrites: &[Rewrite],
    origin: Origin,
    inventory: &Inventory,
    item: &Item,
) -> Result<Report> {
    let chunk = inventory.chunk(item);
    let lines = Lines::of_chunk(chunk);
    let document = match chunk.parse() {
        Ok(Some(document)) => document,
        Ok(None) => return Ok(Report::default()),
        Err(error) => return Ok(Report { findings: vec![malformed(error, &lines)?], ..Report::default() }),
    };
    let object = document.root().to_json();
    let mut report = DocumentReport::new(origin, lines, &document);
    features::check(&linter.versions, &mut report, &object);
    linter.check_function_names(&mut report, &object);
    if origin == Origin::Dependency {
        return Ok(report.finish_uncounted());
    }
    let root = FieldPath::default();
    let (group, version, kind) = group_version_kind(&object);
    if version.is_empty() || kind.is_empty() {
        let message = "a Kubernetes object needs `apiVersion` and `kind`";
        let finding = PendingFinding::error(Code::MissingField, message, "add them, or leave the file out");
        report.add(&root, finding.only_warn_unless(origin != Origin::Example));
        report.skip(&root, "the document names no type");
    } else if let Some(crd) = linter.served_type(&mut report, &object, &root, TypeUse::Applied) {
        report.record(&root, kind, linter.validator.validate(crd, version, &object));
    }
    match (group, kind) {
        ("apiextensions.crossplane.io", "CompositeResourceDefinition") => definition::check(&mut report, &object),
        ("apiextensions.crossplane.io", "Composition") => linter.check_composition(&mut report, &object),
        ("ops.crossplane.io", _) => linter.check_inputs(&mut report, &object),
        ("pkg.crossplane.io", "ImageConfig") => image_config::check(rewrites, &mut report, &object),
        _ => {}
    }
    Ok(report.finish())
}

/// Fails to compile unless a caller can spawn the future on a multi-threaded runtime.
#[cfg(test)]
fn _reading_a_closure_is_send(client: &Client, lock: &Lock) -> impl Send {
    Closure::read(client, lock)
}
