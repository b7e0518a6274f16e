//! Applies and removes a project's `resources`.

use serde_json::Value;

use super::Applier;
use crate::cluster::kube::api::Write;
use crate::cluster::kube::object::Object;
use crate::cluster::spec::Stage;
use crate::cluster::{Error, Health, Result};
use crate::diagnostic::Excerpt;

impl Applier<'_> {
    /// Applies the resources of one stage, and retries each until its type is served and its webhook answers.
    pub(super) async fn write_resources(&self, stage: Stage) -> Result<()> {
        let manager = self.changeset.spec.manager();
        let is_due = |resource: &&Value| Stage::of(&resource.key()) == stage && self.changes(&resource.key());
        let mut pending: Vec<_> = self.changeset.resources.iter().filter(is_due).collect();
        let has_inactive_package = self.watch.live.packages().any(|found| {
            found.health() == Health::Inactive && self.changeset.desired.members.iter().any(|it| it.key == found.key())
        });
        while !pending.is_empty() {
            let mut waiting = Vec::new();
            let mut remaining = Vec::new();
            for resource in pending {
                let key = resource.key();
                let reason = match self.cluster.locate(&key).await? {
                    None if has_inactive_package => {
                        self.reporter.status("Skipped", &format!("{key}, until its package is activated"));
                        continue;
                    }
                    None => "its type is not served".into(),
                    Some(collection) => {
                        match self.cluster.write(&collection, &key.name, Write::Apply(&manager), resource).await {
                            Ok(_) => {
                                self.reporter.status("Applied", &key.to_string());
                                continue;
                            }
                            Err(Error::Api { code: 404 | 405 | 503, message, .. }) => message,
                            Err(Error::Api { message, .. }) if message.contains("failed calling webhook") => message,
                            Err(error) => return Err(error),
                        }
                    }
                };
                waiting.push(format!("{key}: {}", Excerpt(&reason)));
                remaining.push(resource);
            }
            pending = remaining;
            self.pause(waiting).await?;
        }
        Ok(())
    }

    /// Waits until they are gone, since their finalizers need the packages that go next.
    pub(super) async fn remove_resources(&self, stage: Stage) -> Result<()> {
        let removed = self.changeset.removed_resources.iter().rev();
        let due: Vec<_> = removed.filter(|(_, object)| Stage::of(&object.key()) == stage).collect();
        for (collection, object) in &due {
            self.cluster.delete(collection, object).await?;
        }
        for (collection, object) in due {
            while let Some(found) =
                self.cluster.get(collection, object.name()).await?.filter(|it| it.uid() == object.uid())
            {
                let finalizers = &found["metadata"]["finalizers"];
                self.pause(vec![format!("{}: held by the finalizers {finalizers}", object.key())]).await?;
            }
            self.reporter.status("Removed", &object.key().to_string());
        }
        Ok(())
    }
}
