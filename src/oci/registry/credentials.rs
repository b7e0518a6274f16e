//! The logins that Docker and Podman keep.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use serde_json::{Value, json};

use crate::Cause;
use crate::diagnostic::joined;
use crate::files::{self, Readers};
use crate::oci::{Error, Host, Manifest, Result, blocking};

/// The user name by which a helper marks an identity token.
const TOKEN_USER: &str = "<token>";

/// A secret that a registry accepts. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Eq, PartialEq)]
pub enum Login {
    /// A user name with a password or access token.
    Password {
        /// The user name.
        username: String,
        /// The password or access token.
        password: String,
    },
    /// An OAuth refresh token, as `az acr login` stores.
    IdentityToken(String),
}

/// The result of searching for a login.
#[derive(Clone)]
pub(super) struct LoginLookup {
    pub login: Option<Login>,
    /// Where the login came from, or where none was.
    pub description: String,
}

/// The form that a login has in a Basic header and in Docker's configuration.
pub(super) fn basic_credentials(username: &str, password: &str) -> String {
    BASE64_STANDARD.encode(format!("{username}:{password}"))
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn docker_config() -> Option<PathBuf> {
    Some(variable("DOCKER_CONFIG").or_else(|| Some(std::env::home_dir()?.join(".docker")))?.join("config.json"))
}

fn auth_files() -> Vec<PathBuf> {
    let config_home = variable("XDG_CONFIG_HOME").or_else(|| Some(std::env::home_dir()?.join(".config")));
    let podman =
        [variable("XDG_RUNTIME_DIR"), config_home].map(|directory| Some(directory?.join("containers/auth.json")));
    [docker_config(), variable("REGISTRY_AUTH_FILE")].into_iter().chain(podman).flatten().collect()
}

/// The key under which Docker files a host's login.
fn server_name(host: &Host) -> &str {
    if host.is_docker_hub() { "https://index.docker.io/v1/" } else { host.as_str() }
}

fn read_config(path: &Path) -> Result<Option<Value>> {
    let Some(bytes) = files::if_present(files::read(path, Manifest::MAX_SIZE))? else { return Ok(None) };
    // Parsing into a struct would quote a value of the wrong type. A syntax error gives only its position.
    match serde_json::from_str::<Value>(&encoding_rs::UTF_8.decode(&bytes).0) {
        Ok(config) if config.is_object() && (config["auths"].is_object() || config["auths"].is_null()) => {
            Ok(Some(config))
        }
        _ if bytes.trim_ascii().is_empty() => Ok(None),
        parsed => {
            let cause = parsed.map_or_else(Cause::new, |_| Cause::new("it or its `auths` is not an object"));
            Err(Error::DockerConfig { path: path.into(), cause })
        }
    }
}

/// The helper that holds the login for `host`, in Docker's order of preference.
fn helper<'a>(config: &'a Value, host: &Host) -> Option<&'a str> {
    [&config["credHelpers"][server_name(host)], &config["credsStore"]]
        .into_iter()
        .find_map(Value::as_str)
        .filter(|name| !name.is_empty())
}

/// Finds the first login for `host`. A broken source is passed over, since public packages need none.
pub(super) async fn find(host: Host) -> LoginLookup {
    let search = move || {
        let mut tried = Vec::new();
        for path in auth_files() {
            match find_in(&path, &host) {
                Ok((source, Some(login))) => {
                    return LoginLookup {
                        login: Some(login),
                        description: format!("the login from {source} was used"),
                    };
                }
                Ok((source, None)) => tried.push(source),
                Err(error) => tried.push(format!("`{}` ({error})", path.display())),
            }
        }
        LoginLookup {
            login: None,
            description: format!(
                "no login for {host} was found in {}",
                if tried.is_empty() { "any file".into() } else { joined(tried, " or ") }
            ),
        }
    };
    blocking::run(search).await
}

