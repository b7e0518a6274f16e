//! Tells PubGrub about packages.
//!
//! A version is its index among its repository's sorted tags, and a constraint is the set of
//! indexes that it matches, so PubGrub needs to know nothing of either dialect.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::ops::Bound::Included;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use pubgrub::{Dependencies, DependencyProvider, PackageResolutionStatistics, PubGrubError, Ranges};
use tokio::runtime::Handle;

use super::catalog::{Catalog, Versions};
use super::release::Release;
use super::{Error, MAX_PACKAGES, Result, explain};
use crate::oci::{Digest, Reference, Repository};
use crate::package::Requirement;
use crate::project::Project;
use crate::version::{Dialect, Version};

/// The root file. Every other package is its index in the order of discovery.
pub(super) const ROOT: usize = usize::MAX;
/// Versions from here up stand for digests, which need no tag.
pub(super) const FIRST_DIGEST: usize = usize::MAX / 2;
/// Preferences that depend on the solution settle in a round or two. Each round's answer is valid.
const MAX_ROUNDS: usize = 4;

pub(super) type Set = Ranges<usize>;

/// What is known of one package.
#[derive(Default)]
pub(super) struct Known {
    /// Fetched once some range asks for the package.
    pub versions: Option<Arc<Versions>>,
    digests: IndexSet<Digest>,
    /// Whether a digest also stands for the tags that point at it, which takes a request a tag.
    matches_digests_to_tags: bool,
    pub visited: BTreeMap<usize, Arc<Release>>,
    /// The package and version that first asked for it.
    first_parent: Option<(usize, usize)>,
    /// Family members that depend on this package.
    members: IndexSet<usize>,
    /// The newest member's version in the last solution, once there is one.
    settled_member: Option<Version>,
    /// Versions that pass some constraint only because the old dialect is lax.
    doubtful: HashSet<usize>,
    last_choice: Option<usize>,
    choices: u32,
}

