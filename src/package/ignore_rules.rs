//! The ways to leave files out of a package: `--ignore`, `.xpkgignore` and `.gitignore`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{Error, Result};
use crate::yaml::{self, Source};
use crate::{Cause, files};

/// The `--ignore` patterns, which match paths relative to the root of a walk.
pub(super) struct Patterns {
    pub files: GlobSet,
    pub directories: GlobSet,
}

impl Patterns {
    pub fn new(patterns: &[String]) -> Result<Self> {
        let (mut files, mut directories) = (GlobSetBuilder::new(), GlobSetBuilder::new());
        let invalid = |error: globset::Error| Error::IgnorePattern { cause: Cause::new(error) };
        for pattern in patterns.iter().map(|pattern| pattern.trim()) {
            let segments: Vec<_> = pattern.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect();
            // Braces are plain characters to the Crossplane CLI.
            let text = escape_braces(&segments.join("/"));
            let glob =
                GlobBuilder::new(&text).literal_separator(true).backslash_escape(true).build().map_err(invalid)?;
            // With `apis/*` the Crossplane CLI keeps `apis/x/y.yaml`, so a final wildcard needs a slash to
            // mean directories.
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

fn escape_braces(pattern: &str) -> String {
    pattern.replace('{', "\\{").replace('}', "\\}")
}

/// The ignore files that apply within one directory, each with the directory that it is in, outermost first.
#[derive(Clone, Default)]
pub(super) struct IgnoreFiles(Vec<(PathBuf, Arc<Gitignore>)>);

impl IgnoreFiles {
    /// Adds the `.xpkgignore` of `directory`, which may have been saved in any encoding that YAML may.
    pub fn with_xpkgignore(self, directory: &Path) -> Result<Self> {
        let path = directory.join(".xpkgignore");
        if !path.is_file() {
            return Ok(self);
        }
        let source = Source::read(&path)?;
        let mut rules = GitignoreBuilder::new(".");
        for (index, line) in source.text().lines().enumerate() {
            rules.add_line(None, line).map_err(|error| source.error(index + 1, error.to_string()))?;
        }
        self.with(directory, &path, &rules)
    }

    /// Adds the `.gitignore` of `directory`. The file is git's, so whatever git accepts is no error.
    pub fn with_gitignore(self, directory: &Path) -> Result<Self> {
        let path = directory.join(".gitignore");
        if !path.is_file() {
            return Ok(self);
        }
        let bytes = files::read(&path, yaml::MAX_SIZE)?;
        let mut rules = GitignoreBuilder::new(".");
        for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines() {
            // To git, braces are plain characters, and a malformed pattern matches nothing.
            let _ = rules.add_line(None, &escape_braces(&line.replace("\\{", "{").replace("\\}", "}")));
        }
        self.with(directory, &path, &rules)
    }

    fn with(mut self, directory: &Path, path: &Path, rules: &GitignoreBuilder) -> Result<Self> {
        let rules = rules.build().map_err(|error| Error::IgnoreFile { path: path.into(), cause: Cause::new(error) })?;
        self.0.push((directory.into(), rules.into()));
        Ok(self)
    }

    /// As with git, the nearest file that has a rule for `path` decides. Its parents are not looked at.
    pub fn exclude(&self, path: &Path, is_directory: bool) -> bool {
        for (directory, rules) in self.0.iter().rev() {
            let Ok(relative) = path.strip_prefix(directory) else { continue };
            let verdict = rules.matched(relative, is_directory);
            if !verdict.is_none() {
                return verdict.is_ignore();
            }
        }
        false
    }

    /// Whether any file has a rule that leaves out the file `path`, or a directory that it is in.
    pub fn exclude_with_parents(&self, path: &Path) -> bool {
        self.0.iter().any(|(directory, rules)| {
            path.strip_prefix(directory).is_ok_and(|path| rules.matched_path_or_any_parents(path, false).is_ignore())
        })
    }
}
