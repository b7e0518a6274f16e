//! Lint's verdicts beside a real API server's, and our CRDs beside those that Crossplane derives.

#[path = "../cli/check/keywords.rs"]
mod keywords;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use reqwest::Method;
use serde_json::{Value, json};
use xpkg::lint::read_manifests;
use xpkg::schema::{Crd, Era, Inventory};

use crate::harness::api::{CRDS, items, name, text};
use crate::harness::{Cluster, eventually};
use crate::need;
use crate::support::parts;

/// Writes past the harness's capture, since the docs quote these figures.
fn announce(line: &str) {
    std::io::stderr().write_all(format!("{line}\n").as_bytes()).unwrap();
}

fn crd_of<'a>(crds: &'a [Crd], object: &Value) -> Option<&'a Crd> {
    let is_its = |crd: &&Crd| {
        let spec = &crd.0["spec"];
        spec["names"]["kind"] == object["kind"]
            && text(&object["apiVersion"]).split('/').next() == spec["group"].as_str()
    };
    crds.iter().find(is_its)
}

/// Lint's outcome for each object, and the server's answer to a strict dry run of its creation.
fn judge(cluster: &Cluster, crds: &[Crd], objects: &[Value]) -> Vec<(String, Result<Value, String>)> {
    let definitions: Vec<_> = crds.iter().map(|crd| crd.0.clone()).collect();
    cluster.define(&definitions);
    let namespace_of = |object: &Value| object["metadata"]["namespace"].as_str().unwrap_or("default").to_owned();
    for namespace in objects.iter().map(namespace_of).collect::<BTreeSet<_>>() {
        let _ =
            cluster.api.try_apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}));
    }
    cluster.write("crds.yaml", xpkg::yaml::to_stream(&definitions));
    cluster.write("objects.yaml", keywords::stream(objects));
    let outcomes = keywords::outcomes(&cluster.xpkg("lint crds.yaml objects.yaml --json").json(), objects.len());
    let create = |object: &Value| {
        let crd = crd_of(crds, object).unwrap();
        let scope = if crd.is_namespaced() { format!("/namespaces/{}", namespace_of(object)) } else { String::new() };
        let path = format!("/apis/{}{scope}/{}", text(&object["apiVersion"]), crd.type_name().plural);
        cluster.api.send(Method::POST, &format!("{path}?dryRun=All&fieldValidation=Strict"), "json", Some(object))
    };
    // The server holds each create for two seconds while its type is less than five seconds old.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(32).build().unwrap();
    outcomes.into_iter().zip(pool.install(|| objects.par_iter().map(create).collect::<Vec<_>>())).collect()
}

#[track_caller]
fn assert_agreement(what: &str, objects: &[Value], verdicts: &[(String, Result<Value, String>)]) {
    let checked = || objects.iter().zip(verdicts).filter(|(_, (ours, _))| ours != "unchecked");
    let differing: Vec<_> = checked().filter(|(_, (ours, theirs))| (ours == "ok") != theirs.is_ok()).collect();
    let (count, refused) = (checked().count(), checked().filter(|(_, (_, theirs))| theirs.is_err()).count());
    let (agreed, unchecked) = (count - differing.len(), objects.len() - count);
    announce(&format!("{what}: {agreed} of {count} agree; {refused} refused; {unchecked} more not checked"));
    let describe = |(object, (ours, theirs)): &(_, &(_, Result<_, _>))| {
        format!("{ours} / {:?}: {object}\n", theirs.as_ref().err())
    };
    assert!(differing.is_empty(), "{}", differing.iter().take(20).map(describe).collect::<String>());
    assert!(refused > 0 && refused < count && unchecked * 20 < count);
}

#[test]
fn each_keyword_is_judged_as_the_api_server_judges_it() {
    let (cluster, (crd, cases)) = (need!(Cluster::bare()), keywords::cases());
    let objects: Vec<_> = cases.into_iter().map(|(_, object)| object).collect();
    assert_agreement("keywords", &objects, &judge(&cluster, &[Crd(crd)], &objects));
}

