//! The checks that a change must pass before anything is written, and their order.
//!
//! A check that needs a cluster or a registry has two halves: one that reads, and a pure one that
//! judges what was read and returns its findings.

pub(super) mod crds;
pub(super) mod dry_run;
pub(super) mod graph;
pub(super) mod images;
pub(super) mod removal;

use super::plan::changeset::Changeset;
use super::{ApiChanges, ChangePlan, Error, Installer, Proposal, Refusal, Result};
use crate::Warning;
use crate::diagnostic::counted;
use crate::oci::Reference;
use crate::schema::Inventory;

/// What a check found.
#[derive(Default)]
pub(super) struct Findings {
    pub refusals: Vec<Refusal>,
    pub warnings: Vec<Warning>,
    pub api_changes: Vec<ApiChanges>,
}

impl Findings {
    pub fn merge(&mut self, other: Self) {
        self.refusals.extend(other.refusals);
        self.warnings.extend(other.warnings);
        self.api_changes.extend(other.api_changes);
    }
}

/// Runs every check. The plan comes back with their warnings, and with its steps as the server sees them.
pub(super) async fn check(installer: &Installer<'_>, plan: ChangePlan) -> Result<ChangePlan> {
    let Installer { cluster, client, options, .. } = installer;
    let changeset = &plan.changeset;
    let unready = changeset.unready().count();
    if unready > 0 {
        client.reporter().status("Checking", &counted(unready, "package"));
    }

    // First the checks that open no package. The later ones assume that each package has an object of its own.
    let reader = images::reader(changeset, client);
    let mut findings = graph::check(&plan, options.activate);
    let (probes, cascades) = tokio::try_join!(images::probe(changeset, &reader), removal::read(cluster, changeset))?;
    findings.merge(images::judge(&probes));
    findings.refusals.extend(removal::judge(changeset, &cascades));
    findings.refusals.extend(check_size(changeset)?);
    Error::refuse(std::mem::take(&mut findings.refusals))?;

    let incoming = crds::incoming(changeset);
    let references = incoming.iter().map(|member| member.locked.reference()).collect();
    let opening = open_packages(installer, Proposal::of_change(changeset, &reader)?, references);
    let (inventories, existing) = tokio::try_join!(opening, crds::existing(cluster, &incoming))?;
    findings.refusals.extend(crds::check_together(changeset, &incoming, &inventories));
    findings.merge(crds::check_each(cluster, changeset, &incoming, &inventories, &existing).await?);

    let answers = dry_run::ask_about(cluster, changeset).await?;
    findings.refusals.extend(dry_run::judge(changeset, &answers));
    Error::refuse(findings.refusals)?;

    let steps = dry_run::exact_steps(&plan, &answers);
    let warnings = [plan.warnings, findings.warnings].concat();
    Ok(ChangePlan { steps, warnings, api_changes: findings.api_changes, changeset: plan.changeset })
}

/// Puts the whole lock to the guard, and only then lists the objects of the packages `wanted`.
///
/// Every change passes through here, even one that wants no package.
pub(super) async fn open_packages(
    installer: &Installer<'_>,
    proposal: Proposal<'_>,
    wanted: Vec<Reference>,
) -> Result<Vec<Inventory>> {
    let reader = proposal.reader;
    installer.guard.check(proposal).await.map_err(Error::Guard)?;
    Ok(Inventory::read_all(reader, wanted).await?)
}

/// Judged here and not in a server's dry run, which would need access to the release's Secret.
pub(super) fn check_size(changeset: &Changeset) -> Result<Vec<Refusal>> {
    changeset.pending_release().map_or(Ok(Vec::new()), |release| release.check_size())
}
