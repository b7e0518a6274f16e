//! Reads a version, and turns what it asks for into sets of versions.

use std::ops::Bound::Included;

use indexmap::IndexMap;

use super::{FIRST_DIGEST, Interruption, Known, ROOT, Set, Solver};
use crate::oci::{Reference, Repository};
use crate::package::Requirement;
use crate::resolve::candidate::Candidate;
use crate::resolve::{Error, MAX_PACKAGES, Result};
use crate::version::Dialect;

fn set_of(sorted_indexes: impl Iterator<Item = usize>) -> Set {
    let indexes: Vec<_> = sorted_indexes.collect();
    indexes
        .chunk_by(|left, right| left + 1 == *right)
        .map(|run| (Included(run[0]), Included(run[run.len() - 1])))
        .collect()
}

impl Solver<'_> {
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
        path.push(self.request.origin.to_string());
        path.reverse();
        Error::Needed { cause: cause.into(), path }
    }

    fn reference(&self, package: usize, version: usize) -> Reference {
        let (name, known) = (self.name(package), &self.known.borrow()[package]);
        match (&known.versions, version.checked_sub(FIRST_DIGEST)) {
            (Some(versions), None) => known.preference.reference(&name, &versions[version].1),
            (_, digest) => name.at(known.digests[digest.unwrap_or_default()]),
        }
    }

    fn discover(&self, name: &Repository, parent: (usize, usize)) -> Result<usize> {
        let mut known = self.known.borrow_mut();
        let entry = known.entry(name.clone());
        let index = entry.index();
        entry.or_insert_with(|| Known {
            preference: self.catalog.ranking.of(name),
            first_parent: Some(parent).filter(|_| parent.0 != ROOT),
            ..Known::default()
        });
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
            // The sets made so far for its digests leave out the tags that point at them.
            all.values_mut().for_each(|known| known.needs.clear());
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
                if self.request.dialect() == Dialect::Old {
                    known.doubtful.extend(
                        matches(Dialect::Old).filter(|index| !constraint.matches(&versions[*index].0, Dialect::New)),
                    );
                }
                Ok(set_of(matches(self.request.dialect())))
            }
            Requirement::Digest(digest) => {
                let asking: Vec<_> = versions
                    .iter()
                    .map(|(_, tag)| self.catalog.digest_of(&known.preference.reference(&name, tag)))
                    .collect();
                drop(all);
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
    fn objection(&self, release: &Candidate) -> Option<String> {
        let target = self.request.target.as_ref()?;
        let is_ignored =
            self.request.root(&release.entry.package).is_some_and(|root| root.ignores_crossplane_constraint());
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

    /// What a release, or with `None` the root file, asks for, in the order written.
    pub fn requirements<'r>(&'r self, release: Option<&'r Candidate>) -> Vec<(&'r Repository, &'r Requirement)> {
        match release {
            Some(release) => release.declared.iter().map(|(edge, _)| (&edge.package, &edge.version)).collect(),
            None => self.request.roots.iter().map(|root| (&root.package, &root.version)).collect(),
        }
    }

    /// Reads a version, and gives the sets that it needs or the reason that it cannot be used.
    pub(super) fn visit(
        &self,
        package: usize,
        version: usize,
    ) -> Result<Result<Vec<(usize, Set)>, String>, Interruption> {
        let mut release = None;
        if package == ROOT {
            self.request.roots.iter().for_each(|root| self.catalog.anticipate(&root.package, &root.version, None));
        } else {
            let reference = self.reference(package, version);
            self.catalog.explore(reference.clone());
            let fetched =
                self.runtime.block_on(self.catalog.release(&reference)).map_err(|cause| self.needed(cause, package))?;
            self.known.borrow_mut()[package].visited.insert(version, fetched.clone());
            if let Some(objection) = self.objection(&fetched) {
                return Ok(Err(objection));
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
            if child != package {
                sets.entry(child).and_modify(|set| *set = set.intersection(&allowed)).or_insert(allowed);
            } else if !allowed.contains(&version) {
                return Ok(Err(format!("requires itself at `{requirement}`")));
            }
        }
        let needs: Vec<_> = sets.into_iter().collect();
        if let Some((_, known)) = self.known.borrow_mut().get_index_mut(package) {
            known.children.extend(needs.iter().map(|(child, _)| child));
            known.needs.insert(version, needs.clone());
        }
        Ok(Ok(needs))
    }
}
