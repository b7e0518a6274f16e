//! Runs a case of `cases.yaml` through the planner and the pure half of every check.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::Write as _;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::write::GzEncoder;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cluster::kube::collection::{CONFIGS, Collection, PACKAGES};
use crate::cluster::kube::object::{OWNER, Object};
use crate::cluster::plan::changeset::{Changeset, Prune};
use crate::cluster::preflight::crds::LiveTypes;
use crate::cluster::preflight::dry_run::{Answer, Effect};
use crate::cluster::preflight::images::{Presence, Probe};
use crate::cluster::preflight::removal::{Cascade, Instances};
use crate::cluster::preflight::{self, Findings, crds, dry_run, graph, images, removal};
use crate::cluster::state::crossplane::Crossplane;
use crate::cluster::state::history::History;
use crate::cluster::state::installed::{EDGES, Installed, PULLS};
use crate::cluster::state::live::Live;
use crate::cluster::state::observed::{LiveResource, Observed};
use crate::cluster::{ChangePlan, Error, Refusal, Spec, export};
use crate::json::Json;
use crate::oci::{Digest, Repository};
use crate::package::default_object_name;
use crate::project::Pin;
use crate::schema::{Crd, Inventory};
use crate::version::Target;
use crate::yaml::Source;

const PROJECT: &str = "shop";
const GROUP: &str = "example.org";

/// The project `shop` and a cluster. `cases.yaml` explains the fields.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Case {
    pin: Pin,
    lock: Vec<Package>,
    locked_for: Option<String>,
    mirrors: Vec<Value>,
    resources: Vec<Value>,
    bulk: usize,
    prune: bool,
    activate: bool,
    export_helm_values: bool,
    crossplane: Option<String>,
    chart: Vec<String>,
    installed: Vec<Package>,
    live: Vec<Value>,
    others: BTreeMap<String, Value>,
    absent: Vec<Repository>,
    rejects: BTreeMap<String, (u16, String)>,
    pub expect: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Package {
    package: String,
    kind: Option<String>,
    name: Option<String>,
    needs: BTreeMap<String, String>,
    types: BTreeMap<String, Vec<String>>,
    crossplane: Option<String>,
    options: serde_json::Map<String, Value>,
    owner: Option<String>,
    pin: Pin,
    runs: Option<String>,
    deleting: bool,
}

pub struct Output {
    pub text: String,
    pub refusals: Vec<Refusal>,
}

/// The digest of `v2.0.0` is all twos, which keeps the expected output readable.
fn hex_of(tag: &str) -> String {
    tag[1..2].repeat(64)
}

impl Package {
    fn repository(&self) -> &str {
        self.package.split_once(':').unwrap().0
    }

    fn tag(&self) -> &str {
        self.package.split_once(':').unwrap().1
    }

    fn kind(&self) -> &str {
        self.kind.as_deref().unwrap_or("Provider")
    }

    fn edges(&self) -> Value {
        self.needs.iter().map(|(package, version)| json!({"package": package, "version": version})).collect()
    }

    fn locked(&self) -> Value {
        json!({
            "package": self.repository(),
            "kind": self.kind(),
            "version": self.tag(),
            "digest": format!("sha256:{}", hex_of(self.tag())),
            "crossplane": self.crossplane,
            "dependsOn": self.edges(),
        })
    }

    fn crds(&self) -> Vec<Value> {
        let crd = |(kind, versions): (&String, &Vec<String>)| {
            let plural = format!("{}s", kind.to_lowercase());
            let schema = json!({"openAPIV3Schema": {"type": "object"}});
            let version = |name| json!({"name": name, "served": true, "storage": Some(name) == versions.last(), "schema": schema});
            json!({
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": format!("{plural}.{GROUP}")},
                "spec": {
                    "group": GROUP,
                    "scope": "Cluster",
                    "names": {"kind": kind, "plural": plural},
                    "versions": Vec::from_iter(versions.iter().map(version)),
                },
                "status": {"storedVersions": versions},
            })
        };
        self.types.iter().map(crd).collect()
    }

    fn inventory(&self) -> Inventory {
        let stream: String = self.crds().iter().map(|crd| format!("---\n{crd}\n")).collect();
        Inventory::new(Source::new(self.package.clone(), stream)).unwrap()
    }

