//! A real registry on loopback.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::parts;

pub struct Registry {
    /// `127.0.0.1:PORT`.
    pub host: String,
    directory: TempDir,
    process: Child,
}

impl Registry {
    /// `None`, after saying so, if the program is not installed.
    pub fn start() -> Option<Self> {
        Self::start_with("")
    }

    /// `more` is further top-level configuration.
    pub fn start_with(more: &str) -> Option<Self> {
        let (program, directory) = (parts::program("docker-registry")?, tempfile::tempdir().unwrap());
        let path = |name: &str| directory.path().join(name);
        let storage = format!("{{filesystem: {{rootdirectory: {:?}}}, delete: {{enabled: true}}}}", path("data"));
        let (host, quiet) = (format!("127.0.0.1:{}", free_port()), "{level: error, accesslog: {disabled: true}}");
        let config = format!("version: 0.1\nlog: {quiet}\nstorage: {storage}\nhttp: {{addr: '{host}'}}\n{more}");
        fs::write(path("config.yaml"), config).unwrap();
        let log = File::create(path("log")).unwrap();
        let process = Command::new(program)
            .arg("serve")
            .arg(path("config.yaml"))
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let (mut registry, started) = (Self { host, directory, process }, Instant::now());
        while std::net::TcpStream::connect(&registry.host).is_err() {
            let is_hopeless =
                registry.process.try_wait().unwrap().is_some() || started.elapsed() > Duration::from_secs(60);
            assert!(
                !is_hopeless,
                "the registry did not start: {}",
                fs::read_to_string(registry.directory.path().join("log")).unwrap()
            );
            std::thread::sleep(Duration::from_millis(10));
        }
        Some(registry)
    }

    /// A path in the registry's storage, such as `repositories/org/name`.
    pub fn storage(&self, path: &str) -> PathBuf {
        self.directory.path().join("data/docker/registry/v2").join(path)
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// A port for a program that cannot pick its own. It lies below the range that the system hands to
/// connections, so none of those can take it before the program has started.
pub fn free_port() -> u16 {
    static NEXT: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
    let candidate = || {
        10_000 + ((std::process::id() * 211 + NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed)) % 20_000) as u16
    };
    std::iter::repeat_with(candidate).find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}
