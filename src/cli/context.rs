//! The flags that commands share, and what is made of them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use etcetera::BaseStrategy;

use super::output::Output;
use crate::oci::{Cache, Client, Host, MirrorRule, Settings, Transport};
use crate::ops::Session;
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
    #[arg(
        long,
        global = true,
        env = "XPKG_MIRROR",
        value_name = "[FROM=]TO",
        value_delimiter = ',',
        hide_env_values = true
    )]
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
        hide_env_values = true,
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
    /// The root file, or its directory [default: .]
    #[arg(short = 'f', long = "file", value_name = "PATH")]
    path: Option<PathBuf>,
    /// The Crossplane version to choose packages for, in place of the root file's
    #[arg(long, env = "XPKG_CROSSPLANE_VERSION", value_name = "VERSION")]
    crossplane_version: Option<Target>,
}

impl ProjectArgs {
    pub fn session(self, context: &Context) -> Session {
        let mut session = context.session();
        if let Some(path) = self.path {
            session = session.with_project(path);
        }
        if let Some(target) = self.crossplane_version {
            session = session.with_target(target);
        }
        session
    }
}

pub struct Context {
    pub out: Output,
    pub client: Client,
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
        let client = Client::new(Settings { offline: args.offline, cache, transport, reporter: Some(Arc::new(out)) })
            .with_mirrors(args.mirror);
        Self { out, client }
    }

    /// A session for a command that takes no `-f`.
    pub fn session(&self) -> Session {
        Session::new(self.client.clone())
    }
}
