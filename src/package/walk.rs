//! Finds the YAML files of a source tree.

use std::collections::HashSet;
use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use super::ignore_rules::{IgnoreFiles, Patterns};
use super::private_files::{PrivateFiles, is_hidden_name};
use super::{Error, PROJECT_FILES, Result};
use crate::Warning;
use crate::diagnostic::Excerpt;
use crate::files::AtPath;

#[derive(Clone, Debug)]
pub(super) struct SourceFile {
    pub path: PathBuf,
    pub size: u64,
    /// Hidden files and directories hold other tools' YAML too. No example is hidden.
    pub is_hidden: bool,
}

/// The files of a directory of examples.
pub(super) struct Examples {
    pub files: Vec<SourceFile>,
    /// One for each link that was left out because of where it leads.
    pub warnings: Vec<Warning>,
}

/// The YAML files under `root` in name order, leaving out the directory `skipped`.
pub(super) fn yaml_files(root: &Path, skipped: Option<&Path>, patterns: &Patterns) -> Result<Vec<SourceFile>> {
    let mut walk = Walk::new(root, patterns);
    walk.visited.extend(skipped.and_then(|path| path.canonicalize().ok()));
    Ok(walk.run()?.files)
}

/// The examples in the directory `group` of `examples_root`, or in all of it if `group` is empty.
/// `None` if there is no such directory.
pub(super) fn example_files(
    examples_root: &Path,
    group: &str,
    package_root: &Path,
    patterns: &Patterns,
) -> Result<Option<Examples>> {
    let directory = examples_root.join(group);
    if !directory.is_dir() {
        return Ok(None);
    }
    let mut private = PrivateFiles::new(examples_root, package_root)?;
    let real_directory = directory.canonicalize().at("read", &directory)?;
    // `batch --examples-group-override` may name a directory outside the root, which is then a root itself.
    if !real_directory.starts_with(private.root()) {
        private = PrivateFiles::new(&directory, package_root)?;
    }
    if private.contains(&real_directory, true)? {
        return Ok(None);
    }
    let Walk { files, warnings, .. } = Walk { private: Some(private), ..Walk::new(&directory, patterns) }.run()?;
    Ok(Some(Examples { files, warnings }))
}

impl Examples {
    /// Applies the `.xpkgignore` of `package_root`, if `examples_root` lies within it.
    pub fn apply_xpkgignore(&mut self, examples_root: &Path, package_root: &Path) -> Result<()> {
        let real_package = package_root.canonicalize().at("read", package_root)?;
        let real_examples = examples_root.canonicalize().at("read", examples_root)?;
        if real_examples.starts_with(&real_package) {
            let rules = IgnoreFiles::default().with_xpkgignore(&real_package)?;
            let shown_root = relative(Path::new("."), examples_root);
            self.files
                .retain(|file| !rules.exclude_with_parents(&real_examples.join(relative(shown_root, &file.path))));
        }
        Ok(())
    }
}

fn relative<'a>(root: &Path, path: &'a Path) -> &'a Path {
    path.strip_prefix(root).unwrap_or(path)
}

/// A depth-first walk that follows symbolic links.
struct Walk<'a> {
    root: &'a Path,
    patterns: &'a Patterns,
    /// Set when the walk is for examples.
    private: Option<PrivateFiles>,
    /// The directories that are being read, from the root down.
    open: Vec<Directory>,
    /// Real paths, so that a directory that two links lead to is read once.
    visited: HashSet<PathBuf>,
    files: Vec<SourceFile>,
    warnings: Vec<Warning>,
}

#[derive(Clone)]
struct Directory {
    /// The path by which the walk came to it.
    path: PathBuf,
    real: PathBuf,
    xpkgignore: IgnoreFiles,
}

impl<'a> Walk<'a> {
    fn new(root: &'a Path, patterns: &'a Patterns) -> Self {
        Self {
            root,
            patterns,
            private: None,
            open: Vec::new(),
            visited: HashSet::new(),
            files: Vec::new(),
            warnings: Vec::new(),
        }
    }

    fn run(mut self) -> Result<Self> {
        let real = self.root.canonicalize().at("read", self.root)?;
        self.read_directory(self.root.into(), real, IgnoreFiles::default())?;
        Ok(self)
    }

    fn read_directory(&mut self, path: PathBuf, real: PathBuf, inherited: IgnoreFiles) -> Result<()> {
        let mut entries: Vec<_> = path.read_dir().and_then(Iterator::collect).at("read", &path)?;
        entries.sort_by_cached_key(DirEntry::file_name);
        let directory = Directory { xpkgignore: inherited.with_xpkgignore(&path)?, path, real };
        self.open.push(directory.clone());
        for entry in entries {
            self.visit(&directory, &entry)?;
        }
        self.open.pop();
        Ok(())
    }

    fn visit(&mut self, parent: &Directory, entry: &DirEntry) -> Result<()> {
        let path = entry.path();
        let kind = entry.file_type().at("read", &path)?;
        // A dangling link counts as a file, and so is an error only if it stands for YAML that is wanted.
        let is_directory = kind.is_dir() || kind.is_symlink() && path.is_dir();
        if !self.is_wanted(&path, is_directory)
            || parent.xpkgignore.exclude(&path, is_directory)
            || self.is_private_where_it_stands(&path, is_directory)?
        {
            return Ok(());
        }
        let real = if kind.is_symlink() {
            path.canonicalize().at("read", &path)?
        } else {
            parent.real.join(entry.file_name())
        };
        let shown = relative(Path::new("."), &path);
        if let Some(private) = &mut self.private
            && private.contains(&real, is_directory)?
        {
            if kind.is_symlink() {
                self.warnings.push(private_link_warning(shown, &real));
            }
            return Ok(());
        }
        if is_directory {
            if let Some(ancestor) = self.open.iter().find(|open| open.real == real) {
                return Err(Error::LinkLoop { link: path, ancestor: ancestor.path.clone() });
            }
            if self.visited.insert(real.clone()) {
                self.read_directory(path, real, parent.xpkgignore.clone())?;
            }
            return Ok(());
        }
        let metadata = path.metadata().at("read", &path)?;
        if metadata.is_file() {
            let is_hidden = relative(self.root, &path).iter().any(is_hidden_name);
            self.files.push(SourceFile { path: shown.into(), size: metadata.len(), is_hidden });
        }
        Ok(())
    }

    /// Judges by the name and by `--ignore`.
    fn is_wanted(&self, path: &Path, is_directory: bool) -> bool {
        if is_directory {
            return !path.ends_with(".git") && !self.patterns.directories.is_match(relative(self.root, path));
        }
        path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml")
            && !PROJECT_FILES.iter().any(|name| path.ends_with(name))
            && !self.patterns.files.is_match(relative(self.root, path))
    }

    /// Judges a link by its own path, and not by that of its target.
    fn is_private_where_it_stands(&mut self, path: &Path, is_directory: bool) -> Result<bool> {
        let (Some(private), Some(root)) = (&mut self.private, self.open.first()) else { return Ok(false) };
        private.contains(&root.real.join(relative(self.root, path)), is_directory)
    }
}

fn private_link_warning(link: &Path, target: &Path) -> Warning {
    let message = format!(
        "`{}` is left out of the examples: it links to `{}`, which is hidden or ignored by git",
        Excerpt(&link.to_string_lossy()),
        Excerpt(&target.to_string_lossy())
    );
    Warning::new(message).with_hint("to publish it, put a copy in place of the link")
}
