//! Gets an image out of Docker, through its own client, which knows the contexts, sockets and
//! certificates that reach its daemon.

use std::io;
use std::process::{Command, Stdio};

use super::error::failure_message;
use super::{Error, Result};
use crate::Cause;
use crate::files::AtPath;
use crate::oci::{Content, Reference};

/// How a missing image is reported by Docker's containerd store, by its older store, and by Podman.
/// Their exit codes do not tell that from any other failure.
const NO_SUCH_IMAGE: [&str; 3] = ["No such image", "reference does not exist", "image not known"];

/// Saves the image `name` to a temporary file.
///
/// [`Error::DockerNotInstalled`] and [`Error::NotInDocker`] mean that there is no such local image. After
/// any other error, such as that of a daemon that is stopped, there may be one.
pub(crate) fn docker_save(name: &str) -> Result<Content> {
    let file = Content::temporary_file()?;
    // With no tag, Docker would save every tag of the repository.
    let tagged = if matches!(Reference::split(name), (_, None, None)) { format!("{name}:latest") } else { name.into() };
    let output = Command::new("docker")
        .args(["image", "save", "--", &tagged])
        .stdin(Stdio::null())
        .stdout(file.reopen().at("write", file.path())?)
        .output();
    let image = name.to_owned();
    let output = match output {
        Ok(output) => output,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(Error::DockerNotInstalled { image }),
        Err(error) => return Err(Error::CannotRun { program: "docker", cause: Cause::new(error) }),
    };
    if output.status.success() {
        return Ok(Content::of_temporary_file(file)?);
    }
    let message = failure_message(&output);
    if NO_SUCH_IMAGE.iter().any(|words| message.contains(words)) {
        return Err(Error::NotInDocker { image, message });
    }
    Err(Error::Docker { image, message })
}
