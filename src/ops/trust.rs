//! The one place where a trust policy is enforced.
//!
//! It judges images, not names: each is read by digest from the store that the operation reads it from.
//!
//! Crossplane 1.x runs a separate image for an old provider, so that image must pass the policy
//! too. The exception is one whose digest is in a signed package's metadata, since that signature
//! already covers it.

use futures::{FutureExt, StreamExt, stream};
use indexmap::IndexSet;

use super::{Error, Result};
use crate::Reporter;
use crate::cluster::CustomRuntime;
use crate::diagnostic::counted;
use crate::oci::{Client, Image, Reference};
use crate::package::{self, Package, reference_for};
use crate::project::Locked;
use crate::sign::{self, Policy, Rule, Verdict, Verifier};
use crate::version::Target;

const IMAGES_AT_ONCE: usize = 64;

/// What an image is to the operation.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Role {
    Package,
    Runtime,
    /// Either of those, as in an archive.
    Unknown,
}

/// The images of a lock's entries, as `client` reads them.
pub(super) fn images_of<'a>(
    client: &Client,
    entries: impl IntoIterator<Item = &'a Locked>,
) -> Result<Vec<(Image, Role)>> {
    let mut images = Vec::new();
    let mut runtimes = IndexSet::new();
    for locked in entries {
        images.push((client.image(&locked.reference())?, Role::Package));
        runtimes.extend(&locked.runtime);
    }
    for runtime in runtimes {
        images.push((client.image(runtime)?, Role::Runtime));
    }
    Ok(images)
}

/// Picks an image by the digest that its tag has now, so that what is judged is what is then read.
pub(super) async fn pin(mut image: Image) -> Result<Image> {
    if image.identifier.digest().is_none() {
        image.identifier = image.manifest().await?.digest().into();
    }
    Ok(image)
}

/// The separate image that a package's metadata names for `target`. An image that is no package has none.
pub(super) async fn runtime_of(image: &Image, target: Option<&Target>) -> Result<Option<Reference>> {
    let meta = match async { Package::open(image).await?.meta().await }.await {
        Ok(meta) => meta,
        Err(package::Error::NoStream { .. } | package::Error::NoMetaInStream { .. }) => return Ok(None),
        Err(error) => return Err(error.into()),
    };
    let Some(written) = meta.runtime_image.filter(|_| target.is_none_or(Target::is_v1)) else { return Ok(None) };
    let unknown = |_| Error::UncheckedRuntime(image.repo.upstream_name().clone());
    reference_for(&written, target).map(Some).map_err(unknown)
}

/// The images that passed a policy.
#[derive(Default)]
pub(super) struct Judgement(Vec<(Role, Verdict)>);

impl Judgement {
    /// Reports how many images are signed and how many are allowed not to be, and gives their verdicts.
    pub fn report(self, reporter: &dyn Reporter) -> Vec<Verdict> {
        for (verb, is_signed, remark) in [("Trusted", true, ""), ("Unsigned", false, ", as the policy allows")] {
            let group = self.0.iter().filter(|(_, verdict)| verdict.is_signed() == is_signed);
            if let Some(count) = count(&group.map(|(role, _)| *role).collect::<Vec<_>>()) {
                reporter.status(verb, &format!("{count}{remark}"));
            }
        }
        self.0.into_iter().map(|(_, verdict)| verdict).collect()
    }
}

/// Judges images and reports the result. There are no verdicts if the policy has no rules.
pub(super) async fn enforce(
    policy: &Policy,
    images: &[(Image, Role)],
    target: Option<&Target>,
    reporter: &dyn Reporter,
) -> Result<Vec<Verdict>> {
    let _task = (!policy.is_empty()).then(|| reporter.task("Verifying"));
    Ok(judge(policy, images, target).await?.report(reporter))
}

