//! The features that only some versions of Crossplane have.

use serde_json::Value;

use crate::lint::Code;
use crate::lint::crossplane_versions::CrossplaneVersions;
use crate::lint::document::{DocumentReport, group_version_kind};
use crate::lint::finding::PendingFinding;
use crate::lint::input::Origin;
use crate::schema::FieldPath;
use crate::version::Series;

/// The versions of Crossplane that have a feature.
#[derive(Clone, Copy)]
enum Availability {
    Since(Series),
    /// With what took its place.
    RemovedIn(Series, &'static str),
}

use Availability::{RemovedIn, Since};

const V2: Series = (2, 0);

/// The start of an `apiVersion`, a kind or nothing for any, and a field of `spec` or nothing for the whole type.
const FEATURES: [(&str, &str, &str, Availability); 18] = [
    (
        "apiextensions.crossplane.io/",
        "Composition",
        "resources",
        RemovedIn(V2, "a pipeline with function-patch-and-transform"),
    ),
    ("apiextensions.crossplane.io/", "Composition", "environment", RemovedIn((1, 18), "function-environment-configs")),
    (
        "apiextensions.crossplane.io/",
        "Composition",
        "publishConnectionDetailsWithStoreConfigRef",
        RemovedIn(V2, "a Secret"),
    ),
    ("apiextensions.crossplane.io/", "Composition", "pipeline", Since((1, 14))),
    ("apiextensions.crossplane.io/v2", "", "", Since(V2)),
    ("apiextensions.crossplane.io/v1", "CompositeResourceDefinition", "scope", Since(V2)),
    ("apiextensions.crossplane.io/v1alpha1", "EnvironmentConfig", "", RemovedIn(V2, "`v1beta1`")),
    ("apiextensions.crossplane.io/", "ManagedResourceActivationPolicy", "", Since(V2)),
    ("apiextensions.crossplane.io/", "ManagedResourceDefinition", "", Since(V2)),
    ("ops.crossplane.io/", "", "", Since(V2)),
    ("protection.crossplane.io/", "", "", Since(V2)),
    ("secrets.crossplane.io/", "", "", RemovedIn(V2, "a Secret")),
    ("pkg.crossplane.io/", "ControllerConfig", "", RemovedIn(V2, "a DeploymentRuntimeConfig")),
    ("pkg.crossplane.io/", "", "controllerConfigRef", RemovedIn(V2, "`runtimeConfigRef`")),
    ("pkg.crossplane.io/", "DeploymentRuntimeConfig", "", Since((1, 14))),
    ("pkg.crossplane.io/", "ImageConfig", "", Since((1, 18))),
    ("pkg.crossplane.io/", "ImageConfig", "rewriteImage", Since((1, 20))),
    ("pkg.crossplane.io/", "ImageConfig", "runtime", Since((2, 2))),
];

pub(crate) fn check(versions: &CrossplaneVersions, report: &mut DocumentReport<'_>, object: &Value) {
    let (group, version, kind) = group_version_kind(object);
    let api_version = format!("{group}/{version}");
    for (start, only_kind, field, availability) in FEATURES {
        let is_used = api_version.starts_with(start)
            && ["", kind].contains(&only_kind)
            && (field.is_empty() || !object["spec"][field].is_null());
        let lacks = |(series, _): &&(Series, _)| match availability {
            Since(first) => *series < first,
            RemovedIn(first, _) => *series >= first,
        };
        let lacking = versions.usable.iter().filter(lacks).count();
        let is_certain = lacking == versions.usable.len();
        // An example may well be meant for only some of the versions.
        if !is_used || lacking == 0 || (!is_certain && report.origin == Origin::Example) {
            continue;
        }
        let (path, feature) = match field {
            "" => (FieldPath::of(&["apiVersion"]), format!("{kind} of `{api_version}`")),
            _ => (FieldPath::of(&["spec", field]), format!("`spec.{field}` of a {kind}")),
        };
        let (message, fix) = match availability {
            Since((major, minor)) => (
                format!("{feature} needs Crossplane {major}.{minor}, but an older one is admitted"),
                format!("require Crossplane `>=v{major}.{minor}.0`"),
            ),
            RemovedIn((major, minor), successor) => (
                format!("{feature} is gone from Crossplane {major}.{minor} on, and such a version is admitted"),
                format!("use {successor}, or require Crossplane `<v{major}.{minor}.0`"),
            ),
        };
        report.add(&path, PendingFinding::error(Code::UnsupportedFeature, message, fix).only_warn_unless(is_certain));
    }
}
