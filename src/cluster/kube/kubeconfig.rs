//! Makes a client from a kubeconfig, and says what is wrong with one without quoting it.
//!
//! A kubeconfig holds credentials, and the `kube` crate's errors quote them: the lines around a
//! syntax error, a credential plugin's output, a proxy's URL with its password. So those errors are
//! translated here, and are kept as a source only where they cannot hold any of the file's values.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use kube::client::{AuthError, RustlsTlsError, oidc_errors};
use kube::config::{self, KubeConfigOptions, Kubeconfig, LoadDataError};

use crate::Cause;
use crate::diagnostic::Excerpt;

/// Which cluster to connect to, and as whom. The default is what `kubectl` would use.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Access {
    /// The kubeconfig file, in place of `KUBECONFIG` and `~/.kube/config`.
    pub kubeconfig: Option<PathBuf>,
    /// The context, in place of the current one.
    pub context: Option<String>,
    /// Crossplane's namespace, for when its Deployment cannot be found.
    pub namespace: Option<String>,
    /// The user to impersonate.
    pub user: Option<String>,
    /// The groups to impersonate.
    pub groups: Vec<String>,
    /// The UID to impersonate.
    pub uid: Option<String>,
}

/// Why a kubeconfig cannot be used. Neither the message nor the source holds a credential.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum KubeconfigError {
    #[error("there is none: `KUBECONFIG` is not set, and the home directory is unknown")]
    NoFile,
    #[error("`KUBECONFIG` and `--kubeconfig` take the path of a file, not its content")]
    ContentForPath,
    #[error("cannot read `{}`: {cause}", .path.display())]
    Unreadable {
        path: PathBuf,
        #[source]
        cause: io::Error,
    },
    /// A syntax error, or a value of the wrong type. `position` is the line and the column.
    #[error("`{}` is malformed{}", .path.display(), at(*.position))]
    Malformed { path: PathBuf, position: Option<(u64, u64)> },
    #[error("its documents or files disagree on `apiVersion` or `kind`")]
    Inconsistent,
    #[error("it has no current context")]
    NoCurrentContext,
    #[error("it has no context `{}`", Excerpt(.name))]
    NoContext { name: String },
    #[error("it has no cluster `{}`", Excerpt(.name))]
    NoCluster { name: String },
    /// A field is missing or unusable.
    #[error("`{field}` is not {expected}")]
    Field { field: &'static str, expected: &'static str },
    /// The path is left out, because a key that was pasted into the wrong field would be the path.
    #[error("cannot read the file that `{field}` names: {cause}")]
    FieldFile {
        field: &'static str,
        #[source]
        cause: io::Error,
    },
    #[error("the client certificate and key are not a usable pair in PEM")]
    ClientIdentity,
    #[error("cannot run its credential plugin: {cause}")]
    PluginNotRun {
        #[source]
        cause: io::Error,
    },
    #[error("its credential plugin `{}` failed ({status})", Excerpt(.command))]
    PluginFailed { command: String, status: ExitStatus },
    #[error("its credential plugin did not print a valid credential")]
    PluginOutput,
    #[error("its `auth-provider` gave no token: {cause}")]
    AuthProvider {
        #[source]
        cause: Cause,
    },
    #[error("its OIDC provider's answer is not valid")]
    OidcAnswer,
    #[error("cannot set up the connection: {cause}")]
    Connection {
        #[source]
        cause: Cause,
    },
}

fn at(position: Option<(u64, u64)>) -> String {
    position.map(|(line, column)| format!(" at line {line}, column {column}")).unwrap_or_default()
}

type Result<T> = std::result::Result<T, KubeconfigError>;

