//! What is wrong between packages: clashing objects, and constraints that a cluster would misread.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use crate::lint::context::Linter;
use crate::lint::finding::PendingFinding;
use crate::lint::input::Origin;
use crate::lint::lines::Lines;
use crate::lint::{Code, Finding};
use crate::oci::Repository;
use crate::package::Requirement;
use crate::project::Locked;
use crate::schema::{Clash, Inventory};
use crate::version::{Constraint, Dialect, Version};

/// A release on which the dialects disagree, sought around the numbers that the constraint names.
fn disputed_version(constraint: &Constraint) -> Option<Version> {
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

    /// Puts a finding at the first line of the root file that has one of `needles`, tried in order.
    fn in_root_file(&self, needles: &[&str], finding: PendingFinding) -> Finding {
        // With no root file, a library caller has given only a lock, so the finding is about that.
        let Some(source) = &self.input.root_file else { return finding.at(1, &Lines::without_text("xpkg.lock")) };
        let position = |needle: &&str| source.text().lines().position(|line| line.contains(needle));
        let line = 1 + needles.iter().find_map(position).unwrap_or(0);
        finding.at(line, &Lines::of_source(source))
    }

    /// Puts a finding at the root that brings a package in.
    fn at_root_of(&self, package: &Repository, finding: PendingFinding) -> Finding {
        let mut parents = HashMap::<_, Vec<_>>::new();
        for (locked, _) in self.dependencies {
            for edge in &locked.depends_on {
                parents.entry(&edge.package).or_default().push(&locked.package);
            }
        }
        // The package and all that depend on it, nearest first.
        let mut reaching = IndexSet::from([package]);
        let mut next = 0;
        while let Some(&child) = reaching.get_index(next) {
            reaching.extend(parents.get(child).into_iter().flatten());
            next += 1;
        }
        reaching.retain(|package| self.input.root(package).is_some());
        let names = reaching.iter().flat_map(|package| [package.as_str(), package.path()]);
        self.in_root_file(&names.collect::<Vec<_>>(), finding)
    }

    fn clashes(&self) -> Vec<Finding> {
        let locked = self.dependencies.iter().map(|(locked, inventory)| (Some(&locked.package), inventory));
        let own = self.input.files.iter().filter(|(origin, _)| *origin == Origin::Package);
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
                    findings.push(
                        PendingFinding::error(Code::DuplicateObject, message, fix).at(line, &Lines::of_chunk(chunk)),
                    );
                }
                (None, _) => {}
            }
        }
        for ((first, second), (object, count)) in between_packages {
            let more = if count > 1 { format!(", and {} more", count - 1) } else { String::new() };
            let message = format!("`{first}` and `{second}` both ship {object}{more}");
            findings.push(self.at_root_of(second, PendingFinding::error(Code::DuplicateObject, message, fix)));
        }
        findings
    }

    /// Every `spec.crossplane.version` against the versions that the input declares.
    fn crossplane_constraints(&self) -> Vec<Finding> {
        let input = self.input;
        let declared = &self.versions.declared;
        let mut findings = Vec::new();
        if let Some(own) = input.own_constraint() {
            let refusal = input.target.as_ref().and_then(|target| target.objection(own));
            let finding = match refusal {
                Some(objection) => Some(PendingFinding::error(
                    Code::Constraint,
                    format!("the package {objection}"),
                    "widen the constraint",
                )),
                None => self.check_old_dialect(own, "this"),
            };
            findings.extend(finding.map(|finding| self.in_root_file(&[&own.to_string(), "crossplane:"], finding)));
        }
        for (locked, _) in self.dependencies {
            let Some(constraint) = input.constraint_of(locked) else { continue };
            let refused: Vec<_> =
                declared.iter().filter(|(_, target)| target.objection(constraint).is_some()).collect();
            let is_certain = refused.len() == declared.len();
            if let Some(((major, minor), _)) = refused.first()
                && (is_certain || input.own_constraint().is_some())
            {
                let message = format!(
                    "`{}` {} requires Crossplane `{constraint}`, but {major}.{minor} is admitted",
                    locked.package,
                    locked.short_version()
                );
                let finding =
                    PendingFinding::error(Code::Constraint, message, "require the same, or depend on another version");
                findings.push(self.at_root_of(&locked.package, finding.only_warn_unless(is_certain)));
            }
        }
        findings
    }

    /// How many of the usable versions read constraints in the old dialect.
    fn old_dialect_count(&self) -> usize {
        self.versions.usable.iter().filter(|(_, target)| target.dialect() == Dialect::Old).count()
    }

    /// A finding if a usable Crossplane before 2.3 cannot parse a constraint, or reads it differently.
    fn check_old_dialect(&self, constraint: &Constraint, whose: &str) -> Option<PendingFinding> {
        let fix = "write each bound with three numbers and join them with commas, as in `>=v1.2.0, <v2.0.0`";
        if self.old_dialect_count() == 0 {
            return None;
        }
        if !constraint.is_valid_in(Dialect::Old) {
            let message = format!("Crossplane before 2.3 cannot parse {whose} constraint, `{constraint}`");
            let is_certain = self.old_dialect_count() == self.versions.usable.len();
            return Some(PendingFinding::error(Code::Constraint, message, fix).only_warn_unless(is_certain));
        }
        let version = disputed_version(constraint)?;
        let verb = if constraint.matches(&version, Dialect::Old) { "accepts" } else { "refuses" };
        let message = format!(
            "for {whose} constraint, `{constraint}`, Crossplane before 2.3 {verb} {version}, and later ones do not"
        );
        Some(PendingFinding::warning(Code::Constraint, message, fix))
    }

    /// The constraints that a cluster reads. Those of an `xpkg.yaml` never reach one.
    fn dependency_constraints(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        let is_published = self.input.meta.is_some() || self.input.embeds_functions;
        let published = if is_published { self.input.roots() } else { &[] };
        for root in published {
            let Requirement::Range(constraint) = &root.version else { continue };
            let needles = [&constraint.to_string(), root.package.path()];
            findings
                .extend(self.check_old_dialect(constraint, "this").map(|finding| self.in_root_file(&needles, finding)));
        }
        let versions: HashMap<_, _> =
            self.dependencies.iter().filter_map(|(locked, _)| Some((&locked.package, locked.semver()?))).collect();
        for (Locked { package, depends_on, .. }, _) in self.dependencies {
            for edge in depends_on {
                let Requirement::Range(constraint) = &edge.version else { continue };
                // Nobody here can reword a dependency's constraint, so it matters only if it rejects the lock.
                if versions.get(&edge.package).is_some_and(|version| !constraint.matches(version, Dialect::Old)) {
                    let finding =
                        self.check_old_dialect(constraint, &format!("`{package}`'s")).map(|finding| PendingFinding {
                            fix: "require Crossplane `>=v2.3.0`, or use another version of that package".into(),
                            ..finding
                        });
                    findings.extend(finding.map(|finding| self.at_root_of(package, finding)));
                }
            }
        }
        findings
    }
}
