//! Writes packages into an OCI layout without using xpkg, so that tests do not check it against itself.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const OCI: &str = "application/vnd.oci.image";

pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

pub fn tar(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        builder.append_data(&mut header, name, *content).unwrap();
    }
    builder.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8], level: u32) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(level));
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A layer that is in a layout.
#[derive(Clone)]
pub struct Layer {
    pub descriptor: Value,
    diff_id: String,
}

/// A package to be written.
#[derive(Clone)]
pub struct Package {
    pub meta: Value,
    /// YAML documents, each starting with `---`.
    pub objects: String,
    /// The runtime layers of amd64 and, for an index, of arm64.
    pub runtimes: Vec<Vec<Layer>>,
}

impl Package {
    /// `kind` is `Configuration`, `Provider` or `Function`.
    pub fn new(kind: &str, name: &str) -> Self {
        let meta =
            json!({"apiVersion": "meta.pkg.crossplane.io/v1", "kind": kind, "metadata": {"name": name}, "spec": {}});
        Self { meta, objects: String::new(), runtimes: vec![Vec::new()] }
    }

    /// The kind that a repository's name suggests.
    pub fn kind_of(repository: &str) -> &'static str {
        let name = repository.rsplit('/').next().unwrap();
        if name.starts_with("provider") {
            "Provider"
        } else if name.starts_with("function") {
            "Function"
        } else {
            "Configuration"
        }
    }

    /// A package whose kind and name follow from its repository, and whose content differs by tag.
    pub fn at(reference: &str) -> Self {
        let (repository, tag) = reference.rsplit_once(':').unwrap();
        Self::new(Self::kind_of(repository), repository.rsplit('/').next().unwrap())
            .with("/metadata/annotations/version", tag)
    }

    /// Sets a field of the meta object by its JSON pointer.
    pub fn with(mut self, pointer: &str, value: impl Into<Value>) -> Self {
        *pointer.split('/').skip(1).fold(&mut self.meta, |place, key| &mut place[key.replace("~1", "/")]) =
            value.into();
        self
    }

    pub fn needs(self, repository: &str, version: &str) -> Self {
        self.needs_entry(json!({Self::kind_of(repository).to_lowercase(): repository, "version": version}))
    }

    pub fn needs_entry(self, entry: Value) -> Self {
        let entries: Vec<_> =
            self.meta["spec"]["dependsOn"].as_array().into_iter().flatten().cloned().chain([entry]).collect();
        self.with("/spec/dependsOn", entries)
    }

    pub fn holding(mut self, document: impl std::fmt::Display) -> Self {
        self.objects += &format!("---\n{document}\n");
        self
    }

    pub fn stream(&self) -> String {
        format!("{}\n{}", self.meta, self.objects)
    }
}

/// A layout under construction. Its index is written by `save`.
pub struct Layout {
    path: PathBuf,
    names: BTreeMap<String, Value>,
}

