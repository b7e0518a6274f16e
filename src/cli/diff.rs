use super::{Context, ProjectArgs, Result, verdict};
use crate::diff::{Bump, Diff};
use crate::ops;
use crate::schema::Impact;

/// Classify the changes between two packages or two lockfiles
#[derive(clap::Args)]
#[command(after_help = "Exits 1 if a change is breaking.

Examples:
  xpkg diff registry.example.com/team/platform:v1.4.0 .
  xpkg diff old.xpkg new.xpkg --json
  xpkg diff <(git show main:xpkg.lock) xpkg.lock --format markdown")]
pub struct Args {
    /// A source tree, a LOCATION or a lockfile
    old: String,
    /// Another of the same sort
    new: String,
    /// Files and directories of a source tree to leave out, as for `build`
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    ignore: Vec<String>,
    /// How to print the changes
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    project: ProjectArgs,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// One change a line
    #[default]
    Text,
    /// A comment for a pull request
    Markdown,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let diff = ops::diff(&self.project.session(context), &self.old, &self.new, &self.ignore).await?;
        let lines = match self.format {
            Format::Text => text(&diff),
            Format::Markdown => markdown(&diff),
        };
        context.out.answer(&diff, lines)?;
        verdict(!diff.is_breaking())
    }
}

fn conclusion(bump: Bump) -> String {
    if bump == Bump::None { "No changes".into() } else { format!("A {bump} version bump is due") }
}

fn text(diff: &Diff) -> Vec<String> {
    diff.rows().iter().map(|row| format!("{:<10}  {row}", row.impact)).chain([conclusion(diff.bump)]).collect()
}

/// A code span, in which nothing is a link, a mention, HTML or the end of a table cell.
fn code(text: &str) -> String {
    format!("`{}`", text.replace('`', "'").replace('\\', "\u{ff3c}").replace('|', "\\|"))
}

fn markdown(diff: &Diff) -> Vec<String> {
    // GitHub refuses a comment of more than 65,536 characters.
    const ROOM: usize = 60_000;
    let mut rows = diff.rows();
    rows.sort_by_key(|row| std::cmp::Reverse(row.impact));
    let mut lines = vec![format!("### {}", conclusion(diff.bump))];
    if !rows.is_empty() {
        let count = |impact| format!("{} {impact}", rows.iter().filter(|row| row.impact == impact).count());
        let counts = [Impact::Breaking, Impact::OneWay, Impact::Compatible].map(count).join(", ");
        lines.push(format!("\n{counts}.\n\n| Impact | What | Change |\n|---|---|---|"));
    }
    let mut used = 0;
    for (index, row) in rows.iter().enumerate() {
        let stress = if row.impact == Impact::Breaking { "**" } else { "" };
        let line = format!("| {stress}{}{stress} | {} | {} |", row.impact, code(&row.subject), code(&row.change));
        used += line.len() + 1;
        if used > ROOM {
            lines.push(format!("\n{} more do not fit here; `xpkg diff` lists them all.", rows.len() - index));
            break;
        }
        lines.push(line);
    }
    lines
}
