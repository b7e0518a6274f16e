//! DecisionOrder PubGrub's proof that there is no solution into the paths that lead to the clash.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;
use std::sync::Arc;

use pubgrub::{DerivationTree, External};

use super::{ROOT, Set, Solver};
use crate::diagnostic::{counted, joined};
use crate::oci::Repository;
use crate::package::Requirement;
use crate::resolve::candidate::Candidate;

/// Why no set of versions fits.
#[derive(Clone, Debug)]
pub struct Conflict {
    /// The packages on which the requirements clash.
    pub packages: Vec<Repository>,
    headline: String,
    lines: Vec<String>,
    pub(crate) hint: Option<String>,
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline)?;
        self.lines.iter().try_for_each(|line| write!(f, "\n  {line}"))
    }
}

/// The premises of the proof.
#[derive(Default)]
struct Facts {
    /// For each parent and child, the parent's versions that matter.
    edges: BTreeMap<usize, BTreeMap<usize, Set>>,
    /// The requirements that no version of the child meets.
    unmet: Vec<(usize, Set, usize)>,
    /// For each package, the versions that are ruled out on their own, by reason.
    refused: BTreeMap<usize, BTreeMap<String, Set>>,
}

impl Facts {
    fn of(proof: &DerivationTree<usize, Set, String>) -> Self {
        let (mut facts, mut pending, mut seen) = (Self::default(), vec![proof], HashSet::new());
        let widen = |set: &mut Set, more: &Set| *set = set.union(more);
        while let Some(step) = pending.pop() {
            match step {
                DerivationTree::Derived(derived) if derived.shared_id.is_none_or(|id| seen.insert(id)) => {
                    pending.extend([&*derived.cause1, &*derived.cause2])
                }
                DerivationTree::External(External::FromDependencyOf(parent, versions, child, allowed)) => {
                    widen(facts.edges.entry(*parent).or_default().entry(*child).or_insert_with(Set::empty), versions);
                    facts.unmet.extend(allowed.is_empty().then(|| (*parent, versions.clone(), *child)));
                }
                DerivationTree::External(External::Custom(package, versions, reason)) => widen(
                    facts.refused.entry(*package).or_default().entry(reason.clone()).or_insert_with(Set::empty),
                    versions,
                ),
                _ => {}
            }
        }
        facts
    }

    fn parent_count(&self, child: usize) -> usize {
        self.edges.values().filter(|children| children.contains_key(&child)).count()
    }
}

struct Writer<'a> {
    solver: &'a Solver<'a>,
    facts: Facts,
    lines: Vec<String>,
    prerelease_hint: Option<String>,
}

pub(super) fn explain(solver: &Solver<'_>, proof: &DerivationTree<usize, Set, String>) -> Conflict {
    let mut writer = Writer { solver, facts: Facts::of(proof), lines: Vec::new(), prerelease_hint: None };
    writer.write_paths();
    let facts = &writer.facts;
    let children: BTreeSet<_> = facts.edges.values().flat_map(BTreeMap::keys).copied().collect();
    let is_unmet = |package: usize| facts.unmet.iter().any(|(.., child)| *child == package);
    let contested: Vec<_> = children
        .into_iter()
        .filter(|package| facts.parent_count(*package) > 1 || is_unmet(*package) || facts.refused.contains_key(package))
        .collect();
    let existing: Vec<_> = contested.iter().filter_map(|package| writer.existing_versions(*package)).collect();
    let packages: Vec<_> = contested.iter().map(|package| solver.name(*package)).collect();
    let names = joined(packages.iter().take(3).map(|package| format!("`{package}`")), ", ")
        + &if packages.len() > 3 { format!(" and {} more", packages.len() - 3) } else { String::new() };
    let is_clash = contested.iter().any(|package| facts.parent_count(*package) > 1);
    let headline =
        if is_clash { format!("the requirements on {names} conflict") } else { format!("no version of {names} fits") };
    let hint = writer.prerelease_hint.take().or_else(|| {
        Some(format!(
            "{} in {}; `xpkg versions {}` lists what exists",
            if is_clash { "loosen or move one of the constraints" } else { "change the constraint that leads to it" },
            solver.request.origin,
            packages.first()?
        ))
    });
    Conflict { packages, headline, lines: [writer.lines, existing].concat(), hint }
}

/// A few items in full, and many as their ends.
fn abridged(items: &[String], noun: &str) -> String {
    match items {
        [first, _, _, _, _, .., last] => format!("{first} to {last} ({})", counted(items.len(), noun)),
        _ => items.join(", "),
    }
}