pub(super) struct Solver<'a> {
    catalog: &'a Arc<Catalog>,
    pub project: &'a Project,
    runtime: Handle,
    pub known: RefCell<IndexMap<Repository, Known>>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Interruption {
    #[error("a package is asked for by digest and by range, so earlier sets are too small")]
    Restart,
    #[error(transparent)]
    Failed(#[from] Error),
}

pub(super) fn run(catalog: &Arc<Catalog>, project: &Project, runtime: Handle) -> Result<Vec<Arc<Release>>> {
    let solver = Solver { catalog, project, runtime, known: RefCell::default() };
    let mut rounds = 0;
    loop {
        let interruption = match pubgrub::resolve(&solver, ROOT, 0usize) {
            Ok(solution) => {
                let solution: BTreeMap<_, _> = solution.into_iter().filter(|(package, _)| *package != ROOT).collect();
                rounds += 1;
                if !solver.learn_from(&solution, rounds) || rounds == MAX_ROUNDS {
                    return Ok(solution
                        .iter()
                        .map(|(package, version)| solver.known.borrow()[*package].visited[version].clone())
                        .collect());
                }
                Interruption::Restart
            }
            Err(PubGrubError::NoSolution(proof)) => return Err(Error::Conflict(explain::explain(&solver, &proof))),
            Err(
                PubGrubError::ErrorRetrievingDependencies { source, .. }
                | PubGrubError::ErrorChoosingVersion { source, .. }
                | PubGrubError::ErrorInShouldCancel(source),
            ) => source,
        };
        if let Interruption::Failed(error) = interruption {
            return Err(error);
        }
    }
}

fn set_of(sorted_indexes: impl Iterator<Item = usize>) -> Set {
    let indexes: Vec<_> = sorted_indexes.collect();
    indexes
        .chunk_by(|left, right| left + 1 == *right)
        .map(|run| (Included(run[0]), Included(run[run.len() - 1])))
        .collect()
}

impl Solver<'_> {
    pub fn name(&self, package: usize) -> Repository {
        self.known.borrow().keys()[package].clone()
    }

    /// Says how the roots lead to the package that could not be read.
    fn needed(&self, cause: Error, package: usize) -> Error {
        let known = self.known.borrow();
        let parents = std::iter::successors(known[package].first_parent, |(parent, _)| known[*parent].first_parent);
        let mut path: Vec<_> = parents
            .map(|(parent, version)| &known[parent].visited[&version].entry)
            .map(|entry| format!("{} {}", entry.package.base_name(), entry.short_version()))
            .collect();
        if path.is_empty() {
            return cause;
        }
        path.push(self.project.label());
        path.reverse();
        Error::Needed { cause: cause.into(), path }
    }

    fn reference(&self, package: usize, version: usize) -> Reference {
        let (name, known) = (self.name(package), &self.known.borrow()[package]);
        match (&known.versions, version.checked_sub(FIRST_DIGEST)) {
            (Some(versions), None) => self.catalog.preferences.reference(&name, &versions[version].1),
            (_, digest) => name.at(known.digests[digest.unwrap_or_default()]),
        }
    }

    fn discover(&self, name: &Repository, parent: (usize, usize)) -> Result<usize> {
        let mut known = self.known.borrow_mut();
        let entry = known.entry(name.clone());
        let index = entry.index();
        entry.or_insert_with(|| Known { first_parent: Some(parent).filter(|_| parent.0 != ROOT), ..Known::default() });
        if index < MAX_PACKAGES { Ok(index) } else { Err(Error::TooLarge) }
    }

    /// The versions of `package` that meet a requirement.
    fn allowed(&self, package: usize, requirement: &Requirement) -> Result<Set, Interruption> {
        let name = self.name(package);
        if matches!(requirement, Requirement::Range(_)) && self.known.borrow()[package].versions.is_none() {
            let versions =
                self.runtime.block_on(self.catalog.versions(&name)).map_err(|cause| self.needed(cause, package))?;
            self.known.borrow_mut()[package].versions = Some(versions);
        }
        let mut all = self.known.borrow_mut();
        let known = &mut all[package];
        let own_index =
            if let Requirement::Digest(digest) = requirement { known.digests.insert_full(*digest).0 } else { 0 };
        let Some(versions) = known.versions.clone() else { return Ok(Set::singleton(FIRST_DIGEST + own_index)) };
        if !known.digests.is_empty() && !std::mem::replace(&mut known.matches_digests_to_tags, true) {
            return Err(Interruption::Restart);
        }
        match requirement {
            Requirement::Range(constraint) => {
                let matches = |dialect| {
                    versions
                        .iter()
                        .enumerate()
                        .filter(move |(_, (version, _))| constraint.matches(version, dialect))
                        .map(|(index, _)| index)
                };
                if self.project.dialect() == Dialect::Old {
                    known.doubtful.extend(
                        matches(Dialect::Old).filter(|index| !constraint.matches(&versions[*index].0, Dialect::New)),
                    );
                }
                Ok(set_of(matches(self.project.dialect())))
            }
            Requirement::Digest(digest) => {
                drop(all);
                let asking = versions
                    .iter()
                    .map(|(_, tag)| self.catalog.digest_of(&self.catalog.preferences.reference(&name, tag)));
                let answers = self.runtime.block_on(futures::future::join_all(asking));
                let digests =
                    answers.into_iter().collect::<Result<Vec<_>>>().map_err(|cause| self.needed(cause, package))?;
                Ok(set_of(
                    (0..versions.len())
                        .filter(|index| digests[*index] == Some(*digest))
                        .chain([FIRST_DIGEST + own_index]),
                ))
            }
        }
    }

    /// Why the target would refuse a release.
    fn objection(&self, release: &Release) -> Option<String> {
        let target = self.project.target.as_ref()?;
        let is_ignored = self
            .project
            .root(&release.entry.package)
            .is_some_and(|root| root.options.ignore_crossplane_constraints == Some(true));
        let unreadable = release.declared.iter().find_map(|(edge, _)| match &edge.version {
            Requirement::Range(constraint) if !constraint.is_valid_in(target.dialect()) => Some(format!(
                "requires {} `{constraint}`, which Crossplane {target} cannot parse",
                edge.package.base_name()
            )),
            _ => None,
        });
        release
            .entry
            .crossplane
            .as_ref()
            .filter(|_| !is_ignored)
            .and_then(|constraint| target.objection(constraint))
            .or(unreadable)
    }

    /// Records what only a whole solution shows, and says whether solving again could do better.
    fn learn_from(&self, solution: &BTreeMap<usize, usize>, round: usize) -> bool {
        let mut known = self.known.borrow_mut();
        let mut could_improve = false;
        for (&package, version) in solution {
            let name = known.keys()[package].clone();
            let members =
                known[package].members.iter().filter_map(|member| known[*member].visited.get(solution.get(member)?));
            let newest = members
                .filter(|release| release.entry.depends_on.iter().any(|edge| edge.package == name))
                .filter_map(|release| release.entry.semver())
                .max();
            let known = &mut known[package];
            let is_off =
                newest.is_some() && known.visited[version].entry.semver() != newest && known.settled_member != newest;
            could_improve |= is_off || round == 1 && known.doubtful.contains(version);
            known.settled_member = newest;
        }
        could_improve
    }
}

/// Which packages are decided first, and so get their way.
#[derive(Clone, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Urgency {
    /// It follows its members, so it waits for them.
    FamilyRoot,
    Free,
    Locked,
    Upgrading,
    /// There is no choice to make.
    Forced,
}

