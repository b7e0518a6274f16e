//! Says which images a lock needs, where each goes in a mirror, and what a mirror lacks.

mod check;

pub use self::check::Gap;
pub(crate) use self::check::check;
use crate::diagnostic::joined;
use crate::oci::copy::Job;
use crate::oci::{self, Client, Destination, Image, MirrorRule, Mirrors, Reference, Repository};
use crate::project::Lock;
use crate::{Diagnostic, Failure};

/// A mirror that cannot be filled.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Store(#[from] oci::Error),
    #[error("there is no mirror to fill")]
    NoDestination,
    #[error("no mirror rule covers {}", joined(.0.iter().map(|package| format!("`{package}`")), ", "))]
    Uncovered(Vec<Repository>),
    #[error("`{place}` has no repository in its name, so it has no place in a mirror")]
    Unnamed { place: String },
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
            Self::Unnamed { .. } => Some("`xpkg copy` gives one image a name".into()),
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

/// What to copy where.
pub(crate) struct Routes {
    /// One for each image that a rule covers.
    pub jobs: Vec<Job>,
    /// The repositories that no rule covers and that are not in a mirror's registry already.
    pub uncovered: Vec<Repository>,
}

/// Gives each image its place under `rules`.
pub(crate) fn route(client: &Client, images: Vec<Image>, rules: &Mirrors) -> Result<Routes, Error> {
    rules.rules().next().ok_or(Error::NoDestination)?;
    let mut routes = Routes { jobs: Vec::new(), uncovered: Vec::new() };
    for image in images {
        let name = image.repo.upstream_name().clone();
        let is_in_mirror =
            |rule: &MirrorRule| matches!(&rule.to, Destination::Registry(prefix) if *prefix.host() == name.host());
        match rules.rule_for(&name) {
            _ if name.is_unnamed() => return Err(Error::Unnamed { place: image.place() }),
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
