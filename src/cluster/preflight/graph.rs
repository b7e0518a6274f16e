//! The checks that need nothing but the plan.

use serde_json::Value;

use crate::Warning;
use crate::cluster::kube::object::Object;
use crate::cluster::plan::desired::Member;
use crate::cluster::plan::{ChangePlan, Work, is_exposed};
use crate::cluster::state::installed::{Health, Installed};
use crate::cluster::{Action, Refusal};
use crate::image_config::{prefixes, target_of};
use crate::json::Json;
use crate::oci::Repository;
use crate::project::{Edge, Graph, Pin};

impl ChangePlan {
    /// `activates` says whether revisions that wait for manual activation will get it.
    pub(crate) fn check(&mut self, activates: bool) -> Vec<Refusal> {
        let work = &self.work;
        let stays = |found: &Installed<'_>| {
            let key = found.key();
            !work.removed_packages.contains(&key) && !work.desired.managed().any(|(member, _)| member.key == key)
        };
        let bystanders = work.observed.live.packages().filter(stays).map(|found| (found, found.edges())).collect();
        let mut checker = Checker { plan: self, work, bystanders, refusals: Vec::new(), warnings: Vec::new() };
        for (member, object) in checker.work.desired.managed() {
            checker.fit(member);
            checker.dependants(member);
            if !activates {
                checker.activation(member, object);
            }
        }
        checker.removals();
        checker.rival_rewrites();
        let Checker { refusals, warnings, .. } = checker;
        self.warnings.extend(warnings);
        self.work.desired.refusals.iter().cloned().chain(refusals).collect()
    }
}

struct Checker<'a> {
    plan: &'a ChangePlan,
    work: &'a Work,
    /// The packages that stay as they are, with what each depends on.
    bystanders: Vec<(Installed<'a>, Vec<Edge>)>,
    refusals: Vec<Refusal>,
    warnings: Vec<Warning>,
}

impl<'a> Checker<'a> {
    /// The bystanders that depend on a package.
    fn needing(&self, package: &Repository) -> Vec<String> {
        let found = self.bystanders.iter().filter(|(_, edges)| edges.iter().any(|edge| edge.package == *package));
        found.map(|(found, _)| found.key().to_string()).collect()
    }

