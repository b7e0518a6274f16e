//! Each page's commands run, and its links lead somewhere.

use std::path::Path;

use regex::Regex;

use super::{COMMIT, Desk};
use crate::need;
use crate::support::manual::Page;
use crate::support::{Sandbox, parts, repository};

/// Pages with commands, and a test in this directory or in `tests/cluster` that runs them.
const FOLLOWED: &[&str] = &[
    "README.md",
    "docs/cluster.md",
    "docs/files.md",
    "docs/gitops.md",
    "docs/guides/continuous-integration.md",
    "docs/guides/gate-a-pull-request.md",
    "docs/guides/mirror-to-an-air-gap.md",
    "docs/guides/move-from-the-crossplane-cli.md",
    "docs/guides/release-a-configuration.md",
    "docs/guides/upgrade-and-roll-back.md",
    "docs/json.md",
    "docs/lint.md",
    "docs/mirroring.md",
    "docs/trust.md",
];

fn pages() -> Vec<String> {
    let found = Sandbox::new().run("find", &format!("'{}' -name *.md -printf '%P\\n'", repository("docs").display()));
    found.ok().stdout.lines().map(|page| format!("docs/{page}")).chain(["README.md".into()]).collect()
}

#[test]
fn no_page_has_commands_that_nothing_runs() {
    for page in pages() {
        assert!(FOLLOWED.contains(&page.as_str()) || Page::read(&page).is_empty(), "no test runs {page}");
    }
}

#[test]
fn links_lead_to_pages_and_headings_and_the_readme_lists_every_page() {
    let read = |path: &Path| std::fs::read_to_string(path).unwrap_or_default();
    let anchor = |heading: &str| {
        let kept =
            heading.trim_start_matches(['#', ' ']).chars().filter(|it| it.is_alphanumeric() || " -".contains(*it));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    let (link, mut broken) = (Regex::new(r"\]\(([^):#]*)#?([^):]*)\)").unwrap(), Vec::new());
    for page in pages() {
        let path = repository(&page);
        for (whole, [file, fragment]) in link.captures_iter(&read(&path)).map(|found| found.extract()) {
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = || read(&target).lines().any(|line| line.starts_with('#') && anchor(line) == fragment);
            if !target.exists() || !fragment.is_empty() && !has_heading() {
                broken.push(format!("{page}: {whole}"));
            }
        }
        if page != "README.md" && !read(&repository("README.md")).contains(&format!("({page})")) {
            broken.push(format!("README.md does not list {page}"));
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme() {
    let desk = need!(Desk::new());
    desk.page("README.md").follow(&desk.sandbox).prints("Mirrored 2 images");
}

#[test]
fn release_a_configuration() {
    let desk = need!(Desk::new());
    desk.page("docs/guides/release-a-configuration.md")
        .before("xpkg login", "REGISTRY_PASSWORD=secret")
        .before("xpkg diff", "printf '%16sreplicas: {type: integer}\\n' >> apis/definition.yaml")
        .follow(&desk.sandbox);
}

#[test]
fn gate_a_pull_request() {
    let desk = need!(Desk::signed());
    let package = format!("cp -r ~/testdata/packages/platform package && cd package && xpkg lock && {COMMIT}");
    let platform = format!(
        "cp -r ~/testdata/project ../platform && cd ../platform && cp ~/cosign.pub . &&
        sed -i 's,acme/platform,acme/provider-acme-storage,; s,>=v1.0.0,v1.1.0,' xpkg.yaml &&
        echo 'trust: [{{prefix: registry.example.com, key: cosign.pub}}]' >> xpkg.yaml && xpkg lock && {COMMIT}"
    );
    desk.page("docs/guides/gate-a-pull-request.md")
        .before("xpkg lock --check", &format!("{package} && sed -i s/region/zone/ apis/definition.yaml"))
        .before("xpkg outdated", &platform)
        .follow(&desk.sandbox);
}

#[test]
fn mirror_to_an_air_gap() {
    let desk = need!(Desk::signed());
    desk.page("docs/guides/mirror-to-an-air-gap.md")
        .before("xpkg lock", "cp ~/cosign.pub .")
        .before("xpkg verify", &format!("rm -r ~/.cache '{}'", desk.upstream.storage("").display()))
        .follow(&desk.sandbox);
    assert!(desk.sandbox.read("platform.yaml").contains(&format!("prefix: {}/xp/", desk.internal.host)));
}

#[test]
fn move_from_the_crossplane_cli() {
    let desk = need!(Desk::new());
    desk.shell("cp -r ~/testdata/packages/platform package && mv package/examples .");
    desk.page("docs/guides/move-from-the-crossplane-cli.md").follow(&desk.sandbox).prints("1 example");
}

#[test]
fn xpkg_takes_every_command_and_flag_of_the_crossplane_cli() {
    let (sandbox, cli) = (Sandbox::new(), need!(parts::crossplane_cli()));
    let found = |pattern: &str, arguments: &str| {
        let (help, pattern) = (sandbox.run(&cli, arguments).ok().stdout, Regex::new(pattern).unwrap());
        let listed = help.rsplit_once("\nFlags:").unwrap().1;
        let found: Vec<_> = pattern.captures_iter(listed).map(|found| found[1].to_owned()).collect();
        assert!(found.len() > 3, "{help}");
        found
    };
    for command in found(r"(?m)^  xpkg (\S+)", "xpkg --help") {
        // `--config` is accepted but not listed.
        let ours = sandbox.xpkg(&format!("{command} --config unused --help")).ok().stdout;
        for flag in found(r"(?m)^ {2,6}((?:-\w, )?--[\w-]+)", &format!("xpkg {command} --help")) {
            assert!(flag == "--config" || ours.contains(&flag), "`{command}` lacks {flag}");
        }
    }
}

#[test]
fn lint_and_diff() {
    let desk = need!(Desk::new());
    desk.shell(&format!("cp -r ~/testdata/packages/platform/* . && xpkg lock && {COMMIT}"));
    desk.shell("sed 's/Environment/Database/; s/environments/databases/' apis/definition.yaml > apis/database.yaml");
    let database = "apiVersion: platform.example.com/v1\nkind: Database\nmetadata: {name: a}\nspec:\n  regoin: north\n";
    desk.sandbox.write("examples/database.yaml", database);
    let change = "rm */database.yaml && sed -i 's/type: string/type: integer/' apis/definition.yaml &&
        sed 's/name: environment/&-small/' apis/composition.yaml > apis/small.yaml";
    let provider = "{apiVersion: pkg.crossplane.io/v1, kind: Provider, metadata: {name: a}, \
        spec: {package: 'registry.example.com/acme/provider-acme-storage:v1.1.0'}}";
    desk.page("docs/lint.md")
        .before("xpkg diff", change)
        .before("providers.yaml", &format!("echo \"{provider}\" > providers.yaml"))
        .follow(&desk.sandbox)
        .prints("bucket.json");
}

#[test]
fn the_reference_pages() {
    let desk = need!(Desk::new());
    desk.shell("cp ~/testdata/project/* . && xpkg lock && xpkg build -f ~/testdata/packages/platform -o p.xpkg");
    desk.page("docs/mirroring.md").follow(&desk.sandbox).prints("the mirror holds 5 images");
    desk.page("docs/trust.md").follow(&desk.sandbox).prints("valid (key cosign.pub");
    desk.page("docs/files.md").follow(&desk.sandbox).prints("/.cache/xpkg");
}
