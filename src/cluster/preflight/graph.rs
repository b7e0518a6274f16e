//! The checks that need nothing but the plan.

use serde_json::Value;

use super::Findings;
use crate::Warning;
use crate::cluster::kube::object::{Key, Object};
use crate::cluster::plan::changeset::{Changeset, risks_duplicate};
use crate::cluster::plan::desired::Member;
use crate::cluster::state::history::OtherProject;
use crate::cluster::state::installed::{Health, Installed};
use crate::cluster::state::live::Live;
use crate::cluster::state::release::Demand;
use crate::cluster::{Action, ChangePlan, Refusal};
use crate::image_config::{prefixes, target_of};
use crate::json::Json;
use crate::oci::Repository;
use crate::project::{Edge, Graph, Pin};
use crate::version::Dialect;

/// A package that the plan neither writes nor removes.
struct Unmanaged<'a> {
    package: Installed<'a>,
    dependencies: Vec<Edge>,
}

/// `activates` says whether revisions that wait for manual activation will get it.
pub(crate) fn check(plan: &ChangePlan, activates: bool) -> Findings {
    let changeset = &plan.changeset;
    let unmanaged = unmanaged(changeset);
    let mut findings = Findings { refusals: changeset.desired.refusals.clone(), ..Findings::default() };
    for (member, object) in changeset.desired.managed() {
        findings.refusals.extend(crossplane_version(changeset, member));
        findings.refusals.extend(reverted_by_chart(changeset, member));
        findings.merge(existing_object(changeset, member));
        findings.merge(unmanaged_dependants(changeset, member, &unmanaged));
        findings.refusals.extend(other_projects(changeset, member));
        if !activates {
            findings.merge(manual_activation(plan, member, object));
        }
    }
    for package in changeset.packages_to_remove() {
        findings.refusals.extend(removed_package(changeset, package, &unmanaged));
    }
    findings.refusals.extend(removed_runtime_configs(changeset, &unmanaged));
    findings.refusals.extend(conflicting_rewrites(changeset));
    findings
}

fn unmanaged(changeset: &Changeset) -> Vec<Unmanaged<'_>> {
    let is_touched = |key: &Key| {
        changeset.removed_packages.contains(key) || changeset.desired.managed().any(|(member, _)| member.key == *key)
    };
    let packages = changeset.observed.live.packages().filter(|package| !is_touched(&package.key()));
    packages.map(|package| Unmanaged { package, dependencies: package.edges() }).collect()
}

fn dependants_of(package: &Repository, unmanaged: &[Unmanaged<'_>]) -> Vec<String> {
    let found = unmanaged.iter().filter(|other| other.dependencies.iter().any(|edge| edge.package == *package));
    found.map(|other| other.package.key().to_string()).collect()
}

fn chart_entry<'a>(live: &'a Live, package: &Repository) -> Option<&'a String> {
    live.crossplane.chart_packages.iter().find(|listed| live.repository(listed).as_ref() == Some(package))
}

fn dialect(live: &Live) -> Dialect {
    live.crossplane.assumed().map(|version| version.dialect()).unwrap_or_default()
}

/// Whether an installed package gets other content.
fn changes_version(changeset: &Changeset, member: &Member) -> bool {
    changeset.installed(member).is_some_and(|found| !found.runs(member.locked.digest))
}

fn crossplane_version(changeset: &Changeset, member: &Member) -> Option<Refusal> {
    let crossplane = &changeset.observed.live.crossplane;
    let objection = crossplane.objection(member.locked.crossplane.as_ref()?)?;
    let is_detected = crossplane.version.is_some();
    let is_exempt = changeset.spec.lock.ignores_constraint_of(&member.locked.package)
        || changeset.installed(member).is_some_and(|found| found.object["spec"]["ignoreCrossplaneConstraints"] == true)
        // Crossplane checks the constraint too, so a package that it already runs has met it.
        || !is_detected && changeset.is_ready(member);
    (!is_exempt).then(|| Refusal::Incompatible { package: member.locked.package.clone(), objection, is_detected })
}

