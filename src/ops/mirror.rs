//! `mirror`, and its `--check`.

use std::path::{Path, PathBuf};

use futures::future::try_join_all;
use futures::{FutureExt, TryFutureExt};
use serde::Serialize;
use serde_json::Value;

use super::checked_lock::{Tags, solve_unchecked};
use super::trust::{self, Role};
use super::{CheckedLock, Error, Result, Session, transfer};
use crate::mirror::{self, Gap, Routes};
use crate::oci::copy::{self, Outcome, Plan};
use crate::oci::{Client, Destination, Image, MirrorRule, Mirrors, Reference};
use crate::project::{self, DEFAULT_NAME, Lock, Mirror, Project, Request, Root};
use crate::resolve::{self, Preferences};
use crate::sign::Policy;
use crate::version::Target;
use crate::{Warning, cluster, image_config};

/// Options for [`mirror()`] and [`check_mirror`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MirrorOptions {
    /// Mirror these packages and their dependencies, in place of the lock's.
    pub packages: Vec<Reference>,
    /// The mirrors to fill. By default, those of the project.
    pub to: Vec<MirrorRule>,
    /// Read from this layout. With no `packages`, mirror all of it.
    pub from: Option<PathBuf>,
    /// Work out what would be sent, and send nothing.
    pub dry_run: bool,
    /// Overwrite release tags that hold other content.
    pub force: bool,
    /// Ask for every blob even where the tag is in place, and send what was lost.
    pub repair: bool,
}

/// A mirror that was filled.
#[derive(Debug)]
#[non_exhaustive]
pub struct Mirrored {
    /// What happened to each image, or in a dry run what would.
    pub images: Vec<Outcome>,
    /// The ImageConfigs that make a cluster pull from the mirror, as `install` and `export` write them.
    pub image_configs: Vec<Value>,
}

/// What a mirror lacks.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct MirrorCheck {
    /// The images that are absent or incomplete.
    pub missing: Vec<Gap>,
    /// How many images were looked for.
    #[serde(skip)]
    pub images: usize,
}

impl MirrorCheck {
    /// Whether the mirror alone is enough.
    pub fn is_complete(&self) -> bool {
        self.missing.is_empty()
    }
}

/// Copies the lock's closure, with signatures, to a registry or a layout. Nothing is sent until every check has passed.
pub async fn mirror(session: &Session, options: &MirrorOptions) -> Result<Mirrored> {
    let job = MirrorJob::new(session, options).await?;
    let writer = if options.dry_run { session.direct_client().read_only() } else { session.direct_client().clone() };
    let Routes { jobs, uncovered } = mirror::route(&writer, job.images.clone(), &job.rules)?;
    for package in uncovered {
        session.reporter().warning(&Warning::new(format!("no mirror rule covers `{package}`, so it stays upstream")));
    }
    let progress = transfer::progress(session, "Copied");
    let copying =
        copy::Options { force: options.force, check_blobs: options.repair || options.dry_run, skip_attachments: false };
    // Planning only reads, so it runs beside the checks. Their error comes first, since it names the cause.
    let ((), plan) = tokio::try_join!(job.check(&job.source, job.images.clone()), Plan::new(jobs, copying).map(Ok))?;
    let images = if options.dry_run { plan?.preview() } else { plan?.execute(progress).await? };
    Ok(Mirrored { images, image_configs: job.image_configs() })
}

/// Asks the mirror for every manifest and blob. If it has them all, checks the lock and the signatures there.
pub async fn check_mirror(session: &Session, options: &MirrorOptions) -> Result<MirrorCheck> {
    let job = MirrorJob::new(session, options).await?;
    let _task = session.reporter().task("Checking the mirror");
    let (missing, warnings) = mirror::check(session.direct_client(), job.images.clone(), &job.rules).await?;
    session.reporter().warnings(&warnings);
    if missing.is_empty() {
        // The cache would answer for a mirror that had lost a package's metadata or its signature.
        let client = session.direct_client().without_cache().with_only_mirrors(job.rules.rules().cloned());
        let mut copies = Vec::new();
        for image in &job.images {
            copies.push(client.repo(image.repo.upstream_name())?.image(image.tag.clone(), image.identifier.clone()));
        }
        job.check(&client, copies).await?;
    }
    Ok(MirrorCheck { missing, images: job.images.len() })
}

