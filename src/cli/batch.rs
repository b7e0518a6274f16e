use std::path::PathBuf;

use super::{Context, Result, key_value};
use crate::ops::{self, BatchOptions};
use crate::package::batch::Family;

/// Build and push a provider family, one package for each service
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg batch --provider-name provider-aws --smaller-providers config,ec2,s3 \\
    --family-base-image build/provider-aws --provider-bin-root _output/bin \\
    --family-package-url-format 'registry.example.com/team/%s:v1.2.0' \\
    --crd-group-override config=aws --package-repo-override config=provider-family-aws")]
pub struct Args {
    /// With `-ARCH` appended, the base image of each platform, as for `build --embed-runtime-image`
    #[arg(long, value_name = "IMAGE")]
    family_base_image: String,
    /// The start of each package's name, such as provider-aws
    #[arg(long, value_name = "NAME")]
    provider_name: String,
    /// Where to push; `%s` stands for the package's name
    #[arg(long, value_name = "LOCATION")]
    family_package_url_format: String,
    /// The services to build
    #[arg(long, value_name = "SERVICE", value_delimiter = ',', default_value = "monolith")]
    smaller_providers: Vec<String>,
    /// The platforms to build for
    #[arg(long, value_name = "OS_ARCH", value_delimiter = ',', default_value = "linux_amd64,linux_arm64")]
    platform: Vec<String>,
    /// Holds each program as PLATFORM/SERVICE
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    provider_bin_root: PathBuf,
    /// Where --store-packages writes
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output_dir: PathBuf,
    /// The services to save as PLATFORM/PROVIDER-SERVICE-TAG.xpkg
    #[arg(long, value_name = "SERVICE", value_delimiter = ',')]
    store_packages: Vec<String>,
    /// The Go template of crossplane.yaml
    #[arg(long, value_name = "FILE", default_value = "./package/crossplane.yaml.tmpl")]
    package_metadata_template: PathBuf,
    /// A variable for the template
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ';', value_parser = key_value)]
    template_var: Vec<(String, String)>,
    /// A YAML mapping from each service to its own variables
    #[arg(long, alias = "service-metadata-file", value_name = "FILE")]
    service_metadata: Option<PathBuf>,
    /// Holds the CRD files, whose names start with `SERVICE.`
    #[arg(long, value_name = "DIR", default_value = "./package/crds")]
    crd_root: PathBuf,
    /// Another prefix for a service's CRD files; `*` takes all
    #[arg(long, value_name = "SERVICE=GROUP", value_delimiter = ';', value_parser = key_value)]
    crd_group_override: Vec<(String, String)>,
    /// Holds a directory of examples for each service
    #[arg(short, long, value_name = "DIR", default_value = "./examples")]
    examples_root: PathBuf,
    /// Another directory for a service's examples; `*` takes all
    #[arg(long, value_name = "SERVICE=DIR", value_delimiter = ';', value_parser = key_value)]
    examples_group_override: Vec<(String, String)>,
    /// Another name for a service's package
    #[arg(long, value_name = "SERVICE=NAME", value_delimiter = ';', value_parser = key_value)]
    package_repo_override: Vec<(String, String)>,
    /// Push to PROVIDER-SUFFIX-SERVICE
    #[arg(long, env = "PROVIDER_NAME_SUFFIX_FOR_PUSH", value_name = "SUFFIX")]
    provider_name_suffix_for_push: Option<String>,
    /// Files and directories to leave out
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Push nothing
    #[arg(long)]
    build_only: bool,
    /// Overwrite release tags that hold other content
    #[arg(long)]
    force: bool,
    /// How many services to build at once; 0 is one for each core
    #[arg(long, value_name = "N", default_value_t = 0)]
    concurrency: usize,
    /// Accepted and unused, since each request is retried on its own
    #[arg(long, value_name = "N")]
    push_retry: Option<u32>,
}

impl Args {
    fn family(&self) -> Family {
        Family {
            provider_name: self.provider_name.clone(),
            base_image: self.family_base_image.clone(),
            platforms: self.platform.clone(),
            binary_root: self.provider_bin_root.clone(),
            template: self.package_metadata_template.clone(),
            variables: self.template_var.iter().cloned().collect(),
            service_metadata: self.service_metadata.clone(),
            crd_root: self.crd_root.clone(),
            examples_root: self.examples_root.clone(),
            crd_groups: self.crd_group_override.iter().cloned().collect(),
            example_groups: self.examples_group_override.iter().cloned().collect(),
            repositories: self.package_repo_override.iter().cloned().collect(),
            ignore: self.ignore.clone(),
        }
    }

    pub async fn run(self, context: &Context) -> Result {
        if self.concurrency > 0 {
            let _ = rayon::ThreadPoolBuilder::new().num_threads(self.concurrency.min(256)).build_global();
        }
        let family = self.family();
        let options = BatchOptions {
            services: self.smaller_providers,
            location_format: self.family_package_url_format,
            name_suffix: self.provider_name_suffix_for_push.filter(|suffix| !suffix.is_empty()),
            stored_services: self.store_packages,
            output_directory: self.output_dir,
            build_only: self.build_only,
            force: self.force,
        };
        let packages = ops::batch(&context.session(), &family, &options).await?;
        context.out.answer(&packages, packages.iter().map(|package| format!("{}@{}", package.location, package.digest)))
    }
}
