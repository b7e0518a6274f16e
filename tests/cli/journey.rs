//! The whole path, on our own platform and on packages that others wrote.

use crate::support::{Sandbox, repository};

#[test]
fn the_fixtures_are_what_the_test_data_builds() {
    let sandbox = Sandbox::new();
    sandbox.run(repository("scripts/publish-testdata"), "fresh").ok();
    sandbox.copy_in(&repository("registry-fixtures/platform"), "committed");
    let advice = "remove registry-fixtures/platform and run `scripts/publish-testdata registry-fixtures/platform`";
    assert_eq!(sandbox.run("diff", "-r fresh committed").code, 0, "{advice}");
}