/// What is to be mirrored, from where and to where.
struct MirrorJob {
    project: Option<Project>,
    policy: Policy,
    target: Option<Target>,
    targets: Vec<Mirror>,
    rules: Mirrors,
    source: Client,
    contents: Contents,
    /// Each is picked by digest, so that what is checked is what is copied.
    images: Vec<Image>,
}

enum Contents {
    /// The project's lock.
    Lock(Lock),
    /// The graphs of the packages that were named.
    Solutions(Vec<Lock>),
    /// Whatever a layout holds.
    Layout,
}

impl MirrorJob {
    async fn new(session: &Session, options: &MirrorOptions) -> Result<Self> {
        let is_from_lock = options.packages.is_empty() && options.from.is_none();
        let (policy, target, project) = if is_from_lock {
            let project = session.project()?;
            (project.trust.clone(), project.target.clone(), Some(project))
        } else {
            let surroundings = session.surroundings()?;
            (surroundings.policy(), surroundings.target().cloned(), surroundings.project)
        };
        let listed = project.as_ref().map_or(&[][..], |project| &project.mirrors);
        let targets: Vec<_> = match &options.to[..] {
            [] => listed.into(),
            given => given.iter().map(|rule| Mirror::given(rule, listed)).collect(),
        };
        if targets.is_empty() {
            return Err(mirror::Error::NoDestination.into());
        }
        let rules = Mirrors::default().or(targets.iter().map(|mirror| mirror.rule.clone()));
        let source = source(session.direct_client(), options.from.as_deref(), listed, &rules);

        let (contents, images) = match (&project, &options.from) {
            (Some(project), _) if is_from_lock => {
                let lock = project.fresh_lock()?;
                let images = open_all(&source, &mirror::closure(&lock))?;
                (Contents::Lock(lock), images)
            }
            (_, Some(layout)) if options.packages.is_empty() => (Contents::Layout, all_of(&source, layout).await?),
            _ => {
                let (locks, references) = solve_named(&source, &options.packages, target.as_ref()).await?;
                (Contents::Solutions(locks), open_all(&source, &references)?)
            }
        };
        Ok(Self { project, policy, target, targets, rules, source, contents, images })
    }

    fn image_configs(&self) -> Vec<Value> {
        let owner = self.project.as_ref().map_or(DEFAULT_NAME, |project| &project.name);
        let packages = self.images.iter().map(|image| image.repo.upstream_name());
        let configs = image_config::for_mirrors(owner, &self.targets, packages);
        // An install deletes the project's configs that it has no use for. So those for other packages
        // or other mirrors, which someone applies by hand, must not be marked as the project's.
        let listed = self.project.iter().flat_map(|project| &project.mirrors);
        let is_listed = |target: &Mirror| listed.clone().any(|mirror| mirror.rule.to == target.rule.to);
        if matches!(self.contents, Contents::Lock(_)) && self.targets.iter().all(is_listed) {
            return configs.into_iter().map(|config| cluster::owned_by(owner, config)).collect();
        }
        configs
    }

    /// Checks the contents as `client` reads them. `images` are this job's, in that client's stores.
    async fn check(&self, client: &Client, images: Vec<Image>) -> Result<()> {
        match (&self.contents, &self.project) {
            (Contents::Lock(lock), Some(project)) => {
                CheckedLock::of_fresh(client, project, lock.clone(), Tags::Compare).await?;
            }
            (Contents::Solutions(locks), _) => {
                for lock in locks {
                    CheckedLock::check(client, lock.clone(), &self.policy, Tags::Ignore).await?;
                }
            }
            _ => {
                let images: Vec<_> = images.into_iter().map(|image| (image, Role::Unknown)).collect();
                trust::enforce(&self.policy, &images, self.target.as_ref(), client.reporter().as_ref()).await?;
            }
        }
        Ok(())
    }
}

