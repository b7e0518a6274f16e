//! Asks the API server whether it would accept a plan.

use serde_json::Value;

use crate::cluster::kube::api::{Cluster, all};
use crate::cluster::kube::collection::Collection;
use crate::cluster::kube::object::{Object, changed_fields};
use crate::cluster::plan::ChangePlan;
use crate::cluster::spec::Stage;
use crate::cluster::{Action, Error, Refusal, Result};
use crate::json::Json;

impl ChangePlan {
    /// Tries each write as a dry run, which validates it and shows exactly what it would change.
    pub(crate) async fn dry_run(&mut self, cluster: &Cluster) -> Result<Vec<Refusal>> {
        let (work, manager) = (&self.work, self.work.spec.manager());
        let own = work.desired.configs.iter().chain(work.desired.managed().map(|(_, object)| object));
        let own = own.map(|object| {
            (object, Collection::home_of(&object.key()), work.observed.live.get(object.text_at("/kind"), object.name()))
        });
        let resources = work.resources.iter().zip(&work.observed.resources);
        let resources = resources.filter_map(|(object, (home, live))| Some((object, home.clone()?, live.as_ref())));
        let try_one = async |(object, home, live): (&Value, Collection, Option<&Value>)| {
            let result = cluster.dry_run(&home, object.name(), work.method(&manager, live.is_some()), object).await;
            Ok((object.key(), result.map(|after| live.map(|before| changed_fields(before, &after)))))
        };
        let results = all(own.chain(resources).map(try_one)).await?;

        let types_will_change = work.unsettled().next().is_some();
        let mut refusals = Vec::new();
        for (key, result) in results {
            let is_premature = |code| match code {
                404 => {
                    work.resources.iter().any(|other| other.key().is_core("Namespace") && other.name() == key.namespace)
                }
                _ => types_will_change && Stage::of(&key) == Stage::AfterPackages,
            };
            match result {
                Ok(None) => {}
                Ok(Some(fields)) => {
                    for step in self.steps.iter_mut().filter(|step| step.key == key && !work.detach.contains(&key)) {
                        step.action = if fields.is_empty() { Action::Keep } else { Action::Update };
                        step.fields.clone_from(&fields);
                    }
                }
                // A field that the schema lacks is answered with 500.
                Err(Error::Api { code: code @ (400 | 404 | 422 | 500), message, .. }) => {
                    refusals.extend((!is_premature(code)).then_some(Refusal::Rejected { key, message }));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(refusals)
    }
}