/// The chart's init container applies its own list of packages whenever Crossplane's pod starts.
fn reverted_by_chart(changeset: &Changeset, member: &Member) -> Option<Refusal> {
    let former = changeset.installed(member).and_then(Installed::repository);
    let names = [&member.locked.package].into_iter().chain(&former);
    let mut listed = names.filter_map(|name| chart_entry(&changeset.observed.live, name));
    let reference = listed.find(|listed| **listed != member.source)?.clone();
    Some(Refusal::ListedInChart { reference })
}

/// Whether the object that already stands for a package can be brought to the lock.
fn existing_object(changeset: &Changeset, member: &Member) -> Findings {
    let Member { locked, key, source, .. } = member;
    let mut findings = Findings::default();
    let Some(installed) = changeset.installed(member) else { return findings };
    if let Some(name) = changeset.spec.roots.get(&locked.package).and_then(|root| root.name.as_ref())
        && *name != key.name
    {
        let message = format!("{key} keeps its name: calling it `{name}` would delete it, and its types with it");
        findings.warnings.push(Warning::new(message));
    }
    if installed.object.is_terminating() {
        findings.refusals.push(Refusal::Terminating(key.clone()));
    }
    let is_frozen =
        changeset.observed.live.crossplane.freezes_tags() && installed.object["spec"]["packagePullPolicy"] != "Always";
    if is_frozen
        && !source.contains('@')
        && installed.object.text_at("/status/currentIdentifier") == source
        && installed.revision().is_some()
        && !installed.runs(locked.digest)
    {
        let reason =
            "the cluster runs other content under the same tag, and Crossplane before 2.2 pulls a tag only once";
        findings.refusals.push(Refusal::NoTagPin { package: locked.package.clone(), reason: reason.into() });
    }
    findings
}

fn unmanaged_dependants(changeset: &Changeset, member: &Member, unmanaged: &[Unmanaged<'_>]) -> Findings {
    let Member { locked, key, .. } = member;
    let live = &changeset.observed.live;
    let mut findings = Findings::default();
    // A package that moves to another repository in place is lost to those who name the old one.
    if let Some(former) = changeset.installed(member).and_then(Installed::repository)
        && former != locked.package
    {
        let dependants = dependants_of(&former, unmanaged);
        if !dependants.is_empty() {
            findings.refusals.push(Refusal::Needed { key: key.clone(), dependants });
        }
    }
    for Unmanaged { package: dependant, dependencies } in unmanaged {
        let Some(edge) = dependencies.iter().find(|edge| edge.package == locked.package).cloned() else { continue };
        if changeset.spec.pin == Pin::Digest && dependant.resolves() {
            findings.refusals.push(Refusal::HiddenDependency { dependant: dependant.key(), package: edge.package });
        } else if changes_version(changeset, member) && !locked.satisfies(&edge.version, dialect(live)) {
            findings.refusals.push(Refusal::BrokenDependant {
                dependant: dependant.key().to_string(),
                package: edge.package,
                wanted: edge.version,
                locked: locked.short_version(),
            });
        } else if dependant.resolves() && risks_duplicate(member, live) {
            let message = format!(
                "{key} does not have its default name, so while it changes Crossplane may install a duplicate for {}",
                dependant.key()
            );
            findings.warnings.push(Warning::new(message).with_hint("`xpkg status` finds a duplicate"));
        }
    }
    findings
}

/// What another project asks of `package`, whose object is `key`. If that is unknown, the check fails.
fn demands_on<'a>(other: &'a OtherProject, package: &Repository, key: &Key) -> Result<Vec<&'a Demand>, Box<Refusal>> {
    match &other.demands {
        Ok(demands) => Ok(demands.iter().filter(|demand| demand.package == *package).collect()),
        Err(cause) => Err(Box::new(Refusal::UnknownDependant {
            key: key.clone(),
            project: other.name.clone(),
            release: other.release.clone(),
            cause: cause.clone(),
        })),
    }
}

fn other_projects(changeset: &Changeset, member: &Member) -> Vec<Refusal> {
    let Member { locked, key, .. } = member;
    if !changes_version(changeset, member) {
        return Vec::new();
    }
    let dialect = dialect(&changeset.observed.live);
    // `xpkg update` overrules the constraint of the package's own project on purpose.
    let owner = changeset.installed(member).and_then(Installed::owner);
    let mut refusals = Vec::new();
    for other in changeset.observed.history.others.iter().filter(|other| owner != Some(&other.name)) {
        match demands_on(other, &locked.package, key) {
            Ok(demands) => {
                for demand in demands.into_iter().filter(|demand| !locked.satisfies(&demand.version, dialect)) {
                    refusals.push(Refusal::BrokenDependant {
                        dependant: other.to_string(),
                        package: locked.package.clone(),
                        wanted: demand.version.clone(),
                        locked: locked.short_version(),
                    });
                }
            }
            Err(unknown) => refusals.push(*unknown),
        }
    }
    refusals
}

