use std::io::IsTerminal;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use serde_json::json;

use super::{CliError, Context, Result};
use crate::files::AtPath;
use crate::ops;

/// Start a package or a platform from a template
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg init network configuration -d network
  xpkg init production platform
  xpkg init function-greet function-template-go -d function-greet --run-init-script")]
pub struct Args {
    /// The name of the new package or platform
    name: String,
    /// `configuration` or `platform`, which are built in; a git URL; or provider-template,
    /// provider-template-upjet, function-template-go, function-template-python or configuration-template
    #[arg(default_value = "configuration")]
    template: String,
    /// The directory to fill, which must be empty
    #[arg(short, long, default_value = ".")]
    directory: PathBuf,
    /// Run the template's init.sh without asking
    #[arg(short, long)]
    run_init_script: bool,
    /// The branch or tag of the template
    #[arg(short = 'b', long)]
    ref_name: Option<String>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result {
        let started =
            ops::init(&context.session(), &self.name, &self.template, self.ref_name.as_deref(), &self.directory)?;
        context.out.status("Created", format!("{} in `{}`", self.name, self.directory.display()));
        context
            .out
            .answer(&json!({"directory": self.directory.to_string_lossy(), "notes": started.notes}), &started.notes)?;
        match (started.script, self.template.as_str()) {
            (Some(script), _) => return self.offer(context, &script),
            (None, "configuration") => {
                context.out.hint("in that directory, edit `apis`, then run `xpkg lint` and `xpkg build`")
            }
            (None, "platform") => {
                context.out.hint("in that directory, run `xpkg add REPO` for each package, then `xpkg install`")
            }
            (None, _) => {}
        }
        Ok(())
    }

    /// Runs a template's script, if the user agrees.
    fn offer(&self, context: &Context, script: &Path) -> Result {
        let shown = script.display();
        if !self.run_init_script && !confirm(context, &format!("the template has a script, `{shown}`; run it? [y/N]")) {
            context.out.hint(format!(
                "the template's script was not run; read `{shown}`, then run it with the name and the directory"
            ));
            return Ok(());
        }
        // Not `canonicalize`, whose Windows form few programs read.
        let absolute = |path: &Path| path::absolute(path).at("read", path);
        let (program, directory) = (absolute(script)?, absolute(&self.directory)?);
        // Windows runs no script by itself, but git brings a bash.
        let mut command = Command::new(if cfg!(windows) { Path::new("bash") } else { &program });
        command.args(cfg!(windows).then_some(&program)).arg(&self.name).arg(&directory).current_dir(&directory);
        let status = command.stdout(std::io::stderr()).status().at("run", script)?;
        if status.success() { Ok(()) } else { Err(CliError::ScriptFailed { script: script.into(), status }.into()) }
    }
}

fn confirm(context: &Context, question: &str) -> bool {
    if !std::io::stdin().is_terminal() || context.out.is_quiet {
        return false;
    }
    context.out.hint(question);
    std::io::stdin().lines().next().is_some_and(|line| line.is_ok_and(|line| line.trim().eq_ignore_ascii_case("y")))
}
