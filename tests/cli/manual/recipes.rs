//! The recipes for CI pass their linters, and their scripts do the job.

use std::fs;

use serde_json::Value;

use super::{COMMIT, Desk};
use crate::need;
use crate::support::Run;
use crate::support::parts::program;

/// A repository with both recipes in it, and the variables that the page asks for.
fn repository() -> Option<Desk> {
    let (mut desk, _) = (Desk::signed()?, program("curl")?);
    desk.page("docs/guides/continuous-integration.md").follow(&desk.sandbox);
    // A debug binary takes long to compress, so the archive gets a script that runs it.
    let archive = desk.shell(&format!(
        r#"cp -r ~/testdata/packages/platform package && cp -r ~/testdata/project cluster && cp ~/cosign.pub cluster
        echo 'trust: [{{prefix: registry.example.com, key: cosign.pub}}]' >> cluster/xpkg.yaml
        xpkg lock -f package && xpkg lock -f cluster
        {COMMIT}
        printf '#!/bin/sh\nexec "$XPKG" "$@"\n' > ~/xpkg && chmod +x ~/xpkg
        '{}' ~/xpkg test ~/dist"#,
        crate::support::repository("scripts/archive").display()
    ));
    let checksum = fs::read_to_string(format!("{}.sha256", archive.line())).unwrap();
    let key = desk.sandbox.read("../home/cosign.key");
    desk.sandbox.set("XPKG_ARCHIVE", format!("file://{}", archive.line())).set("XPKG_ARCHIVE_SHA256", &checksum[..64]);
    desk.sandbox.set("SIGNING_KEY", key);
    Some(desk)
}

fn parse(desk: &Desk, file: &str) -> Value {
    let source = xpkg::yaml::Source::read(&desk.sandbox.path(file)).unwrap();
    source.documents().unwrap()[0].root().to_json()
}

/// Runs a job as a runner would, which has no `xpkg` but the one that the recipe installs.
fn job(desk: &Desk, variables: &str, scripts: impl IntoIterator<Item = String>) -> Run {
    desk.attempt(&format!("unset -f xpkg; export {variables}\n{}", Vec::from_iter(scripts).join("\n")))
}

const BREAK_THE_API: &str = "sed -i s/region/zone/ package/apis/definition.yaml package/examples/*";
const IS_RELEASED: &str = "xpkg verify registry.example.com/team/platform:v1.0.0 --key ~/cosign.pub";

#[test]
fn the_recipe_for_github() {
    let (desk, actionlint, file) =
        (need!(repository()), need!(program("actionlint")), ".github/workflows/packages.yml");
    desk.sandbox.run(actionlint, file).ok();
    let workflow = parse(&desk, file);
    let run = |condition: &str| {
        let steps = workflow["jobs"]["packages"]["steps"].as_array().unwrap().iter();
        let steps = steps.filter(|step| step["if"].as_str().is_none_or(|text| text.ends_with(condition)));
        let scripts = steps.filter_map(|step| Some(format!("({})\nPATH=$(cat ~/path):$PATH", step["run"].as_str()?)));
        let files = "RUNNER_TEMP=$(mktemp -d) GITHUB_PATH=~/path GITHUB_STEP_SUMMARY=~/summary";
        job(&desk, &format!("{files} GITHUB_BASE_REF=main GITHUB_REF_NAME=v1.0.0; rm -f ~/path"), scripts)
    };
    run("'pull_request'").ok();
    run("'tag'").ok();
    desk.shell(IS_RELEASED);
    desk.shell(BREAK_THE_API);
    run("'pull_request'").exits(1);
    assert!(desk.sandbox.read("../home/summary").contains("| **breaking** |"));
    desk.shell("git checkout package/examples");
    run("'pull_request'").exits(1).prints("::error file=package/examples/environment.yaml,line=");
}

#[test]
fn the_recipe_for_gitlab() {
    let (desk, validator) = (need!(repository()), need!(program("check-jsonschema")));
    desk.sandbox.run(validator, "--builtin-schema vendor.gitlab-ci .gitlab-ci.yml").ok();
    let pipeline = parse(&desk, ".gitlab-ci.yml");
    let run = |name: &str| {
        let lines = [&pipeline["default"]["before_script"], &pipeline[name]["script"]];
        let lines = lines.into_iter().flat_map(|lines| lines.as_array().unwrap());
        let variables = "CI_MERGE_REQUEST_DIFF_BASE_SHA=origin/main CI_COMMIT_TAG=v1.0.0";
        job(&desk, variables, lines.map(|line| line.as_str().unwrap().to_owned()))
    };
    for name in ["check", "compare-apis", "release"] {
        run(name).ok();
    }
    desk.shell(IS_RELEASED);
    desk.shell(BREAK_THE_API);
    run("compare-apis").exits(1).prints("spec.region was removed");
}
