//! Tells PubGrub about packages.
//!
//! A version is its index among its repository's sorted tags, and a constraint is the set of
//! indexes that it matches, so PubGrub needs to know nothing of either dialect.

mod dependencies;
pub(super) mod explain;
mod priority;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use pubgrub::{Dependencies, DependencyProvider, PackageResolutionStatistics, PubGrubError, Ranges};
use tokio::runtime::Handle;

use self::priority::{DecisionOrder, Priority, Urgency};
use super::candidate::Candidate;
use super::catalog::{Catalog, Versions};
use super::preference::Preference;
use super::{Error, Result};
use crate::oci::{Digest, Repository};
use crate::project::Request;
use crate::version::Version;

/// The root file. Every other package is its index in the order of discovery.
pub(super) const ROOT: usize = usize::MAX;
/// Versions from here up stand for digests, which need no tag.
pub(super) const FIRST_DIGEST: usize = usize::MAX / 2;
/// Preferences that depend on the solution settle in a round or two. Each solution is valid.
const MAX_SOLUTIONS: usize = 4;

pub(super) type Set = Ranges<usize>;

/// What is known of one package.
#[derive(Default)]
pub(super) struct Known {
    preference: Preference,
    /// Fetched once some range asks for the package.
    pub versions: Option<Arc<Versions>>,
    digests: IndexSet<Digest>,
    /// Whether a digest also stands for the tags that point at it, which takes a request a tag.
    matches_digests_to_tags: bool,
    pub visited: BTreeMap<usize, Arc<Candidate>>,
    /// What each visited version needs, kept so that later rounds match no constraint again.
    needs: HashMap<usize, Vec<(usize, Set)>>,
    /// Whatever any visited version depends on.
    children: IndexSet<usize>,
    /// The package and version that first asked for it.
    first_parent: Option<(usize, usize)>,
    /// Family members that depend on this package.
    members: IndexSet<usize>,
    /// The newest member's version in the last solution, once there is one.
    settled_member: Option<Version>,
    /// Versions that pass some constraint only because the old dialect is lax.
    doubtful: HashSet<usize>,
    last_choice: Option<usize>,
    /// This round's choice, if neither a root, the lock nor a lack of others called for it.
    free_choice: Option<usize>,
    /// How many versions have been chosen that had not been visited.
    first_tries: u32,
}

