//! What an operation asks of the cluster. For a rollback, that depends on the project's history.

use crate::Reporter;
use crate::cluster::kube::api::Cluster;
use crate::cluster::plan::changeset::Prune;
use crate::cluster::state::history::History;
use crate::cluster::state::release::{Release, State};
use crate::cluster::{Error, Result, Spec};

#[derive(Clone, Copy)]
pub(super) enum Operation<'a> {
    Install {
        spec: &'a Spec,
        prune: bool,
    },
    /// To the release numbered, or else to the last that worked before the newest.
    Rollback {
        owner: &'a str,
        number: Option<u64>,
    },
    /// Back to the last release that worked, or to nothing, after a change has failed.
    Undo {
        owner: &'a str,
    },
    Uninstall {
        owner: &'a str,
    },
}

impl<'a> Operation<'a> {
    pub fn owner(self) -> Option<&'a str> {
        match self {
            Self::Install { spec, .. } => spec.owner.as_deref(),
            Self::Rollback { owner, .. } | Self::Undo { owner } | Self::Uninstall { owner } => Some(owner),
        }
    }

    /// What another process is told while this one holds the Lease.
    pub fn purpose(self) -> String {
        let command = match self {
            Self::Install { .. } => "install",
            Self::Rollback { .. } | Self::Undo { .. } => "rollback",
            Self::Uninstall { .. } => "uninstall",
        };
        match self.owner() {
            Some(owner) => format!("xpkg {command} of `{owner}`"),
            None => format!("xpkg {command}"),
        }
    }

    /// The spec to bring the cluster to, and what to remove on the way.
    pub async fn goal(
        self,
        cluster: &Cluster,
        namespace: &str,
        history: &History,
        reporter: &dyn Reporter,
    ) -> Result<(Spec, Prune)> {
        let release = match self {
            Self::Install { spec, prune } => {
                return Ok((spec.clone(), if prune { Prune::ALL } else { Prune::Nothing }));
            }
            Self::Uninstall { owner } => return Ok((Spec::empty(owner), Prune::ALL)),
            Self::Rollback { owner, number } => {
                let release = rollback_release(history, owner, number)?;
                reporter.status("Restoring", &format!("release {}, of {}", release.number, release.time));
                release
            }
            Self::Undo { owner } => match undo_release(history)? {
                Some(release) => release,
                None => return Ok((Spec::empty(owner), Prune::ALL)),
            },
        };
        Ok((release.read_spec(cluster, namespace).await?, prune_back_to(history, release)))
    }
}

fn rollback_release<'a>(history: &'a History, owner: &str, number: Option<u64>) -> Result<&'a Release> {
    let owner = owner.to_owned();
    let mut newest_first = history.releases().rev();
    match number {
        Some(number) => newest_first.find(|release| release.number == number).ok_or(Error::NoRelease { owner, number }),
        None => newest_first.skip(1).find(|it| it.state == State::Deployed).ok_or(Error::NoEarlierRelease { owner }),
    }
}

/// Fails if a failed release took over a package, because no release says what that package was before.
fn undo_release(history: &History) -> Result<Option<&Release>> {
    let deployed = history.last_deployed();
    let mut failed = history.releases().filter(|release| deployed.is_none_or(|last| release.number > last.number));
    match failed.find_map(|release| release.adopted.first()) {
        Some(key) => Err(Error::Adopted(key.clone())),
        None => Ok(deployed),
    }
}

/// Going back removes what later releases made, but not what they found in the cluster, nor a
/// Secret, which no release could bring back.
fn prune_back_to(history: &History, target: &Release) -> Prune {
    let later = history.releases().filter(|release| release.number > target.number);
    let secrets = history.latest().into_iter().flat_map(|release| &release.owned).filter(|key| key.is_core("Secret"));
    let spared = target.owned.iter().chain(later.flat_map(|release| &release.adopted)).chain(secrets);
    Prune::AllBut(spared.cloned().collect())
}