impl Layout {
    pub fn new(path: &Path) -> Self {
        fs::create_dir_all(path.join("blobs/sha256")).unwrap();
        fs::write(path.join("oci-layout"), r#"{"imageLayoutVersion":"1.0.0"}"#).unwrap();
        Self { path: path.into(), names: BTreeMap::new() }
    }

    pub fn blob_path(&self, digest: &str) -> PathBuf {
        self.path.join("blobs").join(digest.replace(':', "/"))
    }

    pub fn blob(&self, media_type: &str, bytes: &[u8]) -> Value {
        fs::write(self.blob_path(&digest(bytes)), bytes).unwrap();
        json!({"mediaType": media_type, "digest": digest(bytes), "size": bytes.len()})
    }

    /// A layer stored as `stored`, whose media type ends in `suffix`.
    pub fn layer_as(&self, tar: &[u8], suffix: &str, stored: &[u8]) -> Layer {
        Layer { descriptor: self.blob(&format!("{OCI}.layer.v1.tar{suffix}"), stored), diff_id: digest(tar) }
    }

    pub fn layer(&self, files: &[(&str, &[u8])]) -> Layer {
        self.layer_as(&tar(files), "+gzip", &gzip(&tar(files), 1))
    }

    /// A layer of incompressible bytes.
    pub fn noise(&self, seed: u64, size: usize) -> Layer {
        let mut bytes = vec![0; size];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        let tar = tar(&[("program", &bytes)]);
        self.layer_as(&tar, "+gzip", &gzip(&tar, 0))
    }

    pub fn manifest(&self, manifest: &Value) -> Value {
        self.blob(manifest["mediaType"].as_str().unwrap(), manifest.to_string().as_bytes())
    }

    pub fn image(&self, architecture: &str, layers: &[Layer]) -> Value {
        let diff_ids: Vec<_> = layers.iter().map(|layer| &layer.diff_id).collect();
        // The Crossplane CLI finds a layer's role in the labels, and the controller in its annotations.
        let roles = layers.iter().filter_map(|Layer { descriptor, .. }| {
            Some((descriptor["digest"].as_str()?, descriptor["annotations"]["io.crossplane.xpkg"].as_str()?))
        });
        let settings = json!({"Labels": roles.map(|(digest, role)| (format!("io.crossplane.xpkg:{digest}"), role)).collect::<Value>()});
        let config = json!({"architecture": architecture, "os": "linux", "config": settings, "rootfs": {"type": "layers", "diff_ids": diff_ids}});
        let config = self.blob(&format!("{OCI}.config.v1+json"), config.to_string().as_bytes());
        let layers: Vec<_> = layers.iter().map(|layer| &layer.descriptor).collect();
        let mut image = self.manifest(&json!({"schemaVersion": 2, "mediaType": format!("{OCI}.manifest.v1+json"), "config": config, "layers": layers}));
        image["platform"] = json!({"architecture": architecture, "os": "linux"});
        image
    }

    pub fn index(&self, children: &[Value]) -> Value {
        self.manifest(&json!({"schemaVersion": 2, "mediaType": format!("{OCI}.index.v1+json"), "manifests": children}))
    }

    /// Names a manifest, and gives its digest.
    pub fn name(&mut self, reference: &str, descriptor: &Value) -> String {
        let entry = json!({"mediaType": descriptor["mediaType"], "digest": descriptor["digest"], "size": descriptor["size"], "annotations": {"org.opencontainers.image.ref.name": reference}});
        self.names.insert(reference.into(), entry);
        descriptor["digest"].as_str().unwrap().into()
    }

    /// Gives a second name to what `existing` names.
    pub fn alias(&mut self, reference: &str, existing: &str) {
        self.name(reference, &self.names[existing].clone());
    }

    /// Writes a package, and gives its digest.
    pub fn add(&mut self, reference: &str, package: &Package) -> String {
        // The Crossplane CLI counts on a separator at each end.
        let mut base = self.layer(&[("package.yaml", format!("---\n{}---\n", package.stream()).as_bytes())]);
        base.descriptor["annotations"] = json!({"io.crossplane.xpkg": "base"});
        let image = |(runtime, architecture): (&Vec<Layer>, &str)| {
            self.image(architecture, &[&runtime[..], std::slice::from_ref(&base)].concat())
        };
        let images: Vec<_> = package.runtimes.iter().zip(["amd64", "arm64"]).map(image).collect();
        let root = if let [only] = &images[..] { only.clone() } else { self.index(&images) };
        self.name(reference, &root)
    }

    pub fn save(&self) {
        let index = json!({"schemaVersion": 2, "manifests": self.names.values().collect::<Vec<_>>()});
        fs::write(self.path.join("index.json"), index.to_string()).unwrap();
    }

    /// Writes a placeholder for each version in the corpus's `graph.json` that passes `filter`.
    pub fn add_graph(&mut self, graph: &Value, filter: impl Fn(&str, &str) -> bool) {
        for (name, facts) in graph.as_object().unwrap() {
            // Crossplane 1.20 takes a name with no registry for one on this host.
            let repository = if name.split('/').next().unwrap().contains('.') {
                name.clone()
            } else {
                format!("xpkg.crossplane.io/{name}")
            };
            for (tag, version) in facts["versions"].as_object().unwrap().iter().filter(|(tag, _)| filter(name, tag)) {
                let reference = format!("{repository}:{tag}");
                let mut package = Package::at(&reference).with("/kind", facts["kind"].clone());
                if version["crossplane"].is_string() {
                    package = package.with("/spec/crossplane/version", version["crossplane"].clone());
                }
                for edge in version["dependsOn"].as_array().into_iter().flatten() {
                    package = package.needs_entry(json!({edge["kind"].as_str().unwrap().to_lowercase(): edge["package"], "version": edge["version"]}));
                }
                self.add(&reference, &package);
            }
        }
    }
}
