//! The image that a provider or function runs, made ready for a package's layers to go on top.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::str::FromStr;

use serde_json::{Value, json};

use super::layer::Layer;
use super::{EXAMPLES_ROLE, Error, ROLE, Result, docker_save};
use crate::Warning;
use crate::oci::{Assembly, Client, Descriptor, Digest, Image, Location, Manifest, Platform, Reference, media};

/// Where a runtime image is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum RuntimeSource {
    /// `oci:PATH[:REF]`; `docker://REF` in a registry; or a name in Docker. A name is read from its
    /// registry only if Docker is not installed or answers that it has no such image.
    Named(String),
    /// What `docker save` writes, or an OCI layout in a tar.
    Tarball(PathBuf),
}

impl FromStr for RuntimeSource {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self::Named(text.into()))
    }
}

/// One platform of a runtime.
pub(super) struct Base {
    pub config: Value,
    pub layers: Vec<Descriptor>,
    pub platform: Platform,
}

/// A runtime for each platform, with every layer gzipped and typed as OCI.
#[derive(Default)]
pub struct Runtime {
    pub(super) bases: Vec<Base>,
    pub(super) parts: Assembly,
    /// What was odd but allowed.
    pub warnings: Vec<Warning>,
    /// By the digest that the layer came with, so that platforms and packages share the work.
    recompressed: HashMap<Digest, Descriptor>,
}

impl Runtime {
    /// Reads manifests and configs. Layers that are gzip already stay where they are until the package is written.
    ///
    /// # Errors
    ///
    /// If Docker or a store fails, or a source is missing or is not an image.
    pub async fn load(client: &Client, sources: &[RuntimeSource]) -> Result<Self> {
        let mut runtime = Self::default();
        for source in sources {
            let image = runtime.open(client, source)?;
            let root = image.manifest().await?;
            let before = runtime.bases.len();
            if !root.is_index() {
                runtime.add(&image, &root, None).await?;
            }
            for child in root.platform_children() {
                // Docker saves the whole index with only the platforms that it has pulled.
                match image.repo.find_manifest(&child.digest.into()).await? {
                    None if !image.repo.is_remote() => runtime.warnings.push(Warning::new(format!(
                        "`{}` lists {} but does not hold it",
                        image.place(),
                        child.platform.clone().unwrap_or_default()
                    ))),
                    _ => {
                        runtime
                            .add(&image, &image.repo.manifest(&child.digest.into()).await?, child.platform.as_ref())
                            .await?
                    }
                }
            }
            if runtime.bases.len() == before {
                return Err(image.repo.malformed(root.digest(), "it holds no image").into());
            }
        }
        Ok(runtime)
    }

    fn open(&mut self, client: &Client, source: &RuntimeSource) -> Result<Image> {
        let parse = |text: &str| text.parse::<Location>().map_err(crate::oci::Error::from);
        let location = match source {
            RuntimeSource::Tarball(path) => Location::File(path.clone()),
            RuntimeSource::Named(name) if name.starts_with("oci:") => parse(name)?,
            RuntimeSource::Named(name) if let Some(reference) = name.strip_prefix("docker://") => parse(reference)?,
            RuntimeSource::Named(name) => self.locate_in_docker(client, name)?,
        };
        Ok(client.open(&location)?)
    }

    /// When Docker fails it may still hold the image that was just built, and the registry an older one of
    /// the same name. So the registry stands in only when there is known to be no local image.
    fn locate_in_docker(&mut self, client: &Client, name: &str) -> Result<Location> {
        let error = match docker_save(name) {
            Ok(saved) => return Ok(Location::File(self.parts.keep_alive(saved).path().into())),
            Err(error) => error,
        };
        let reason = match error {
            Error::DockerNotInstalled { .. } => "Docker is not installed",
            Error::NotInDocker { .. } => "Docker has no such image",
            _ => return Err(error),
        };
        let Ok(reference) = name.parse::<Reference>() else { return Err(error) };
        let warning = Warning::new(format!("{reason}, so `{name}` is read from its registry"));
        client.reporter().warning(&warning.with_hint(format!("`docker://{name}` asks the registry directly")));
        Ok(Location::Registry(reference))
    }

