//! Closed pipes, Ctrl-C, and homes that are read-only or missing.
#![cfg(unix)]

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use crate::need;
use crate::support::fixture::tar;
use crate::support::proxy::{Action, Proxy, mode};
use crate::support::{Run, Sandbox, parts};
use crate::world::{Graph, serve};

#[test]
fn a_closed_pipe_changes_neither_the_work_nor_the_exit_code() {
    let graph = Graph::new(&["a:v1.0.0"]);
    let sandbox = graph.want(&["a=v1"]);
    sandbox.write("bad.yaml", "apiVersion: pkg.crossplane.io/v1\nkind: Provider\n");
    for (arguments, code) in [
        ("lock --json", 0),
        ("tree", 0),
        ("export", 0),
        ("mirror --to oci:copy", 0),
        ("completions bash", 0),
        ("--help", 0),
        ("lint bad.yaml", 1),
        ("lint bad.yaml --format github", 1),
        ("why absent", 2),
        ("--absent", 2),
    ] {
        let [stdout, stderr] = [(); 2].map(|()| std::io::pipe().unwrap().1);
        let status = sandbox.xpkg_command(arguments).stdout(stdout).stderr(stderr).status().unwrap();
        assert_eq!(status.code(), Some(code), "{arguments}");
    }
    sandbox.xpkg("mirror --to oci:copy --check").ok();
    let run = Run::of(sandbox.xpkg_command("tree").stdout(std::io::pipe().unwrap().1));
    assert_eq!(run.ok().stderr, "");
}

fn files(sandbox: &Sandbox) -> String {
    sandbox.run("find", ". ../tmp -type f").ok().stdout
}

fn interrupt_when(sandbox: &Sandbox, arguments: &str, is_under_way: impl Fn() -> bool) {
    let mut child: Child = sandbox.xpkg_command(arguments).stderr(Stdio::null()).spawn().unwrap();
    while !is_under_way() {
        assert_eq!(child.try_wait().unwrap(), None, "`{arguments}` ended by itself");
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    sandbox.run("sh", &format!("-c 'kill -INT {}'", child.id())).ok();
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

#[test]
fn ctrl_c_during_a_download_leaves_no_draft() {
    let mut graph = Graph::new(&[]);
    let layer = graph.layout.noise(1, 1 << 20);
    let digest = layer.descriptor["digest"].as_str().unwrap().to_owned();
    graph.publish("a:v1.0.0", |mut package| {
        package.runtimes = vec![vec![layer]];
        package
    });
    let (sandbox, registry) = (&graph.sandbox, need!(serve(&graph.sandbox, "upstream", "r.test")));
    let proxy = Proxy::plain(&registry.host);
    proxy.set([mode(move |seen| if seen.is("GET", &digest) { Action::StallBody } else { Action::Pass })]);
    let pull = format!("pull r.test/org/a:v1.0.0 -o oci:copy --mirror r.test={}", proxy.host);
    interrupt_when(sandbox, &pull, || !sandbox.run("find", ". -name .xpkg-draft-* -size +100k").stdout.is_empty());
    assert!(!files(sandbox).contains("xpkg-"), "{}", files(sandbox));
    proxy.set([]);
    sandbox.xpkg(&pull).ok();
}

#[test]
fn ctrl_c_in_a_command_that_never_yields_leaves_no_temporary_file() {
    let mut sandbox = Sandbox::new();
    sandbox.xpkg("init a -d a").ok();
    // This Docker writes a part of the image, and then waits for as long as xpkg lives.
    sandbox.write("part.tar", tar(&[("a", b"a")]));
    sandbox.write("bin/docker", "#!/bin/sh\ncat part.tar\nwhile kill -0 $PPID; do sleep 0.1; done\n");
    fs::set_permissions(sandbox.path("bin/docker"), Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap());
    let before = files(sandbox.set("PATH", path));
    interrupt_when(&sandbox, "build -f a --embed-runtime-image runtime", || files(&sandbox) != before);
    assert_eq!(files(&sandbox), before);
}

/// Runs programs as a user who owns the sandbox but has no privilege and no account, and so no home but `HOME`.
fn stranger(sandbox: &Sandbox) -> Option<impl Fn(&str) -> Command> {
    let command = |script: &str| {
        let mut command = sandbox.command("unshare", "--user --map-user=54321 sh -c");
        command.arg(script);
        command
    };
    let works = command("true").status().is_ok_and(|status| status.success());
    works.then_some(command).or_else(|| {
        parts::skip("`unshare --user` does not work here");
        None
    })
}

#[test]
fn a_home_that_is_read_only_or_missing_stops_only_a_login() {
    let graph = Graph::new(&["a:v1.0.0 b=v1", "b:v1.0.0"]);
    let (sandbox, registry) = (graph.want(&["a=v1"]), need!(serve(&graph.sandbox, "upstream", "r.test")));
    let as_stranger = need!(stranger(sandbox));
    fs::set_permissions(sandbox.path("../home"), Permissions::from_mode(0o555)).unwrap();
    Run::of(&mut as_stranger("touch $HOME/a")).exits(1);
    let mirror = format!("export XPKG_MIRROR=r.test={}", registry.host);
    for (setting, refusal) in
        [("true", "Permission denied"), ("unset HOME", "DOCKER_CONFIG"), ("HOME=", "DOCKER_CONFIG")]
    {
        let xpkg = |arguments: &str| Run::of(&mut as_stranger(&format!("{mirror}; {setting}; $XPKG {arguments}")));
        xpkg("lock --upgrade").ok();
        xpkg("tree").ok().prints("r.test/org/b v1.0.0");
        xpkg("lint").ok();
        xpkg("mirror --to oci:copy").ok();
        xpkg(&format!("login {} -u a -p b", registry.host)).exits(2).reports(refusal);
        xpkg("lock --upgrade --offline").exits(3).reports("offline");
    }
    assert_eq!(sandbox.run("find", ". ../home -name .cache -o -name .docker").ok().stdout, "");
}
