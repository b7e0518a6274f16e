//! The command line: one file for each command, which parses, makes one call to [`crate::ops`] and prints.

mod add;
mod batch;
mod build;
mod cache;
mod cluster;
mod completions;
mod context;
mod copy;
mod diff;
mod extract;
mod get_crds;
mod init;
mod inspect;
mod keygen;
mod lint;
mod lock;
mod login;
mod mirror;
mod outdated;
mod output;
mod progress;
mod push;
mod sbom;
mod sign;
#[cfg(test)]
mod tests;
mod tree;
mod verify;
mod versions;

use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;

use clap::error::{ContextKind, ContextValue};
use clap::{CommandFactory, Parser, Subcommand};

use self::context::{Context, GlobalArgs, ProjectArgs};
use crate::files::unfinished;
use crate::{Diagnostic, Failure, oci};

/// The package manager for Crossplane.
#[derive(Parser)]
#[command(name = "xpkg", version, max_term_width = 100, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: GlobalArgs,
}

const AFTER_HELP: &str = "\
A REF is HOST/PATH:TAG, HOST/PATH@DIGEST or both.
A LOCATION is a REF, oci:PATH[:REF] or a .xpkg file.
Data goes to stdout; narration goes to stderr, in colour on a terminal unless NO_COLOR is set.
Exit codes: 0 yes; 1 no; 2 bad usage or input; 3 a registry or cluster failed.

Examples:
  xpkg init network -d network
  xpkg build && xpkg push registry.example.com/team/network:v1.0.0
  xpkg add registry.example.com/team/network && xpkg install
  xpkg help mirror";

#[derive(Subcommand)]
enum Command {
    Init(init::Args),
    Build(build::Args),
    Batch(batch::Args),
    Push(push::Args),
    Pull(copy::PullArgs),
    Copy(copy::CopyArgs),
    Extract(extract::Args),
    Inspect(inspect::Args),
    Versions(versions::Args),
    Lock(lock::Args),
    Add(add::AddArgs),
    Remove(add::RemoveArgs),
    Tree(tree::TreeArgs),
    Why(tree::WhyArgs),
    Outdated(outdated::Args),
    Sbom(sbom::Args),
    Lint(lint::Args),
    Diff(diff::Args),
    GetCrds(get_crds::Args),
    Keygen(keygen::Args),
    Sign(sign::Args),
    Verify(verify::Args),
    Mirror(mirror::Args),
    #[command(flatten)]
    Cluster(cluster::Command),
    Login(login::LoginArgs),
    Logout(login::LogoutArgs),
    Cache(cache::Args),
    Completions(completions::Args),
}

impl Command {
    async fn run(self, context: &Context) -> Result {
        match self {
            Self::Init(args) => args.run(context),
            Self::Build(args) => args.run(context).await,
            Self::Batch(args) => args.run(context).await,
            Self::Push(args) => args.run(context).await,
            Self::Pull(args) => args.run(context).await,
            Self::Copy(args) => args.run(context).await,
            Self::Extract(args) => args.run(context).await,
            Self::Inspect(args) => args.run(context).await,
            Self::Versions(args) => args.run(context).await,
            Self::Lock(args) => args.run(context).await,
            Self::Add(args) => args.run(context).await,
            Self::Remove(args) => args.run(context).await,
            Self::Tree(args) => args.run(context).await,
            Self::Why(args) => args.run(context).await,
            Self::Outdated(args) => args.run(context).await,
            Self::Sbom(args) => args.run(context).await,
            Self::Lint(args) => args.run(context).await,
            Self::Diff(args) => args.run(context).await,
            Self::GetCrds(args) => args.run(context).await,
            Self::Keygen(args) => args.run(context),
            Self::Sign(args) => args.run(context).await,
            Self::Verify(args) => args.run(context).await,
            Self::Mirror(args) => args.run(context).await,
            Self::Cluster(command) => command.run(context).await,
            Self::Login(args) => args.run(context).await,
            Self::Logout(args) => args.run(context),
            Self::Cache(args) => args.run(context),
            Self::Completions(args) => args.run(context),
        }
    }
}

/// Why a command did not succeed.
enum Error {
    /// To be printed.
    Diagnostic(Box<dyn Diagnostic>),
    /// The command has already said why.
    Reported(Failure),
}

