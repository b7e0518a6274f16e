//! Asks the registries and the API server whether a plan would work.

use serde_json::Value;

use super::api::{Cluster, Collection, Write, all};
use super::live::{CONFIGS, PACKAGES};
use super::object::{Key, Object, changed_fields};
use super::plan::{Plan, Work};
use super::spec::Stage;
use super::{Action, Error, Refusal, Result};
use crate::oci::copy::{self, Job};
use crate::oci::{self, Client, Destination, Location, MirrorRule, Reference};
use crate::{Warning, package};

/// A rule that reads one package from where a cluster pulls it.
pub(super) fn redirect(package: &oci::Repository, pulled: &oci::Repository) -> Option<MirrorRule> {
    let rule = MirrorRule { from: Some(package.as_str().parse().ok()?), to: pulled.as_str().parse().ok()? };
    (package != pulled).then_some(rule)
}

impl Work {
    /// Each image with where the cluster pulls it, and whether it will now.
    fn images(&self) -> impl Iterator<Item = (Reference, &Reference, bool)> {
        self.desired.members.iter().flat_map(|member| {
            let is_new = member.object.is_some() && self.pulls_anew(member);
            let runtime = member.locked.runtime.clone().zip(member.runtime.as_ref());
            [(member.locked.reference(), &member.pulls)]
                .into_iter()
                .chain(runtime)
                .map(move |(from, to)| (from, to, is_new))
        })
    }

    /// `client`, reading from where the cluster pulls whatever it has no mirror for.
    pub fn reader(&self, client: &Client) -> Client {
        client.with_mirrors(
            self.images().filter_map(|(image, pulls, _)| redirect(image.repository(), pulls.repository())),
        )
    }

    /// Asks for every manifest and layer that the cluster is about to pull, without downloading a layer.
    pub async fn survey(&self, reader: &Client) -> Result<(Vec<Refusal>, Option<Warning>)> {
        let is_unseen = |image: &Reference, pulls: &Reference| {
            let rule = reader.mirrors().rule_for(image.repository());
            let is_local = rule.is_some_and(|rule| matches!(rule.to, Destination::Layout(_)));
            reader.is_offline() || is_local && image.repository() == pulls.repository()
        };
        let check = async |image: Reference, pulls: &Reference| {
            let look = async {
                let from = reader.image(&image)?;
                if is_unseen(&image, pulls) {
                    return from.manifest().await.map(|_| Vec::new());
                }
                let (to, _) = reader.read_only().sink(&Location::Registry(pulls.clone()), &from)?;
                let options = copy::Options { survey: true, bare: true, force: false };
                let plan = copy::Plan::new(vec![Job { from, to, tag: None }], options).await?;
                Ok(plan.preview().into_iter().flat_map(|outcome| outcome.missing).collect())
            };
            let reason = match look.await {
                Ok(missing) => missing.first().map(|part| format!("the registry lacks {part}")),
                Err(oci::Error::NotFound { .. }) => Some("it is not there".into()),
                Err(error) => return Err(Error::Package(package::Error::Store(error))),
            };
            Ok(reason.map(|reason| Refusal::Unreachable { image: pulls.clone().into(), reason }))
        };
        let new = || self.images().filter(|(_, _, is_new)| *is_new);
        let refusals = futures::future::try_join_all(new().map(|(image, pulls, _)| check(image, pulls))).await?;
        let unseen = new().filter(|(image, pulls, _)| is_unseen(image, pulls)).count();
        let warning = (unseen > 0).then(|| {
            let images = crate::diagnostic::counted(unseen, "image");
            Warning::new(format!("{images} could be checked only on this machine, not where the cluster will pull"))
        });
        Ok((refusals.into_iter().flatten().collect(), warning))
    }

    /// A project applies, which drops the fields that it no longer sets. A lone package must drop none.
    pub fn method<'a>(&self, manager: &'a str, exists: bool) -> Write<'a> {
        if self.spec.owner.is_none() && exists { Write::Merge } else { Write::Apply(manager) }
    }
}

/// Where an object of `pkg.crossplane.io` is kept.
pub(super) fn home_of(key: &Key) -> Collection {
    Collection::of(if key.kind.ends_with("Config") { CONFIGS } else { PACKAGES }, &key.kind)
}

impl Plan {
    /// Tries each write as a dry run, which validates it and shows exactly what it would change.
    pub(super) async fn rehearse(&mut self, cluster: &Cluster) -> Result<Vec<Refusal>> {
        let (work, manager) = (&self.work, self.work.spec.manager());
        let own = work.desired.configs.iter().chain(work.desired.managed().map(|(_, object)| object));
        let own = own.map(|object| {
            (object, home_of(&object.key()), work.observed.live.get(object.text_at("/kind"), object.name()))
        });
        let resources = work.resources.iter().zip(&work.observed.resources);
        let resources = resources.filter_map(|(object, (home, live))| Some((object, home.clone()?, live.as_ref())));
        let try_one = async |(object, home, live): (&Value, Collection, Option<&Value>)| {
            let result = cluster.rehearse(&home, object.name(), work.method(&manager, live.is_some()), object).await;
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
