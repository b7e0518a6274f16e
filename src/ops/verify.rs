//! `verify`.

use std::path::PathBuf;

use super::checked_lock::Tags;
use super::trust::{self, Role};
use super::{CheckedLock, Error, Result, Session, transfer};
use crate::oci::{Location, Prefix};
use crate::project::Project;
use crate::sign::{Authority, Policy, Rule, TrustedRoot, Verdict, Verifier};
use crate::{Warning, mirror};

/// Options for [`verify`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct VerifyOptions {
    /// Who must have signed, in place of the project's trust policy.
    pub signer: Option<Authority>,
    /// Predicate types that the signer must have attested. With a `signer` and one package, they
    /// take the place of a signature.
    pub attestations: Vec<String>,
    /// A Sigstore trusted root to use in place of the public one or the project's.
    pub trusted_root: Option<PathBuf>,
}

/// Checks the signatures of one package, or with `None` those of the project's whole lock.
///
/// A package that fails is an error, so every verdict is a pass.
pub async fn verify(session: &Session, location: Option<&Location>, options: &VerifyOptions) -> Result<Vec<Verdict>> {
    if let Some(Authority::Keyless { issuer, subject }) = &options.signer
        && !(issuer.is_anchored() && subject.is_anchored())
    {
        let warning = Warning::new("an expression with no leading `^` matches anyone whose name merely contains it");
        session.reporter().warning(&warning.with_hint("write `^TEXT$`; a policy in `xpkg.yaml` requires the `^`"));
    }
    match location {
        Some(location) => verify_package(session, location, options).await,
        None => verify_lock(session, options).await,
    }
}

async fn verify_package(session: &Session, location: &Location, options: &VerifyOptions) -> Result<Vec<Verdict>> {
    let _task = session.reporter().task("Verifying");
    let surroundings = session.surroundings()?;
    let image = surroundings.reader(transfer::remote_name(location)).open(location)?;
    let root = trusted_root(session, surroundings.project.as_ref(), options);
    if let Some(signer) = &options.signer {
        return Ok(vec![Verifier::new(root)?.verify(&image, signer, &options.attestations).await?]);
    }
    let policy = amended(surroundings.policy().rules, root, options)?;
    let image = trust::pin(image).await?;
    let runtime = trust::runtime_of(&image, surroundings.target()).await?;
    let mut images = vec![(image, Role::Package)];
    if let Some(runtime) = runtime {
        images.push((trust::pin(surroundings.reader([runtime.repository()]).image(&runtime)?).await?, Role::Runtime));
    }
    trust::enforce(&policy, &images, surroundings.target(), session.reporter()).await
}

async fn verify_lock(session: &Session, options: &VerifyOptions) -> Result<Vec<Verdict>> {
    let mut project = session.project()?;
    let lock = project.fresh_lock()?;
    let rules = match &options.signer {
        None => project.trust.rules.clone(),
        Some(signer) => {
            let mut rules = Vec::new();
            for image in mirror::closure(&lock) {
                let prefix: Prefix = image.repository().as_str().parse()?;
                rules.push(Rule { prefix, authority: signer.clone(), attestations: Vec::new() });
            }
            rules
        }
    };
    project.trust = amended(rules, trusted_root(session, Some(&project), options), options)?;
    let checked = CheckedLock::of_fresh(&session.reader(&project), &project, lock, Tags::Compare).await?;
    Ok(checked.verdicts().to_vec())
}

/// Whoever names a signer means the public Sigstore unless they say otherwise. An `xpkg.yaml` that
/// merely lies in the working directory, as in a cloned repository, must not choose who vouches for it.
fn trusted_root(session: &Session, project: Option<&Project>, options: &VerifyOptions) -> Option<TrustedRoot> {
    match &options.trusted_root {
        Some(path) => Some(TrustedRoot::File(path.clone())),
        None if options.signer.is_some() && !session.is_project_named() => None,
        None => project?.trust.trusted_root.clone(),
    }
}

/// The rules with the options' attestations. No rules would pass everything, and that is refused.
fn amended(mut rules: Vec<Rule>, trusted_root: Option<TrustedRoot>, options: &VerifyOptions) -> Result<Policy> {
    if rules.is_empty() {
        return Err(Error::NoSigner);
    }
    for rule in &mut rules {
        rule.attestations.extend(options.attestations.iter().cloned());
    }
    Ok(Policy { rules, trusted_root })
}