/// A client, and its server's URL as it may be shown.
pub(super) async fn connect(access: &Access) -> Result<(kube::Client, String)> {
    let options = KubeConfigOptions { context: access.context.clone(), ..KubeConfigOptions::default() };
    let is_chosen = access.kubeconfig.is_some() || access.context.is_some();
    let mut config = match read(access.kubeconfig.as_deref()) {
        Ok(file) => kube::Config::from_custom_kubeconfig(file, &options).await.map_err(|error| of_file(error, None))?,
        // Only in the absence of a kubeconfig: a broken one most likely names another cluster than the pod's.
        Err(error) if error.is_absence() && !is_chosen => kube::Config::incluster().map_err(|_| error)?,
        Err(error) => return Err(error),
    };
    // `kube` panics at a token that cannot be a header. Only its serialised form shows the token.
    if serde_json::json!(config.auth_info)["token"]
        .as_str()
        .is_some_and(|token| token.parse::<http::HeaderValue>().is_err())
    {
        return Err(invalid("token", HEADER_TEXT));
    }
    config.connect_timeout = Some(Duration::from_secs(10));
    if access.user.is_some() {
        config.auth_info.impersonate = access.user.clone();
        config.auth_info.impersonate_groups = Some(access.groups.clone());
        if let Some(uid) = &access.uid {
            let value = uid.parse().map_err(|_| invalid("as-uid", HEADER_TEXT))?;
            config.headers.push((http::HeaderName::from_static("impersonate-uid"), value));
        }
    }
    let server = without_credentials(&config.cluster_url.to_string());
    Ok((kube::Client::try_from(config).map_err(of_client)?, server))
}

/// Reads the files one by one, because `kube` does not say which of several is malformed.
fn read(chosen: Option<&Path>) -> Result<Kubeconfig> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let paths: Vec<_> = match chosen {
        Some(path) => vec![path.into()],
        None => std::env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()).collect(),
    };
    if paths.is_empty() {
        return Kubeconfig::read().map_err(|error| of_file(error, None));
    }
    let mut merged = Kubeconfig::default();
    for path in &paths {
        let next = Kubeconfig::read_from(path).and_then(|file| merged.merge(file));
        merged = next.map_err(|error| of_file(error, Some(path)))?;
    }
    Ok(merged)
}

/// A password may itself hold a `/` or an `@`, so everything up to the last `@` goes.
fn without_credentials(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |index| index + "://".len()));
    let rest = rest.rsplit_once('@').map_or(rest, |(_, after)| after);
    let rest = rest.split_once('?').map_or(rest, |(before, _)| before);
    format!("{scheme}{}", rest.trim_end_matches('/'))
}

const HEADER_TEXT: &str = "text that an HTTP header can hold";

fn invalid(field: &'static str, expected: &'static str) -> KubeconfigError {
    KubeconfigError::Field { field, expected }
}

/// CI systems keep a kubeconfig in a variable, often in base64, which is easily taken for its path.
fn is_content(path: &Path) -> bool {
    const LONGEST_PATH: usize = 400;
    path.as_os_str().len() > LONGEST_PATH || path.to_string_lossy().contains('\n')
}

/// `path` is the file that was being read, unless that is the default one.
fn of_file(error: config::KubeconfigError, path: Option<&Path>) -> KubeconfigError {
    use config::KubeconfigError as Kube;
    let of_data = |error, file_field, data_field| match error {
        LoadDataError::ReadFile(cause, _) => KubeconfigError::FieldFile { field: file_field, cause },
        LoadDataError::DecodeBase64(_) => invalid(data_field, "base64"),
        LoadDataError::NoBase64DataOrFile => invalid(data_field, "set"),
    };
    match error {
        Kube::FindPath => KubeconfigError::NoFile,
        Kube::ReadConfig(_, path) if is_content(&path) => KubeconfigError::ContentForPath,
        Kube::ReadConfig(cause, path) => KubeconfigError::Unreadable { path, cause },
        Kube::Parse(error) => KubeconfigError::Malformed {
            path: path.unwrap_or(Path::new("~/.kube/config")).into(),
            position: error.location().map(|at| (at.line(), at.column())),
        },
        Kube::KindMismatch | Kube::ApiVersionMismatch => KubeconfigError::Inconsistent,
        Kube::CurrentContextNotSet => KubeconfigError::NoCurrentContext,
        Kube::LoadContext(name) => KubeconfigError::NoContext { name },
        Kube::LoadClusterOfContext(name) => KubeconfigError::NoCluster { name },
        Kube::MissingClusterUrl => invalid("server", "set"),
        Kube::ParseClusterUrl(_) => invalid("server", "a URL"),
        Kube::ParseProxyUrl(_) => invalid_proxy(),
        Kube::ParseNoProxy(_) => invalid("NO_PROXY", "a list of hosts"),
        Kube::LoadCertificateAuthority(error) => of_data(error, "certificate-authority", "certificate-authority-data"),
        Kube::LoadClientCertificate(error) => of_data(error, "client-certificate", "client-certificate-data"),
        Kube::LoadClientKey(error) => of_data(error, "client-key", "client-key-data"),
        Kube::ParseCertificates(_) => invalid("certificate-authority", "a certificate in PEM"),
    }
}

