use std::io::{self, IsTerminal};

use serde_json::json;

use super::{CliError, Context, Result};
use crate::oci::{Host, Login};
use crate::ops;

/// Store a login for a registry, where Docker keeps them
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg login registry.example.com -u ci
  echo \"$TOKEN\" | xpkg login registry.example.com -u ci --password-stdin")]
pub struct LoginArgs {
    /// The registry
    host: Host,
    /// The user name; `<token>` makes the password an identity token
    #[arg(short, long, env = "XPKG_USERNAME")]
    username: String,
    /// The password, which other users of this machine can see when it is given as a flag
    #[arg(short, long, env = "XPKG_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    /// Read the password from standard input
    #[arg(long)]
    password_stdin: bool,
}

/// Remove the stored login for a registry
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg logout registry.example.com")]
pub struct LogoutArgs {
    /// The registry
    host: Host,
}

impl LoginArgs {
    pub async fn run(self, context: &Context) -> Result {
        let password = match self.password {
            _ if self.password_stdin => {
                io::read_to_string(io::stdin()).map(|text| text.trim_end_matches(['\r', '\n']).into())
            }
            Some(password) => Ok(password),
            None if io::stdin().is_terminal() => rpassword::prompt_password("Password: "),
            None => Ok(String::new()),
        };
        let login = match password.map_err(CliError::UnreadablePassword)? {
            password if password.is_empty() => return Err(CliError::NoPassword.into()),
            token if self.username == "<token>" => Login::IdentityToken(token),
            password => Login::Password { username: self.username, password },
        };
        let store = ops::login(&context.session(), &self.host, login).await?;
        context.out.status("Logged in", format!("to {}; the login is kept in {store}", self.host));
        context.out.answer(&json!({"host": self.host.as_str(), "store": store}), None::<String>)
    }
}

impl LogoutArgs {
    pub fn run(self, context: &Context) -> Result {
        let was_stored = ops::logout(&self.host)?;
        let (verb, which) = if was_stored { ("Removed", "the") } else { ("Unchanged", "there is no") };
        context.out.status(verb, format!("{which} login for {}", self.host));
        context.out.answer(&json!({"host": self.host.as_str(), "removed": was_stored}), None::<String>)
    }
}