pub(super) struct Solver<'a> {
    catalog: &'a Arc<Catalog>,
    pub request: &'a Request,
    runtime: Handle,
    pub known: RefCell<IndexMap<Repository, Known>>,
    order: RefCell<DecisionOrder>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Interruption {
    #[error("what has been learnt calls for another round")]
    Restart,
    #[error(transparent)]
    Failed(#[from] Error),
}

pub(super) fn run(catalog: &Arc<Catalog>, request: &Request, runtime: Handle) -> Result<Vec<Arc<Candidate>>> {
    let solver = Solver { catalog, request, runtime, known: RefCell::default(), order: RefCell::default() };
    let mut solutions = 0;
    loop {
        let interruption = match pubgrub::resolve(&solver, ROOT, 0usize) {
            Ok(solution) => {
                let solution: BTreeMap<_, _> = solution.into_iter().filter(|(package, _)| *package != ROOT).collect();
                solutions += 1;
                if !solver.learn_from(&solution, solutions == 1) || solutions == MAX_SOLUTIONS {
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
        solver.start_round();
    }
}

impl Solver<'_> {
    pub fn name(&self, package: usize) -> Repository {
        self.known.borrow().keys()[package].clone()
    }

    fn start_round(&self) {
        let mut all = self.known.borrow_mut();
        all.values_mut().for_each(|known| known.free_choice = None);
        let is_movable = |child: &usize| !all[*child].preference.is_root;
        self.order.borrow_mut().reorder(|package| all[package].children.iter().copied().filter(is_movable).collect());
    }

    /// Records what only a whole solution shows, and says whether solving again could do better.
    fn learn_from(&self, solution: &BTreeMap<usize, usize>, is_first: bool) -> bool {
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
            could_improve |= is_off || is_first && known.doubtful.contains(version);
            known.settled_member = newest;
        }
        could_improve
    }

    fn urgency(&self, package: usize, range: &Set) -> Urgency {
        let all = self.known.borrow();
        let Some((_, known)) = all.get_index(package) else { return Urgency::Forced };
        let locked = known.versions.as_ref().and_then(|versions| known.preference.locked_index(versions));
        if range.as_singleton().is_some() || range.is_empty() {
            Urgency::Forced
        } else if known.preference.is_upgrading {
            Urgency::Upgrading
        } else if locked.is_some_and(|locked| range.contains(&locked)) {
            Urgency::Locked
        } else if known.members.is_empty() {
            Urgency::Free
        } else {
            Urgency::FamilyRoot
        }
    }

    /// The best tag within `range`. The next best are fetched too, if that looks worthwhile.
    fn best_tag(&self, package: usize, range: &Set) -> Option<usize> {
        let mut all = self.known.borrow_mut();
        let chosen_members = all[package]
            .members
            .iter()
            .filter_map(|member| all[*member].visited.get(&all[*member].last_choice?)?.entry.semver());
        let member = all[package].settled_member.clone().or(chosen_members.max());
        let (name, known) = all.get_index_mut(package)?;
        let (versions, preference) = (known.versions.as_ref()?, &known.preference);
        let locked = preference.locked_index(versions);
        let in_range = |is_doubtful: bool| {
            let doubtful = &known.doubtful;
            preference.order(versions, member.as_ref()).filter(move |index| {
                range.contains(index) && is_doubtful == (doubtful.contains(index) && Some(*index) != locked)
            })
        };
        let mut candidates = in_range(false).chain(in_range(true));
        let best = candidates.next()?;
        if !known.visited.contains_key(&best) {
            known.first_tries += 1;
            // Each refusal makes more likely, so the next candidates are fetched in ever larger batches.
            let batch = match known.first_tries {
                2 => 7,
                5 => 40,
                tries if tries % 20 == 0 => 120,
                _ => 0,
            };
            candidates
                .take(batch)
                .for_each(|index| self.catalog.explore(preference.reference(name, &versions[index].1)));
        }
        Some(best)
    }
}

impl DependencyProvider for Solver<'_> {
    type P = usize;
    type V = usize;
    type VS = Set;
    type Priority = Priority;
    type M = String;
    type Err = Interruption;

    fn prioritize(&self, &package: &usize, range: &Set, _: &PackageResolutionStatistics) -> Priority {
        // PubGrub asks only about packages that are undecided.
        if let Some((_, known)) = self.known.borrow_mut().get_index_mut(package) {
            known.free_choice = None;
        }
        self.order.borrow().priority(package, self.urgency(package, range))
    }

    fn choose_version(&self, &package: &usize, range: &Set) -> Result<Option<usize>, Interruption> {
        if package == ROOT {
            return Ok(Some(0));
        }
        if self.order.borrow().is_deferred(package) {
            return Err(Interruption::Restart);
        }
        let (urgency, tag) = (self.urgency(package, range), self.best_tag(package, range));
        let (known, mut order) = (&mut self.known.borrow_mut()[package], self.order.borrow_mut());
        let is_step_back = |(versions, tag)| known.preference.is_step_back(versions, tag);
        if known.preference.is_upgrading && known.versions.as_deref().zip(tag).is_some_and(is_step_back) {
            order.demote_blocked_upgrades(package);
        }
        if order.is_deferred(package) {
            return Err(Interruption::Restart);
        }
        known.last_choice =
            tag.or_else(|| (FIRST_DIGEST..FIRST_DIGEST + known.digests.len()).find(|index| range.contains(index)));
        let is_free = urgency == Urgency::Free || urgency == Urgency::Upgrading && known.preference.locked().is_none();
        known.free_choice = known.last_choice.filter(|_| is_free && !known.preference.is_root);
        Ok(known.last_choice)
    }

    fn get_dependencies(
        &self,
        &package: &usize,
        &version: &usize,
    ) -> Result<Dependencies<usize, Set, String>, Interruption> {
        let remembered =
            self.known.borrow().get_index(package).and_then(|(_, known)| known.needs.get(&version).cloned());
        let needs = match remembered.map_or_else(|| self.visit(package, version), |needs| Ok(Ok(needs)))? {
            Ok(needs) => needs,
            Err(objection) => return Ok(Dependencies::Unavailable(objection)),
        };
        let (known, mut order) = (self.known.borrow(), self.order.borrow_mut());
        for (child, allowed) in needs.iter().filter(|(_, allowed)| !allowed.is_empty()) {
            if known[*child].free_choice.is_none_or(|choice| allowed.contains(&choice)) {
                continue;
            }
            if known[*child].preference.is_upgrading && known[package].preference.locked().is_some() {
                order.block_upgrade(*child);
            } else {
                order.decide_after(*child, package);
            }
        }
        Ok(Dependencies::Available(needs.into_iter().collect()))
    }
}