/// Judges the images that runtime configs run. The kubelet pulls each just as it is written, so no mirror
/// applies, and only a digest can be trusted.
pub(super) async fn enforce_on_custom_runtimes(
    client: &Client,
    policy: &Policy,
    runtimes: &[CustomRuntime],
) -> Result<()> {
    if policy.is_empty() {
        return Ok(());
    }
    let direct = client.with_only_mirrors([]);
    let mut images = Vec::new();
    let mut seen = IndexSet::new();
    for CustomRuntime { config, image, .. } in runtimes.iter().filter(|runtime| seen.insert(&runtime.image)) {
        match image.parse::<Reference>() {
            Ok(image) if policy.rules_for(image.repository()).into_iter().any(Rule::allows_unsigned) => {}
            Ok(image) if image.identifier().digest().is_some() => images.push((direct.image(&image)?, Role::Runtime)),
            _ => return Err(Error::UnpinnedCustomRuntime { config: config.clone(), image: image.clone() }),
        }
    }
    enforce(policy, &images, None, client.reporter().as_ref()).await.map(drop)
}

/// The error names every image that fails.
pub(super) async fn judge(policy: &Policy, images: &[(Image, Role)], target: Option<&Target>) -> Result<Judgement> {
    if policy.is_empty() || images.is_empty() {
        return Ok(Judgement::default());
    }
    if let Some((image, _)) = images.iter().find(|(image, _)| image.repo.upstream_name().is_unnamed()) {
        return Err(Error::UnnamedUnderPolicy { place: image.place() });
    }
    let verifier = Verifier::new(policy.trusted_root.clone())?;
    let verifying: Vec<_> = images.iter().map(|(image, _)| verifier.verify_by_policy(image, policy).boxed()).collect();
    let mut answers = stream::iter(verifying).buffered(IMAGES_AT_ONCE).zip(stream::iter(images));
    let (mut passed, mut failed) = (Vec::new(), Vec::new());
    while let Some((answer, (image, role))) = answers.next().await {
        match answer {
            Ok(verdict) => passed.push((image, *role, verdict)),
            Err(error @ sign::Error::Untrusted { .. }) => failed.push((image, *role, error)),
            Err(error) => return Err(error.into()),
        }
    }
    if failed.iter().any(|(_, role, _)| *role != Role::Package) {
        let signed = passed.iter().filter(|(_, role, verdict)| *role != Role::Runtime && verdict.is_signed());
        let covered = runtimes_named_by(signed.map(|(image, ..)| *image).collect(), target).await?;
        let is_covered = |image: &Image| {
            covered.iter().any(|runtime| {
                runtime.repository() == image.repo.upstream_name()
                    && runtime.identifier().digest().is_some()
                    && *runtime.identifier() == image.identifier
            })
        };
        failed.retain(|(image, role, _)| *role == Role::Package || !is_covered(image));
    }
    if !failed.is_empty() {
        return Err(sign::Error::Several(failed.into_iter().map(|(.., error)| error).collect()).into());
    }
    Ok(Judgement(passed.into_iter().map(|(_, role, verdict)| (role, verdict)).collect()))
}

async fn runtimes_named_by(packages: Vec<&Image>, target: Option<&Target>) -> Result<Vec<Reference>> {
    let reading: Vec<_> = packages.into_iter().map(|image| runtime_of(image, target).boxed()).collect();
    let mut answers = stream::iter(reading).buffered(IMAGES_AT_ONCE);
    let mut runtimes = Vec::new();
    while let Some(answer) = answers.next().await {
        match answer {
            Ok(runtime) => runtimes.extend(runtime),
            // A name that cannot be read vouches for no image.
            Err(Error::UncheckedRuntime(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(runtimes)
}

/// `3 packages and 1 runtime image`.
fn count(roles: &[Role]) -> Option<String> {
    let runtimes = roles.iter().filter(|role| **role == Role::Runtime).count();
    match (roles.len() - runtimes, runtimes) {
        (0, 0) => None,
        (packages, 0) => Some(counted(packages, "package")),
        (0, runtimes) => Some(counted(runtimes, "runtime image")),
        (packages, runtimes) => {
            Some(format!("{} and {}", counted(packages, "package"), counted(runtimes, "runtime image")))
        }
    }
}
