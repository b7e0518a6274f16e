//! One operator with its version, and what the pair admits in each dialect.

use super::{Dialect, Version, Written};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Operator {
    Equal,
    NotEqual,
    Above,
    AtLeast,
    Below,
    AtMost,
    Tilde,
    Caret,
}

impl Operator {
    /// Takes the operator off the front of `text`. None written means equality.
    pub fn split(text: &str) -> (Self, &str) {
        const SPELLINGS: [(&str, Operator); 11] = [
            (">=", Operator::AtLeast),
            ("=>", Operator::AtLeast),
            ("<=", Operator::AtMost),
            ("=<", Operator::AtMost),
            ("!=", Operator::NotEqual),
            ("~>", Operator::Tilde),
            ("~", Operator::Tilde),
            ("^", Operator::Caret),
            (">", Operator::Above),
            ("<", Operator::Below),
            ("=", Operator::Equal),
        ];
        SPELLINGS
            .iter()
            .find_map(|(spelling, operator)| Some((*operator, text.strip_prefix(spelling)?)))
            .unwrap_or((Self::Equal, text))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Comparator {
    operator: Operator,
    /// The version, with zeros for the numbers left open.
    bound: Version,
    /// How many leading numbers are fixed: 0 for `*`, 3 for `1.2.3`.
    fixed: usize,
}

impl Comparator {
    pub fn new(operator: Operator, version: &str, dialect: Dialect) -> Option<Self> {
        let written = Written::parse(version)?;
        let (mut bound, mut fixed) = (written.lowest(), written.given());
        if dialect == Dialect::Old {
            match written.numbers[..] {
                // A missing patch is zero there, though a missing minor is a wildcard.
                [Some(_), Some(_)] => fixed = 3,
                [None, ..] => bound.0.pre = semver::Prerelease::EMPTY,
                _ => {}
            }
        }
        Some(Self { operator, bound, fixed })
    }

    pub fn names_prerelease(&self) -> bool {
        self.bound.is_prerelease()
    }

    /// Whether the first `count` numbers equal the bound's.
    fn shares(&self, version: &Version, count: usize) -> bool {
        version.numbers()[..count] == self.bound.numbers()[..count]
    }

    /// How many numbers make up the series that a wildcard stands for. A bare `*` acts as `0.0.x`.
    fn series(&self) -> usize {
        if self.fixed == 1 { 1 } else { 2 }
    }

    fn is_within_tilde(&self, version: &Version) -> bool {
        let is_unbounded = self.bound.numbers() == [0; 3] && matches!(self.fixed, 0 | 3);
        *version >= self.bound && (is_unbounded || self.shares(version, self.series()))
    }

    /// The test of Crossplane 2.3 and later. The caller has dealt with prereleases.
    pub fn admits(&self, version: &Version) -> bool {
        let is_exact = self.fixed == 3;
        let is_past_series = version.numbers()[..self.series()] > self.bound.numbers()[..self.series()];
        match self.operator {
            Operator::Equal if is_exact => *version == self.bound,
            Operator::Equal | Operator::Tilde => self.is_within_tilde(version),
            Operator::NotEqual => match self.fixed {
                1 => !self.shares(version, 1),
                2 => !self.shares(version, 2) || version.0.pre != self.bound.0.pre,
                _ => *version != self.bound,
            },
            Operator::Above if matches!(self.fixed, 1 | 2) => is_past_series,
            Operator::Above => *version > self.bound,
            Operator::AtLeast => *version >= self.bound,
            Operator::Below => *version < self.bound,
            Operator::AtMost if is_exact => *version <= self.bound,
            Operator::AtMost => !is_past_series,
            Operator::Caret => {
                let stable = match (self.bound.numbers(), self.fixed) {
                    ([(1..), ..], _) | (_, 1) => 1,
                    ([_, (1..), _], _) | (_, 2) => 2,
                    _ => 3,
                };
                *version >= self.bound && self.shares(version, stable)
            }
        }
    }

    /// The test of Crossplane 2.2 and earlier, where it differs.
    pub fn admits_in_old_dialect(&self, version: &Version) -> bool {
        let is_exact = self.fixed == 3;
        match self.operator {
            Operator::NotEqual if is_exact => *version != self.bound,
            _ if version.is_prerelease() && !self.names_prerelease() => false,
            Operator::NotEqual => !self.shares(version, self.series()),
            Operator::Above => *version > self.bound,
            // Each number is compared on its own, and `<` includes the series that it names.
            Operator::Below | Operator::AtMost if !is_exact => {
                (0..self.series()).all(|place| version.numbers()[place] <= self.bound.numbers()[place])
            }
            Operator::Caret => *version >= self.bound && self.shares(version, 1),
            _ => self.admits(version),
        }
    }
}
