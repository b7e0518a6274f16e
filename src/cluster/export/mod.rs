//! The objects that an install would apply, written for other tools. No cluster is needed.

mod argocd;
mod flux;
mod helm;
mod k3d;
mod secrets;
mod verification;

use serde::Serialize;
use serde_json::Value;

pub use self::flux::FluxSource;
pub use self::secrets::Secrets;
pub(crate) use self::verification::verification;
use super::kube::object::Object;
use super::plan::desired::{CustomRuntime, Desired, Member};
use super::spec::Stage;
use super::state::crossplane::Crossplane;
use super::state::live::Live;
use super::{Error, Refusal, Result, Spec};
use crate::oci::Repository;
use crate::package::default_object_name;
use crate::project::{Graph, Pin};
use crate::version::Target;
use crate::{Warning, yaml};

/// The tool that will apply the objects.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub enum Format {
    /// A plain stream, in the order in which to apply it.
    #[default]
    Yaml,
    /// The same with sync waves, and with pruning off.
    Argocd,
    /// Directories with ordered Kustomizations and health checks, and with pruning off.
    Flux,
    /// The package lists of Crossplane's Helm chart.
    HelmValues,
    /// A k3d config that bootstraps Crossplane and the packages.
    K3d,
}

/// How to export.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub format: Format,
    /// The cluster's Crossplane version, where the lock has none.
    pub crossplane: Option<Target>,
    /// Where Flux finds the files.
    pub flux: FluxSource,
    /// The objects that make the cluster check signatures, from [`verification()`].
    pub verification: Vec<Value>,
    pub secrets: Secrets,
    /// Whether the trust policy required a signature of any package.
    pub has_signed_packages: bool,
    /// The packages whose tags no longer point at the locked digests.
    pub moved_tags: Vec<Repository>,
}

/// One file.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct File {
    /// Relative to the output directory.
    pub path: String,
    /// Its content.
    pub text: String,
    /// Whether a Secret's values are in it.
    #[serde(skip)]
    pub holds_secret: bool,
}

impl File {
    fn new(path: impl Into<String>, text: String) -> Self {
        Self { path: path.into(), text, holds_secret: false }
    }
}

/// What an export comes to.
#[derive(Debug)]
pub(crate) struct Export {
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

impl Phase {
    fn holds_secret(&self) -> bool {
        self.objects.iter().any(secrets::holds_secret)
    }
}

fn inexpressible(format: &'static str, what: impl Into<String>, remedy: &'static str) -> Refusal {
    Refusal::Inexpressible { format, what: what.into(), remedy }
}

fn in_empty_cluster(spec: &Spec, target: Option<Target>) -> Desired {
    Desired::new(spec, &Live::new(Crossplane::of_version(target), []), |_| true)
}

/// The images that a spec's own runtime configs would run.
pub(crate) fn custom_runtimes(spec: &Spec) -> Vec<CustomRuntime> {
    in_empty_cluster(spec, None).custom_runtimes
}

/// Writes a spec in one format. The same spec always gives the same bytes.
pub(crate) fn export(mut spec: Spec, options: &Options) -> Result<Export> {
    let target = options.crossplane.clone().or(spec.lock.crossplane.clone());
    let mut desired = in_empty_cluster(&spec, target.clone());
    let mut warnings = secrets::apply(&mut spec, &mut desired, options.secrets)?;
    let spec = &spec;
    let mut refusals = desired.refusals.clone();
    for locked in spec.lock.packages() {
        let package = locked.package.clone();
        match &target {
            Some(target) => {
                if let Some(objection) = spec.lock.objection_to(locked, target) {
                    refusals.push(Refusal::Incompatible { package, objection, is_detected: true });
                }
            }
            None if locked.runtime.is_some() => {
                let objection = "has a separate runtime image, which only Crossplane 1.x runs".into();
                refusals.push(Refusal::Incompatible { package, objection, is_detected: false });
            }
            None => {}
        }
    }
    Error::refuse(refusals)?;

    let phases = phases(spec, &desired, options);
    let holds_secret = phases.iter().any(Phase::holds_secret);
    let single = |path: &str, text| vec![File { holds_secret, ..File::new(path, text) }];
    let files = match options.format {
        Format::Yaml => {
            if let Some(Member { key, .. }) = renamed_dependency(spec, &desired) {
                let message = format!("if these are applied all at once, Crossplane may install a duplicate of {key}");
                let hint = "use `pin: digest` or the default name, or a format that keeps the order";
                warnings.push(Warning::new(message).with_hint(hint));
            }
            single("packages.yaml", yaml::to_stream(phases.iter().flat_map(|phase| &phase.objects)))
        }
        Format::Argocd => single("packages.yaml", argocd::stream(phases)),
        Format::Flux => flux::files(spec, phases, &options.flux)?,
        Format::HelmValues => {
            warnings.push(Warning::new("the chart installs by tag, so the lock's digests are not enforced"));
            single("values.yaml", helm::values(spec, &desired, options)?)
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