impl DependencyProvider for Solver<'_> {
    type P = usize;
    type V = usize;
    type VS = Set;
    type Priority = (Urgency, Reverse<usize>);
    type M = String;
    type Err = Interruption;

    fn prioritize(&self, &package: &usize, range: &Set, _: &PackageResolutionStatistics) -> Self::Priority {
        let (all, preferences) = (self.known.borrow(), &self.catalog.preferences);
        let urgency = match all.get_index(package) {
            Some((name, known)) if range.as_singleton().is_none() && !range.is_empty() => {
                match preferences.locked(name) {
                    None if !known.members.is_empty() && !preferences.is_urgent(name) => Urgency::FamilyRoot,
                    _ if preferences.is_urgent(name) => Urgency::Upgrading,
                    Some(locked)
                        if known
                            .versions
                            .iter()
                            .flat_map(|versions| versions.iter().enumerate())
                            .any(|(index, (_, tag))| tag == locked && range.contains(&index)) =>
                    {
                        Urgency::Locked
                    }
                    _ if known.members.is_empty() => Urgency::Free,
                    _ => Urgency::FamilyRoot,
                }
            }
            _ => Urgency::Forced,
        };
        (urgency, Reverse(package))
    }

    fn choose_version(&self, &package: &usize, range: &Set) -> Result<Option<usize>, Interruption> {
        if package == ROOT {
            return Ok(Some(0));
        }
        let (name, preferences) = (self.name(package), &self.catalog.preferences);
        let mut all = self.known.borrow_mut();
        let chosen_members = all[package]
            .members
            .iter()
            .filter_map(|member| all[*member].visited.get(&all[*member].last_choice?)?.entry.semver());
        let member = all[package].settled_member.clone().or(chosen_members.max());
        let known = &mut all[package];
        let mut candidates: Vec<_> = known
            .versions
            .iter()
            .flat_map(|versions| preferences.order(&name, versions, member.as_ref()))
            .filter(|index| range.contains(index))
            .collect();
        if let Some(versions) = &known.versions {
            candidates.sort_by_key(|index| {
                known.doubtful.contains(index) && preferences.locked(&name) != Some(&versions[*index].1)
            });
            // Each refusal makes more likely, so the next candidates are fetched in ever larger batches.
            known.choices += u32::from(candidates.first().is_some_and(|best| !known.visited.contains_key(best)));
            let batch = match known.choices {
                2 => 8,
                5 => 40,
                choices if choices >= 20 && choices % 20 == 0 => 120,
                _ => 0,
            };
            candidates
                .iter()
                .take(batch)
                .for_each(|index| self.catalog.explore(preferences.reference(&name, &versions[*index].1)));
        }
        known.last_choice = candidates
            .first()
            .copied()
            .or_else(|| (FIRST_DIGEST..FIRST_DIGEST + known.digests.len()).find(|index| range.contains(index)));
        Ok(known.last_choice)
    }

    fn get_dependencies(
        &self,
        &package: &usize,
        &version: &usize,
    ) -> Result<Dependencies<usize, Set, String>, Interruption> {
        let mut release = None;
        if package == ROOT {
            self.project.roots.iter().for_each(|root| self.catalog.anticipate(&root.package, &root.version, None));
        } else {
            let reference = self.reference(package, version);
            self.catalog.explore(reference.clone());
            let fetched =
                self.runtime.block_on(self.catalog.release(&reference)).map_err(|cause| self.needed(cause, package))?;
            self.known.borrow_mut()[package].visited.insert(version, fetched.clone());
            if let Some(objection) = self.objection(&fetched) {
                return Ok(Dependencies::Unavailable(objection));
            }
            release = Some(fetched);
        }
        let mut sets = IndexMap::<usize, Set>::new();
        for (name, requirement) in self.requirements(release.as_deref()) {
            let child = self.discover(name, (package, version))?;
            let allowed = self.allowed(child, requirement)?;
            if release.as_ref().is_some_and(|release| release.is_member_of(name)) {
                self.known.borrow_mut()[child].members.insert(package);
            }
            match child == package {
                true if allowed.contains(&version) => {}
                true => return Ok(Dependencies::Unavailable(format!("requires itself at `{requirement}`"))),
                false => drop(sets.entry(child).and_modify(|set| *set = set.intersection(&allowed)).or_insert(allowed)),
            }
        }
        Ok(Dependencies::Available(sets.into_iter().collect()))
    }
}

impl Solver<'_> {
    /// What a release, or with `None` the root file, asks for, in the order written.
    pub fn requirements<'r>(&'r self, release: Option<&'r Release>) -> Vec<(&'r Repository, &'r Requirement)> {
        match release {
            Some(release) => release.declared.iter().map(|(edge, _)| (&edge.package, &edge.version)).collect(),
            None => self.project.roots.iter().map(|root| (&root.package, &root.version)).collect(),
        }
    }
}
