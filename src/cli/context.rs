//! The flags that commands share, and what is made of them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use etcetera::BaseStrategy;

use super::output::Output;
use super::{Result, progress};
use crate::diagnostic::counted;
use crate::oci::{Cache, Client, Host, Image, Location, MirrorRule, Reference, Settings, Transport};
use crate::package;
use crate::project::{Lock, Locked, PLATFORM_FILES, Project};
use crate::resolve::{self, Audit};
use crate::sign::{Policy, Verdict};
use crate::version::Target;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct GlobalArgs {
    /// Print the answer as JSON
    #[arg(long, global = true, env = "XPKG_JSON", value_parser = BoolishValueParser::new())]
    json: bool,
    /// Make no request; use only the cache and layouts
    #[arg(long, global = true, env = "XPKG_OFFLINE", value_parser = BoolishValueParser::new())]
    offline: bool,
    /// Read packages from a mirror: HOST/PREFIX or oci:PATH
    #[arg(long, global = true, env = "XPKG_MIRROR", value_name = "[FROM=]TO", value_delimiter = ',')]
    mirror: Vec<MirrorRule>,
    /// Where to keep package metadata [default: xpkg in the user's cache directory]
    #[arg(long, global = true, env = "XPKG_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<PathBuf>,
    /// Trust this certificate authority as well as the system's
    #[arg(long, global = true, env = "XPKG_CA_FILE", value_name = "FILE")]
    ca_file: Vec<PathBuf>,
    /// Accept any certificate from a registry
    #[arg(long, global = true, env = "XPKG_INSECURE_SKIP_TLS_VERIFY", value_parser = BoolishValueParser::new())]
    insecure_skip_tls_verify: bool,
    /// Present this client certificate to registries
    #[arg(long, global = true, env = "XPKG_CLIENT_CERT", value_name = "FILE", hide_short_help = true)]
    client_cert: Option<PathBuf>,
    /// The client certificate's key, unless it is in the same file
    #[arg(
        long,
        global = true,
        env = "XPKG_CLIENT_KEY",
        value_name = "FILE",
        requires = "client_cert",
        hide_short_help = true
    )]
    client_key: Option<PathBuf>,
    /// Reach this registry without TLS; loopback needs no mention
    #[arg(
        long,
        global = true,
        env = "XPKG_PLAIN_HTTP",
        value_name = "HOST",
        value_delimiter = ',',
        hide_short_help = true
    )]
    plain_http: Vec<Host>,
    /// Give up on a silent connection after this long, and try again
    #[arg(long, global = true, env = "XPKG_STALL_TIMEOUT", value_name = "DURATION", default_value = "20s", value_parser = humantime::parse_duration, hide_short_help = true)]
    stall_timeout: Duration,
    /// The Crossplane CLI's own settings, none of which bear on packages
    #[arg(long = "config", global = true, hide = true)]
    _crossplane_config: Option<PathBuf>,
    /// Print only data, warnings and errors
    #[arg(short, long, global = true, env = "XPKG_QUIET", value_parser = BoolishValueParser::new())]
    quiet: bool,
    /// Print each request to a registry
    #[arg(short, long, global = true, env = "XPKG_VERBOSE", value_parser = BoolishValueParser::new())]
    verbose: bool,
}

#[derive(clap::Args)]
pub struct ProjectArgs {
    /// The root file, or its directory
    #[arg(short = 'f', long = "file", value_name = "PATH", default_value = ".")]
    pub path: PathBuf,
    /// The Crossplane version to choose packages for, in place of the root file's
    #[arg(long, env = "XPKG_CROSSPLANE_VERSION", value_name = "VERSION")]
    pub crossplane_version: Option<Target>,
}

impl ProjectArgs {
    pub fn load(&self) -> Result<Project> {
        Ok(Project::load(&self.path, self.crossplane_version.as_ref())?)
    }

    /// For commands that need no project, but heed the mirrors and trust of an `xpkg.yaml` that is there.
    pub fn load_if_present(&self) -> Result<Option<Project>> {
        let is_present = self.path != Path::new(".") || PLATFORM_FILES.iter().any(|name| Path::new(name).exists());
        is_present.then(|| self.load()).transpose()
    }