impl<D: Diagnostic> From<D> for Error {
    fn from(error: D) -> Self {
        Self::Diagnostic(Box::new(error))
    }
}

type Result<T = ()> = std::result::Result<T, Error>;

/// What only the command line can get wrong.
#[derive(Debug, thiserror::Error)]
enum CliError {
    #[error("the version is given twice")]
    VersionTwice,
    #[error("{reason}")]
    BadVersion { reason: String },
    #[error("give a key with `--key`, or ask for `--keyless`")]
    NoIdentity,
    #[error("name a package, or pass `--from-xpkg`")]
    NothingToExtract,
    #[error("there is no password")]
    NoPassword,
    #[error("cannot read the password: {0}")]
    UnreadablePassword(#[source] std::io::Error),
    #[error("`{}` ended with {status}", .script.display())]
    ScriptFailed { script: PathBuf, status: ExitStatus },
    #[error("cannot start threads: {0}")]
    NoThreads(#[source] std::io::Error),
}

impl Diagnostic for CliError {
    fn failure(&self) -> Failure {
        Failure::Input
    }

    fn hint(&self) -> Option<String> {
        matches!(self, Self::NoPassword).then(|| "pipe one in with `--password-stdin`".into())
    }
}

/// Ends a command whose answer, which it has already printed, may be no.
fn verdict(is_yes: bool) -> Result {
    if is_yes { Ok(()) } else { Err(Error::Reported(Failure::Refused)) }
}

/// Reads `KEY=VALUE`.
fn key_value(text: &str) -> std::result::Result<(String, String), &'static str> {
    text.split_once('=')
        .filter(|(key, _)| !key.is_empty())
        .map(|(key, value)| (key.into(), value.into()))
        .ok_or("write it as KEY=VALUE")
}

/// Every command and flag, for tools that generate documentation or check coverage.
pub fn command() -> clap::Command {
    Cli::command()
}

/// clap quotes the argument that it refuses, which may be `USER:PASSWORD@HOST/PATH`.
fn without_login(mut error: clap::Error) -> clap::Error {
    for kind in [ContextKind::InvalidValue, ContextKind::InvalidArg, ContextKind::InvalidSubcommand] {
        if let Some(ContextValue::String(text)) = error.get(kind)
            && let Some(rest) = oci::after_login(text)
        {
            error.insert(kind, ContextValue::String(format!("***@{rest}")));
        }
    }
    error
}

const INTERRUPTED: u8 = 130;

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let Cli { command, global } = Cli::try_parse().unwrap_or_else(|error| without_login(error).exit());
    // A wide graph has hundreds of connections open, and some systems start with a limit of 256 files.
    let _ = rlimit::increase_nofile_limit(8192);
    let context = Context::new(global);
    let outcome = match tokio::runtime::Runtime::new() {
        Ok(runtime) => {
            let outcome = runtime.block_on(async {
                tokio::select! {
                    // The command may never yield, so the watch for Ctrl-C must start first.
                    biased;
                    () = interruption() => None,
                    outcome = Box::pin(command.run(&context)) => Some(outcome),
                }
            });
            runtime.shutdown_background();
            outcome
        }
        Err(error) => Some(Err(CliError::NoThreads(error).into())),
    };
    let failure = match outcome {
        None => unfinished::remove_and_exit(INTERRUPTED),
        Some(Ok(())) => return ExitCode::SUCCESS,
        Some(Err(Error::Reported(failure))) => failure,
        Some(Err(Error::Diagnostic(error))) => {
            context.out.error(error.as_ref());
            error.failure()
        }
    };
    ExitCode::from(match failure {
        Failure::Refused => 1,
        Failure::Input => 2,
        Failure::Remote => 3,
    })
}

/// Ends at Ctrl-C, so that the command can clear up. One that is busy or at a prompt is ended outright.
async fn interruption() {
    let (notify, notified) = tokio::sync::oneshot::channel();
    tokio::spawn(async {
        if tokio::signal::ctrl_c().await.is_ok() && notify.send(()).is_ok() {
            tokio::time::sleep(Duration::from_millis(300)).await;
            unfinished::remove_and_exit(INTERRUPTED);
        }
    });
    if notified.await.is_err() {
        std::future::pending().await
    }
}