    /// Adds one platform. `listed` is the platform that an index gives it.
    async fn add(&mut self, image: &Image, manifest: &Manifest, listed: Option<&Platform>) -> Result<()> {
        let mut config: Value = image.repo.config(manifest).await?;
        let is_object_or_null = |value: &Value| value.is_object() || value.is_null();
        let layer_count = config["rootfs"]["diff_ids"].as_array().map_or(0, Vec::len);
        if !config["rootfs"].is_object()
            || layer_count != manifest.layers().len()
            || !is_object_or_null(&config["config"])
            || !is_object_or_null(&config["config"]["Labels"])
        {
            return Err(image.repo.malformed(manifest.digest(), "its config does not describe its layers").into());
        }
        // If the runtime is itself a package, Crossplane must not take its layers for the new package's.
        if let Some(labels) = config.pointer_mut("/config/Labels").and_then(Value::as_object_mut) {
            let is_role = |key: &str| key.starts_with(&format!("{ROLE}:"));
            if labels.iter().any(|(key, role)| is_role(key) && role == EXAMPLES_ROLE) {
                let message = format!(
                    "the runtime `{}` is a package, and its examples go into this one unchecked",
                    image.place()
                );
                let warning = Warning::new(message).with_hint("embed the image that it was built on");
                if !self.warnings.contains(&warning) {
                    self.warnings.push(warning);
                }
            }
            labels.retain(|key, _| !is_role(key));
        }
        let mut layers = Vec::new();
        for layer in manifest.layers() {
            layers.push(self.gzip_layer(image, layer).await?);
        }
        let platform = listed.cloned().unwrap_or_else(|| serde_json::from_value(config.clone()).unwrap_or_default());
        self.bases.push(Base { config, layers, platform });
        Ok(())
    }

    /// The descriptor under which a layer of the runtime goes into the package.
    async fn gzip_layer(&mut self, image: &Image, layer: &Descriptor) -> Result<Descriptor> {
        if layer.media_type.ends_with("gzip") && !image.repo.is_known_not_gzip(layer) {
            self.parts.borrow(&image.repo, [layer]);
            return Ok(Descriptor::new(media::LAYER, layer.digest, layer.size));
        }
        if !self.recompressed.contains_key(&layer.digest) {
            let gzip = Layer::recompressed(&image.repo.fetch_blob(layer).await?)?;
            self.parts.add(gzip.descriptor.digest, gzip.content);
            self.recompressed.insert(layer.digest, gzip.descriptor);
        }
        Ok(self.recompressed[&layer.digest].clone())
    }
}

impl Base {
    /// For a package that runs nothing. Registries and Docker want some platform all the same.
    pub fn empty() -> Self {
        let platform = Platform { architecture: "amd64".into(), os: "linux".into(), ..Platform::default() };
        let config = json!({
            "architecture": platform.architecture,
            "os": platform.os,
            "config": {},
            "rootfs": {"type": "layers", "diff_ids": []},
            "history": [],
        });
        Self { config, layers: Vec::new(), platform }
    }

    /// Stacks `added` on this base. Roles are labels too, since `docker save` has no annotations.
    pub fn stack(&self, added: &[Layer], parts: &mut Assembly) -> Manifest {
        let mut config = self.config.clone();
        let mut layers = self.layers.clone();
        let mut diff_ids = config["rootfs"]["diff_ids"].as_array().cloned().unwrap_or_default();
        for Layer { descriptor, diff_id, content } in added {
            if let Some(role) = descriptor.annotations.get(ROLE) {
                config["config"]["Labels"][format!("{ROLE}:{}", descriptor.digest)] = role.as_str().into();
            }
            // A history must account for every layer or for none.
            if let Some(history) = config
                .get_mut("history")
                .and_then(Value::as_array_mut)
                .filter(|history| !history.is_empty() || self.layers.is_empty())
            {
                history.push(json!({"created_by": "xpkg build"}));
            }
            diff_ids.push(json!(diff_id));
            parts.add(descriptor.digest, content.clone());
            layers.push(descriptor.clone());
        }
        config["rootfs"]["diff_ids"] = diff_ids.into();
        Manifest::image(media::IMAGE, &parts.add_bytes(media::CONFIG, config.to_string()), &layers)
    }
}
