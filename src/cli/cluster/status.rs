use super::{ClusterArgs, report};
use crate::Failure;
use crate::cli::output::table;
use crate::cli::{Context, Error, ProjectArgs, Result};
use crate::cluster::Status;

/// Show a cluster's packages, their drift from the lock, and what keeps Crossplane stuck
///
/// Changes nothing. Exits 1 if there is drift, a problem, or a package that is not healthy. With no
/// project at hand, it shows the packages and the problems.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg status
  xpkg status --context production --json")]
pub struct Args {
    #[command(flatten)]
    project: ProjectArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let loaded = self.project.load_if_present()?.map(|_| super::load(&self.project)).transpose()?;
        let spec = loaded.map(|(project, lock)| super::spec_of(context, &project, lock)).transpose()?;
        let cluster = self.cluster.connect().await?;
        let status = Status::read(&cluster, spec.as_ref(), self.project.crossplane_version.as_ref()).await?;

        let releases = status.releases.iter().map(|release| {
            let state = format!("{:?}", release.state).to_lowercase();
            [
                release.number.to_string(),
                state,
                release.time.clone(),
                crate::diagnostic::counted(release.packages, "package"),
            ]
        });
        let problems =
            status.problems.iter().flat_map(|problem| [problem.message.clone(), format!("  fix: {}", problem.fix)]);
        let sections = [
            ("Releases", table(releases)),
            ("Drift, which `xpkg install --prune` would correct", report::steps(&status.drift)),
            ("Problems", problems.collect()),
        ];
        let mut lines = report::packages(&status.packages);
        for (title, section) in sections.into_iter().filter(|(_, section)| !section.is_empty()) {
            lines.push(format!("{}{title}:", if lines.is_empty() { "" } else { "\n" }));
            lines.extend(section.iter().map(|line| format!("  {line}")));
        }
        context.out.answer(&status, lines)?;
        if status.is_sound() { Ok(()) } else { Err(Error::Reported(Failure::Refused)) }
    }
}
