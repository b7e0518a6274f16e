//! Shows a plan, and the revisions after it was applied.

use crate::cli::Result;
use crate::cli::output::{Output, table};
use crate::cluster::{Outcome, PackageState, Step, short_reference};
use crate::diagnostic::{Excerpt, counted};

/// Prints the packages, or for a dry run the plan.
pub fn outcome(out: Output, outcome: &Outcome, is_dry_run: bool) -> Result {
    let (plan, changed) = (&outcome.plan, outcome.plan.changes().count());
    let release = outcome.release.map(|number| format!(" (release {number})")).unwrap_or_default();
    match (changed, is_dry_run) {
        (0, _) => out.status("Unchanged", format!("the cluster has nothing to change{release}")),
        (_, true) => out.status("Planned", format!("changes to {}, and made none", counted(changed, "object"))),
        (_, false) => out.status("Changed", format!("{}{release}", counted(changed, "object"))),
    }
    if !is_dry_run {
        return out.answer(outcome, packages(&outcome.packages));
    }
    let mut lines = steps(plan.changes());
    for api in &plan.api_changes {
        lines.push(format!("\nAPI changes in {}:", api.package));
        lines.extend(api.changes.iter().map(|change| format!("  {:10}  {change}", change.impact)));
    }
    out.answer(outcome, lines)
}

pub fn steps<'a>(steps: impl IntoIterator<Item = &'a Step>) -> Vec<String> {
    table(
        steps
            .into_iter()
            .map(|step| [step.action.to_string(), step.key.to_string(), Excerpt(&step.detail()).to_string()]),
    )
}

pub fn packages(packages: &[PackageState]) -> Vec<String> {
    let row = |state: &PackageState| {
        let revision = state.revision.clone().unwrap_or("-".into());
        [
            state.kind.to_string(),
            state.name.clone(),
            Excerpt(short_reference(&state.package)).to_string(),
            revision,
            state.health.to_string(),
        ]
    };
    let heading = (!packages.is_empty()).then(|| ["KIND", "NAME", "PACKAGE", "REVISION", "STATE"].map(String::from));
    table(heading.into_iter().chain(packages.iter().map(row)))
}
