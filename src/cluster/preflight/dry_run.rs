//! Asks the API server whether it would accept each write, and what the write would change.

use serde_json::Value;

use crate::cluster::kube::api::{Cluster, Write, all};
use crate::cluster::kube::collection::Collection;
use crate::cluster::kube::object::{Key, Object, changed_fields};
use crate::cluster::plan::changeset::Changeset;
use crate::cluster::spec::Stage;
use crate::cluster::{Action, ChangePlan, Error, Refusal, Result, Step};
use crate::json::Json;

/// The server's answer to the dry run of one write.
pub(crate) struct Answer {
    pub key: Key,
    pub effect: Effect,
}

pub(crate) enum Effect {
    /// It was accepted, and there is no live object to compare it with.
    Accepted,
    /// It would change these fields of the live object, which may be none.
    Changes(Vec<String>),
    Rejected {
        code: u16,
        message: String,
    },
}

/// Tries one write. `live` is the object to compare the result with.
pub(crate) async fn ask(
    cluster: &Cluster,
    collection: Collection,
    how: Write<'_>,
    object: &Value,
    live: Option<&Value>,
) -> Result<Answer> {
    let effect = match cluster.dry_run(&collection, object.name(), how, object).await {
        Ok(after) => live.map_or(Effect::Accepted, |before| Effect::Changes(changed_fields(before, &after))),
        // Server-side apply answers 500 for a field that the schema lacks.
        Err(Error::Api { code: code @ (400 | 404 | 413 | 422 | 500), message, .. }) => {
            Effect::Rejected { code, message }
        }
        Err(error) => return Err(error),
    };
    Ok(Answer { key: object.key(), effect })
}

/// Tries every write of a changeset, except to the types that are not served yet.
pub(crate) async fn ask_about(cluster: &Cluster, changeset: &Changeset) -> Result<Vec<Answer>> {
    let Changeset { spec, observed, desired, resources, .. } = changeset;
    let manager = spec.manager();
    let how = |live: Option<&Value>| changeset.write_method(&manager, live.is_some());
    let mut asking = Vec::new();
    for object in desired.configs.iter().chain(desired.managed().map(|(_, object)| object)) {
        let live = observed.live.get(object.text_at("/kind"), object.name());
        asking.push(ask(cluster, Collection::for_key(&object.key()), how(live), object, live));
    }
    for (object, found) in resources.iter().zip(&observed.resources) {
        if let Some(collection) = &found.collection {
            let live = found.object.as_ref();
            asking.push(ask(cluster, collection.clone(), how(live), object, live));
        }
    }
    all(asking).await
}

impl Answer {
    pub fn refusal(&self) -> Option<Refusal> {
        let Effect::Rejected { message, .. } = &self.effect else { return None };
        Some(Refusal::Rejected { key: self.key.clone(), message: message.clone() })
    }
}

/// Refuses each rejected write, unless an earlier step of the same change may put it right.
pub(crate) fn judge(changeset: &Changeset, answers: &[Answer]) -> Vec<Refusal> {
    let types_will_change = changeset.unready().next().is_some();
    let creates_namespace =
        |name: &str| changeset.resources.iter().any(|other| other.key().is_core("Namespace") && other.name() == name);
    let is_premature = |answer: &Answer| match answer.effect {
        Effect::Rejected { code: 404, .. } => creates_namespace(&answer.key.namespace),
        Effect::Rejected { code: 413, .. } => false,
        _ => types_will_change && Stage::of(&answer.key) == Stage::AfterPackages,
    };
    answers.iter().filter(|answer| !is_premature(answer)).filter_map(Answer::refusal).collect()
}

/// The plan's steps, with the server's account of what changes in place of our own comparison.
pub(crate) fn exact_steps(plan: &ChangePlan, answers: &[Answer]) -> Vec<Step> {
    let mut steps = plan.steps.clone();
    for answer in answers {
        let Effect::Changes(fields) = &answer.effect else { continue };
        // Detaching changes a package even if it ends up as it is now.
        if plan.changeset.detach.contains(&answer.key) {
            continue;
        }
        for step in steps.iter_mut().filter(|step| step.key == answer.key) {
            step.action = if fields.is_empty() { Action::Keep } else { Action::Update };
            step.fields.clone_from(fields);
        }
    }
    steps
}