fn find_in(path: &Path, host: &Host) -> Result<(String, Option<Login>)> {
    let file = format!("`{}`", path.display());
    let Some(config) = read_config(path)? else { return Ok((file, None)) };
    let ask =
        |config: Value, server| docker_credential::get_credential_from_reader(config.to_string().as_bytes(), server);
    let to_login = |credential| match credential {
        DockerCredential::IdentityToken(token) => Some(Login::IdentityToken(token)),
        DockerCredential::UsernamePassword(username, password) => {
            (!password.is_empty()).then_some(Login::Password { username, password })
        }
    };
    let mut source = file.clone();
    if let Some(name) = helper(&config, host) {
        source = format!("`docker-credential-{name}`, named in {file}");
        // A helper's output may hold a secret, so it is never shown.
        match run_helper(name, "get", server_name(host)).map(|answer| helper_credential(&answer?).and_then(to_login)) {
            Ok(Some(login)) => return Ok((source, Some(login))),
            Ok(None) => {}
            Err(_) => source.push_str(" (it could not be run)"),
        }
    }
    // Empty fields would pass for a login.
    let mut auths = config["auths"].clone();
    for entry in auths.as_object_mut().into_iter().flat_map(|auths| auths.values_mut()).filter_map(Value::as_object_mut)
    {
        entry.retain(|_, value| *value != "");
    }
    match ask(json!({"auths": auths}), if host.is_docker_hub() { "index.docker.io" } else { host.as_str() }) {
        Ok(credential) => Ok((file, to_login(credential))),
        Err(CredentialRetrievalError::NoCredentialConfigured) => Ok((source, None)),
        Err(_) => Err(Error::DamagedLogin { host: host.clone() }),
    }
}

fn helper_credential(answer: &[u8]) -> Option<DockerCredential> {
    let answer: Value = serde_json::from_slice(answer).ok()?;
    Some(match (answer["Username"].as_str()?, answer["Secret"].as_str()?.into()) {
        (TOKEN_USER, token) => DockerCredential::IdentityToken(token),
        (username, password) => DockerCredential::UsernamePassword(username.into(), password),
    })
}

/// What the helper printed, if it succeeded.
fn run_helper(name: &str, verb: &str, input: &str) -> Result<Option<Vec<u8>>> {
    let program = format!("docker-credential-{name}");
    let attempt = || {
        let mut child = Command::new(&program)
            .arg(verb)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        // A script may answer and end without reading, which Docker allows.
        match child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes())) {
            Some(Err(error)) if error.kind() != ErrorKind::BrokenPipe => Err(error),
            _ => child.wait_with_output(),
        }
    };
    let output = attempt().map_err(|error| Error::HelperNotRun { program, cause: Cause::new(error) })?;
    Ok(output.status.success().then_some(output.stdout))
}

fn own_config() -> Result<(PathBuf, Value)> {
    let path = docker_config().ok_or(Error::NoLoginDirectory)?;
    let config = read_config(&path)?.unwrap_or_else(|| json!({}));
    Ok((path, config))
}

fn save_config(path: &Path, config: &Value) -> Result<()> {
    Ok(files::write(path, format!("{config:#}\n").as_bytes(), Readers::Owner)?)
}

impl Login {
    /// Stores the login where Docker would, and says where that is.
    ///
    /// # Errors
    ///
    /// If Docker's configuration is invalid or cannot be written, or its credential helper fails.
    pub fn save(&self, host: &Host) -> Result<String> {
        let (path, mut config) = own_config()?;
        let (username, secret) = match self {
            Self::Password { username, password } => (username.as_str(), password),
            Self::IdentityToken(token) => (TOKEN_USER, token),
        };
        if let Some(name) = helper(&config, host) {
            let answer = run_helper(
                name,
                "store",
                &json!({"ServerURL": server_name(host), "Username": username, "Secret": secret}).to_string(),
            )?;
            let program = format!("docker-credential-{name}");
            return if answer.is_some() { Ok(program) } else { Err(Error::HelperRefused { program }) };
        }
        config["auths"][server_name(host)] = match self {
            Self::Password { .. } => json!({"auth": basic_credentials(username, secret)}),
            Self::IdentityToken(token) => json!({"identitytoken": token}),
        };
        save_config(&path, &config)?;
        Ok(path.display().to_string())
    }

    /// Removes Docker's login for `host`, and says whether there was one.
    ///
    /// # Errors
    ///
    /// If Docker's configuration is invalid or cannot be written, or its credential helper cannot be run.
    pub fn forget(host: &Host) -> Result<bool> {
        let (path, mut config) = own_config()?;
        let was_in_helper = helper(&config, host)
            .map(|name| run_helper(name, "erase", server_name(host)))
            .transpose()?
            .flatten()
            .is_some();
        let Some(auths) = config["auths"].as_object_mut() else { return Ok(was_in_helper) };
        let before = auths.len();
        auths.retain(|key, _| {
            key != server_name(host)
                && key.rsplit("://").next().and_then(|rest| rest.split('/').next()) != Some(host.as_str())
        });
        if auths.len() == before {
            return Ok(was_in_helper);
        }
        save_config(&path, &config).map(|()| true)
    }
}
