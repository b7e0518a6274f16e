use super::{Context, Result};

/// Print a script that completes xpkg's commands in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg completions bash > ~/.local/share/bash-completion/completions/xpkg
  xpkg completions zsh > ~/.zfunc/_xpkg
  xpkg completions fish > ~/.config/fish/completions/xpkg.fish")]
pub struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

impl Args {
    pub fn run(self, context: &Context) -> Result {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::command(), "xpkg", &mut script);
        context.out.data(&String::from_utf8_lossy(&script))
    }
}
