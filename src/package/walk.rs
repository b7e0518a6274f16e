//! Finds the YAML files of a source tree.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use ignore::WalkBuilder;
use ignore::gitignore::Gitignore;
use parking_lot::Mutex;

use super::{Error, PROJECT_FILES, Result};
use crate::files::AtPath;

const IGNORE_FILE: &str = ".xpkgignore";

#[derive(Clone, Debug)]
pub(super) struct SourceFile {
    pub path: PathBuf,
    pub size: u64,
    /// Hidden files and directories hold other tools' YAML too.
    pub is_hidden: bool,
}

/// The `--ignore` patterns.
#[derive(Clone)]
pub(super) struct Patterns {
    files: GlobSet,
    directories: GlobSet,
}

impl Patterns {
    pub fn new(patterns: &[String]) -> Result<Self> {
        let (mut files, mut directories) = (GlobSetBuilder::new(), GlobSetBuilder::new());
        let invalid = |error: globset::Error| Error::Usage(format!("`--ignore`: {error}"));
        for pattern in patterns.iter().map(|pattern| pattern.trim()) {
            let segments: Vec<_> = pattern.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect();
            // Braces are plain characters to the Crossplane CLI.
            let text = segments.join("/").replace('{', "\\{").replace('}', "\\}");
            let glob =
                GlobBuilder::new(&text).literal_separator(true).backslash_escape(true).build().map_err(invalid)?;
            // `apis/*` has always kept `apis/x/y.yaml`, so a final wildcard needs a slash to mean directories.
            if pattern.ends_with('/') || segments.last().is_some_and(|last| !last.contains(['*', '?', '['])) {
                directories.add(glob.clone());
            }
            if !pattern.ends_with('/') {
                files.add(glob);
            }
        }
        Ok(Self { files: files.build().map_err(invalid)?, directories: directories.build().map_err(invalid)? })
    }
}

fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml")
}

/// The YAML files under `root` in name order, leaving out the directory `skipped`.
pub(super) fn yaml_files(root: &Path, skipped: Option<&Path>, patterns: &Patterns) -> Result<Vec<SourceFile>> {
    root.read_dir().at("read", root)?;
    // A directory that two links lead to is read once.
    let visited: Mutex<HashSet<_>> =
        Mutex::new(skipped.and_then(|path| path.canonicalize().ok()).into_iter().collect());
    let relative = |root: &Path, path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
    let (filter_root, directories) = (root.to_owned(), patterns.directories.clone());
    let walk = WalkBuilder::new(root)
        .standard_filters(false)
        .add_custom_ignore_filename(IGNORE_FILE)
        .follow_links(true)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(move |entry| {
            let is_wanted =
                || entry.file_name() != ".git" && !directories.is_match(relative(&filter_root, entry.path()));
            entry.file_type().is_none_or(|kind| !kind.is_dir())
                || is_wanted() && entry.path().canonicalize().is_ok_and(|real| visited.lock().insert(real))
        })
        .build();
    let is_wanted = |path: &Path| {
        is_yaml(path)
            && !patterns.files.is_match(relative(root, path))
            && !PROJECT_FILES.iter().any(|name| path.ends_with(name))
    };
    let mut files = Vec::new();
    for entry in walk {
        let entry = match entry {
            Ok(ref entry) if let Some(error) = entry.error() => return Err(Error::Walk(error.to_string())),
            Ok(entry) => entry,
            // A dangling link matters only if it stands for YAML.
            Err(ignore::Error::WithPath { path, .. }) if path.is_symlink() && !is_wanted(&path) && !path.exists() => {
                continue;
            }
            Err(error) => {
                let Some((link, ancestor)) = as_loop(&error) else { return Err(Error::Walk(error.to_string())) };
                // The walk finds a loop before it asks whether the link is ignored.
                let inner = relative(root, link);
                if patterns.directories.is_match(&inner)
                    || Gitignore::new(root.join(IGNORE_FILE)).0.matched(&inner, true).is_ignore()
                {
                    continue;
                }
                return Err(Error::Walk(format!(
                    "the symbolic link `{}` loops back to `{}`",
                    link.display(),
                    ancestor.display()
                )));
            }
        };
        if entry.file_type().is_some_and(|kind| kind.is_file()) && is_wanted(entry.path()) {
            let is_hidden = relative(root, entry.path()).iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
            let size = entry.path().metadata().at("read", entry.path())?.len();
            files.push(SourceFile { path: relative(Path::new("."), entry.path()), size, is_hidden });
        }
    }
    Ok(files)
}

/// The link and the directory that it leads back to, if that is what the error is about.
fn as_loop(error: &ignore::Error) -> Option<(&Path, &Path)> {
    match error {
        ignore::Error::WithDepth { err, .. } => as_loop(err),
        ignore::Error::Loop { ancestor, child } => Some((child, ancestor)),
        _ => None,
    }
}

/// The example files, to which the package root's ignore file applies if they lie within it.
pub(super) fn example_files(examples: &Path, package_root: &Path, patterns: &Patterns) -> Result<Vec<SourceFile>> {
    let mut files = yaml_files(examples, None, patterns)?;
    let (real_root, real_examples) =
        (package_root.canonicalize().at("read", package_root)?, examples.canonicalize().at("read", examples)?);
    if let Ok(inner) = real_examples.strip_prefix(&real_root) {
        let (rules, _) = Gitignore::new(real_root.join(IGNORE_FILE));
        let shown_root = examples.strip_prefix(".").unwrap_or(examples);
        files.retain(|file| {
            !rules
                .matched_path_or_any_parents(
                    inner.join(file.path.strip_prefix(shown_root).unwrap_or(&file.path)),
                    false,
                )
                .is_ignore()
        });
    }
    Ok(files)
}
