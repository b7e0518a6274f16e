//! Finds Crossplane in a cluster: its version, its namespace, and what its Helm chart installs.

use serde_json::Value;

use crate::cluster::kube::api::{Cluster, Detail};
use crate::cluster::kube::collection::{CONFIGS, Collection, PACKAGES};
use crate::cluster::kube::object::Object;
use crate::cluster::{Error, Result};
use crate::json::Json;
use crate::oci::Reference;
use crate::version::{Constraint, Target, Version};

pub(crate) const DEFAULT_NAMESPACE: &str = "crossplane-system";
const SELECTOR: &str = "app.kubernetes.io/component=cloud-infrastructure-controller";

/// What a plan must know of a cluster's Crossplane.
#[derive(Clone, Debug, Default)]
pub(crate) struct Crossplane {
    /// Unknown if it was not given and no Deployment shows it.
    pub version: Option<Target>,
    pub is_v1: bool,
    pub namespace: String,
    /// Whether something other than Crossplane runs the packages' containers.
    pub has_external_runtime: bool,
    /// The references that the init container applies each time that the pod starts.
    pub chart_packages: Vec<String>,
}

impl Crossplane {
    /// `None` if Crossplane is not installed. `given` stands in for the version of its Deployment.
    pub async fn detect(cluster: &Cluster, given: Option<&Target>) -> Result<Option<Self>> {
        let serves = async |api_version: &str, kind: &str| {
            cluster.served_as(api_version, kind).await.map(|plural| plural.is_some())
        };
        let deployments = async {
            let everywhere = Collection::of("apps/v1", "Deployment");
            match cluster.list(&everywhere, SELECTOR, Detail::Whole).await {
                Err(Error::Api { code: 403, .. }) => {
                    let namespace = cluster.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
                    cluster.list(&everywhere.within(namespace), SELECTOR, Detail::Whole).await
                }
                listed => listed,
            }
        };
        // An upgrade to 2.x leaves old CRDs behind, so a new one tells the majors apart.
        let (has_packages, has_lock, is_v2, deployments) = tokio::try_join!(
            serves(PACKAGES, "Provider"),
            serves(CONFIGS, "Lock"),
            serves("apiextensions.crossplane.io/v2", "CompositeResourceDefinition"),
            deployments
        )?;
        if !has_packages || !has_lock {
            return Ok(None);
        }
        let core = deployments.iter().find(|deployment| !arguments(deployment, "containers").contains(&"rbac"));
        let version = given.cloned().or_else(|| core.and_then(version_of));
        let detected = core.map(|deployment| deployment.text_at("/metadata/namespace"));
        Ok(Some(Self {
            is_v1: version.as_ref().map_or(!is_v2, Target::is_v1),
            version,
            namespace: cluster.namespace.as_deref().or(detected).unwrap_or(DEFAULT_NAMESPACE).into(),
            has_external_runtime: core.is_some_and(has_external_runtime),
            chart_packages: core.map(chart_packages).unwrap_or_default(),
        }))
    }

    /// For export, which has only a version to go by, if that.
    pub fn of_version(version: Option<Target>) -> Self {
        Self { is_v1: version.as_ref().is_some_and(Target::is_v1), version, ..Self::default() }
    }

    /// The version that decides the default registry and the dialect of constraints. An unknown 1.x counts as 1.20.
    pub fn assumed(&self) -> Option<Target> {
        self.version.clone().or_else(|| "v1.20.0".parse().ok().filter(|_| self.is_v1))
    }

    /// Why this Crossplane would, or might, refuse a package.
    pub fn objection(&self, constraint: &Constraint) -> Option<String> {
        if let Some(version) = &self.version {
            return version.objection(constraint);
        }
        // The first 1.x that serves `pkg.crossplane.io/v1` Functions is 1.17.
        let ends = if self.is_v1 { ["v1.17.0", "v1.20.999"] } else { ["v2.0.0", "v2.999.0"] };
        let is_doubtful =
            ends.iter().flat_map(|end| end.parse::<Target>()).any(|end| end.objection(constraint).is_some());
        is_doubtful.then(|| format!("requires Crossplane `{constraint}`, and the cluster's version cannot be detected"))
    }

    /// Whether a tag keeps the digest that it had when first pulled, as it does before 2.2.
    pub fn freezes_tags(&self) -> bool {
        let number = |text: &str| text.parse::<Version>().ok();
        self.is_v1 || self.version.as_ref().is_some_and(|version| number(&version.to_string()) < number("2.2.0-0"))
    }
}

fn arguments<'a>(deployment: &'a Value, containers: &str) -> Vec<&'a str> {
    let containers = deployment.list_at(&format!("/spec/template/spec/{containers}"));
    containers.iter().flat_map(|container| container.list_at("/args")).filter_map(Value::as_str).collect()
}

/// The label is the chart's version, which ignores `image.tag`, so the image comes first.
fn version_of(deployment: &Value) -> Option<Target> {
    let tag = Reference::split(deployment.text_at("/spec/template/spec/containers/0/image")).1;
    let is_version = |text: &&str| Version::from_tag(text).is_some();
    tag.filter(is_version).or(deployment.label("app.kubernetes.io/version"))?.parse().ok()
}

fn has_external_runtime(deployment: &Value) -> bool {
    let variables = deployment.list_at("/spec/template/spec/containers/0/env").iter().map(|it| it.text_at("/value"));
    arguments(deployment, "containers")
        .into_iter()
        .chain(variables)
        .any(|text| text.rsplit('=').next() == Some("External"))
}

fn chart_packages(deployment: &Value) -> Vec<String> {
    let arguments = arguments(deployment, "initContainers");
    let mut words = arguments.iter().flat_map(|argument| argument.splitn(2, '='));
    let mut packages = Vec::new();
    while words.any(|word| matches!(word, "--provider" | "--configuration" | "--function")) {
        packages.extend(words.next().map(String::from));
    }
    packages
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_image_tag_comes_before_the_chart_version() {
        let version = |image: &str| {
            let metadata = json!({"labels": {"app.kubernetes.io/version": "2.0.2"}});
            let deployment =
                json!({"metadata": metadata, "spec": {"template": {"spec": {"containers": [{"image": image}]}}}});
            version_of(&deployment)
        };
        assert_eq!(version("r.test:5000/crossplane:v2.1.4"), "v2.1.4".parse().ok());
        assert_eq!(version("r.test:5000/crossplane:stable"), "v2.0.2".parse().ok());
    }

    #[test]
    fn an_unknown_version_passes_only_what_admits_its_whole_major() {
        let admits = |is_v1, constraint: &str| {
            Crossplane { is_v1, ..Crossplane::default() }.objection(&constraint.parse().unwrap()).is_none()
        };
        assert!(admits(false, ">=v1.14.0") && admits(true, ">=v1.14.0"));
        assert!(!admits(false, ">=v2.1.0") && !admits(false, "^v1.14.0") && !admits(true, ">=v2.0.0"));
    }
}
