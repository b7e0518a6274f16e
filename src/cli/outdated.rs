use super::output::table;
use super::{Context, ProjectArgs, Result};
use crate::ops;

/// Show the packages that have newer versions, and who holds them back
#[derive(clap::Args)]
#[command(after_help = "ALLOWED is what `xpkg lock --upgrade` would choose.

Examples:
  xpkg outdated")]
pub struct Args {
    #[command(flatten)]
    project: ProjectArgs,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let outdated = ops::outdated(&self.project.session(context)).await?;
        if outdated.is_empty() {
            context.out.status("Current", "every package is at its latest version");
            return context.out.answer(&outdated, None::<String>);
        }
        let heading = ["PACKAGE", "CURRENT", "ALLOWED", "LATEST", "HELD BY"].map(String::from);
        let rows = outdated.iter().map(|row| {
            [
                row.package.to_string(),
                row.current.clone(),
                row.allowed.clone().unwrap_or("-".into()),
                row.latest.to_string(),
                row.held_by.join("; "),
            ]
        });
        context.out.answer(&outdated, table(std::iter::once(heading).chain(rows)))
    }
}
