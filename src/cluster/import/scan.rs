//! Finds packages in manifests, Helm values and k3d configs.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::Installation;
use crate::cluster::Result;
use crate::cluster::kube::collection::PACKAGES;
use crate::cluster::kube::object::Object;
use crate::cluster::state::crossplane::Crossplane;
use crate::cluster::state::live::Live;
use crate::files;
use crate::json::Json;
use crate::package::Kind;
use crate::version::Target;
use crate::yaml::Source;

impl Installation {
    /// What is in manifests, in values for Crossplane's Helm chart, or in a k3d config that embeds either.
    pub fn in_files(paths: &[PathBuf], version: Option<&Target>) -> Result<Self> {
        let mut found = Self { live: Live::default(), is_cluster: false, ignored: Vec::new() };
        for path in paths {
            found.scan(&Source::read(path)?, files::parent(path), 0)?;
        }
        found.live.crossplane = Crossplane::of_version(version.cloned().or(found.live.crossplane.version));
        Ok(found)
    }

    fn scan(&mut self, source: &Source, directory: &Path, depth: usize) -> Result<()> {
        const DEEPEST: usize = 4;
        if depth > DEEPEST {
            return Err(source.error(1, "files are embedded in one another too deeply").into());
        }
        let mut pending: Vec<_> = source.documents()?.iter().rev().map(|document| document.root().to_json()).collect();
        let embedded = |what: &str, text: &str| Source::new(format!("{} ({what})", source.name()), text.into());
        while let Some(object) = pending.pop() {
            let key = object.key();
            match (key.group(), key.kind.as_str()) {
                ("pkg.crossplane.io", "Provider" | "Configuration" | "Function" | "ImageConfig") => {
                    self.live.insert(object)
                }
                ("", "List") => pending.extend(object.list_at("/items").iter().rev().cloned()),
                ("k3d.io", _) => {
                    for file in object.list_at("/files") {
                        let (text, destination) = (file.text_at("/source"), file.text_at("/destination"));
                        if !destination.contains("manifests") {
                            continue;
                        }
                        // k3d takes a source of one line for a path.
                        let manifest = if text.contains('\n') {
                            embedded(destination, text)
                        } else {
                            Source::read(&files::join(directory, text))?
                        };
                        self.scan(&manifest, directory, depth + 1)?;
                    }
                }
                ("helm.cattle.io", _) if is_crossplane_chart(object.text_at("/spec/chart")) => {
                    self.live.crossplane.version = object.text_at("/spec/version").parse().ok();
                    self.scan(&embedded("valuesContent", object.text_at("/spec/valuesContent")), directory, depth + 1)?;
                }
                ("", "") => {
                    for kind in Kind::ALL {
                        let listed = object[kind.lowercase()].list_at("/packages").iter();
                        let package =
                            |source| json!({"apiVersion": PACKAGES, "kind": kind, "spec": {"package": source}});
                        for source in listed {
                            self.live.insert(package(source));
                        }
                    }
                    pending.extend(object.list_at("/extraObjects").iter().rev().cloned());
                }
                _ => self.ignored.push(key.to_string()),
            }
        }
        Ok(())
    }
}

fn is_crossplane_chart(chart: &str) -> bool {
    chart.rsplit('/').next().is_some_and(|name| name == "crossplane" || name == "universal-crossplane")
}
