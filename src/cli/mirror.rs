use std::path::PathBuf;

use serde_json::json;

use super::output::table;
use super::{Context, ProjectArgs, Result, verdict};
use crate::diagnostic::{byte_size, counted};
use crate::oci::copy::Outcome;
use crate::oci::{Destination, MirrorRule, Reference};
use crate::ops::{self, MirrorCheck, MirrorOptions, Mirrored};
use crate::yaml;

/// Copy the lock's closure, with signatures, to a registry or an archive
#[derive(clap::Args)]
#[command(after_help = "It ends by printing the ImageConfigs that make a cluster use the mirror.

Examples:
  xpkg mirror --to registry.example.com/mirror
  xpkg mirror --to oci:platform.tar
  xpkg mirror --from oci:platform.tar --to registry.internal/mirror
  xpkg mirror registry.example.com/team/network:v1.2.0 --to registry.example.com=registry.internal
  xpkg mirror --check")]
pub struct Args {
    /// Mirror these packages and their dependencies, in place of the lock's
    #[arg(value_name = "REF")]
    references: Vec<Reference>,
    /// The mirror: HOST/PREFIX or oci:PATH [default: the `mirrors` of xpkg.yaml]
    #[arg(long, value_name = "[FROM=]TO")]
    to: Vec<MirrorRule>,
    /// Read from this layout; with no REF, mirror all of it
    #[arg(long, value_name = "oci:PATH", value_parser = layout_path)]
    from: Option<PathBuf>,
    /// Copy nothing; exit 1 with what is missing unless the mirror alone is enough
    #[arg(long, conflicts_with_all = ["dry_run", "force", "repair"])]
    check: bool,
    /// Copy nothing; list the target repositories and bytes
    #[arg(long)]
    dry_run: bool,
    /// Overwrite release tags that hold other content
    #[arg(long)]
    force: bool,
    /// Ask for every blob even where the tag is in place, and send what was lost
    #[arg(long)]
    repair: bool,
    #[command(flatten)]
    project: ProjectArgs,
}

fn layout_path(text: &str) -> std::result::Result<PathBuf, &'static str> {
    if let Ok(Destination::Layout(path)) = text.parse() { Ok(path) } else { Err("write it as oci:PATH") }
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        // Transfers churn through large buffers. Keeping the freed ones for a while adds a third to the peak.
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
        let Self { references, to, from, check, dry_run, force, repair, project } = self;
        let options = MirrorOptions { packages: references, to, from, dry_run, force, repair };
        let session = project.session(context);
        if check {
            return print_check(context, &ops::check_mirror(&session, &options).await?);
        }
        let mirrored = ops::mirror(&session, &options).await?;
        if dry_run { print_preview(context, &mirrored.images) } else { print_mirrored(context, mirrored) }
    }
}

fn print_mirrored(context: &Context, Mirrored { images, image_configs }: Mirrored) -> Result {
    summarise(context, "Mirrored", &images);
    if context.out.is_json {
        return context.out.json(&json!({"images": images, "imageConfigs": image_configs}));
    }
    if !image_configs.is_empty() {
        context.out.hint("a cluster needs the following; `xpkg install` applies it for the `mirrors` of `xpkg.yaml`");
    }
    context.out.data(&yaml::to_stream(image_configs))
}

fn print_preview(context: &Context, outcomes: &[Outcome]) -> Result {
    summarise(context, "Would copy", outcomes);
    let row = |outcome: &Outcome| {
        let size = if outcome.missing.is_empty() { "in sync".into() } else { byte_size(outcome.bytes) };
        [outcome.target.clone(), size]
    };
    context.out.answer(&json!({"images": outcomes}), table(outcomes.iter().map(row)))
}

fn summarise(context: &Context, verb: &str, outcomes: &[Outcome]) {
    let changed = outcomes.iter().filter(|outcome| !outcome.missing.is_empty()).count();
    let bytes = byte_size(outcomes.iter().fold(0, |sum, outcome| outcome.bytes.saturating_add(sum)));
    let in_sync = outcomes.len() - changed;
    context.out.status(verb, format!("{} ({bytes}); {in_sync} already in sync", counted(changed, "image")));
}

fn print_check(context: &Context, check: &MirrorCheck) -> Result {
    let lines = check.missing.iter().map(|gap| format!("{} lacks {}", gap.target, gap.missing.join(", ")));
    context.out.answer(check, lines)?;
    if check.is_complete() {
        context.out.status("Complete", format!("the mirror holds {}", counted(check.images, "image")));
    } else {
        context.out.hint("`xpkg mirror --repair` sends what is missing");
    }
    verdict(check.is_complete())
}
