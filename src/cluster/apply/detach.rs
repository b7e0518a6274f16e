//! Takes packages out of Crossplane's Lock, so that its resolver installs no second copy while they move.

use serde_json::{Value, json};

use super::Applier;
use crate::cluster::kube::api::Write;
use crate::cluster::kube::collection::{CONFIGS, Collection};
use crate::cluster::kube::object::{Key, Object};
use crate::cluster::state::installed::Installed;
use crate::cluster::{Error, Result};
use crate::diagnostic::counted;
use crate::json::Json;

impl Applier<'_> {
    /// Their revisions stay as they are.
    pub(super) async fn detach(&mut self) -> Result<()> {
        let keys = &self.changeset.detach;
        if keys.is_empty() {
            return Ok(());
        }
        self.reporter.status("Detaching", &format!("{} from Crossplane's Lock", counted(keys.len(), "package")));
        let skip = json!({"spec": {"skipDependencyResolution": true}});
        self.patch(keys.iter().map(|key| (Collection::for_key(key), key.name.clone())).collect(), &skip).await?;

        // Crossplane copies the flag to the revision only if it can still pull the package, so we set it there too.
        let is_resolving = |revision: &&Value| {
            revision["spec"]["desiredState"] == "Active" && revision["spec"]["skipDependencyResolution"] != true
        };
        let packages = keys.iter().filter_map(|key| self.watch.live.package(key));
        let revisions = packages.flat_map(|found| {
            found
                .revisions()
                .filter(is_resolving)
                .map(move |it| (Collection::revisions_of(found.kind), it.name().into()))
        });
        self.patch(revisions.collect(), &skip).await?;
        while self.remove_lock_entries(keys).await? {
            self.pause(vec!["Crossplane keeps entering the packages in its Lock".into()]).await?;
        }
        Ok(())
    }

    /// Removes the packages' entries from the Lock in one write, and says whether there were any.
    pub(super) async fn remove_lock_entries(&self, keys: &[Key]) -> Result<bool> {
        let locks = Collection::of(CONFIGS, "Lock");
        let Some(lock) = self.cluster.get(&locks, "lock").await? else { return Ok(false) };
        let packages = keys.iter().filter_map(|key| self.watch.live.package(key));
        let revisions: Vec<_> = packages.flat_map(Installed::revisions).map(Object::name).collect();
        let entries = lock.list_at("/packages").iter().enumerate().rev();
        let operations: Vec<_> = entries
            .filter(|(_, entry)| revisions.contains(&entry.text_at("/name")))
            .flat_map(|(index, entry)| {
                let test = json!({"op": "test", "path": format!("/packages/{index}/name"), "value": entry["name"]});
                [test, json!({"op": "remove", "path": format!("/packages/{index}")})]
            })
            .collect();
        if operations.is_empty() {
            return Ok(false);
        }
        match self.cluster.write(&locks, "lock", Write::Operations, &operations.into()).await {
            // The entries moved between the read and the write.
            Ok(_) | Err(Error::Api { code: 409 | 422, .. }) => Ok(true),
            Err(error) => Err(error),
        }
    }
}
