//! The solver against brute force, on small random universes.

use async_trait::async_trait;
use proptest::prelude::*;

use super::candidate::Candidate;
use super::*;
use crate::oci::{Digest, Reference, Tag};
use crate::package::Requirement;
use crate::project::{Edge, Locked, Resolution, Root};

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
        for _ in 0..hash[0] % 16 {
            tokio::task::yield_now().await;
        }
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

    async fn release(&self, reference: &Reference) -> Result<Candidate> {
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
            version: reference.tag().cloned().map_or(reference.identifier().clone(), Into::into),
            digest: digest(package, version),
            crossplane: None,
            family,
            runtime: None,
            depends_on,
        };
        Ok(Candidate {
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

/// The version of each package, or `None` for one that is left out.
type Choice = [Option<usize>; PACKAGES];

fn choice_of(lock: &Lock) -> Choice {
    std::array::from_fn(|package| {
        let locked = lock.get(&name(package))?;
        (0..VERSIONS).find(|version| digest(package, *version) == locked.digest)
    })
}

fn every_choice() -> impl Iterator<Item = Choice> {
    (0..(VERSIONS + 1).pow(PACKAGES as u32)).map(|code| {
        std::array::from_fn(|package| (code / (VERSIONS + 1).pow(package as u32) % (VERSIONS + 1)).checked_sub(1))
    })
}

struct Case<'a> {
    universe: &'a [Vec<Needs>],
    roots: Needs,
    request: Request,
}

impl<'a> Case<'a> {
    fn new(universe: &'a [Vec<Needs>], roots: Needs, target: Option<&str>) -> Self {
        let entries = roots.iter().map(|(package, version)| Root::new(name(*package), version.clone())).collect();
        Self { universe, roots, request: Request::new(entries, target.map(|target| target.parse().unwrap())) }
    }

    fn is_valid(&self, choice: &Choice) -> bool {
        let holds = |(package, requirement): &(usize, Requirement)| {
            choice[*package].is_some_and(|version| match requirement {
                Requirement::Digest(wanted) => *wanted == digest(*package, version),
                Requirement::Range(range) => range.matches(&tag(version).version().unwrap(), self.request.dialect()),
            })
        };
        let is_met = |package: usize| choice[package].is_none_or(|at| self.universe[package][at].iter().all(holds));
        self.roots.iter().all(holds) && (0..PACKAGES).all(is_met)
    }

    /// Whether `package` could be at `version` with every other where it is.
    fn allows(&self, mut choice: Choice, package: usize, version: usize) -> bool {
        choice[package] = Some(version);
        self.is_valid(&choice)
    }

    /// Solves with replies in two orders, and checks what holds of every answer.
    fn solve(&self, previous: Option<&Lock>, upgrade: Upgrade, resolution: Resolution) -> Option<Lock> {
        let request = &self.request;
        let preferences = Preferences { previous: previous.cloned(), upgrade, resolution, ..Preferences::default() };
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let [first, second] = [1, 2].map(|seed| {
            let universe = Arc::new(Random(self.universe.to_vec(), seed));
            let releases = runtime.block_on(solve(universe, request, &preferences)).map_err(|e| e.to_string())?;
            Ok::<_, String>(Lock::new(request, resolution, releases.iter().map(|it| it.entry.clone()).collect()))
        });
        assert_eq!(first, second);
        match &first {
            Ok(lock) => {
                assert!(self.is_valid(&choice_of(lock)));
                assert!(request.is_answered_by(lock));
                assert_eq!(Lock::parse(&yaml::Source::new("lock".into(), lock.to_text())).unwrap(), *lock);
            }
            Err(message) => {
                assert!(!every_choice().any(|choice| self.is_valid(&choice)), "{message}");
                assert!(
                    message.contains("`r.test/org/p") && message.contains("the command line requires"),
                    "{message}"
                );
            }
        }
        first.ok()
    }

    /// Fails if a package that moved could have stayed. One that is locked by digest alone has no version to keep.
    fn assert_moves_are_needed(&self, lock: &Lock, new: Choice, except: Option<usize>) {
        let (old, has_tag) = (choice_of(lock), |package| lock.get(&name(package)).and_then(Locked::tag).is_some());
        for package in (0..PACKAGES).filter(|package| Some(*package) != except && has_tag(*package)) {
            if let Some((was, _)) = old[package].zip(new[package]).filter(|(was, is)| was != is) {
                assert!(!self.allows(new, package, was), "{package} moved without need: {old:?} -> {new:?}");
            }
        }
    }
}

fn universes() -> impl Strategy<Value = Vec<Vec<Needs>>> {
    prop::collection::vec(prop::collection::vec(needs(0..3), VERSIONS), PACKAGES)
}

fn resolutions() -> impl Strategy<Value = Resolution> {
    prop::sample::select(&[Resolution::Highest, Resolution::Lowest][..])
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn finds_a_valid_solution_exactly_when_one_exists_whatever_the_order_of_replies(
        universe in universes(),
        roots in needs(1..3),
        target in prop::option::of(Just("v1.20.0")),
        resolution in resolutions(),
    ) {
        let case = Case::new(&universe, roots, target);
        // The old dialect and a family's root have preferences of their own.
        if let Some(lock) = case.solve(None, Upgrade::Nothing, resolution).filter(|_| target.is_none()) {
            let choice = choice_of(&lock);
            for (package, chosen) in (0..PACKAGES - 1).filter_map(|package| Some((package, choice[package]?))) {
                let mut better = if resolution == Resolution::Lowest { 0..chosen } else { chosen + 1..VERSIONS };
                prop_assert!(!better.any(|version| case.allows(choice, package, version)), "{package} of {choice:?}");
            }
        }
    }

    #[test]
    fn a_new_root_moves_locked_versions_only_when_it_must(
        universe in universes(),
        roots in needs(1..3),
        added in needs(1..2),
        resolution in resolutions(),
    ) {
        let Some(lock) = aged_lock(&Case::new(&universe, roots.clone(), None), resolution) else { return Ok(()) };
        let (case, old) = (Case::new(&universe, [added, roots].concat(), None), choice_of(&lock));
        if let Some(new) = case.solve(Some(&lock), Upgrade::Nothing, resolution).as_ref().map(choice_of) {
            case.assert_moves_are_needed(&lock, new, None);
            let keeps_all = |choice: &Choice| old.iter().zip(choice).all(|(was, is)| was.is_none() || was == is);
            let could_keep_all = every_choice().any(|choice| keeps_all(&choice) && case.is_valid(&choice));
            prop_assert_eq!(keeps_all(&new), could_keep_all, "{:?} -> {:?}", old, new);
        }
    }

    #[test]
    fn an_upgrade_moves_what_it_names_and_only_what_must_follow(
        universe in universes(),
        roots in needs(1..3),
        resolution in resolutions(),
    ) {
        let case = Case::new(&universe, roots, None);
        let Some(lock) = aged_lock(&case, resolution) else { return Ok(()) };
        let (old, solve) = (choice_of(&lock), |upgrade| choice_of(&case.solve(Some(&lock), upgrade, resolution).unwrap()));
        prop_assert_eq!(solve(Upgrade::Nothing), old);
        prop_assert_eq!(solve(Upgrade::Everything), choice_of(&case.solve(None, Upgrade::Nothing, resolution).unwrap()));
        for named in (0..PACKAGES - 1).filter(|package| old[*package].is_some()) {
            let new = solve(Upgrade::Packages([name(named)].into()));
            case.assert_moves_are_needed(&lock, new, Some(named));
            let is_worse = |is| if resolution == Resolution::Lowest { Some(is) > old[named] } else { Some(is) < old[named] };
            prop_assert!(!new[named].is_some_and(is_worse), "{named}: {old:?} -> {new:?}");
        }
    }
}

/// A lock for `resolution` with room to move, since its versions come from the other end.
fn aged_lock(case: &Case<'_>, resolution: Resolution) -> Option<Lock> {
    let other = if resolution == Resolution::Lowest { Resolution::Highest } else { Resolution::Lowest };
    Some(Lock::new(&case.request, resolution, case.solve(None, Upgrade::Nothing, other)?.packages().to_vec()))
}
