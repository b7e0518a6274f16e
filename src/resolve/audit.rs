//! Compares a lock with the packages that it names, and with their tags.

use std::collections::HashMap;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::{Error, Result, candidate, runtime};
use crate::Warning;
use crate::oci::{self, Client, Digest, Identifier, Reference, Repository, Tag};
use crate::package::Meta;
use crate::project::{Lock, Locked, Staleness};
use crate::version::Target;

const PACKAGES_AT_ONCE: usize = 64;

/// What the packages of a sound lock say about themselves.
#[derive(Debug, Default)]
pub(crate) struct Audit {
    /// Each package's metadata.
    pub metas: HashMap<Repository, Meta>,
    /// The packages that name a separate runtime image which the lock could not pin.
    pub unpinned_runtimes: Vec<Repository>,
}

/// Fails if an entry differs from its digest's metadata, as after an edit or a bad merge.
pub(crate) async fn audit(client: &Client, lock: &Lock) -> Result<Audit> {
    Audit::of(client, lock.packages(), lock.crossplane.as_ref()).await
}

impl Audit {
    /// As [`audit`], for some entries of a lock that was made for `target`.
    pub async fn of<'a>(
        client: &Client,
        entries: impl IntoIterator<Item = &'a Locked>,
        target: Option<&Target>,
    ) -> Result<Self> {
        let checking: Vec<_> = entries.into_iter().map(|locked| check(client, locked, target).boxed()).collect();
        let checked: Vec<_> = stream::iter(checking).buffered(PACKAGES_AT_ONCE).try_collect().await?;
        let mut audit = Self::default();
        for (locked, meta) in checked {
            if meta.runtime_image.is_some() && locked.runtime.is_none() && target.is_none_or(Target::is_v1) {
                audit.unpinned_runtimes.push(locked.package.clone());
            }
            audit.metas.insert(locked.package.clone(), meta);
        }
        Ok(audit)
    }
}

async fn check<'a>(client: &Client, locked: &'a Locked, target: Option<&Target>) -> Result<(&'a Locked, Meta)> {
    let (candidate, meta) = match candidate::read(client, &locked.reference(), target).await {
        Ok(read) => read,
        Err(error) => return Err(explain_absence(client, locked, locked.reference(), error).await),
    };
    let runtime_agrees = match (&locked.runtime, candidate.runtime(target).and_then(Result::ok)) {
        (Some(pinned), Some(wanted)) => runtime::is_pin_of(pinned, &wanted),
        (pinned, wanted) => pinned.is_none() && wanted.is_none(),
    };
    let actual = &candidate.entry;
    let comparisons = [
        ("kind", actual.kind == locked.kind),
        ("dependencies", actual.depends_on == locked.depends_on),
        ("Crossplane constraint", actual.crossplane == locked.crossplane),
        ("family", actual.family == locked.family),
        ("runtime image", runtime_agrees),
    ];
    if let Some((what, _)) = comparisons.into_iter().find(|(_, agrees)| !agrees) {
        return Err(Error::Edited(Staleness::Edited { package: locked.package.clone(), what }.into()));
    }
    if let Some(image) = &locked.runtime
        && let Err(error) = client.image(image)?.manifest().await
    {
        return Err(runtime::needed_by(locked, explain_absence(client, locked, image.clone(), error.into()).await));
    }
    Ok((locked, meta))
}

/// Tells a wrong lock from an incomplete store: a store that has the tag but not the digest will never have it.
async fn explain_absence(client: &Client, locked: &Locked, image: Reference, error: Error) -> Error {
    let Error::Store(oci::Error::NotFound { identifier: Some(missing), .. }) = &error else { return error };
    if missing == image.identifier()
        && let Some(tag) = image.tag()
        && let Ok(repo) = client.repo(image.repository())
        && let Ok(Some(tagged)) = repo.digest_of(&Identifier::Tag(tag.clone())).await
        && Some(tagged) != missing.digest()
    {
        return Error::NoSuchDigest {
            locked: image.into(),
            package: locked.package.clone(),
            place: repo.place(),
            tagged,
        };
    }
    error
}

/// A locked tag that points elsewhere now, is gone, or could not be read.
#[derive(Debug)]
pub(crate) struct MovedTag {
    pub package: Repository,
    pub tag: Tag,
    pub locked: Digest,
    pub now: Result<Option<Digest>, oci::Error>,
}

impl MovedTag {
    pub fn warning(&self) -> Warning {
        let Self { package, tag, locked, now } = self;
        match now {
            Ok(None) => {
                let message = format!(
                    "there is no tag `{package}:{tag}`, so nothing shows that {} is that version",
                    locked.short()
                );
                Warning::new(message).with_hint(format!(
                    "the tag was deleted or the lock edited; `xpkg lock --upgrade {package}` takes one that exists"
                ))
            }
            Ok(Some(now)) => {
                let (now, locked) = (now.short(), locked.short());
                let message =
                    format!("the tag `{package}:{tag}` has moved: it now points at {now}, and the lock keeps {locked}");
                let hint = format!("if you trust the new content, `xpkg lock --upgrade {package}` takes it");
                Warning::new(message).with_hint(hint)
            }
            Err(error) => Warning::new(format!("cannot tell whether `{package}:{tag}` has moved: {error}")),
        }
    }
}

/// Looks at each tag. The lock holds digests, so a tag that cannot be read stops nothing.
pub(crate) async fn moved_tags<'a>(client: &Client, packages: impl IntoIterator<Item = &'a Locked>) -> Vec<MovedTag> {
    let looking: Vec<_> = packages.into_iter().map(|locked| moved_tag(client, locked).boxed()).collect();
    let answers: Vec<_> = stream::iter(looking).buffered(PACKAGES_AT_ONCE).collect().await;
    answers.into_iter().flatten().collect()
}

async fn moved_tag(client: &Client, locked: &Locked) -> Option<MovedTag> {
    let tag = locked.tag()?.clone();
    let now = match async { client.repo(&locked.package)?.digest_of(&Identifier::Tag(tag.clone())).await }.await {
        Ok(now) if now != Some(locked.digest) => Ok(now),
        Err(error) if !client.is_offline() => Err(error),
        _ => return None,
    };
    Some(MovedTag { package: locked.package.clone(), tag, locked: locked.digest, now })
}
