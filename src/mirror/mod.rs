//! Carries a lock's closure to a mirror, and says what a cluster needs in order to use it.

mod check;

pub use self::check::{Gap, check};
use crate::diagnostic::joined;
use crate::oci::copy::Job;
use crate::oci::{self, Client, Destination, Image, MirrorRule, Mirrors, Reference, Repository};
use crate::package::Requirement;
use crate::project::{Lock, Project, Root};
use crate::resolve::{self, Solution};
use crate::{Diagnostic, Failure};

/// A mirror that cannot be filled.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error(transparent)]
    Store(#[from] oci::Error),
    #[error("there is no mirror to fill")]
    NoDestination,
    #[error("no mirror rule covers {}", joined(.0.iter().map(|package| format!("`{package}`")), ", "))]
    Uncovered(Vec<Repository>),
    #[error("`{0}` has no repository in its name, so it has no place in a mirror")]
    Unnamed(String),
}

impl Diagnostic for Error {
    fn failure(&self) -> Failure {
        match self {
            Self::Store(error) => error.failure(),
            Self::Uncovered(_) => Failure::Refused,
            _ => Failure::Input,
        }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::Store(error) => error.hint(),
            Self::NoDestination => {
                Some("name one with `--to HOST/PREFIX` or `--to oci:PATH`, or under `mirrors` in `xpkg.yaml`".into())
            }
            Self::Uncovered(_) => Some("a bare `--to HOST/PREFIX` covers every registry".into()),
            Self::Unnamed(_) => Some("`xpkg copy` gives one image a name".into()),
        }
    }
}

/// Every image that a lock needs: its packages, and their separate runtimes.
pub fn closure(lock: &Lock) -> Vec<Reference> {
    let all: indexmap::IndexSet<_> = lock
        .packages()
        .iter()
        .flat_map(|locked| [Some(locked.reference()), locked.runtime.clone()])
        .flatten()
        .collect();
    all.into_iter().collect()
}

/// Makes `references` the roots of `project`, solves, and gives every image that they need.
pub async fn closure_of(
    client: &Client,
    project: &mut Project,
    references: &[Reference],
) -> Result<(Solution, Vec<Reference>), resolve::Error> {
    let pinning = references.iter().map(|reference| async move {
        let image = client.image(reference)?;
        let exact = reference.identifier().tag().and_then(|tag| tag.version()?.to_string().parse().ok());
        let digest = image.manifest().await?.digest();
        Ok::<_, oci::Error>((
            image.reference(digest),
            Root::new(reference.repository().clone(), exact.unwrap_or(Requirement::Digest(digest))),
        ))
    });
    let (mut named, roots): (Vec<_>, _) = futures::future::try_join_all(pinning).await?.into_iter().unzip();
    (project.path, project.roots) = (Project::of_roots(Vec::new(), None).path, roots);
    let solution = resolve::resolve(client, project, None, &resolve::Options::default()).await?;
    // A floating tag is no version, so only the reference itself carries it.
    let is_named = |image: &Reference| {
        named.iter().any(|named| {
            named == image
                || image.tag().is_none()
                    && (named.repository(), named.identifier()) == (image.repository(), image.identifier())
        })
    };
    let rest: Vec<_> = closure(&solution.lock).into_iter().filter(|image| !is_named(image)).collect();
    named.extend(rest);
    Ok((solution, named))
}

/// What to copy where.
pub struct Routes {
    /// One for each image that a rule covers.
    pub jobs: Vec<Job>,
    /// The repositories that no rule covers and that are not in a mirror's registry already.
    pub uncovered: Vec<Repository>,
}

/// Gives each image its place under `rules`.
pub fn route(client: &Client, images: Vec<Image>, rules: &Mirrors) -> Result<Routes, Error> {
    rules.rules().next().ok_or(Error::NoDestination)?;
    let mut routes = Routes { jobs: Vec::new(), uncovered: Vec::new() };
    for image in images {
        let name = image.repo.upstream_name().clone();
        let is_in_mirror =
            |rule: &MirrorRule| matches!(&rule.to, Destination::Registry(prefix) if *prefix.host() == name.host());
        match rules.rule_for(&name) {
            _ if name.is_unnamed() => return Err(Error::Unnamed(image.place())),
            Some(rule) => {
                routes.jobs.push(Job { to: client.mirror_sink(rule, &name)?, tag: image.tag.clone(), from: image })
            }
            None if rules.rules().any(is_in_mirror) => {}
            None => routes.uncovered.push(name),
        }
    }
    if routes.jobs.is_empty() && !routes.uncovered.is_empty() {
        Err(Error::Uncovered(routes.uncovered))
    } else {
        Ok(routes)
    }
}
