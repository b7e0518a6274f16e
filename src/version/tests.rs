use proptest::prelude::*;

use super::*;

fn answer(constraint: &str, tag: &str, dialect: Dialect) -> &'static str {
    match (constraint.parse::<Constraint>().ok().filter(|constraint| constraint.is_valid_in(dialect)), tag.parse()) {
        (None, _) => "bad-constraint",
        (_, Err(_)) => "bad-version",
        (Some(constraint), Ok(version)) if constraint.matches(&version, dialect) => "yes",
        _ => "no",
    }
}

#[test]
fn every_answer_of_crossplanes_libraries_holds() {
    let rows: Vec<Vec<_>> =
        include_str!("../../testdata/constraints.tsv").lines().skip(1).map(|row| row.split('\t').collect()).collect();
    let wrong: Vec<_> = rows
        .iter()
        .filter(|row| [Dialect::New, Dialect::Old].map(|dialect| answer(row[0], row[1], dialect)) != row[2..])
        .collect();
    assert_eq!(rows.len(), 3541);
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[test]
fn only_full_tags_are_releases() {
    assert_eq!(Version::from_tag("v1.2.3"), Version::from_tag("1.2.3"));
    assert!(Version::from_tag("v1.2.3-rc.1").is_some());
    for tag in ["v1", "v1.2", "v01.2.3", "latest", "V1.2.3", "1.2.3.4"] {
        assert_eq!(Version::from_tag(tag), None, "{tag}");
    }
}

#[test]
fn a_release_candidate_fails_where_an_upbound_build_passes() {
    let objection = |target: &str| target.parse::<Target>().unwrap().objection(&">=v1.15.0".parse().unwrap());
    assert_eq!(objection("v1.16.0-up.1"), None);
    assert!(objection("v1.16.0-rc.1").unwrap().ends_with("because it is a prerelease"));
}

proptest! {
    #![proptest_config(crate::seeded(2000))]

    #[test]
    fn a_constraint_survives_being_written_and_read(text in "([<>=!~^]{0,2} ?v?[0-2x*](\\.[0-2x]){0,2}(-rc)?( |, | - |\\|\\||é)?){1,3}") {
        if let Ok(constraint) = text.parse::<Constraint>() {
            let again: Constraint = constraint.to_string().parse().unwrap();
            prop_assert_eq!(format!("{again:?}"), format!("{constraint:?}"));
        }
    }
}