    /// Its object, its healthy revision and its CRDs, and its entry in Crossplane's Lock if it has one.
    fn in_cluster(&self) -> (Vec<Value>, Option<Value>) {
        let name = self.name.clone().unwrap_or_else(|| default_object_name(&self.repository().parse().unwrap()));
        let hex = hex_of(self.runs.as_deref().unwrap_or(self.tag()));
        let revision = format!("{name}-{}", &hex[..12]);
        let by_digest = self.pin == Pin::Digest;
        let source = if by_digest { format!("{}@sha256:{hex}", self.package) } else { self.package.clone() };
        let mut package = json!({
            "apiVersion": PACKAGES,
            "kind": self.kind(),
            "metadata": {
                "name": name,
                "uid": name,
                "labels": {OWNER: self.owner},
                "annotations": {PULLS: source, EDGES: self.edges().to_string()},
                "deletionTimestamp": self.deleting.then_some("2026-01-01T00:00:00Z"),
            },
            "spec": {"package": source, "skipDependencyResolution": by_digest},
            "status": {"currentRevision": revision, "currentIdentifier": source},
        });
        package["spec"].as_object_mut().unwrap().extend(self.options.clone());
        let mut objects = self.crds();
        let mut references = Vec::new();
        for crd in &mut objects {
            crd["metadata"]["uid"] = crd.name().into();
            crd["metadata"]["ownerReferences"] = json!([{"uid": name}, {"uid": revision, "controller": true}]);
            references.push(json!({"kind": crd["kind"], "name": crd.name()}));
        }
        let conditions =
            ["Healthy", "RevisionHealthy", "RuntimeHealthy"].map(|it| json!({"type": it, "status": "True"}));
        objects.push(package);
        objects.push(json!({
            "apiVersion": PACKAGES,
            "kind": format!("{}Revision", self.kind()),
            "metadata": {"name": revision, "uid": revision, "ownerReferences": [{"uid": name, "controller": true}]},
            "spec": {"image": source, "desiredState": "Active", "skipDependencyResolution": by_digest},
            "status": {"conditions": conditions, "objectRefs": references},
        }));
        let needs = self.needs.iter().map(|(package, version)| json!({"package": package, "constraints": version}));
        let entry = json!({"name": revision, "source": self.repository(), "dependencies": Vec::from_iter(needs)});
        (objects, (!by_digest).then_some(entry))
    }
}

fn release_of(project: &str, record: &Value) -> Value {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(record.to_string().as_bytes()).unwrap();
    json!({
        "metadata": {"name": format!("xpkg.{project}.1"), "labels": {"xpkg/history": project}},
        "data": {"number": "1"},
        "binaryData": {"release.json.gz": BASE64_STANDARD.encode(encoder.finish().unwrap())},
    })
}

impl Case {
    pub fn all() -> BTreeMap<String, Self> {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/src/cluster/tests/cases.yaml");
        let source = Source::read(path.as_ref()).unwrap();
        let document = source.only_document().unwrap();
        document.refuse_duplicate_keys().unwrap();
        document.deserialize(document.root()).unwrap()
    }

    pub fn run(&self) -> Output {
        let spec = self.spec();
        if self.export_helm_values {
            let options = export::Options { format: export::Format::HelmValues, ..export::Options::default() };
            let Err(Error::Refused(refusals)) = export::export(spec, &options) else { panic!("it was not refused") };
            return Output::new(String::new(), refusals);
        }
        let objects = self.objects();
        let prune = if self.prune { Prune::ALL } else { Prune::Nothing };
        let plan = ChangePlan::new(&spec, self.observe(&spec, &objects), &prune);
        let mut findings = self.check_plan(&plan, &objects);
        if findings.refusals.is_empty() {
            findings.merge(self.check_contents(&plan.changeset, &objects));
        }

        let mut text = String::new();
        for step in &plan.steps {
            writeln!(text, "{}", format!("{} {} {}", step.action, step.key, step.detail()).trim_end()).unwrap();
        }
        for key in &plan.changeset.detach {
            writeln!(text, "detach {key}").unwrap();
        }
        for change in findings.api_changes.iter().flat_map(|api| &api.changes) {
            writeln!(text, "api: {} {change}", change.impact).unwrap();
        }
        for warning in plan.warnings.iter().chain(&findings.warnings) {
            writeln!(text, "warning: {}", warning.message).unwrap();
        }
        Output::new(text, findings.refusals)
    }

