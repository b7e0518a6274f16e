use std::path::PathBuf;

use serde_json::json;

use crate::cli::{Context, ProjectArgs, Result};
use crate::cluster::export::{File, FluxSource, Format, Secrets};
use crate::ops::{self, ExportOptions, Exported};

/// Print the objects that install would apply, for GitOps or bootstrap; needs no cluster
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg export | kubectl apply --server-side -f -
  xpkg export --format argocd > platform/packages.yaml
  xpkg export --format flux --output clusters/production/xpkg
  xpkg export --format k3d --crossplane-version v2.3.4 > k3d.yaml")]
pub struct Args {
    #[command(flatten)]
    project: ProjectArgs,
    /// The tool that will apply the objects
    #[arg(long, value_enum, default_value_t)]
    format: FormatArg,
    /// What to do with Secrets among the resources [default: refuse to export]
    #[arg(long, value_enum, value_name = "CHOICE")]
    secrets: Option<SecretsArg>,
    /// Write files into this directory
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Add the ImageConfigs that make the cluster enforce the trust policy too
    #[arg(long)]
    verification: bool,
    /// The Flux source that holds the files
    #[arg(long, value_name = "KIND/NAME", default_value = "GitRepository/flux-system", value_parser = source)]
    flux_source: (String, String),
    /// Their directory within that source [default: a relative --output, then ./xpkg]
    #[arg(long, value_name = "PATH")]
    flux_path: Option<String>,
}

fn source(text: &str) -> std::result::Result<(String, String), &'static str> {
    let parts = text.split_once('/').filter(|(kind, name)| !kind.is_empty() && !name.is_empty());
    parts.map(|(kind, name)| (kind.into(), name.into())).ok_or("write it as KIND/NAME")
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum FormatArg {
    /// A plain stream, in the order in which to apply it
    #[default]
    Yaml,
    /// The same with sync waves, and with pruning off
    Argocd,
    /// Directories with ordered Kustomizations and health checks, and with pruning off
    Flux,
    /// The package lists of Crossplane's Helm chart
    HelmValues,
    /// A k3d config that bootstraps Crossplane and the packages
    K3d,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum SecretsArg {
    /// Leave them out, to reach the cluster some other way
    Omit,
    /// Write them in the clear
    Include,
}

impl Args {
    fn options(&self) -> ExportOptions {
        let format = match self.format {
            FormatArg::Yaml => Format::Yaml,
            FormatArg::Argocd => Format::Argocd,
            FormatArg::Flux => Format::Flux,
            FormatArg::HelmValues => Format::HelmValues,
            FormatArg::K3d => Format::K3d,
        };
        let secrets = match self.secrets {
            None => Secrets::Refuse,
            Some(SecretsArg::Omit) => Secrets::Omit,
            Some(SecretsArg::Include) => Secrets::Include,
        };
        let path = match (&self.flux_path, &self.output) {
            (Some(path), _) => path.clone(),
            (None, Some(output)) if output.is_relative() => {
                format!("./{}", output.display().to_string().trim_start_matches("./"))
            }
            _ => FluxSource::default().path,
        };
        let (kind, name) = self.flux_source.clone();
        let flux = FluxSource { kind, name, path };
        ExportOptions { format, output: self.output.clone(), verification: self.verification, secrets, flux }
    }

    pub async fn run(self, context: &Context) -> Result {
        let options = self.options();
        let Exported { files, written } = ops::export(&self.project.session(context), &options).await?;
        if options.output.is_some() {
            let written: Vec<_> = written.iter().map(|path| path.display().to_string()).collect();
            return context.out.answer(&json!({"written": written}), &written);
        }
        let labelled = |file: &File| format!("---\n# Source: {}\n{}", file.path, file.text.trim_start_matches("---\n"));
        match &files[..] {
            _ if context.out.is_json => context.out.json(&json!({"files": files})),
            [only] => context.out.data(&only.text),
            several => context.out.data(&several.iter().map(labelled).collect::<String>()),
        }
    }
}
