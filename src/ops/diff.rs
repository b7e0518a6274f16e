//! `diff`. It leaves the trust policy aside, since a diff is how one reviews a package before trusting it.

use super::{Result, Session, transfer};
use crate::diff::{self, Diff, Operand, Side};
use crate::project::{Lock, Locked};
use crate::resolve::Audit;

/// Classifies the changes between two source trees, packages or locks. `ignore` applies to a source tree.
pub async fn diff(session: &Session, old: &str, new: &str, ignore: &[String]) -> Result<Diff> {
    let _task = session.reporter().task("Comparing");
    let surroundings = session.surroundings()?;
    let (old, new) = (Operand::parse(old)?, Operand::parse(new)?);
    let mut packages = Vec::new();
    for operand in [&old, &new] {
        match operand {
            Operand::Location(location) => packages.extend(transfer::remote_name(location)),
            Operand::Lock(lock) => packages.extend(lock.packages().iter().map(|locked| &locked.package)),
            Operand::Tree(_) => {}
        }
    }
    let client = surroundings.reader(packages);
    if let (Operand::Lock(old), Operand::Lock(new)) = (&old, &new) {
        Audit::of(client, changed_entries(old, new), new.crossplane.as_ref()).await?;
    }
    let (old, new) = tokio::try_join!(Side::read(client, old, ignore), Side::read(client, new, ignore))?;
    Ok(diff::diff(client, old, new).await?)
}

/// Only these are compared with their packages, so that a diff reads no more than what differs.
fn changed_entries<'a>(old: &Lock, new: &'a Lock) -> Vec<&'a Locked> {
    new.packages().iter().filter(|locked| old.get(&locked.package) != Some(locked)).collect()
}
