//! Writes an imported project as `xpkg.yaml` and its lock.

use serde_json::{Value, json};

use super::Imported;
use crate::cluster::Result;
use crate::files::{self, Readers};
use crate::project::{self, Mirror, Project, Root};
use crate::yaml;

impl Imported {
    /// Writes the root file and the lock.
    pub fn write(&self) -> Result<()> {
        let Project { name, target, pin, roots, mirrors, path, .. } = &self.project;
        let without_nulls = |mut entry: Value| {
            if let Some(fields) = entry.as_object_mut() {
                fields.retain(|_, value| !value.is_null());
            }
            entry
        };
        let package = |root: &Root| {
            let mut entry = json!({"package": root.package, "version": root.version, "name": root.name});
            if let (Some(entry), Value::Object(options)) = (entry.as_object_mut(), json!(root.options)) {
                entry.extend(options);
            }
            without_nulls(entry)
        };
        let mirror =
            |it: &Mirror| without_nulls(json!({"from": it.rule.from, "to": it.rule.to, "pullSecret": it.pull_secret}));
        let mirrors = Some(mirrors.iter().map(mirror).collect::<Vec<_>>()).filter(|mirrors| !mirrors.is_empty());
        let packages: Vec<_> = roots.iter().map(package).collect();
        let file = json!({"name": name, "crossplane": target, "pin": pin, "packages": packages, "mirrors": mirrors});
        let text = yaml::to_string(&without_nulls(file));
        files::write(path, text.as_bytes(), Readers::Anyone).map_err(project::Error::from)?;
        self.lock.write(&self.project.lock_path())?;
        Ok(())
    }
}
