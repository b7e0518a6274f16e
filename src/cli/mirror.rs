use std::path::PathBuf;

use indicatif::DecimalBytes;
use serde_json::json;

use super::output::table;
use super::{Context, Error, ProjectArgs, Result, Usage, progress};
use crate::diagnostic::counted;
use crate::mirror::{self, Routes};
use crate::oci::copy::{Options, Outcome, Plan};
use crate::oci::{Client, Destination, Image, MirrorRule, Mirrors, Reference};
use crate::project::{Lock, Mirror, Project};
use crate::{Failure, Warning, yaml};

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
        let mut project = self.load_project()?;
        let targets = self.targets(&project);
        let rules = Mirrors::default().or(targets.iter().map(|mirror| mirror.rule.clone()));
        rules.rules().next().ok_or(mirror::Error::NoDestination)?;
        let source = self.source(&context.client, &project, &rules);
        let (lock, images) = self.contents(context, &source, &mut project).await?;
        if self.check {
            return check(context, &project, lock.as_ref(), images, &rules).await;
        }

        let names: Vec<_> = images.iter().map(|image| image.repo.upstream_name().clone()).collect();
        let references: Vec<_> =
            images.iter().filter_map(|image| Some(image.reference(image.identifier.digest()?))).collect();
        let client = if self.dry_run { context.client.read_only() } else { context.client.clone() };
        let Routes { jobs, uncovered } = mirror::route(&client, images, &rules)?;
        for package in uncovered {
            context.out.warn([&Warning::new(format!("no mirror rule covers `{package}`, so it stays upstream"))]);
        }
        let vetting = async {
            match &lock {
                Some(lock) => context.vet(&source, &project, lock).await.map(drop),
                None => context.enforce_trust_on(&source, &project.trust, references.into_iter()).await.map(drop),
            }
        };
        let options = Options { force: self.force, check_blobs: self.repair || self.dry_run, skip_attachments: false };
        let bar = progress::bar(context.out, "Copied");
        let ((), plan) = tokio::try_join!(vetting, async { Ok(Plan::new(jobs, options).await?) })?;
        if self.dry_run {
            return preview(context, &plan.preview());
        }

        let outcomes = plan.execute(bar).await?;
        summarise(context, "Mirrored", &outcomes);
        let configs = crate::image_config::for_mirrors(&project.name, &targets, &names);
        if context.out.is_json {
            return context.out.json(&json!({"images": outcomes, "imageConfigs": configs}));
        }
        if !configs.is_empty() {
            context
                .out
                .hint("a cluster needs the following; `xpkg install` applies it for the `mirrors` of `xpkg.yaml`");
        }
        context.out.data(&yaml::to_stream(configs))
    }

    fn is_from_lock(&self) -> bool {
        self.references.is_empty() && self.from.is_none()
    }

    fn load_project(&self) -> Result<Project> {
        if self.is_from_lock() {
            return self.project.load();
        }
        let none = || Project::of_roots(Vec::new(), self.project.crossplane_version.clone());
        Ok(self.project.load_if_present()?.unwrap_or_else(none))
    }

    /// The mirrors to fill. A `--to` that the project has too keeps its pull secret.
    fn targets(&self, project: &Project) -> Vec<Mirror> {
        let given = |rule: &MirrorRule| {
            let own = project.mirrors.iter().find(|mirror| mirror.rule == *rule);
            Mirror { rule: rule.clone(), pull_secret: own.and_then(|mirror| mirror.pull_secret.clone()) }
        };
        if self.to.is_empty() { project.mirrors.clone() } else { self.to.iter().map(given).collect() }
    }

    /// Where to read. A mirror is never filled from itself.
    fn source(&self, client: &Client, project: &Project, targets: &Mirrors) -> Client {
        if let Some(path) = &self.from {
            return client.with_only_mirrors([MirrorRule { from: None, to: Destination::Layout(path.clone()) }]);
        }
        let own = project.mirrors.iter().map(|mirror| mirror.rule.clone());
        client.with_mirrors(own.filter(|own| targets.rules().all(|target| target.to != own.to)))
    }

    /// The images to mirror, and the lock that they come from if there is one.
    async fn contents(
        &self,
        context: &Context,
        source: &Client,
        project: &mut Project,
    ) -> Result<(Option<Lock>, Vec<Image>)> {
        let (lock, references) = match &self.from {
            Some(layout) if self.references.is_empty() => {
                let images = context.client.images_in(layout)?;
                return if images.is_empty() {
                    Err(Usage(format!("`oci:{}` holds no image", layout.display())).into())
                } else {
                    Ok((None, images))
                };
            }
            _ if self.is_from_lock() => {
                let lock = project.fresh_lock()?;
                let references = mirror::closure(&lock);
                (lock, references)
            }
            _ => {
                let _spinner = progress::spinner(context.out, "Solving");
                let (solution, references) = mirror::closure_of(source, project, &self.references).await?;
                context.out.warn(&solution.warnings);
                (solution.lock, references)
            }
        };
        Ok((
            Some(lock),
            references.iter().map(|reference| source.image(reference)).collect::<std::result::Result<_, _>>()?,
        ))
    }
}

fn preview(context: &Context, outcomes: &[Outcome]) -> Result {
    summarise(context, "Would copy", outcomes);
    let row = |outcome: &Outcome| {
        let size = if outcome.missing.is_empty() { "in sync".into() } else { DecimalBytes(outcome.bytes).to_string() };
        [outcome.target.clone(), size]
    };
    context.out.answer(&json!({"images": outcomes}), table(outcomes.iter().map(row)))
}

fn summarise(context: &Context, verb: &str, outcomes: &[Outcome]) {
    let changed = outcomes.iter().filter(|outcome| !outcome.missing.is_empty()).count();
    let bytes = DecimalBytes(outcomes.iter().fold(0, |sum, outcome| outcome.bytes.saturating_add(sum)));
    context
        .out
        .status(verb, format!("{} ({bytes}); {} already in sync", counted(changed, "image"), outcomes.len() - changed));
}

async fn check(
    context: &Context,
    project: &Project,
    lock: Option<&Lock>,
    images: Vec<Image>,
    rules: &Mirrors,
) -> Result {
    let _spinner = progress::spinner(context.out, "Checking the mirror");
    let count = images.len();
    let (gaps, warnings) = mirror::check(&context.client, images, rules).await?;
    context.out.warn(&warnings);
    context.out.answer(
        &json!({"missing": gaps}),
        gaps.iter().map(|gap| format!("{} lacks {}", gap.target, gap.missing.join(", "))),
    )?;
    if !gaps.is_empty() {
        context.out.hint("`xpkg mirror --repair` sends what is missing");
        return Err(Error::Reported(Failure::Refused));
    }
    if let Some(lock) = lock {
        context.vet(&context.client.without_cache().with_only_mirrors(rules.rules().cloned()), project, lock).await?;
    }
    context.out.status("Complete", format!("the mirror holds {}", counted(count, "image")));
    Ok(())
}