/// Where to read. A mirror is never filled from itself.
fn source(client: &Client, layout: Option<&Path>, listed: &[Mirror], targets: &Mirrors) -> Client {
    if let Some(path) = layout {
        return client.with_only_mirrors([MirrorRule { from: None, to: Destination::Layout(path.into()) }]);
    }
    let listed = listed.iter().map(|mirror| mirror.rule.clone());
    client.with_mirrors(listed.filter(|rule| targets.rules().all(|target| target.to != rule.to)))
}

fn open_all(client: &Client, references: &[Reference]) -> Result<Vec<Image>> {
    Ok(references.iter().map(|reference| client.image(reference)).collect::<Result<_, _>>()?)
}

async fn all_of(client: &Client, layout: &Path) -> Result<Vec<Image>> {
    let images = client.images_in(layout)?;
    if images.is_empty() {
        return Err(Error::EmptyLayout(layout.into()));
    }
    try_join_all(images.into_iter().map(trust::pin)).await
}

/// Solves for named packages, and gives every image that they need.
///
/// A cluster runs one version of a package, but a mirror may hold many. So the packages are solved
/// together where they can be, as a later lock of them would be, and otherwise in groups.
async fn solve_named(
    client: &Client,
    packages: &[Reference],
    target: Option<&Target>,
) -> Result<(Vec<Lock>, Vec<Reference>)> {
    let roots =
        try_join_all(packages.iter().map(|package| resolve::exact_root(client, package).err_into::<Error>())).await?;
    let locks = match solve_together(client, roots.iter().map(|(root, _)| root.clone()).collect(), target).await? {
        Some(lock) => vec![lock],
        None => solve_in_groups(client, roots.iter().map(|(root, _)| root.clone()).collect(), target).await?,
    };
    // A floating tag is no version, so the lock has only its digest, and the tag comes from the reference.
    let mut images: indexmap::IndexSet<_> = roots.into_iter().map(|(_, pinned)| pinned).collect();
    let is_named = |image: &Reference, named: &Reference| {
        image.tag().is_none() && named.repository() == image.repository() && named.identifier() == image.identifier()
    };
    for image in locks.iter().flat_map(mirror::closure) {
        if !images.iter().take(packages.len()).any(|named| is_named(&image, named)) {
            images.insert(image);
        }
    }
    Ok((locks, images.into_iter().collect()))
}

/// Puts each root into the first group that it solves with.
async fn solve_in_groups(client: &Client, roots: Vec<Root>, target: Option<&Target>) -> Result<Vec<Lock>> {
    let mut groups = Vec::<(Vec<Root>, Lock)>::new();
    'roots: for root in roots {
        for group in &mut groups {
            let joined = [&group.0[..], std::slice::from_ref(&root)].concat();
            if let Some(lock) = solve_together(client, joined.clone(), target).await? {
                *group = (joined, lock);
                continue 'roots;
            }
        }
        let request = Request::new(vec![root], target.cloned());
        let lock = solve_unchecked(client, &request, &Preferences::default()).await?.lock;
        groups.push((request.roots, lock));
    }
    Ok(groups.into_iter().map(|(_, lock)| lock).collect())
}

/// `None` if no one cluster could run all the roots.
async fn solve_together(client: &Client, roots: Vec<Root>, target: Option<&Target>) -> Result<Option<Lock>> {
    let packages: std::collections::HashSet<_> = roots.iter().map(|root| &root.package).collect();
    if packages.len() < roots.len() {
        return Ok(None);
    }
    match solve_unchecked(client, &Request::new(roots, target.cloned()), &Preferences::default()).await {
        Ok(solution) => Ok(Some(solution.lock)),
        Err(
            Error::Resolve(resolve::Error::Conflict(_))
            | Error::Project(project::Error::NameClash { .. } | project::Error::SplitFamily { .. }),
        ) => Ok(None),
        Err(error) => Err(error),
    }
}