    fn chart_entry(&self, package: Option<&Repository>) -> Option<&'a String> {
        let live = &self.work.observed.live;
        live.crossplane.chart_packages.iter().find(|listed| live.repository(listed).as_ref() == package)
    }

    fn fit(&mut self, member: &Member) {
        let (Member { locked, key, source, .. }, work) = (member, self.work);
        let (crossplane, installed) = (&work.observed.live.crossplane, work.installed(member));
        let package = || locked.package.clone();
        let is_exempt = work.spec.lock.ignores_constraint_of(&locked.package)
            || installed.is_some_and(|found| found.object["spec"]["ignoreCrossplaneConstraints"] == true)
            // With no version to go by, a package that already runs is its own proof.
            || crossplane.version.is_none() && !work.unsettled().any(|other| other.key == *key);
        if let Some(objection) =
            locked.crossplane.as_ref().and_then(|it| crossplane.objection(it)).filter(|_| !is_exempt)
        {
            let is_detected = crossplane.version.is_some();
            self.refusals.push(Refusal::Incompatible { package: package(), objection, is_detected });
        }
        let names = [Some(package()), installed.and_then(Installed::repository)];
        let listed =
            names.iter().flatten().filter_map(|name| self.chart_entry(Some(name))).find(|listed| *listed != source);
        self.refusals.extend(listed.cloned().map(Refusal::Chart));
        let Some(installed) = installed else { return };
        let chosen = work.spec.roots.get(&locked.package).and_then(|root| root.name.as_ref());
        if let Some(name) = chosen.filter(|name| **name != key.name) {
            let message = format!("{key} keeps its name: calling it `{name}` would delete it, and its types with it");
            self.warnings.push(Warning::new(message));
        }
        if installed.object.is_terminating() {
            self.refusals.push(Refusal::Terminating(key.clone()));
        }
        let is_frozen = crossplane.freezes_tags() && installed.object["spec"]["packagePullPolicy"] != "Always";
        if is_frozen
            && !source.contains('@')
            && installed.object.text_at("/status/currentIdentifier") == source
            && installed.revision().is_some()
            && !installed.runs(locked.digest)
        {
            let reason =
                "the cluster runs other content under the same tag, and before 2.2 it never looks again".into();
            self.refusals.push(Refusal::NoTagPin { package: package(), reason });
        }
    }

    fn dependants(&mut self, member: &Member) {
        let (work, locked) = (self.work, &member.locked);
        let live = &work.observed.live;
        let dialect = live.crossplane.assumed().map(|version| version.dialect()).unwrap_or_default();
        let is_moving = work.installed(member).is_some_and(|found| !found.runs(locked.digest));
        // A package that moves to another repository in place is lost to those who name the old one.
        let former = work.installed(member).and_then(Installed::repository).filter(|old| *old != locked.package);
        let dependants = former.map(|former| self.needing(&former)).unwrap_or_default();
        if !dependants.is_empty() {
            self.refusals.push(Refusal::Needed { key: member.key.clone(), dependants });
        }
        for (dependant, edges) in &self.bystanders {
            let Some(edge) = edges.iter().find(|edge| edge.package == locked.package).cloned() else {
                continue;
            };
            if work.spec.pin == Pin::Digest && dependant.resolves() {
                self.refusals.push(Refusal::HiddenDependency { dependant: dependant.key(), package: edge.package });
            } else if is_moving && !locked.satisfies(&edge.version, dialect) {
                self.refusals.push(Refusal::BrokenDependant {
                    dependant: dependant.key().to_string(),
                    package: edge.package,
                    wanted: edge.version,
                    locked: locked.short_version(),
                });
            } else if dependant.resolves() && is_exposed(member, live) {
                let message = format!(
                    "{} does not have its default name, so while it changes Crossplane may install a duplicate for {}",
                    member.key,
                    dependant.key()
                );
                self.warnings.push(Warning::new(message).with_hint("`xpkg status` finds a duplicate"));
            }
        }
        for other in work.observed.history.others.iter().filter(|_| is_moving) {
            let asked = other.lock.roots.iter().filter(|root| root.package == locked.package);
            self.refusals.extend(asked.filter(|root| !locked.satisfies(&root.version, dialect)).filter_map(|root| {
                // From the command line, the owner's own constraint is being overruled on purpose.
                let name = other
                    .owner
                    .as_deref()
                    .filter(|name| work.installed(member).and_then(Installed::owner) != Some(name))?;
                Some(Refusal::BrokenDependant {
                    dependant: format!("the project `{name}`"),
                    package: locked.package.clone(),
                    wanted: root.version.clone(),
                    locked: locked.short_version(),
                })
            }));
        }
    }

    /// Crossplane stops the old revision as soon as there is a new one, whoever is to activate that.
    fn activation(&mut self, member: &Member, object: &Value) {
        let installed = self.work.installed(member);
        let policy = |object: &Value| object["spec"]["revisionActivationPolicy"].as_str().map(|it| it == "Manual");
        let is_manual = policy(object).or_else(|| policy(installed?.object)).unwrap_or(false);
        let is_active =
            installed.is_some_and(|found| found.runs(member.locked.digest) && found.health() != Health::Inactive);
        if !is_manual || is_active {
            return;
        }
        let graph = Graph::new(&self.work.spec.lock);
        let parent = graph.above(&member.locked.package).iter().find_map(|link| link.parent);
        if let Some(parent) = parent.filter(|_| self.work.spec.pin == Pin::Tag) {
            self.refusals
                .push(Refusal::InactiveDependency { key: member.key.clone(), dependant: parent.package.clone() });
        } else if installed.is_some() && self.plan.action(&member.key) == Action::Update {
            let message = format!("{} is activated by hand, and runs no revision until the new one is", member.key);
            self.warnings.push(Warning::new(message).with_hint("`--activate` activates it"));
        }
    }

    fn removals(&mut self) {
        let work = self.work;
        for removed in work.removed_packages.iter().filter_map(|key| work.observed.live.package(key)) {
            let Some(package) = removed.repository() else { continue };
            let mut dependants = self.needing(&package);
            let projects = work.observed.history.others.iter().filter(|other| other.roots.contains_key(&package));
            dependants.extend(projects.flat_map(|other| &other.owner).map(|name| format!("the project `{name}`")));
            if !dependants.is_empty() {
                self.refusals.push(Refusal::Needed { key: removed.key(), dependants });
            }
            self.refusals.extend(self.chart_entry(Some(&package)).cloned().map(Refusal::Chart));
        }
        for (_, config) in work.removed_resources.iter().filter(|(_, it)| it["kind"] == "DeploymentRuntimeConfig") {
            let uses = |object: &Value| object["spec"]["runtimeConfigRef"]["name"] == config.name();
            let members = work.desired.managed().map(|(_, object)| object);
            let users =
                self.bystanders.iter().map(|(found, _)| found.object).chain(members).filter(|object| uses(object));
            let dependants: Vec<_> = users.map(|object| object.key().to_string()).collect();
            if !dependants.is_empty() {
                self.refusals.push(Refusal::Needed { key: config.key(), dependants });
            }
        }
    }

    fn rival_rewrites(&mut self) {
        let desired = &self.work.desired;
        let is_replaced =
            |config: &Value| desired.obsolete.iter().chain(&desired.configs).any(|it| it.name() == config.name());
        for other in self.work.observed.live.of_kind("ImageConfig").filter(|config| !is_replaced(config)) {
            let differs =
                |ours: &&Value| target_of(ours).zip(target_of(other)).is_some_and(|(ours, theirs)| ours != theirs);
            let ours = desired.configs.iter().filter(differs).flat_map(prefixes);
            let shared = ours.filter(|prefix| prefixes(other).any(|theirs| theirs == *prefix));
            self.refusals.extend(
                shared.map(|prefix| Refusal::RivalRewrite { prefix: prefix.into(), other: other.name().into() }),
            );
        }
    }
}
