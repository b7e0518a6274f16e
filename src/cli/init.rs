use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use super::{Context, Result, Usage};
use crate::files::AtPath;
use crate::package::init;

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
        let started = init::start(
            &self.name,
            &self.template,
            self.ref_name.as_deref(),
            &self.directory,
            context.client.is_offline(),
        )?;
        context.out.status("Created", format!("{} in `{}`", self.name, self.directory.display()));
        context
            .out
            .answer(&json!({"directory": self.directory.to_string_lossy(), "notes": started.notes}), &started.notes)?;
        let Some(script) = started.script else { return Ok(()) };
        if !self.run_init_script
            && !confirm(context, &format!("the template has a script, `{}`; run it? [y/N]", script.display()))
        {
            context.out.hint(format!(
                "the template's script was not run; read `{}`, then run it with the name and the directory",
                script.display()
            ));
            return Ok(());
        }
        let (script, directory) =
            (script.canonicalize().at("read", &script)?, self.directory.canonicalize().at("read", &self.directory)?);
        let status = Command::new(&script)
            .arg(&self.name)
            .arg(&directory)
            .current_dir(&directory)
            .stdout(std::io::stderr())
            .status()
            .at("run", &script)?;
        if status.success() { Ok(()) } else { Err(Usage(format!("`{}` ended with {status}", script.display())).into()) }
    }
}

fn confirm(context: &Context, question: &str) -> bool {
    std::io::stdin().is_terminal() && !context.out.is_quiet && {
        context.out.hint(question);
        std::io::stdin().lines().next().is_some_and(|line| line.is_ok_and(|line| line.trim().eq_ignore_ascii_case("y")))
    }
}
