//! The solver against brute force, on small random universes.

use std::time::Duration;

use async_trait::async_trait;
use proptest::prelude::*;

use super::release::Release;
use super::*;
use crate::oci::{Digest, Reference, Tag};
use crate::package::Requirement;
use crate::project::{Edge, Root};

const PACKAGES: usize = 5;
const VERSIONS: usize = 3;

type Needs = Vec<(usize, Requirement)>;

/// For each package and version, what it needs; and a seed for how late each reply comes.
struct Random(Vec<Vec<Needs>>, u64);

fn name(package: usize) -> Repository {
    // The last is a family root, which is tried in another order.
    format!("r.test/org/{}{package}", if package == PACKAGES - 1 { "provider-family-" } else { "p" }).parse().unwrap()
}

fn tag(version: usize) -> Tag {
    format!("v{version}.0.0").parse().unwrap()
}

fn digest(package: usize, version: usize) -> Digest {
    Digest::of(&[package as u8, version as u8])
}

impl Random {
    async fn delay(&self, what: &str) {
        let hash = Digest::of(format!("{}{what}", self.1).as_bytes()).into_bytes();
        tokio::time::sleep(Duration::from_millis((hash[0] % 4).into())).await;
    }

    fn find(&self, reference: &Reference) -> (usize, usize) {
        let package = (0..PACKAGES).find(|package| name(*package) == *reference.repository()).unwrap();
        let is_it =
            |version: &usize| [tag(*version).into(), digest(package, *version).into()].contains(reference.identifier());
        (package, (0..VERSIONS).find(is_it).unwrap())
    }
}

#[async_trait]
impl Universe for Random {
    async fn tags(&self, package: &Repository) -> Result<Vec<Tag>> {
        self.delay(package.as_str()).await;
        Ok((0..VERSIONS).map(tag).collect())
    }

    async fn release(&self, reference: &Reference) -> Result<Release> {
        self.delay(&reference.to_string()).await;
        let (package, version) = self.find(reference);
        let depends_on: Vec<_> = self.0[package][version]
            .iter()
            .map(|(child, version)| Edge { package: name(*child), version: version.clone(), spelled: None })
            .collect();
        let family = Some(name(PACKAGES - 1).base_name().into());
        let entry = Locked {
            package: name(package),
            kind: Kind::Provider,
            version: reference.identifier().clone(),
            digest: digest(package, version),
            crossplane: None,
            family,
            runtime: None,
            depends_on,
        };
        Ok(Release {
            declared: entry.depends_on.iter().map(|edge| (edge.clone(), None)).collect(),
            entry,
            runtime_image: None,
        })
    }

    async fn digest_of(&self, reference: &Reference) -> Result<Option<Digest>> {
        let (package, version) = self.find(reference);
        Ok(Some(digest(package, version)))
    }
}

fn needs(count: std::ops::Range<usize>) -> impl Strategy<Value = Needs> {
    let need = (0..PACKAGES, 0..VERSIONS, prop::sample::select(&["=", ">=", ">=", "<=", "<", "!=", "digest"][..]))
        .prop_map(|(package, version, operator)| match operator {
            "digest" => (package, Requirement::Digest(digest(package, version))),
            "<" => (package, format!("<{version}").parse().unwrap()),
            _ => (package, format!("{operator}{}", tag(version)).parse().unwrap()),
        });
    prop::collection::vec(need, count)
}

/// Tries every way of giving each package a version or leaving it out.
fn has_solution(universe: &[Vec<Needs>], roots: &Needs, project: &Project) -> bool {
    (0..(VERSIONS + 1).pow(PACKAGES as u32)).any(|code| {
        let choice = |package: usize| {
            Some(code / (VERSIONS + 1).pow(package as u32) % (VERSIONS + 1)).filter(|version| *version < VERSIONS)
        };
        let holds = |(package, requirement): &(usize, Requirement)| {
            choice(*package).is_some_and(|version| match requirement {
                Requirement::Digest(wanted) => *wanted == digest(*package, version),
                Requirement::Range(constraint) => {
                    constraint.matches(&tag(version).version().unwrap(), project.dialect())
                }
            })
        };
        roots.iter().all(holds)
            && (0..PACKAGES)
                .all(|package| choice(package).is_none_or(|version| universe[package][version].iter().all(holds)))
    })
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn finds_a_valid_solution_exactly_when_one_exists_whatever_the_order_of_replies(
        universe in prop::collection::vec(prop::collection::vec(needs(0..3), VERSIONS), PACKAGES),
        roots in needs(1..3),
        target in prop::option::of(Just("v1.20.0")),
    ) {
        let project = Project::of_roots(roots.iter().map(|(package, version)| Root::new(name(*package), version.clone())).collect(), target.map(|target| target.parse().unwrap()));
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let [first, second] = [1, 2].map(|seed| {
            let solved = runtime.block_on(solve(Arc::new(Random(universe.clone(), seed)), &project, None, &Options::default()));
            solved.map(|releases| Lock::new(&project, Resolution::Highest, releases.iter().map(|release| release.entry.clone()).collect())).map_err(|error| error.to_string())
        });
        prop_assert_eq!(&first, &second);
        prop_assert_eq!(first.is_ok(), has_solution(&universe, &roots, &project), "{:?}", first);
        match first {
            Ok(lock) => {
                prop_assert!(project.check_fresh(&lock).is_ok(), "{:?}", project.check_fresh(&lock));
                prop_assert_eq!(Lock::parse(&yaml::Source::new("lock".into(), lock.to_text())).unwrap(), lock);
            }
            Err(message) => prop_assert!(message.contains("`r.test/org/p") && message.contains("the command line requires"), "{}", message),
        }
    }
}
