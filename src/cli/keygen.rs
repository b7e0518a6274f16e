use std::io::{self, IsTerminal};
use std::path::PathBuf;

use serde_json::json;

use super::{Context, Result};
use crate::ops;

/// Make a key pair that cosign can use too
#[derive(clap::Args)]
#[command(after_help = "The password comes from COSIGN_PASSWORD, a prompt, or standard input.

Examples:
  xpkg keygen
  xpkg keygen --output-key-prefix keys/release")]
pub struct Args {
    /// Write PREFIX.key and PREFIX.pub
    #[arg(long, value_name = "PREFIX", default_value = "cosign")]
    output_key_prefix: PathBuf,
}

/// The key's password, from where cosign would take it. A `new` one is typed twice.
pub fn password(is_new: bool) -> io::Result<String> {
    if let Ok(password) = std::env::var("COSIGN_PASSWORD") {
        return Ok(password);
    }
    if !io::stdin().is_terminal() {
        let missing = || {
            io::Error::other(
                "`COSIGN_PASSWORD` is not set, and there is no terminal to ask at; set it, even if to nothing",
            )
        };
        return io::stdin().lines().next().unwrap_or_else(|| Err(missing()));
    }
    let password = rpassword::prompt_password("Password for the key: ")?;
    if is_new && rpassword::prompt_password("The same again: ")? != password {
        return Err(io::Error::other("the two passwords differ"));
    }
    Ok(password)
}

impl Args {
    pub fn run(self, context: &Context) -> Result {
        let [private, public] =
            ops::keygen(&self.output_key_prefix, || password(true))?.map(|path| path.display().to_string());
        context.out.answer(&json!({"privateKey": private, "publicKey": public}), [&private, &public])?;
        context.out.hint(format!("`{private}` signs, so keep it out of git; share `{public}`, which verifies"));
        Ok(())
    }
}
