//! Renders the Go template from which `batch` makes each package's metadata.
//!
//! The Crossplane CLI uses `text/template` with no options, so a missing key prints `<no value>`.

mod budget;
mod functions;
mod instrument;
mod printf;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use gotmpl::{Template, TemplateError, Value};
use serde_json::Value as Json;

use self::budget::Budget;
pub use self::budget::TemplateLimit;
use super::{Error, Result};
use crate::diagnostic::Excerpt;
use crate::yaml::Source;
use crate::{Cause, deep_stack};

/// Renders `template`, which was read from `path`, with `variables` as its dot.
pub(crate) fn render(path: &Path, template: &Source, variables: &serde_json::Map<String, Json>) -> Result<String> {
    let budget = Arc::new(Budget::default());
    // The Crossplane CLI names the template after its file, and a template can call itself by that name.
    let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
    let failed = |cause| Error::Template { path: path.into(), cause };
    let exceeded = |limit| Error::TemplateLimit { path: path.into(), limit };
    let rendered = deep_stack::run(|| execute(&name, template.text(), &functions::from_fields(variables), &budget))
        .ok_or_else(|| failed(Cause::new("the template engine cannot run it")))?;
    rendered.map_err(|error| match error {
        _ if let Some(limit) = budget.exceeded() => exceeded(limit),
        TemplateError::RangeIterLimit => exceeded(TemplateLimit::Iterations),
        TemplateError::RecursionLimit => exceeded(TemplateLimit::CallDepth),
        TemplateError::Parse { line, message, .. } | TemplateError::Lex { line, message, .. } => {
            template.error(line.max(1), Excerpt(&message).to_string()).into()
        }
        error => failed(Cause::new(error)),
    })
}

fn execute(name: &str, text: &str, dot: &Value, budget: &Arc<Budget>) -> gotmpl::Result<String> {
    let engine = Template::new(name).max_range_iters(budget::MOST_ITERATIONS).funcs(functions::all(budget));
    let engine = instrument::charge_steps(engine.parse(text)?, budget);
    let mut output = Output { text: String::new(), budget };
    // The engine does not list a template that has only white space outside its definitions.
    if engine.lookup(name).is_some() {
        engine.execute_template_fmt(&mut output, name, dot)?;
    }
    Ok(output.text)
}

/// The rendered text, which is charged to the budget as it grows.
struct Output<'a> {
    text: String,
    budget: &'a Budget,
}

impl fmt::Write for Output<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.budget.charge(text.len().max(1)).map_err(|_| fmt::Error)?;
        self.text.push_str(text);
        Ok(())
    }
}
