//! The guide says what the binary does. The journeys follow the other two pages.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::harness::Cluster;
use crate::need;
use crate::packages::{crd, family, platform, publish, storage};
use crate::support::manual::{Page, blocks};

/// Asserts that the example numbered `index` under a page's "JSON" has every field of `answer`.
#[track_caller]
pub fn assert_is_documented(page: &str, index: usize, answer: &Value) {
    fn paths(value: &Value, path: &str) -> BTreeSet<String> {
        match value {
            Value::Object(fields) => fields.iter().flat_map(|(key, it)| paths(it, &format!("{path}.{key}"))).collect(),
            Value::Array(items) => items.iter().flat_map(|it| paths(it, path)).chain([path.into()]).collect(),
            _ => [path.into()].into(),
        }
    }
    let block = blocks(page).into_iter().filter(|block| block.heading == "JSON").nth(index).unwrap();
    let example: Value = serde_json::from_str(&block.text).unwrap();
    let missing = &paths(answer, "") - &paths(&example, "");
    assert!(missing.is_empty(), "{page}:{} lacks {missing:?}", block.line);
    assert!(example.as_object().unwrap().keys().eq(answer.as_object().unwrap().keys()), "{answer}");
}

#[test]
fn the_guide_to_upgrading_and_rolling_back_runs() {
    let cluster = need!(Cluster::start());
    let [_, first, _] = publish(&cluster, "v1.0.0");
    cluster.project("name: shop\npackages: [{package: '@platform', version: '>=v1.0.0, <v2.0.0'}]");
    cluster.publish([
        ("provider-family-cloud:v1.1.0", family("v1.1.0")),
        ("provider-storage:v1.1.0", storage(&cluster, "v1.1.0").holding(crd("Bucket")).holding(crd("Disk"))),
        ("platform:v1.1.0", platform(&cluster, "v1.1.0")),
    ]);
    Page::read("docs/guides/upgrade-and-roll-back.md")
        .replace("registry.example.com", &cluster.registry.host)
        .before("xpkg outdated", "git init -q && git add xpkg.lock")
        .follow(&cluster);
    cluster.assert_runs("providers/acme-provider-storage", &first);

    // The history needs no files, and a stale lock hides only the drift.
    cluster.write("xpkg.yaml", cluster.read("xpkg.yaml").replace(">=v1.0.0", ">=v1.1.0"));
    cluster.xpkg("status --project shop").ok().prints("downgraded");
    cluster.xpkg("status").exits(1).prints("is stale").prints("acme-provider-storage").prints("downgraded");

    let documented = |index, arguments: &str, code| {
        assert_is_documented(
            "docs/cluster.md",
            index,
            &cluster.xpkg(&format!("{arguments} --json")).exits(code).json(),
        );
    };
    documented(2, "status", 1);
    cluster.xpkg("lock").ok();
    documented(0, "install --dry-run", 0);
    documented(0, "rollback 3", 0);
    documented(0, "uninstall --dry-run", 0);
    documented(1, "install --apis-only --dry-run", 0);
    documented(2, "status", 1);
}