    /// A client that reads through the mirrors of an `xpkg.yaml` that is there.
    pub fn client(&self, context: &Context) -> Result<Client> {
        Ok(self.load_if_present()?.unwrap_or_default().through_mirrors(&context.client))
    }

    /// Opens a package. No mirror applies to a local one, so a faulty `xpkg.yaml` does not stop that.
    pub async fn open(&self, context: &Context, location: &Location) -> Result<Image> {
        let is_remote = matches!(location, Location::Registry(_));
        let client = if is_remote { self.client(context)? } else { context.client.clone() };
        Ok(package::open(&client, location).await?)
    }
}

pub struct Context {
    pub out: Output,
    /// Reads through `--mirror`, but knows nothing of a project's mirrors.
    pub client: Client,
    /// `None` for a user with no home.
    pub cache: Option<Cache>,
}

impl Context {
    pub fn new(args: GlobalArgs) -> Self {
        let default_cache = || Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("xpkg"));
        let cache = args.cache_dir.or_else(default_cache).map(Cache::new);
        let out = Output { is_json: args.json, is_quiet: args.quiet, is_verbose: args.verbose };
        let transport = Transport {
            ca_files: args.ca_file,
            skip_verify: args.insecure_skip_tls_verify,
            client_identity: args.client_cert.into_iter().chain(args.client_key).collect(),
            plain_http: args.plain_http,
            stall_timeout: args.stall_timeout.min(Duration::from_hours(24)),
        };
        let client = Client::new(Settings {
            offline: args.offline,
            cache: cache.clone(),
            transport,
            reporter: Some(Arc::new(out)),
        })
        .with_mirrors(args.mirror);
        Self { out, client, cache }
    }

    /// For commands that only explain: the fresh lock, or if there is no lock, a solution in memory.
    pub async fn lock_or_solve(&self, project: &Project) -> Result<Lock> {
        match project.read_lock() {
            Ok(Some(lock)) => Ok(project.check_fresh(&lock).map(|()| lock)?),
            Ok(None) | Err(crate::project::Error::LockTaken { .. }) => {
                self.solve(project, None, &resolve::Options::default()).await
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Solves through the project's mirrors, and writes nothing.
    pub async fn solve(&self, project: &Project, previous: Option<&Lock>, options: &resolve::Options) -> Result<Lock> {
        let _spinner = progress::spinner(self.out, "Solving");
        let solution = resolve::resolve(&project.through_mirrors(&self.client), project, previous, options).await?;
        self.out.warn(&solution.warnings);
        Ok(solution.lock)
    }

    /// Compares a lock with its packages and enforces the trust policy, before anything is done with it.
    pub async fn vet(&self, client: &Client, project: &Project, lock: &Lock) -> Result<(Audit, Vec<Verdict>)> {
        tokio::try_join!(self.audit(client, project, lock), self.enforce_trust(client, &project.trust, lock))
    }

    /// Compares a lock with its packages.
    pub async fn audit(&self, client: &Client, project: &Project, lock: &Lock) -> Result<Audit> {
        let _spinner = progress::spinner(self.out, "Checking the lock");
        let audit = resolve::audit(client, project, lock).await?;
        self.out.warn(&audit.warnings);
        Ok(audit)
    }

    /// One verdict for each locked package, or none if there is no policy.
    pub async fn enforce_trust(&self, client: &Client, policy: &Policy, lock: &Lock) -> Result<Vec<Verdict>> {
        self.enforce_trust_on(client, policy, lock.packages().iter().map(Locked::reference)).await
    }

    /// As [`Self::enforce_trust`], for packages that are in no lock.
    pub async fn enforce_trust_on(
        &self,
        client: &Client,
        policy: &Policy,
        packages: impl Iterator<Item = Reference>,
    ) -> Result<Vec<Verdict>> {
        let _spinner = (!policy.rules.is_empty()).then(|| progress::spinner(self.out, "Verifying"));
        let verdicts = policy.enforce(client, packages).await?;
        if !verdicts.is_empty() {
            self.out.status("Trusted", counted(verdicts.len(), "package"));
        }
        Ok(verdicts)
    }
}
