use super::{ClusterArgs, OwnerArgs, report};
use crate::cli::output::table;
use crate::cli::{Context, Result, verdict};
use crate::cluster::{ReleaseSummary, Status};
use crate::diagnostic::counted;
use crate::ops;

/// Show a cluster's packages, their drift from the lock, and what keeps Crossplane stuck
///
/// Changes nothing. Exits 1 if there is drift, a problem, or a package that is not healthy. With no
/// project at hand, it shows the packages and the problems.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg status
  xpkg status --context production --json
  xpkg status --project platform")]
pub struct Args {
    #[command(flatten)]
    owner: OwnerArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let session = self.owner.project.session(context);
        let status = ops::status(&session, &self.cluster.access(), self.owner.name.as_deref()).await?;
        context.out.answer(&status, lines(&status))?;
        verdict(status.is_sound())
    }
}

fn lines(status: &Status) -> Vec<String> {
    let problems =
        status.problems.iter().flat_map(|problem| [problem.message.clone(), format!("  fix: {}", problem.fix)]);
    let sections = [
        ("Releases", table(status.releases.iter().map(release))),
        ("Drift, which `xpkg install --prune` would correct", report::steps(&status.drift)),
        ("Problems", problems.collect()),
    ];
    let mut lines = report::packages(&status.packages);
    for (title, section) in sections.into_iter().filter(|(_, section)| !section.is_empty()) {
        lines.push(format!("{}{title}:", if lines.is_empty() { "" } else { "\n" }));
        lines.extend(section.iter().map(|line| format!("  {line}")));
    }
    lines
}

fn release(release: &ReleaseSummary) -> [String; 5] {
    let changes = match &release.changes[..] {
        [] => String::new(),
        [only] => only.clone(),
        [first, others @ ..] => format!("{first}, and {} more", others.len()),
    };
    let packages = counted(release.packages, "package");
    [release.number.to_string(), release.state.to_string(), release.time.clone(), packages, changes]
}
