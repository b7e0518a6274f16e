//! What is wrong between packages: clashing objects, and constraints that a cluster would misread.

use super::finding::Remark;
use super::lint::Linter;
use super::subject::Role;
use super::{Code, Finding, Place};
use crate::oci::Repository;
use crate::package::Requirement;
use crate::project::Locked;
use crate::schema::Inventory;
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
    pub(super) fn check_graph(&self) -> Vec<Finding> {
        [self.clashes(), self.crossplane_constraints(), self.dependency_constraints()].concat()
    }

    /// Puts a remark at the first line of the root file that has one of `needles`, tried in order.
    fn in_root_file(&self, needles: &[&str], remark: Remark) -> Finding {
        let text = self.subject.root_file.as_ref().map_or("", |source| source.text());
        let position = |needle: &&str| text.lines().position(|line| line.contains(needle));
        let line = 1 + needles.iter().find_map(position).unwrap_or(0);
        remark.at(Place { file: self.subject.project.path.display().to_string(), line }, text, 1)
    }

    /// Puts a remark at the root that brings a package in.
    fn at_root_of(&self, package: &Repository, remark: Remark) -> Finding {
        let mut reaching = vec![package];
        let mut next = 0;
        while let Some(&child) = reaching.get(next) {
            let parents = self.dependencies.iter().map(|(locked, _)| locked);
            let parents = parents.filter(|locked| locked.depends_on.iter().any(|edge| edge.package == *child));
            let new: Vec<_> =
                parents.map(|locked| &locked.package).filter(|parent| !reaching.contains(parent)).collect();
            reaching.extend(new);
            next += 1;
        }
        reaching.retain(|package| self.subject.project.root(package).is_some());
        let names = reaching.iter().flat_map(|package| [package.as_str(), package.path()]);
        self.in_root_file(&names.collect::<Vec<_>>(), remark)
    }

    fn clashes(&self) -> Vec<Finding> {
        let locked =
            self.dependencies.iter().map(|(locked, inventory)| ((Some(&locked.package), inventory), inventory));
        let own = self.subject.files.iter().filter(|(role, _)| *role == Role::Content);
        let clashes = Inventory::clashes(locked.chain(own.map(|(_, inventory)| ((None, inventory), inventory))));
        let fix = "only one package can own an object; rename it in one, or drop one package";
        let mut findings = Vec::new();
        for (index, clash) in clashes.iter().enumerate() {
            let (Some(first), (second, inventory)) = (clash.first.0, clash.second) else { continue };
            let Some(second) = second else {
                let Some(item) = inventory.items().iter().find(|item| item.name == clash.object) else { continue };
                let chunk = inventory.chunk(item);
                let line = chunk.parse().ok().flatten().map_or(chunk.first_line(), |document| document.root().line());
                let remark =
                    Remark::error(Code::DuplicateObject, format!("{} is also shipped by `{first}`", clash.object), fix);
                findings.push(remark.at(Place { file: chunk.file().into(), line }, chunk.text(), chunk.first_line()));
                continue;
            };
            // Two builds of one provider share hundreds of types.
            let same_pair =
                |other: &&crate::schema::Clash<(_, _)>| (other.first.0, other.second.0) == (Some(first), Some(second));
            if clashes[..index].iter().rfind(same_pair).is_none() {
                let more = match clashes[index + 1..].iter().filter(same_pair).count() {
                    0 => String::new(),
                    count => format!(", and {count} more"),
                };
                let message = format!("`{first}` and `{second}` both ship {}{more}", clash.object);
                findings.push(self.at_root_of(second, Remark::error(Code::DuplicateObject, message, fix)));
            }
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
        let version_of =
            |package: &Repository| self.dependencies.iter().find(|(locked, _)| locked.package == *package)?.0.semver();
        for (Locked { package, depends_on, .. }, _) in self.dependencies {
            for edge in depends_on {
                let Requirement::Range(constraint) = &edge.version else { continue };
                // Nobody here can reword a dependency's constraint, so it matters only if it rejects the lock.
                if version_of(&edge.package).is_some_and(|version| !constraint.matches(&version, Dialect::Old)) {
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
