//! Objects whose type nothing defines, or does not serve their version.

use serde_json::Value;

use crate::diagnostic::joined;
use crate::lint::Code;
use crate::lint::context::Linter;
use crate::lint::document::{DocumentReport, group_version_kind};
use crate::lint::finding::PendingFinding;
use crate::lint::input::Origin;
use crate::lint::type_index::{TypeLookup, is_kubernetes};
use crate::schema::{Crd, FieldPath};

/// How an object's type is used, which decides whether an unknown one is an error.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum TypeUse {
    /// The object is applied to a cluster, which may have types from elsewhere.
    Applied,
    /// The type can only come from a package.
    Packaged,
    /// A function reads it, and need not ship its schema.
    FunctionInput,
}

impl Linter<'_> {
    /// The type of the object at `path`, if its version is served. Otherwise adds the reason to `report`.
    pub(crate) fn served_type(
        &self,
        report: &mut DocumentReport<'_>,
        object: &Value,
        path: &FieldPath,
        usage: TypeUse,
    ) -> Option<&Crd> {
        let (group, version, kind) = group_version_kind(object);
        match self.types.get(group, kind, report.origin, report.file()) {
            // The schema of whatever holds the object reports these.
            _ if version.is_empty() || kind.is_empty() => {}
            TypeLookup::Found(crd) if crd.served().any(|served| served == version) => return Some(crd),
            TypeLookup::Found(crd) => {
                let served = joined(crd.served().map(|served| format!("`{group}/{served}`")), " or ");
                let fix = if served.is_empty() { "mark a version as served".into() } else { format!("use {served}") };
                let message = format!("{kind} is not served at `{version}`");
                report.add(&path.child("apiVersion"), PendingFinding::error(Code::UnknownVersion, message, fix));
            }
            TypeLookup::Unreadable => report.skip(path, format!("the definition of {kind} cannot be read")),
            TypeLookup::Undefined if is_kubernetes(group) => {
                report.skip(path, format!("{kind} is a type of Kubernetes"))
            }
            TypeLookup::Undefined if self.has_unread_dependencies => {
                report.skip(path, format!("{kind} may be defined by a dependency"))
            }
            TypeLookup::Undefined => self.report_unknown(report, (group, kind), path, usage),
        }
        None
    }

    fn report_unknown(
        &self,
        report: &mut DocumentReport<'_>,
        (group, kind): (&str, &str),
        path: &FieldPath,
        usage: TypeUse,
    ) {
        let meant = self.types.closest(group, kind);
        let is_shipped = self.types.ships_group(group);
        let is_packaged =
            usage == TypeUse::Packaged || [".crossplane.io", ".upbound.io"].iter().any(|end| group.ends_with(end));
        let is_certain = is_shipped
            || meant.is_some()
            || (is_packaged && report.origin != Origin::Example && usage != TypeUse::FunctionInput);
        if !is_certain {
            report.skip(path, format!("no package defines {kind}.{group}"));
        }
        let (field, fix) = match meant {
            Some((other, _)) if other != group => ("apiVersion", format!("did you mean the group `{other}`?")),
            Some((_, other)) => ("kind", format!("did you mean `{other}`?")),
            None if usage == TypeUse::FunctionInput && !is_certain => return,
            None => (if is_shipped { "kind" } else { "apiVersion" }, "depend on the package that defines it".into()),
        };
        let message = format!("no package in the graph defines {kind} in `{group}`");
        report.add(
            &path.child(field),
            PendingFinding::error(Code::UnknownType, message, fix).only_warn_unless(is_certain),
        );
    }
}
