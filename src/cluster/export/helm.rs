//! The package lists of Crossplane's Helm chart.

use serde_json::json;

use super::{Options, inexpressible};
use crate::cluster::plan::desired::{Desired, Member};
use crate::cluster::{Error, Result, Spec};
use crate::package::{Kind, default_object_name};
use crate::project::{PackageOptions, Pin};
use crate::yaml;

pub(super) fn values(spec: &Spec, desired: &Desired, options: &Options) -> Result<String> {
    const OTHER_FORMAT: &str = "the chart takes only references; leave that out, or use `--format yaml`";
    let mut refusals = Vec::new();
    let mut refuse = |what: String, remedy| refusals.push(inexpressible("Helm values", what, remedy));
    if spec.pin == Pin::Digest {
        refuse("digest pins".into(), "set `pin: tag` in `xpkg.yaml`");
    }
    if options.has_signed_packages {
        let remedy = "the chart installs by tag, and a tag can move to unsigned content; use `--format yaml`";
        refuse("the digests that the trust policy verified".into(), remedy);
    }
    for package in &options.moved_tags {
        let remedy = "the chart would install what the tag has now; lock that with `--upgrade`, or use `--format yaml`";
        refuse(format!("the locked digest of `{package}`, whose tag has moved or is gone"), remedy);
    }
    let extras = [
        ("mirrors", !spec.mirrors().is_empty()),
        ("resources", !spec.resources.is_empty()),
        ("signature verification", !options.verification.is_empty()),
    ];
    for (what, _) in extras.iter().filter(|(_, is_used)| *is_used) {
        refuse((*what).into(), OTHER_FORMAT);
    }
    for Member { locked, key, runtime, .. } in &desired.members {
        let has_options = spec.roots.get(&locked.package).is_some_and(|root| root.options != PackageOptions::default());
        let extras = [
            ("name", key.name != default_object_name(&locked.package)),
            ("options", has_options),
            ("runtime image", runtime.is_some()),
        ];
        for (what, _) in extras.iter().filter(|(_, is_used)| *is_used) {
            refuse(format!("the {what} of `{}`", locked.package), OTHER_FORMAT);
        }
    }
    Error::refuse(refusals)?;
    let list = |kind: Kind| {
        let members = desired.members.iter().filter(|member| member.locked.kind == kind);
        json!({"packages": members.map(|member| &member.source).collect::<Vec<_>>()})
    };
    let values = json!({"provider": list(Kind::Provider), "configuration": list(Kind::Configuration), "function": list(Kind::Function)});
    Ok(yaml::to_string(&values))
}