/// Crossplane stops the old revision as soon as there is a new one, even if that one is not active yet.
fn manual_activation(plan: &ChangePlan, member: &Member, object: &Value) -> Findings {
    let changeset = &plan.changeset;
    let mut findings = Findings::default();
    let installed = changeset.installed(member);
    let policy = |object: &Value| object["spec"]["revisionActivationPolicy"].as_str().map(|it| it == "Manual");
    let is_manual = policy(object).or_else(|| policy(installed?.object)).unwrap_or(false);
    let is_active =
        installed.is_some_and(|found| found.runs(member.locked.digest) && found.health() != Health::Inactive);
    if !is_manual || is_active {
        return findings;
    }
    let graph = Graph::new(&changeset.spec.lock);
    if changeset.spec.pin == Pin::Tag
        && let Some(parent) = graph.above(&member.locked.package).iter().find_map(|link| link.parent)
    {
        findings
            .refusals
            .push(Refusal::InactiveDependency { key: member.key.clone(), dependant: parent.package.clone() });
    } else if installed.is_some() && plan.action(&member.key) == Action::Update {
        let message = format!("{} is activated by hand, and runs no revision until the new one is", member.key);
        findings.warnings.push(Warning::new(message).with_hint("`--activate` activates it"));
    }
    findings
}

fn removed_package(changeset: &Changeset, removed: Installed<'_>, unmanaged: &[Unmanaged<'_>]) -> Vec<Refusal> {
    let Some(package) = removed.repository() else { return Vec::new() };
    let key = removed.key();
    let mut refusals = Vec::new();
    let mut dependants = dependants_of(&package, unmanaged);
    for other in &changeset.observed.history.others {
        match demands_on(other, &package, &key) {
            Ok(demands) if demands.is_empty() => {}
            Ok(_) => dependants.push(other.to_string()),
            Err(unknown) => refusals.push(*unknown),
        }
    }
    if !dependants.is_empty() {
        refusals.push(Refusal::Needed { key, dependants });
    }
    if let Some(reference) = chart_entry(&changeset.observed.live, &package) {
        refusals.push(Refusal::ListedInChart { reference: reference.clone() });
    }
    refusals
}

fn removed_runtime_configs(changeset: &Changeset, unmanaged: &[Unmanaged<'_>]) -> Vec<Refusal> {
    let mut refusals = Vec::new();
    for (_, config) in changeset.removed_resources.iter().filter(|(_, it)| it["kind"] == "DeploymentRuntimeConfig") {
        let managed = changeset.desired.managed().map(|(_, object)| object);
        let packages = unmanaged.iter().map(|other| other.package.object).chain(managed);
        let users = packages.filter(|object| object["spec"]["runtimeConfigRef"]["name"] == config.name());
        let dependants: Vec<_> = users.map(|object| object.key().to_string()).collect();
        if !dependants.is_empty() {
            refusals.push(Refusal::Needed { key: config.key(), dependants });
        }
    }
    refusals
}

/// Crossplane picks the longest prefix, and between two equal ones it picks either.
fn conflicting_rewrites(changeset: &Changeset) -> Vec<Refusal> {
    let desired = &changeset.desired;
    let is_replaced =
        |config: &Value| desired.obsolete.iter().chain(&desired.configs).any(|it| it.name() == config.name());
    let mut refusals = Vec::new();
    for other in changeset.observed.live.of_kind("ImageConfig").filter(|config| !is_replaced(config)) {
        let Some(their_target) = target_of(other) else { continue };
        let differing = desired.configs.iter().filter(|ours| target_of(ours).is_some_and(|to| to != their_target));
        for prefix in differing.flat_map(prefixes) {
            if prefixes(other).any(|theirs| theirs == prefix) {
                refusals.push(Refusal::ConflictingRewrite { prefix: prefix.into(), other: other.name().into() });
            }
        }
    }
    refusals
}