impl Writer<'_> {
    /// The last segment of the name, where no other package in the graph shares it.
    fn short_name(&self, package: usize) -> String {
        let (name, known) = (self.solver.name(package), self.solver.known.borrow());
        if known.keys().filter(|other| other.base_name() == name.base_name()).count() > 1 {
            name.to_string()
        } else {
            name.base_name().into()
        }
    }

    fn releases(&self, package: usize, versions: &Set) -> Vec<(usize, Arc<Candidate>)> {
        self.solver.known.borrow()[package]
            .visited
            .iter()
            .filter(|(version, _)| versions.contains(*version))
            .map(|(version, release)| (*version, release.clone()))
            .collect()
    }

    /// Walks down from the root file, and expands each package the first time that it is met.
    fn write_paths(&mut self) {
        let children = |facts: &Facts, parent: usize, depth: usize| {
            facts
                .edges
                .get(&parent)
                .into_iter()
                .flat_map(BTreeMap::keys)
                .rev()
                .map(move |child| (parent, *child, depth))
                .collect::<Vec<_>>()
        };
        let (mut pending, mut expanded) = (children(&self.facts, ROOT, 0), HashSet::new());
        while let Some((parent, child, depth)) = pending.pop() {
            let edge_lines = self.describe_edge(parent, child);
            self.add(depth, edge_lines);
            if expanded.insert(child) {
                let mut refusals: Vec<_> = self
                    .facts
                    .refused
                    .get(&child)
                    .into_iter()
                    .flatten()
                    .map(|(reason, versions)| (self.releases(child, versions), reason))
                    .collect();
                refusals.sort_by_key(|(releases, _)| releases.first().map(|(version, _)| *version));
                let groups = refusals
                    .into_iter()
                    .map(|(releases, reason)| {
                        (releases.iter().map(|(_, release)| release.entry.short_version()).collect(), reason.clone())
                    })
                    .collect();
                self.add(depth + 1, self.describe_groups(child, groups));
                pending.extend(children(&self.facts, child, depth + 1));
            }
        }
    }

    fn add(&mut self, depth: usize, lines: Vec<String>) {
        self.lines.extend(lines.into_iter().map(|line| format!("{}{line}", "  ".repeat(depth.min(20)))));
    }

    fn describe_edge(&mut self, parent: usize, child: usize) -> Vec<String> {
        if parent == ROOT {
            return vec![format!("{} {}", self.solver.request.origin, self.describe_need(ROOT, 0, None, child))];
        }
        let mut groups: Vec<(Vec<String>, String)> = Vec::new();
        for (version, release) in self.releases(parent, &self.facts.edges[&parent][&child]) {
            let need = self.describe_need(parent, version, Some(&release), child);
            match groups.last_mut() {
                Some((versions, same)) if *same == need => versions.push(release.entry.short_version()),
                _ => groups.push((vec![release.entry.short_version()], need)),
            }
        }
        self.describe_groups(parent, groups)
    }

    /// One line for each run of versions that say the same, newest first, with a long middle left out.
    fn describe_groups(&self, package: usize, groups: Vec<(Vec<String>, String)>) -> Vec<String> {
        let name = self.short_name(package);
        let mut lines: Vec<_> = groups
            .iter()
            .rev()
            .map(|(versions, claim)| format!("{name} {} {claim}", abridged(versions, "version")))
            .collect();
        if lines.len() > 4 {
            let hidden = groups[1..groups.len() - 2].iter().map(|(versions, _)| versions.len()).sum();
            lines.splice(2..lines.len() - 1, [format!("... likewise {} in between", counted(hidden, "version"))]);
        }
        lines
    }

    fn describe_need(&mut self, parent: usize, version: usize, release: Option<&Candidate>, child: usize) -> String {
        let name = self.solver.name(child);
        let requirements: Vec<_> = self
            .solver
            .requirements(release)
            .into_iter()
            .filter(|(package, _)| **package == name)
            .map(|(_, requirement)| requirement)
            .collect();
        let is_unmet = self.facts.unmet.iter().any(|(unmet_parent, versions, unmet_child)| {
            (*unmet_parent, *unmet_child) == (parent, child) && versions.contains(&version)
        });
        if let ([Requirement::Range(constraint)], true, Some(versions)) =
            (&requirements[..], is_unmet, &self.solver.known.borrow()[child].versions)
            && let Some(opened) = constraint.with_prereleases()
            && let Some(tag) = versions.matching(&opened, self.solver.request.dialect()).next_back()
        {
            self.prerelease_hint =
                Some(format!("a prerelease matches only a constraint that names one: `{opened}` would match {tag}"));
        }
        let written = joined(requirements.iter().map(|requirement| format!("`{requirement}`")), " and ");
        format!(
            "requires {} {written}{}",
            self.short_name(child),
            if is_unmet { ", which no version matches" } else { "" }
        )
    }

    fn existing_versions(&self, package: usize) -> Option<String> {
        let versions = self.solver.known.borrow()[package].versions.clone()?;
        let tags: Vec<_> = versions.iter().map(|(_, tag)| tag.to_string()).collect();
        Some(format!(
            "{} has {}",
            self.short_name(package),
            if tags.is_empty() {
                "no tag that is a full version, such as v1.2.3".into()
            } else {
                abridged(&tags, "version")
            }
        ))
    }
}
