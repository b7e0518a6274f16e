//! What is wrong between packages: clashing objects, and constraints that a cluster would misread.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use crate::lint::finding::{Lines, Remark};
use crate::lint::input::Role;
use crate::lint::run::Linter;
use crate::lint::{Code, Finding};
use crate::oci::Repository;
use crate::package::Requirement;
use crate::project::Locked;
use crate::schema::{Clash, Inventory};
use crate::version::{Constraint, Dialect, Version};

/// A release on which the dialects disagree, sought around the numbers that the constraint names.
fn disputed(constraint: &Constraint) -> Option<Version> {
    let text = constraint.to_string();
    let literals = text.split(|letter: char| !letter.is_ascii_digit() && letter != '.').filter(|word| !word.is_empty());
    let near = literals.flat_map(|literal| {
        let mut numbers = literal.split('.').map(|number| u64::from(number.parse::<u32>().unwrap_or(0)));
        let [major, minor, patch] = std::array::from_fn(|_| numbers.next().unwrap_or(0));
        [[major, minor + 1, 0], [major, minor, patch + 1], [major, minor, patch], [major + 1, 0, 0], [0, 0, 1]]
    });
    let mut versions = near.filter_map(|[major, minor, patch]| Version::from_tag(&format!("v{major}.{minor}.{patch}")));
    versions.find(|version| constraint.matches(version, Dialect::Old) != constraint.matches(version, Dialect::New))
}

