//! Tests of the planner and its checks that need no server.

mod case;

use std::collections::BTreeSet;

use self::case::Case;
use super::{Refusal, Spec};

#[test]
fn each_case_gives_its_steps_and_findings() {
    let mut failures = Vec::new();
    for (name, case) in Case::all() {
        let output = case.run().text;
        if output.trim_end() != case.expect.trim_end() {
            failures.push(format!("## {name}\n{output}"));
        }
    }
    assert!(failures.is_empty(), "these cases gave other output than `expect`:\n\n{}", failures.join("\n"));
}

/// The match is exhaustive, so a new variant must be listed, and then it must have a case.
macro_rules! refusals {
    ($($variant:ident),+) => {
        const REFUSALS: &[&str] = &[$(stringify!($variant)),+];

        fn variant_of(refusal: &Refusal) -> &'static str {
            match refusal {
                $(Refusal::$variant { .. } => stringify!($variant)),+
            }
        }
    };
}

refusals! {
    Duplicate, WrongKind, NameTaken, OtherOwner, Terminating, Incompatible, HiddenDependency, BrokenDependant, NoTagPin,
    Cycle, InactiveDependency, BadRewrite, ConflictingRewrite, ListedInChart, Unreachable, Clash, UnknownType, Rejected,
    StoredVersion, Abandoned, Instances, Needed, UnknownDependant, TooLarge, Inexpressible, LockedForV2
}

#[test]
fn every_refusal_has_a_case() {
    let refusals: Vec<_> = Case::all().values().flat_map(|case| case.run().refusals).collect();
    let reached: BTreeSet<_> = refusals.iter().map(variant_of).collect();
    assert_eq!(reached, REFUSALS.iter().copied().collect());
}

#[test]
fn the_debug_form_of_a_spec_names_its_resources_without_their_values() {
    let mut spec = Spec::empty("shop");
    spec.resources
        .push(serde_json::json!({"kind": "Secret", "metadata": {"name": "login"}, "data": {"key": "hunter2"}}));
    let text = format!("{spec:?}");
    assert!(text.contains("login") && !text.contains("hunter2"), "{text}");
}