fn pointers(value: &Value, here: String, all: &mut Vec<String>) {
    for (key, child) in value.as_object().into_iter().flatten() {
        pointers(child, format!("{here}/{}", key.replace('~', "~0").replace('/', "~1")), all);
    }
    items(value).iter().enumerate().for_each(|(index, child)| pointers(child, format!("{here}/{index}"), all));
    all.push(here);
}

/// One slip somewhere in the object, short of changing what it is or where it lives.
fn mutated(object: &Value, random: &mut fastrand::Rng) -> Value {
    let (mut object, mut all) = (object.clone(), Vec::new());
    pointers(&object, String::new(), &mut all);
    all.retain(|pointer| !["", "/apiVersion", "/kind", "/metadata", "/metadata/namespace"].contains(&pointer.as_str()));
    let pointer = random.choice(all).unwrap();
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    let (key, old) = (key.replace("~1", "/").replace("~0", "~"), object.pointer(&pointer).unwrap().clone());
    let values =
        json!([null, true, -1, 1.5, "", "Other value", "x".repeat(300), {}, [], [old], [old, old], {"extra": old}]);
    match (random.u8(..6), object.pointer_mut(parent).unwrap()) {
        (0, Value::Object(fields)) => _ = fields.remove(&key),
        (1, Value::Object(fields)) => _ = fields.remove(&key).map(|value| fields.insert(format!("{key}x"), value)),
        (0 | 1, Value::Array(list)) => list.push(old),
        _ => *object.pointer_mut(&pointer).unwrap() = random.choice(items(&values)).unwrap().clone(),
    }
    object
}

fn inventory(paths: &[PathBuf]) -> Inventory {
    Inventory::of_sources(read_manifests(paths).unwrap()).unwrap()
}

fn objects_in(inventory: &Inventory) -> impl Iterator<Item = Value> {
    inventory.items().iter().map(|item| inventory.object(item).unwrap())
}

#[test]
fn real_examples_and_their_mutations_are_judged_as_the_api_server_judges_them() {
    compare_on_corpus("examples/rds/cluster", 4);
}

#[test]
#[ignore = "installs hundreds of CRDs, which takes minutes"]
fn the_whole_corpus_is_judged_as_the_api_server_judges_it() {
    compare_on_corpus("examples", 8);
}

/// Takes the examples of every package, and those of provider-aws that are under `directory`.
fn compare_on_corpus(directory: &str, mutations: usize) {
    let (corpus, cluster) = (need!(parts::corpus()), need!(Cluster::bare()));
    cluster.run("tar", &format!("-xJf {}", corpus.join("provider-aws.tar.xz").display())).ok();
    let packages = inventory(&[corpus.join("packages")]);
    let examples = inventory(&[cluster.path("provider-aws").join(directory)]);
    let mut examples: Vec<_> = objects_in(&packages).chain(objects_in(&examples)).collect();
    let used: BTreeSet<_> =
        examples.iter().map(|it| (text(&it["apiVersion"]).split('/').next().unwrap(), text(&it["kind"]))).collect();

    let mut crds = BTreeMap::new();
    for defining in [inventory(&[cluster.path("provider-aws/package/crds")]), packages] {
        let wanted = defining.crds(Era::V2, |name| used.contains(&(&name.group, &name.kind))).unwrap();
        crds.extend(wanted.into_iter().map(|crd| (crd.type_name(), crd)));
    }
    let mut crds: Vec<_> = crds.into_values().map(|crd| Crd(essence(&crd.0))).collect();
    // No provider runs here to serve its conversion webhook.
    crds.iter_mut().for_each(|crd| crd.0["spec"]["conversion"] = json!({"strategy": "None"}));
    examples.retain(|example| crd_of(&crds, example).is_some());

    let mut random = fastrand::Rng::with_seed(1);
    let mutations: Vec<_> =
        examples.iter().flat_map(|example| vec![example; mutations]).map(|it| mutated(it, &mut random)).collect();
    let verdicts = judge(&cluster, &crds, &[&examples[..], &mutations].concat());
    assert_agreement(&format!("examples of {} types", crds.len()), &examples, &verdicts[..examples.len()]);
    assert_agreement("mutations", &mutations, &verdicts[examples.len()..]);
}

