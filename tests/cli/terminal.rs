//! What a person at a terminal sees.

use regex::Regex;

use crate::images::stand_in_for_docker;
use crate::need;
use crate::support::parts::program;
use crate::support::{Run, Sandbox, repository};
use crate::world::{ACME, signed_platform};

/// Runs a line of shell on a pseudo-terminal. Everything that reached it is in `stdout`.
fn at_terminal(sandbox: &Sandbox, line: &str) -> Run {
    let mut command = sandbox.command("script", "--quiet --return /dev/null --command");
    Run::of(command.arg(line).env("TERM", "xterm"))
}

#[test]
fn colour_is_for_terminals_and_no_color_turns_it_off() {
    let (mut sandbox, _) = (signed_platform(), need!(program("script")));
    sandbox.set("XPKG_MIRROR", "oci:upstream");
    let colour = Regex::new("\x1b\\[[0-9;]*m").unwrap();
    for arguments in ["--help", "lock --no-such-flag", "lock", "why nothing", "mirror --to oci:$(mktemp -d)"] {
        let printed =
            |before: &str, after: &str| at_terminal(&sandbox, &format!("{before} $XPKG {arguments} {after}")).stdout;
        assert!(colour.is_match(&printed("", "")), "{arguments}");
        assert!(!colour.is_match(&printed("NO_COLOR=1", "")), "{arguments}");
        assert!(!printed("", "2>&1 | cat").contains('\x1b'), "{arguments}");
    }
}

#[test]
fn long_work_shows_progress_on_a_terminal_and_leaves_none_behind() {
    let (mut sandbox, _) = (signed_platform(), need!(program("script")));
    stand_in_for_docker(sandbox.set("XPKG_MIRROR", "oci:upstream"));
    sandbox.copy_in(&repository("testdata/packages/platform"), "platform");
    sandbox.write(
        "package/crossplane.yaml.tmpl",
        "{apiVersion: meta.pkg.crossplane.io/v1, kind: Provider, metadata: {name: a}}",
    );
    ["package/crds/keep", "linux_amd64/monolith", "linux_arm64/monolith"]
        .iter()
        .for_each(|path| sandbox.write(path, ""));
    let batch = "batch --provider-name p --family-base-image base --family-package-url-format oci:family:r.test/%s:v1";
    for (arguments, progress) in [
        ("lock --upgrade", "Solving"),
        ("build -f platform -o p.xpkg", "Building"),
        (batch, "Building"),
        ("push oci:pushed:r.test/a/b:v1.0.0", "B/s"),
        (&format!("pull {ACME}/platform:v1.0.0"), "B/s"),
        ("lint", "Checking"),
        ("verify --key cosign.pub", "Checking the lock"),
        ("mirror --to oci:mirror.tar", "B/s"),
        ("mirror --check --to oci:mirror.tar", "Checking the mirror"),
    ] {
        let shown = at_terminal(&sandbox, &format!("$XPKG {arguments}")).ok().prints(progress).stdout;
        let (_, left) = shown.rsplit_once("\x1b[2K").expect("the last thing drawn is erased");
        assert!(!left.contains(progress), "{shown:?}");
        // Nothing is drawn after the answer, where it could mix with what a pipe's reader prints.
        let answer = sandbox.xpkg(arguments).ok().never_says(progress).line();
        assert!(answer.lines().all(|line| left.contains(line)), "{shown:?}");
        at_terminal(&sandbox, &format!("$XPKG -q {arguments}")).ok().never_says(progress);
    }
}

#[test]
fn completions_load_in_bash_and_complete_commands_flags_and_values() {
    let sandbox = Sandbox::new();
    sandbox.write("xpkg.bash", sandbox.xpkg("completions bash").ok().stdout);
    let script = r#"source xpkg.bash && COMP_WORDS=("$@") && COMP_CWORD=$(($# - 1))
        $(complete -p xpkg | sed 's/.*-F \([^ ]*\).*/\1/') xpkg "${@: -1}" "${@: -2:1}" && echo "${COMPREPLY[*]}""#;
    sandbox.write("complete", script);
    for (typed, offered) in [("mir", "mirror"), ("lock --up", "--upgrade"), ("export --format a", "argocd")] {
        assert_eq!(sandbox.run("bash", &format!("complete xpkg {typed}")).ok().line(), offered);
    }
}
