//! Tells which files are their author's alone, and so are no examples: hidden ones, and those that git ignores.
//!
//! Any object can be an example, and people keep the credentials with which they try their examples
//! beside them. Only `.gitignore` files are read, and neither `.git` nor git's settings, so that a
//! checkout and an archive of it give the same package.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::Result;
use super::ignore_rules::IgnoreFiles;
use crate::files::AtPath;

pub(super) fn is_hidden_name(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

pub(super) struct PrivateFiles {
    /// The real path of the examples root.
    root: PathBuf,
    /// The user's home, if it is above the package's files. Its `.gitignore` is often git's global one.
    home: Option<PathBuf>,
    /// The `.gitignore` files that apply in each directory met so far; `None` if all of it is private.
    directories: HashMap<PathBuf, Option<IgnoreFiles>>,
}

impl PrivateFiles {
    pub fn new(examples_root: &Path, package_root: &Path) -> Result<Self> {
        let root = examples_root.canonicalize().at("read", examples_root)?;
        let package_root = package_root.canonicalize().at("read", package_root)?;
        let shared_parent = root.ancestors().find(|parent| package_root.starts_with(parent)).unwrap_or(&root);
        // Some CI jobs set `HOME` to the checkout, whose `.gitignore` must count.
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        let home = home.filter(|home| shared_parent.starts_with(home) && shared_parent != home);
        Ok(Self { root, home, directories: HashMap::new() })
    }

    /// The real path of the examples root.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Whether the absolute `path` is private, or is in a private directory.
    pub fn contains(&mut self, path: &Path, is_directory: bool) -> Result<bool> {
        let Some(parent) = path.parent() else { return Ok(false) };
        if self.root.starts_with(path) {
            return Ok(false);
        }
        if path.file_name().is_some_and(is_hidden_name) {
            return Ok(true);
        }
        Ok(self.rules_in(parent)?.is_none_or(|rules| rules.exclude(path, is_directory)))
    }

    fn rules_in(&mut self, directory: &Path) -> Result<Option<&IgnoreFiles>> {
        if !self.directories.contains_key(directory) {
            let rules = self.read_rules(directory)?;
            self.directories.insert(directory.into(), rules);
        }
        Ok(self.directories[directory].as_ref())
    }

    fn read_rules(&mut self, directory: &Path) -> Result<Option<IgnoreFiles>> {
        if self.home.as_deref() == Some(directory) {
            return Ok(Some(IgnoreFiles::default()));
        }
        if self.contains(directory, true)? {
            return Ok(None);
        }
        let mut inherited = IgnoreFiles::default();
        // What is ignored here is the examples root or above it. That is build output, or a tree that was
        // put in another's scratch directory, and in both cases the rules from further up are not about it.
        if let Some(parent) = directory.parent()
            && let Some(rules) = self.rules_in(parent)?
            && !rules.exclude(directory, true)
        {
            inherited = rules.clone();
        }
        inherited.with_gitignore(directory).map(Some)
    }
}