/// Leaves out prose, and what Go's encoder drops or orders differently.
fn essence(value: &Value) -> Value {
    let Some(fields) = value.as_object() else {
        return value.as_array().map_or(value.clone(), |list| list.iter().map(essence).collect());
    };
    let mut kept = json!({});
    for (key, child) in fields {
        match (key.as_str(), child) {
            ("description", Value::String(_)) => {}
            ("properties" | "required", _) if *child == json!({}) || *child == json!([]) => {}
            ("required", Value::Array(names)) => kept[key] = json!(names.iter().map(text).collect::<BTreeSet<_>>()),
            _ => kept[key] = essence(child),
        }
    }
    kept
}

fn xrds(corpus: &Path) -> Vec<Value> {
    let packages = inventory(&[corpus.join("packages")]);
    let mut xrds = BTreeMap::new();
    for mut xrd in objects_in(&packages).filter(|object| object["kind"] == "CompositeResourceDefinition") {
        // Crossplane 2 no longer serves the beta version, which had the same fields.
        let version = text(&xrd["apiVersion"]).replace("v1beta1", "v1").replace("v1alpha1", "v1");
        (xrd["apiVersion"], xrd["spec"]["group"]) = (version.into(), format!("g{}.example.org", xrds.len()).into());
        xrd["metadata"] =
            json!({"name": format!("{}.{}", text(&xrd["spec"]["names"]["plural"]), text(&xrd["spec"]["group"]))});
        xrds.insert(name(&xrd).to_owned(), xrd);
    }
    // The corpus has no XRD of scope Cluster, and none with its own policies.
    let mut more = xrds.values().find(|xrd| xrd["spec"]["scope"] == "Namespaced").unwrap().clone();
    more["metadata"]["name"] = format!("{}.cluster.example.org", text(&more["spec"]["names"]["plural"])).into();
    for (key, value) in
        [("group", "cluster.example.org"), ("scope", "Cluster"), ("defaultCompositionUpdatePolicy", "Manual")]
    {
        more["spec"][key] = value.into();
    }
    xrds.into_values().chain([more]).collect()
}

#[test]
fn xrds_become_the_crds_that_crossplane_makes() {
    if std::env::var_os("XPKG_TEST_CROSSPLANE").is_none_or(|path| path.is_empty()) {
        return announce("SKIPPED XRD conversion: set XPKG_TEST_CROSSPLANE to the controller");
    }
    let (mut xrds, cluster) = (xrds(&need!(parts::corpus())), need!(Cluster::start()));
    // Scopes came with 2.0.
    xrds.retain(|xrd| !cluster.is_v1() || text(&xrd["apiVersion"]).ends_with("/v1") && xrd["spec"]["scope"].is_null());
    xrds.iter().for_each(|xrd| _ = cluster.api.apply(xrd));
    let era = if cluster.is_v1() { Era::V1 } else { Era::V2 };
    let crds: Vec<_> = xrds.iter().flat_map(|xrd| Crd::from_object(xrd.clone(), era)).collect();
    assert!(crds.iter().any(|crd| crd.has_category("claim")));
    for Crd(ours) in &crds {
        let path = format!("{CRDS}/{}", name(ours));
        eventually(&path, || !cluster.api.get(&path).is_null());
        let theirs = cluster.api.get(&path);
        for pointer in ["/spec/scope", "/spec/names/kind", "/spec/names/categories", "/spec/versions"] {
            let [ours, theirs] = [ours, &theirs].map(|crd| essence(crd.pointer(pointer).unwrap()));
            assert!(ours == theirs, "{path}{pointer}\n{ours}\n{theirs}");
        }
    }
    announce(&format!("{} XRDs: all {} CRDs equal Crossplane's", xrds.len(), crds.len()));
}
