//! The objects that an install would apply, written for other tools. No cluster is needed.

mod flux;
mod k3d;
mod verification;

use serde::Serialize;
use serde_json::{Value, json};

pub use self::flux::FluxSource;
pub use self::verification::verification;
use super::crossplane::Crossplane;
use super::desired::{Desired, Member};
use super::live::Live;
use super::object::{Object, slot};
use super::spec::Stage;
use super::{Error, Refusal, Result, Spec};
use crate::package::{Kind, default_object_name};
use crate::project::{Graph, PackageOptions, Pin};
use crate::version::Target;
use crate::{Warning, yaml};

/// Who the objects are for.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// A plain stream, in the order in which to apply it
    #[default]
    Yaml,
    /// The same with sync waves, and with pruning off
    Argocd,
    /// Directories with ordered Kustomizations and health checks, and with pruning off
    Flux,
    /// The package lists of Crossplane's Helm chart
    HelmValues,
    /// A k3d config that bootstraps Crossplane and the packages
    K3d,
}

/// How to export.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// For whom.
    pub format: Format,
    /// The cluster's Crossplane version, where the lock has none.
    pub crossplane: Option<Target>,
    /// Where Flux finds the files.
    pub flux: FluxSource,
    /// The objects that make the cluster check signatures, from [`verification`].
    pub verification: Vec<Value>,
}

/// One file.
#[derive(Clone, Debug, Serialize)]
pub struct File {
    /// Relative to the output directory.
    pub path: String,
    /// Its content.
    pub text: String,
}

/// What an export comes to.
#[derive(Debug)]
pub struct Export {
    /// One file, or for Flux several.
    pub files: Vec<File>,
    /// What the format weakens.
    pub warnings: Vec<Warning>,
}

/// Objects that can be applied together, once those before them are ready.
struct Phase {
    name: String,
    objects: Vec<Value>,
    is_packages: bool,
}

fn inexpressible(format: &'static str, what: impl Into<String>, remedy: &'static str) -> Refusal {
    Refusal::Inexpressible { format, what: what.into(), remedy }
}

/// Writes a spec in one format. The same spec always gives the same bytes.
pub fn export(spec: &Spec, options: &Options) -> Result<Export> {
    let target = options.crossplane.clone().or(spec.lock.crossplane.clone());
    let live = Live { crossplane: Crossplane::of_version(target.clone()), objects: Vec::new() };
    let desired = Desired::new(spec, &live, |_| true);
    let mut refusals = desired.refusals.clone();
    for locked in spec.lock.packages() {
        let package = locked.package.clone();
        match &target {
            Some(target) => {
                refusals.extend(spec.lock.objection_to(locked, target).map(|objection| Refusal::Incompatible {
                    package,
                    objection,
                    is_detected: true,
                }))
            }
            None if locked.runtime.is_some() => {
                let objection = "has a separate runtime image, which only Crossplane 1.x runs".into();
                refusals.push(Refusal::Incompatible { package, objection, is_detected: false });
            }
            None => {}
        }
    }
    Error::refuse(refusals)?;

    let (phases, mut warnings) = (phases(spec, &desired, options), Vec::new());
    let single = |path: &str, text| vec![File { path: path.into(), text }];
    let files = match options.format {
        Format::Yaml => {
            warnings.extend(renamed_dependency(spec, &desired).map(|member| {
                Warning::new(format!(
                    "if these are applied all at once, Crossplane may install a duplicate of {}",
                    member.key
                ))
                .with_hint("use `pin: digest` or the default name, or a format that keeps the order")
            }));
            single("packages.yaml", yaml::to_stream(phases.iter().flat_map(|phase| &phase.objects)))
        }
        Format::Argocd => single("packages.yaml", argocd(phases)),
        Format::Flux => flux::files(spec, phases, &options.flux),
        Format::HelmValues => {
            warnings.push(Warning::new("the chart installs by tag, so the lock's digests are not enforced"));
            single("values.yaml", helm_values(spec, &desired, options)?)
        }
        Format::K3d => single("k3d.yaml", k3d::config(spec, &desired, phases, target.as_ref(), options)?),
    };
    Ok(Export { files, warnings })
}

fn phases(spec: &Spec, desired: &Desired, options: &Options) -> Vec<Phase> {
    let resources = |stage| spec.resources.iter().filter(move |resource| Stage::of(&resource.key()) == stage).cloned();
    let generated = desired.configs.iter().chain(&options.verification).cloned();
    let configs = resources(Stage::Namespace).chain(resources(Stage::BeforePackages)).chain(generated);
    let mut phases = vec![Phase { name: "configs".into(), objects: configs.collect(), is_packages: false }];
    // Under digest pins no package waits for another.
    let waves = desired.members.chunk_by(|left, right| spec.pin == Pin::Digest || left.wave == right.wave);
    for (index, wave) in waves.enumerate() {
        let name = if spec.pin == Pin::Digest { "packages".into() } else { format!("packages-{}", index + 1) };
        let objects = wave.iter().filter_map(|member| member.object.clone()).collect();
        phases.push(Phase { name, objects, is_packages: true });
    }
    phases.push(Phase {
        name: "resources".into(),
        objects: resources(Stage::AfterPackages).collect(),
        is_packages: false,
    });
    phases.retain(|phase| !phase.objects.is_empty());
    phases
}

/// A package that Crossplane's resolver would install a second time if its parent came first.
fn renamed_dependency<'a>(spec: &Spec, desired: &'a Desired) -> Option<&'a Member> {
    let graph = Graph::new(&spec.lock);
    desired.members.iter().filter(|_| spec.pin == Pin::Tag).find(|member| {
        member.key.name != default_object_name(&member.locked.package)
            && graph.above(&member.locked.package).iter().any(|link| link.parent.is_some())
    })
}

fn argocd(phases: Vec<Phase>) -> String {
    const OPTIONS: &str = "argocd.argoproj.io/sync-options";
    let annotate = |wave: usize, mut object: Value| {
        let ours = ["Prune=false", "Delete=false", "SkipDryRunOnMissingResource=true"];
        let setting = |option: &str| option.split('=').next().map(String::from);
        let theirs = object.annotation(OPTIONS).unwrap_or_default().split(',').map(str::trim);
        let theirs =
            theirs.filter(|option| !option.is_empty() && !ours.iter().any(|own| setting(own) == setting(option)));
        let options = theirs.chain(ours).collect::<Vec<_>>().join(",");
        *slot(&mut object, &["metadata", "annotations", OPTIONS]) = options.into();
        *slot(&mut object, &["metadata", "annotations", "argocd.argoproj.io/sync-wave"]) = wave.to_string().into();
        object
    };
    let waves = phases.into_iter().enumerate();
    yaml::to_stream(waves.flat_map(|(wave, phase)| phase.objects.into_iter().map(move |object| annotate(wave, object))))
}

fn helm_values(spec: &Spec, desired: &Desired, options: &Options) -> Result<String> {
    const OTHER_FORMAT: &str = "the chart takes only references; leave that out, or use `--format yaml`";
    let mut refusals = Vec::new();
    let mut refuse = |what: String, remedy| refusals.push(inexpressible("Helm values", what, remedy));
    if spec.pin == Pin::Digest {
        refuse("digest pins".into(), "set `pin: tag` in `xpkg.yaml`");
    }
    let extras = [
        ("mirrors", !spec.mirrors().is_empty()),
        ("resources", !spec.resources.is_empty()),
        ("signature verification", !options.verification.is_empty()),
    ];
    extras.iter().filter(|(_, is_used)| *is_used).for_each(|(what, _)| refuse((*what).into(), OTHER_FORMAT));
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
