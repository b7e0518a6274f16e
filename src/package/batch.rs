//! Builds a provider family: one package for each service, all on the same base image.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rayon::prelude::*;
use serde_json::{Map, Value};

use super::ignore_rules::Patterns;
use super::layer::Layer;
use super::walk::{self, SourceFile};
use super::{Built, Contents, Error, Result, Runtime, RuntimeSource, template};
use crate::Warning;
use crate::oci::{Client, Content, Digest};
use crate::yaml::Source;

/// A provider family's source. The fields stand for the flags of `crossplane xpkg batch`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Family {
    /// The start of each package's name, such as `provider-aws`.
    pub provider_name: String,
    /// With `-<arch>` appended, the base image of each platform.
    pub base_image: String,
    /// The platforms to build for, such as `linux_amd64`.
    pub platforms: Vec<String>,
    /// Holds `<platform>/<service>`, the program of each package.
    pub binary_root: PathBuf,
    /// The Go template of `crossplane.yaml`.
    pub template: PathBuf,
    /// Variables for every service, which override a service's own.
    pub variables: BTreeMap<String, String>,
    /// A YAML mapping from each service to its own variables.
    pub service_metadata: Option<PathBuf>,
    /// Holds the CRD files, whose names start with `<service>.`.
    pub crd_root: PathBuf,
    /// Holds a directory of examples for each service.
    pub examples_root: PathBuf,
    /// Services whose CRD files have another prefix; `*` takes all.
    pub crd_groups: BTreeMap<String, String>,
    /// Services whose examples are in another directory; `*` takes all.
    pub example_groups: BTreeMap<String, String>,
    /// Services whose package is not named `<provider>-<service>`.
    pub repositories: BTreeMap<String, String>,
    /// Patterns for files to leave out.
    pub ignore: Vec<String>,
}

type SharedLayer = Arc<OnceLock<Result<Layer>>>;

struct Builder<'a> {
    family: &'a Family,
    runtime: Runtime,
    template: Source,
    service_variables: HashMap<String, Map<String, Value>>,
    patterns: Patterns,
    crds: Vec<SourceFile>,
    /// Services that share a program share its layer.
    programs: Mutex<HashMap<Digest, SharedLayer>>,
}

impl Family {
    /// The name of a service's package, with the suffix that some publishers add.
    pub fn package_name(&self, service: &str, suffix: Option<&str>) -> String {
        let suffix = suffix.map(|suffix| format!("-{suffix}")).unwrap_or_default();
        self.repositories
            .get(service)
            .map_or_else(|| format!("{}{suffix}-{service}", self.provider_name), |name| format!("{name}{suffix}"))
    }

    /// Builds the services on all cores. Gives one result for each, in order, and the warnings about the base images.
    ///
    /// # Errors
    ///
    /// If what all services share cannot be read: the base images, the template, the service metadata or
    /// the directory of CRDs.
    pub async fn build(&self, client: &Client, services: &[String]) -> Result<(Vec<Result<Built>>, Vec<Warning>)> {
        let runtime = self.load_base_images(client).await?;
        let service_variables = self.read_service_metadata()?;
        let patterns = Patterns::new(&self.ignore)?;
        let crds = walk::yaml_files(&self.crd_root, Some(&self.examples_root), &patterns)?;
        let builder = Builder {
            family: self,
            runtime,
            template: Source::read(&self.template)?,
            service_variables,
            patterns,
            crds,
            programs: Mutex::default(),
        };
        let built = services.par_iter().with_max_len(1).map(|service| builder.build(service)).collect();
        Ok((built, builder.runtime.warnings))
    }

    /// One base for each platform, in the order of the platforms.
    async fn load_base_images(&self, client: &Client) -> Result<Runtime> {
        let mut sources = Vec::new();
        for platform in &self.platforms {
            let [_, architecture] = platform.split('_').collect::<Vec<_>>()[..] else {
                return Err(Error::InvalidPlatform { platform: platform.clone() });
            };
            sources.push(RuntimeSource::Named(format!("{}-{architecture}", self.base_image)));
        }
        let runtime = Runtime::load(client, &sources).await?;
        if runtime.bases.len() != self.platforms.len() {
            return Err(Error::MultiPlatformBase { base_image: self.base_image.clone() });
        }
        Ok(runtime)
    }

    fn read_service_metadata(&self) -> Result<HashMap<String, Map<String, Value>>> {
        let Some(path) = &self.service_metadata else { return Ok(HashMap::new()) };
        let source = Source::read(path)?;
        let documents = source.documents()?;
        let Some(document) = documents.first() else { return Ok(HashMap::new()) };
        Ok(document.deserialize(document.root())?)
    }
}

/// The group that a service's files go by; `None` takes all.
fn group<'a>(overrides: &'a BTreeMap<String, String>, service: &'a str) -> Option<&'a str> {
    match overrides.get(service).map_or(service, String::as_str) {
        "*" => None,
        group => Some(group),
    }
}

impl Builder<'_> {
    fn build(&self, service: &str) -> Result<Built> {
        let family = self.family;
        let prefix = group(&family.crd_groups, service).map(|group| format!("{group}.")).unwrap_or_default();
        let crds: Vec<_> = self
            .crds
            .iter()
            .filter(|file| {
                file.path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
            })
            .cloned()
            .collect();
        let example_group = group(&family.example_groups, service).unwrap_or_default();
        let examples = walk::example_files(&family.examples_root, example_group, &family.crd_root, &self.patterns)?;
        let mut contents = Contents::read(&family.template, Some(&self.metadata(service)?), &crds, examples)?;
        if crds.is_empty() {
            contents.warnings.push(Warning::new(format!(
                "no file in `{}` starts with `{prefix}`, so `{service}` has no types",
                family.crd_root.display()
            )));
        }
        let shared = contents.layers()?;
        let layers = |platform: &String| {
            Ok([shared.clone(), vec![self.program(&family.binary_root.join(platform).join(service))?]].concat())
        };
        let layers = family.platforms.iter().map(layers).collect::<Result<Vec<_>>>()?;
        contents.stack(&self.runtime, self.runtime.bases.iter().zip(layers))
    }

    fn metadata(&self, service: &str) -> Result<Source> {
        let mut variables = Map::from_iter([
            ("Service".into(), service.into()),
            ("Name".into(), self.family.package_name(service, None).into()),
        ]);
        variables.extend(self.service_variables.get(service).cloned().unwrap_or_default());
        variables.extend(self.family.variables.iter().map(|(key, value)| (key.clone(), value.as_str().into())));
        let text = template::render(&self.family.template, &self.template, &variables)?;
        Ok(Source::new(format!("{} (rendered for {service})", self.template.name()), text))
    }

    fn program(&self, path: &Path) -> Result<Layer> {
        let program = Content::of_file(path)?;
        let digest = program.digest()?;
        let layer = self.programs.lock().entry(digest).or_default().clone();
        layer.get_or_init(|| Layer::of_program("usr/local/bin/provider", &program)).clone()
    }
}
