//! Asks the registries for what a plan would have the cluster pull.

use futures::future::try_join_all;

use super::Findings;
use crate::cluster::plan::changeset::Changeset;
use crate::cluster::{Error, Refusal, Result};
use crate::diagnostic::counted;
use crate::image_config::redirect;
use crate::oci::copy::{self, Job};
use crate::oci::{self, Client, Destination, Location, Reference};
use crate::{Warning, package};

/// A package or a runtime image of a plan.
pub(crate) struct Pull {
    /// Its name in the lock.
    pub locked: Reference,
    /// Where the cluster pulls it, after rewrites.
    pub source: Reference,
    /// Whether the cluster has yet to pull it from there.
    pub is_new: bool,
}

/// What was found of an image that the cluster is about to pull.
pub(crate) struct Probe {
    pub source: Reference,
    pub presence: Presence,
    /// Whether a cache or a layout was asked, in place of the cluster's registry.
    pub is_local: bool,
}

pub(crate) enum Presence {
    Complete,
    Absent,
    /// The first manifest or blob that is missing.
    Lacks(String),
}

pub(crate) fn pulls(changeset: &Changeset) -> Vec<Pull> {
    let mut pulls = Vec::new();
    for member in &changeset.desired.members {
        let is_new = member.object.is_some() && changeset.needs_pull(member);
        pulls.push(Pull { locked: member.locked.reference(), source: member.pulls.clone(), is_new });
        if let (Some(locked), Some(source)) = (&member.locked.runtime, &member.runtime) {
            pulls.push(Pull { locked: locked.clone(), source: source.clone(), is_new });
        }
    }
    pulls
}

/// `client`, reading from where the cluster pulls whatever it has no mirror for.
pub(super) fn reader(changeset: &Changeset, client: &Client) -> Client {
    let pulls = pulls(changeset);
    client.with_mirrors(pulls.iter().filter_map(|pull| redirect(pull.locked.repository(), pull.source.repository())))
}

/// Asks for every manifest and layer that the cluster is about to pull, without downloading a layer.
pub(super) async fn probe(changeset: &Changeset, reader: &Client) -> Result<Vec<Probe>> {
    let new = pulls(changeset).into_iter().filter(|pull| pull.is_new);
    try_join_all(Vec::from_iter(new.map(|pull| probe_one(reader, pull)))).await
}

async fn probe_one(reader: &Client, pull: Pull) -> Result<Probe> {
    let rule = reader.mirrors().rule_for(pull.locked.repository());
    let is_in_layout = rule.is_some_and(|rule| matches!(rule.to, Destination::Layout(_)));
    let is_local = reader.is_offline() || is_in_layout && pull.locked.repository() == pull.source.repository();
    let presence = match look_up(reader, &pull, is_local).await {
        Ok(presence) => presence,
        Err(oci::Error::NotFound { .. }) => Presence::Absent,
        Err(error) => return Err(Error::Package(package::Error::Store(error))),
    };
    Ok(Probe { source: pull.source, presence, is_local })
}

/// Plans a copy to where the cluster pulls, and so learns what that registry lacks.
async fn look_up(reader: &Client, pull: &Pull, is_local: bool) -> Result<Presence, oci::Error> {
    let from = reader.image(&pull.locked)?;
    if is_local {
        return from.manifest().await.map(|_| Presence::Complete);
    }
    let (to, _) = reader.read_only().sink(&Location::Registry(pull.source.clone()), &from)?;
    let options = copy::Options { check_blobs: true, skip_attachments: true, force: false };
    let plan = copy::Plan::new(vec![Job { from, to, tag: None }], options).await?;
    let missing = plan.preview().into_iter().flat_map(|outcome| outcome.missing).next();
    Ok(missing.map_or(Presence::Complete, |part| Presence::Lacks(part.to_string())))
}

pub(crate) fn judge(probes: &[Probe]) -> Findings {
    let mut findings = Findings::default();
    for probe in probes {
        let reason = match &probe.presence {
            Presence::Complete => continue,
            Presence::Absent => "it is not there".into(),
            Presence::Lacks(part) => format!("the registry lacks {part}"),
        };
        findings.refusals.push(Refusal::Unreachable { image: probe.source.clone().into(), reason });
    }
    let local = probes.iter().filter(|probe| probe.is_local).count();
    if local > 0 {
        let images = counted(local, "image");
        let message = format!("{images} could be checked only on this machine, not where the cluster will pull");
        findings.warnings.push(Warning::new(message));
    }
    findings
}
