//! Files as people type and save them.

use crate::support::Sandbox;
use crate::world::{Graph, locked};

#[test]
fn a_root_file_works_however_it_was_saved() {
    let Graph { sandbox, .. } = Graph::new(&["a:v1.10.0", "a:v1.1.0"]);
    let text = "# caf\u{e9}\npackages:\n  - package: r.test/org/a\n    version: \"1.10\"\n";
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("\u{feff}{text}"),
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        text.replace('\n', " \t\n"),
        text.replace(": ", ":\t"),
        text.replace("\"1.10\"", "'>=1.2,\u{a0}<2'"),
        text.trim_end().into(),
        format!("---\n{text}...\n"),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        sandbox.write("xpkg.yaml", &bytes);
        assert_eq!(locked(&sandbox, ""), "a:v1.10.0", "{}", bytes.escape_ascii());
    }
}

#[test]
fn a_slip_is_named_with_its_line_and_its_remedy() {
    let sandbox = Sandbox::new();
    let entry = |rest: &str| format!("packages:\n  - package: r.test/a\n{rest}\n");
    for (text, line, words) in [
        (entry("    verison: v1"), 3, "did you mean `version`?"),
        ("Packages: []".into(), 1, "did you mean `packages`?"),
        ("packages: []\npin: Tag".into(), 2, "did you mean `tag`?"),
        (entry("    version: 1.10"), 3, "put it in quotes: `version: \"1.10\"`"),
        (entry("    version: != v1.0.0"), 3, "YAML drops a `!=` that is not in quotes"),
        (entry("    version: !=v1.0.0"), 3, "YAML drops a `!=` that is not in quotes"),
        (entry("    version: >2"), 3, "put the value in quotes"),
        (entry("    version: *"), 3, "put the value in quotes"),
        (entry("    version: “>=v1.0.0”"), 3, "curly quotes"),
        (entry("    version:"), 3, "`version` has no value"),
        (entry("  \tversion: v1"), 2, "line 3: indent with spaces, not tabs"),
        (entry("  version: v1"), 3, "indented like the others"),
        (entry("    version: v1\n    runtimeConfigRef: a"), 4, "expected a mapping with `name`"),
        ("packages:\n  - package:r.test/a\n    version: v1".into(), 3, "line 2: put a space after the `:`"),
        ("packages:\n  -package: r.test/a\n   version: v1".into(), 3, "line 2: put a space after the `-`"),
        (
            "packages:\n  – package: r.test/a\n    version: v1".into(),
            3,
            "line 2: start each entry of a list with a plain `-`",
        ),
        ("```yaml\npackages: []\n```".into(), 1, "belong to Markdown"),
        ("- package: r.test/a\n  version: v1".into(), 1, "list of packages under `packages`"),
        ("packages: []\nmirrors: [m.test]".into(), 2, "expected a mapping with `from` and `to`"),
    ] {
        sandbox.write("xpkg.yaml", text);
        sandbox.xpkg("lock --offline").exits(2).reports(&format!("xpkg.yaml:{line}: ")).reports(words);
    }
}

#[test]
fn an_ignore_file_works_however_it_was_saved_and_the_nearest_decides() {
    let sandbox = Sandbox::new();
    sandbox.xpkg("init a").ok();
    let digest = sandbox.xpkg("build").ok().line();
    for file in ["stray.yaml", "test/a.yaml", "apis/stray.yaml", "apis/local.yaml", "examples/stray.yaml"] {
        sandbox.write(file, "a: 1");
    }
    sandbox.write("xpkg.yml", "packages: []");
    for (start, line_end) in [("", "\n"), ("\u{feff}", "\r\n"), ("", "\r")] {
        let saved = |lines: &[&str]| format!("{start}{}", lines.join(line_end));
        sandbox.write(".xpkgignore", saved(&["stray.yaml", "# a", "/test/", "definition.yaml"]));
        sandbox.write("apis/.xpkgignore", saved(&["# a", "/local.yaml", "!definition.yaml"]));
        assert_eq!(sandbox.xpkg("build").ok().line(), digest, "{line_end:?}");
    }
    sandbox.write(".xpkgignore", "# a\n[z-a]\n");
    sandbox.xpkg("build").exits(2).reports(".xpkgignore:2: ");
}

#[test]
fn a_broken_docker_configuration_is_refused_at_its_line_without_showing_a_secret() {
    let sandbox = Sandbox::new();
    sandbox.write("../home/.docker/config.json", "{\n\"auths\": {\"r.test\": {\"auth\": \"YTpi\"},}\n}");
    sandbox.xpkg("logout r.test").exits(2).reports("trailing comma at line 2").never_says("YTpi");
}