fn invalid_proxy() -> KubeconfigError {
    invalid("proxy-url", "an http or https URL (`HTTPS_PROXY` stands in where it is not set)")
}

fn of_client(error: kube::Error) -> KubeconfigError {
    match error {
        kube::Error::InferKubeconfig(error) => of_file(error, None),
        kube::Error::Auth(error) => of_login(&error),
        kube::Error::ProxyProtocolUnsupported { .. } | kube::Error::ProxyProtocolDisabled { .. } => invalid_proxy(),
        kube::Error::RustlsTls(
            RustlsTlsError::InvalidIdentityPem(_)
            | RustlsTlsError::MissingPrivateKey
            | RustlsTlsError::MissingCertificate
            | RustlsTlsError::InvalidPrivateKey(_)
            | RustlsTlsError::UnknownPrivateKeyFormat,
        ) => KubeconfigError::ClientIdentity,
        other => KubeconfigError::Connection { cause: Cause::new(other) },
    }
}

/// Credentials are fetched when connecting, and again during any request once they have expired.
pub(super) fn of_login(error: &AuthError) -> KubeconfigError {
    use oidc_errors::{Error as Oidc, RefreshError};
    let copy = |cause: &io::Error| io::Error::new(cause.kind(), cause.to_string());
    match error {
        AuthError::InvalidBasicAuth(_) => invalid("password", HEADER_TEXT),
        AuthError::InvalidBearerToken(_) => invalid("token", HEADER_TEXT),
        AuthError::ReadTokenFile(cause, _) => KubeconfigError::FieldFile { field: "tokenFile", cause: copy(cause) },
        AuthError::MissingCommand => invalid("exec.command", "set"),
        AuthError::AuthExecStart(cause) => KubeconfigError::PluginNotRun { cause: copy(cause) },
        AuthError::AuthExecRun { cmd, out } => {
            KubeconfigError::PluginFailed { command: cmd.clone(), status: out.status }
        }
        AuthError::AuthExecParse(_)
        | AuthError::ExecPluginFailed
        | AuthError::MalformedTokenExpirationDate(_)
        | AuthError::ParseTokenKey(_)
        | AuthError::UnrefreshableTokenResponse => KubeconfigError::PluginOutput,
        AuthError::Oidc(Oidc::IdTokenMissing | Oidc::IdToken(_)) => invalid("id-token", "a JWT"),
        AuthError::Oidc(Oidc::Refresh(RefreshError::InvalidTokenResponse(_))) => KubeconfigError::OidcAnswer,
        AuthError::Oidc(_) | AuthError::AuthExec(_) => {
            KubeconfigError::AuthProvider { cause: Cause::new(error.to_string()) }
        }
        _ => KubeconfigError::Connection { cause: Cause::new(error.to_string()) },
    }
}

impl KubeconfigError {
    fn is_absence(&self) -> bool {
        match self {
            Self::NoFile => true,
            Self::Unreadable { cause, .. } => {
                matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
            }
            _ => false,
        }
    }

    pub(in crate::cluster) fn hint(&self) -> &'static str {
        match self {
            Self::Malformed { .. } => "the text there is not shown, because it may be a credential",
            Self::PluginFailed { .. } | Self::PluginOutput => {
                "run the plugin by hand to see its output, which is not shown because it may hold a credential"
            }
            _ => "`--kubeconfig` and `--context` choose the cluster",
        }
    }
}