    fn spec(&self) -> Spec {
        let mut packages: Vec<_> = self.lock.iter().collect();
        packages.sort_by_key(|package| package.repository());
        let root = |it: &&Package| json!({"package": it.repository(), "version": it.tag()});
        let choices = |it: &&Package| (it.repository().to_owned(), json!({"name": it.name, "options": it.options}));
        let mut resources = self.resources.clone();
        if self.bulk > 0 {
            let noise: String =
                (0..self.bulk / 32).map(|index| Digest::of(index.to_string().as_bytes()).hex()).collect();
            resources.push(
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "bulk"}, "data": {"a": noise}}),
            );
        }
        let lock = json!({
            "version": 1,
            "crossplane": self.locked_for,
            "roots": Vec::from_iter(packages.iter().map(root)),
            "packages": Vec::from_iter(packages.iter().map(|package| package.locked())),
        });
        let roots: Value = packages.iter().map(choices).collect();
        let spec = json!({"owner": PROJECT, "pin": self.pin, "lock": lock, "roots": roots, "mirrors": self.mirrors, "resources": resources});
        serde_json::from_value(spec).unwrap()
    }

    /// Everything in the cluster.
    fn objects(&self) -> Vec<Value> {
        let mut objects = self.live.clone();
        for object in &mut objects {
            object["metadata"]["uid"] = object.key().to_string().into();
        }
        let mut entries = Vec::new();
        for (own, entry) in self.installed.iter().map(Package::in_cluster) {
            objects.extend(own);
            entries.extend(entry);
        }
        objects.push(json!({"apiVersion": CONFIGS, "kind": "Lock", "metadata": {"name": "lock"}, "packages": entries}));
        objects
    }

    fn observe(&self, spec: &Spec, objects: &[Value]) -> Observed {
        let version: Option<Target> = self.crossplane.as_deref().unwrap_or("v2.3.4").parse().ok();
        let crossplane = Crossplane { chart_packages: self.chart.clone(), ..Crossplane::of_version(version) };
        let of_package_manager = objects.iter().filter(|object| object.key().group() == "pkg.crossplane.io");
        let collection = |object: &Value| Collection::of(object.text_at("/apiVersion"), object.text_at("/kind"));
        let look_up = |resource: &Value| {
            let is_served = resource.key().group() != GROUP
                || objects.iter().any(|crd| crd["spec"]["names"]["kind"] == resource["kind"]);
            LiveResource {
                collection: is_served.then(|| collection(resource).within(&resource.key().namespace)),
                object: objects.iter().find(|object| object.key() == resource.key()).cloned(),
            }
        };
        let owned = objects.iter().filter(|object| object.label(OWNER) == Some(PROJECT) && !object.key().is_package());
        let releases = self.others.iter().map(|(project, record)| release_of(project, record)).collect();
        Observed {
            live: Live::new(crossplane, of_package_manager.cloned()),
            history: History::new(releases, Some(PROJECT)),
            resources: spec.resources.iter().map(look_up).collect(),
            owned: owned.map(|object| (collection(object), object.clone())).collect(),
        }
    }

    /// The checks that open no package.
    fn check_plan(&self, plan: &ChangePlan, objects: &[Value]) -> Findings {
        let changeset = &plan.changeset;
        let mut probes = Vec::new();
        for pull in images::pulls(changeset).into_iter().filter(|pull| pull.is_new) {
            let is_absent = self.absent.contains(pull.source.repository());
            let presence = if is_absent { Presence::Absent } else { Presence::Complete };
            probes.push(Probe { source: pull.source, presence, is_local: false });
        }
        let definitions: Vec<_> =
            objects.iter().filter(|it| crds::defines_types(it.text_at("/kind"))).cloned().collect();
        let mut cascades = Vec::new();
        for (key, crds) in removal::deleted_crds(changeset, &definitions) {
            cascades.push(Cascade { key, types: crds.into_iter().map(|crd| instances(objects, crd)).collect() });
        }
        let mut findings = graph::check(plan, self.activate);
        findings.merge(images::judge(&probes));
        findings.refusals.extend(removal::judge(changeset, &cascades));
        findings.refusals.extend(preflight::check_size(changeset).unwrap());
        findings
    }

    /// The checks of the packages' types, and the dry run.
    fn check_contents(&self, changeset: &Changeset, objects: &[Value]) -> Findings {
        let incoming = crds::incoming(changeset);
        let package = |name: &Repository| self.lock.iter().find(|it| it.repository() == name.as_str()).unwrap();
        let inventories: Vec<_> = incoming.iter().map(|member| package(&member.locked.package).inventory()).collect();
        let live_crds = || objects.iter().filter(|object| object["kind"] == "CustomResourceDefinition");
        let refusals = crds::check_together(changeset, &incoming, &inventories);
        let mut findings = Findings { refusals, ..Findings::default() };
        for (member, inventory) in incoming.iter().zip(&inventories) {
            let references = changeset.installed(member).map(Installed::objects).unwrap_or_default();
            let current = live_crds().filter(|crd| references.iter().any(|it| it["name"] == crd.name()));
            let current: Vec<_> = current.cloned().map(Crd).collect();
            let dropped = crds::dropped_crds(&current, &crds::crd_names(&inventories));
            let live = LiveTypes {
                current,
                stored_versions: live_crds().map(|crd| (crd.name().into(), crds::stored_versions_of(crd))).collect(),
                dropped: dropped.into_iter().map(|crd| instances(objects, crd)).collect(),
            };
            findings.merge(crds::judge(changeset, member, inventory, &live).unwrap());
        }
        let mut answers = Vec::new();
        for resource in &changeset.resources {
            if let Some((code, message)) = self.rejects.get(resource.name()).cloned() {
                answers.push(Answer { key: resource.key(), effect: Effect::Rejected { code, message } });
            }
        }
        findings.refusals.extend(dry_run::judge(changeset, &answers));
        findings
    }
}

fn instances(objects: &[Value], crd: String) -> Instances {
    let is_instance = |object: &&Value| crd == format!("{}s.{GROUP}", object.text_at("/kind").to_lowercase());
    let uids = objects.iter().filter(is_instance).map(|object| object.uid().into()).collect();
    Instances { crd, uids }
}

impl Output {
    fn new(mut text: String, refusals: Vec<Refusal>) -> Self {
        for refusal in &refusals {
            writeln!(text, "refused: {refusal}").unwrap();
        }
        Self { text, refusals }
    }
}
