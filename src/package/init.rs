//! Starts a package or a platform from a template.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::error::failure_message;
use super::{Error, Result, is_object_name};
use crate::Cause;
use crate::files::{self, AtPath};

macro_rules! template_files {
    ($($file:literal),+) => {
        [$(($file, include_str!(concat!("template_files/", $file)))),+]
    };
}

/// A platform is a configuration together with the `xpkg.yaml` of a cluster that will run it.
fn built_in(template: &str) -> Option<&'static [(&'static str, &'static str)]> {
    static FILES: [(&str, &str); 5] = template_files!(
        "xpkg.yaml",
        "crossplane.yaml",
        "apis/definition.yaml",
        "apis/composition.yaml",
        "examples/app.yaml"
    );
    match template {
        "configuration" => Some(&FILES[1..]),
        "platform" => Some(&FILES),
        _ => None,
    }
}

/// The repository behind a name that the Crossplane CLI knows, or the text itself if it is a URL.
fn git_url(template: &str) -> Option<String> {
    let repository = match template {
        "provider-template-upjet" => "upjet-provider-template",
        "provider-template" | "function-template-go" | "function-template-python" | "configuration-template" => {
            template
        }
        _ => return (template.contains(':') || Path::new(template).is_dir()).then(|| template.into()),
    };
    Some(format!("https://github.com/crossplane/{repository}"))
}

/// What a template left for its user.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Started {
    /// The text of `NOTES.txt`.
    pub notes: Option<String>,
    /// `init.sh`, which has not been run.
    pub script: Option<PathBuf>,
}

/// Fills `directory`, which must be empty but for `.git`. Only a built-in template works `offline`.
///
/// # Errors
///
/// If the directory is not empty or cannot be written, the name or the template is not valid, or git fails.
pub fn start(name: &str, template: &str, git_ref: Option<&str>, directory: &Path, offline: bool) -> Result<Started> {
    let existing = files::if_present(directory.read_dir().at("read", directory))?;
    if existing.into_iter().flatten().flatten().any(|entry| entry.file_name() != ".git") {
        return Err(Error::DirectoryNotEmpty(directory.into()));
    }
    if let Some(template_files) = built_in(template) {
        if !is_object_name(name) {
            return Err(Error::InvalidName { name: name.into() });
        }
        for (file, text) in template_files {
            files::write_derived(&directory.join(file), text.replace("NAME", name).as_bytes())?;
        }
        return Ok(Started::default());
    }
    let url = git_url(template).ok_or_else(|| Error::UnknownTemplate { template: template.into() })?;
    if offline && !url.starts_with("file:") && !Path::new(&url).is_dir() {
        return Err(Error::CloneOffline { url: without_login(&url) });
    }
    clone_into(&url, git_ref, directory)?;
    let notes = files::if_present(files::read(&directory.join("NOTES.txt"), 1 << 20))?;
    let script = directory.join("init.sh");
    Ok(Started {
        notes: notes.map(|notes| String::from_utf8_lossy(&notes).into()),
        script: script.is_file().then_some(script),
    })
}

/// A URL as an error may show it, since its user name or password may be a token.
fn without_login(url: &str) -> String {
    match url::Url::parse(url) {
        Ok(parsed) if parsed.has_authority() => {
            format!("{}://{}", parsed.scheme(), &parsed[url::Position::BeforeHost..])
        }
        _ => url.into(),
    }
}

fn clone_into(url: &str, git_ref: Option<&str>, directory: &Path) -> Result<()> {
    fs::create_dir_all(directory).at("create", directory)?;
    let checkout = files::unfinished::create(|| tempfile::tempdir_in(directory)).at("write", directory)?;
    let branch = git_ref
        .map(|name| format!("--branch={}", name.trim_start_matches("refs/heads/").trim_start_matches("refs/tags/")));
    let output = Command::new("git")
        .args(["clone", "--quiet", "--depth=1"])
        .args(branch)
        .args(["--", url])
        .arg(checkout.path())
        .stdin(Stdio::null())
        .output()
        .map_err(|error| Error::CannotRun { program: "git", cause: Cause::new(error) })?;
    if !output.status.success() {
        return Err(Error::Clone { url: without_login(url), message: failure_message(&output) });
    }
    for entry in
        checkout.path().read_dir().at("read", checkout.path())?.flatten().filter(|entry| entry.file_name() != ".git")
    {
        fs::rename(entry.path(), directory.join(entry.file_name())).at("write", directory)?;
    }
    Ok(())
}