impl Linter<'_> {
    pub(crate) fn check_graph(&self) -> Vec<Finding> {
        [self.clashes(), self.crossplane_constraints(), self.dependency_constraints()].concat()
    }

    /// Puts a remark at the first line of the root file that has one of `needles`, tried in order.
    fn in_root_file(&self, needles: &[&str], remark: Remark) -> Finding {
        let text = self.subject.root_file.as_ref().map_or("", |source| source.text());
        let position = |needle: &&str| text.lines().position(|line| line.contains(needle));
        let line = 1 + needles.iter().find_map(position).unwrap_or(0);
        remark.at(line, &Lines::of_file(&self.subject.project.path.to_string_lossy(), text))
    }

    /// Puts a remark at the root that brings a package in.
    fn at_root_of(&self, package: &Repository, remark: Remark) -> Finding {
        let mut parents = HashMap::<_, Vec<_>>::new();
        for (locked, _) in self.dependencies {
            locked.depends_on.iter().for_each(|edge| parents.entry(&edge.package).or_default().push(&locked.package));
        }
        // Nearest first.
        let (mut reaching, mut next) = (IndexSet::from([package]), 0);
        while let Some(&child) = reaching.get_index(next) {
            reaching.extend(parents.get(child).into_iter().flatten());
            next += 1;
        }
        reaching.retain(|package| self.subject.project.root(package).is_some());
        let names = reaching.iter().flat_map(|package| [package.as_str(), package.path()]);
        self.in_root_file(&names.collect::<Vec<_>>(), remark)
    }

    fn clashes(&self) -> Vec<Finding> {
        let locked = self.dependencies.iter().map(|(locked, inventory)| (Some(&locked.package), inventory));
        let own = self.subject.files.iter().filter(|(role, _)| *role == Role::Content);
        let clashes = Inventory::clashes(locked.chain(own.map(|(_, inventory)| (None, inventory))));
        let fix = "only one package can own an object; rename it in one, or drop one package";
        let mut findings = Vec::new();
        // Two builds of one provider share hundreds of types, which make one finding.
        let mut between_packages = IndexMap::new();
        for Clash { object, chunk, first, second } in clashes {
            match (first, second) {
                (Some(first), Some(second)) => between_packages.entry((first, second)).or_insert((object, 0)).1 += 1,
                (Some(first), None) => {
                    let line =
                        chunk.parse().ok().flatten().map_or(chunk.first_line(), |document| document.root().line());
                    let message = format!("{object} is also shipped by `{first}`");
                    findings.push(Remark::error(Code::DuplicateObject, message, fix).at(line, &Lines::of_chunk(chunk)));
                }
                (None, _) => {}
            }
        }
        for ((first, second), (object, count)) in between_packages {
            let more = if count > 1 { format!(", and {} more", count - 1) } else { String::new() };
            let message = format!("`{first}` and `{second}` both ship {object}{more}");
            findings.push(self.at_root_of(second, Remark::error(Code::DuplicateObject, message, fix)));
        }
        findings
    }

    /// Every `spec.crossplane.version` against the versions that the subject declares.
    fn crossplane_constraints(&self) -> Vec<Finding> {
        let (subject, declared) = (self.subject, &self.admitted.declared);
        let mut findings = Vec::new();
        if let Some(own) = subject.constraint() {
            let refusal = subject.project.target.as_ref().and_then(|target| target.objection(own));
            let remark = match refusal {
                Some(objection) => {
                    Some(Remark::error(Code::Constraint, format!("the package {objection}"), "widen the constraint"))
                }
                None => self.misreading(own, "this"),
            };
            findings.extend(remark.map(|remark| self.in_root_file(&[&own.to_string(), "crossplane:"], remark)));
        }
        for (locked, _) in self.dependencies {
            let Some(constraint) = subject.constraint_of(locked) else { continue };
            let refused: Vec<_> =
                declared.iter().filter(|(_, target)| target.objection(constraint).is_some()).collect();
            let is_certain = refused.len() == declared.len();
            if let Some(((major, minor), _)) = refused.first().filter(|_| is_certain || subject.constraint().is_some())
            {
                let message = format!(
                    "`{}` {} requires Crossplane `{constraint}`, but {major}.{minor} is admitted",
                    locked.package,
                    locked.short_version()
                );
                let remark = Remark::error(Code::Constraint, message, "require the same, or depend on another version");
                findings.push(self.at_root_of(&locked.package, remark.only_warn_unless(is_certain)));
            }
        }
        findings
    }

    fn old_series(&self) -> usize {
        self.admitted.usable.iter().filter(|(_, target)| target.dialect() == Dialect::Old).count()
    }

    fn misreading(&self, constraint: &Constraint, whose: &str) -> Option<Remark> {
        let fix = "write each bound with three numbers and join them with commas, as in `>=v1.2.0, <v2.0.0`";
        if self.old_series() == 0 {
            return None;
        }
        if !constraint.is_valid_in(Dialect::Old) {
            let message = format!("Crossplane before 2.3 cannot parse {whose} constraint, `{constraint}`");
            let is_certain = self.old_series() == self.admitted.usable.len();
            return Some(Remark::error(Code::Constraint, message, fix).only_warn_unless(is_certain));
        }
        let version = disputed(constraint)?;
        let verb = if constraint.matches(&version, Dialect::Old) { "accepts" } else { "refuses" };
        let message = format!(
            "for {whose} constraint, `{constraint}`, Crossplane before 2.3 {verb} {version}, and later ones do not"
        );
        Some(Remark::error(Code::Constraint, message, fix).only_warn_unless(false))
    }

    /// The constraints that a cluster reads. Those of an `xpkg.yaml` never reach one.
    fn dependency_constraints(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        let is_published = self.subject.meta.is_some() || self.subject.embeds_functions;
        for root in self.subject.project.roots.iter().filter(|_| is_published) {
            let Requirement::Range(constraint) = &root.version else { continue };
            let needles = [&constraint.to_string(), root.package.path()];
            findings.extend(self.misreading(constraint, "this").map(|remark| self.in_root_file(&needles, remark)));
        }
        let versions: HashMap<_, _> =
            self.dependencies.iter().filter_map(|(locked, _)| Some((&locked.package, locked.semver()?))).collect();
        for (Locked { package, depends_on, .. }, _) in self.dependencies {
            for edge in depends_on {
                let Requirement::Range(constraint) = &edge.version else { continue };
                // Nobody here can reword a dependency's constraint, so it matters only if it rejects the lock.
                if versions.get(&edge.package).is_some_and(|version| !constraint.matches(version, Dialect::Old)) {
                    let remark = self.misreading(constraint, &format!("`{package}`'s")).map(|remark| Remark {
                        fix: "require Crossplane `>=v2.3.0`, or use another version of that package".into(),
                        ..remark
                    });
                    findings.extend(remark.map(|remark| self.at_root_of(package, remark)));
                }
            }
        }
        findings
    }
}
