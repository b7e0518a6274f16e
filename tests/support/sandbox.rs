//! A directory in which programs run with none of the user's settings, logins or caches.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

pub struct Sandbox {
    root: TempDir,
    variables: Vec<(String, OsString)>,
}

/// A finished run.
#[derive(Debug)]
pub struct Run {
    pub command: String,
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        for directory in ["work", "home", "tmp"] {
            fs::create_dir(root.path().join(directory)).unwrap();
        }
        Self { root, variables: Vec::new() }
    }

    /// Sets a variable for every later run.
    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.variables.push((name.into(), value.as_ref().into()));
        self
    }

    /// A path in the working directory. The home directory is `../home`.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.path().join("work").join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// Copies a directory's files to `to`.
    pub fn copy_in(&self, from: &Path, to: &str) {
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            let target = format!("{to}/{}", entry.file_name().display());
            if entry.path().is_dir() {
                self.copy_in(&entry.path(), &target)
            } else {
                self.write(&target, fs::read(entry.path()).unwrap())
            }
        }
    }

    /// `arguments` are split as a shell would, with nothing expanded.
    pub fn command(&self, program: impl AsRef<OsStr>, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(shlex::split(arguments).unwrap()).current_dir(self.path("")).stdin(Stdio::null()).env_clear();
        command
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.root.path().join("home"))
            .env("TMPDIR", self.root.path().join("tmp"));
        // A slip in a test must reach neither the machine's Docker nor any host beyond loopback.
        command
            .env("DOCKER_HOST", format!("unix://{}", self.path("no-docker.sock").display()))
            .env("HTTPS_PROXY", "http://127.0.0.1:0");
        command
            .env("COSIGN_PASSWORD", "secret")
            .env("XPKG", env!("CARGO_BIN_EXE_xpkg"))
            .envs(self.variables.iter().map(|(name, value)| (name, value)));
        command
    }

    pub fn run(&self, program: impl AsRef<OsStr>, arguments: &str) -> Run {
        Run::of(&mut self.command(program, arguments))
    }

    pub fn xpkg_command(&self, arguments: &str) -> Command {
        self.command(env!("CARGO_BIN_EXE_xpkg"), arguments)
    }

    pub fn xpkg(&self, arguments: &str) -> Run {
        Run::of(&mut self.xpkg_command(arguments))
    }
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self {
            command: format!("{:?}", command.get_args().collect::<Vec<_>>()),
            code: output.status.code().unwrap_or(-1),
            stdout,
            stderr,
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}{}", self.command, self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// Asserts that stdout, which holds the command's data, has `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text),
            "no `{text}` on stdout of {}\n{}{}",
            self.command,
            self.stdout,
            self.stderr
        );
        self
    }

    /// Asserts that stderr, which holds progress, warnings and errors, has `text`.
    #[track_caller]
    pub fn reports(self, text: &str) -> Self {
        assert!(
            self.stderr.contains(text),
            "no `{text}` on stderr of {}\n{}{}",
            self.command,
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(
            !self.stdout.contains(text) && !self.stderr.contains(text),
            "`{text}` from {}\n{}{}",
            self.command,
            self.stdout,
            self.stderr
        );
        self
    }

    /// The one line of stdout.
    pub fn line(&self) -> String {
        self.stdout.trim().into()
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}
