//! `export`.

use std::path::PathBuf;

use super::checked_lock::{Tags, fresh_lock_for_cluster};
use super::{CheckedLock, Result, Session, trust};
use crate::Warning;
use crate::cluster::Spec;
use crate::cluster::export::{self, File, FluxSource, Format, Secrets};
use crate::files::{self, Readers};
use crate::sign::Verdict;

/// Options for [`export()`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ExportOptions {
    /// The tool that will apply the objects.
    pub format: Format,
    /// Write the files into this directory.
    pub output: Option<PathBuf>,
    /// Add the ImageConfigs that make the cluster enforce the trust policy too.
    pub verification: bool,
    /// What to do with the Secrets among the project's `resources`.
    pub secrets: Secrets,
    /// Where Flux finds the files.
    pub flux: FluxSource,
}

/// The objects that an install would apply.
#[derive(Debug)]
#[non_exhaustive]
pub struct Exported {
    /// One file, or for Flux several.
    pub files: Vec<File>,
    /// Where they were written, if a directory was given.
    pub written: Vec<PathBuf>,
}

/// Turns the checked lock into objects for GitOps or bootstrap. Needs no cluster.
///
/// The session's target is that of the cluster, so a lock that was made for any other stays fresh.
pub async fn export(session: &Session, options: &ExportOptions) -> Result<Exported> {
    let project = session.project()?;
    // Helm's values name each package by its tag, so there a moved tag changes what is installed.
    let tags = if options.format == Format::HelmValues { Tags::Compare } else { Tags::Ignore };
    let lock = fresh_lock_for_cluster(session, &project)?;
    let spec = Spec::new(&project, lock.clone(), session.mirror_overrides())?;
    let client = session.reader(&project);
    if !project.trust.is_empty() {
        trust::enforce_on_custom_runtimes(&client, &project.trust, &export::custom_runtimes(&spec)).await?;
    }
    let checked = CheckedLock::of_fresh(&client, &project, lock, tags).await?;

    let mut verification = Vec::new();
    if options.verification {
        verification = export::verification(&spec, &project.trust, checked.verdicts())?;
        if project.trust.trusted_root.is_some() {
            let warning = Warning::new("an ImageConfig cannot name the project's `trustedRoot`");
            session
                .reporter()
                .warning(&warning.with_hint("make Crossplane trust the same Sigstore before applying this"));
        }
    }
    let settings = export::Options {
        format: options.format,
        crossplane: session.target().cloned(),
        flux: options.flux.clone(),
        secrets: options.secrets,
        verification,
        has_signed_packages: checked.verdicts().iter().any(Verdict::is_signed),
        moved_tags: checked.moved_tags().to_vec(),
    };
    let export = export::export(spec, &settings)?;
    session.reporter().warnings(&export.warnings);

    let mut written = Vec::new();
    if let Some(directory) = &options.output {
        for file in &export.files {
            let path = files::join(directory, &file.path);
            files::write(
                &path,
                file.text.as_bytes(),
                if file.holds_secret { Readers::Owner } else { Readers::Anyone },
            )?;
            written.push(path);
        }
    }
    Ok(Exported { files: export.files, written })
}
