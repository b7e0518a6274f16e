use super::{announced, assert_finds};
use crate::support::Sandbox;

fn project(rules: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("xpkg.yaml", format!("packages: []\ntrust:{rules}\n"));
    sandbox
}

const OPEN: &str = r"
  - prefix: r.test/vendor
    issuer: https://token.actions.githubusercontent.com
    subjectRegExp: ^https://github\.com/vendor";

#[test]
fn an_open_expression_is_shown_with_its_fix() {
    insta::assert_snapshot!(project(OPEN).xpkg("lint --deny-warnings").exits(1).stdout, @r"
    warning[trust-expression]: `subjectRegExp` is open at the end, so `^https://github\.com/vendor` also accepts any longer name
     --> xpkg.yaml:5:5
      |
    5 |     subjectRegExp: ^https://github\.com/vendor
      |     ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
      |
      = fix: end each alternative with `$`, or with `/` for everything under it, directly after the name
    ");
}

#[test]
fn each_open_expression_is_found_at_its_own_line() {
    let sandbox = project(
        r"
  - {prefix: r.test/a, unsigned: true}
  - prefix: r.test/b
    issuerRegExp: ^https://login\.example\.co #! warning trust-expression
    subjectRegExp: ^tr@example\.co$
  - prefix: r.test/c
    issuerRegExp: ^https://login\.example\.co/.*
    subjectRegExp: ^tr@example\.co|^ci@example\.co$ #! warning trust-expression
  - {prefix: r.test/d, issuer: 'https://login.example.co', subject: tr@example.co}",
    );
    assert_finds(sandbox.xpkg("lint --json"), &announced("xpkg.yaml", &sandbox.read("xpkg.yaml")));
}

#[test]
fn a_comment_allows_an_open_expression() {
    project(&format!("{OPEN} # xpkg:allow trust-expression")).xpkg("lint --deny-warnings").ok().reports("1 allowed");
}
