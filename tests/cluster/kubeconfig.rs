//! A faulty kubeconfig is explained without its credentials. No case reaches a server.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::{Run, Sandbox};

const SECRET: &str = "hunter2";
/// Nothing can listen on port 0.
const SERVER: &str = "server: 'https://127.0.0.1:0', insecure-skip-tls-verify: true";

/// The user's fields begin on line 7.
fn kubeconfig(cluster: &str, user: &str) -> String {
    format!(
        "current-context: test\n\
         contexts: [{{name: test, context: {{cluster: test, user: admin}}}}]\n\
         clusters: [{{name: test, cluster: {{{cluster}}}}}]\n\
         users:\n- name: admin\n  user:\n    {user}\n"
    )
}

fn sandbox() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set("NO_PROXY", "127.0.0.1");
    sandbox
}

fn status_in(sandbox: &Sandbox, cluster: &str, user: &str) -> Run {
    sandbox.write("config", kubeconfig(cluster, user));
    sandbox.xpkg("status -v --kubeconfig config").never_says(SECRET)
}

fn status(cluster: &str, user: &str) -> Run {
    status_in(&sandbox(), cluster, user)
}

/// `script` is the credential plugin.
fn status_with_plugin(script: &str) -> Run {
    let sandbox = sandbox();
    sandbox.write("plugin.sh", script);
    let plugin = "apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: sh";
    status_in(&sandbox, SERVER, &format!("exec: {{{plugin}, args: [plugin.sh, {SECRET}]}}"))
}

#[test]
fn a_syntax_error_gives_only_its_line_and_column() {
    assert_eq!(
        status(SERVER, "token: hunter2: more").exits(2).stderr,
        "error: cannot use the kubeconfig: `config` is malformed at line 7, column 19\n\
         hint: the text there is not shown, because it may be a credential\n"
    );
}

#[test]
fn a_token_with_a_line_end_is_named_and_not_quoted() {
    status(SERVER, r#"token: "hunter2\n""#).exits(2).reports("`token` is not");
}

#[test]
fn a_value_of_the_wrong_type_is_not_quoted() {
    status(SERVER, "exec: {command: sh, interactiveMode: hunter2}").exits(2).reports("malformed at line 7, column");
}

#[test]
fn the_malformed_one_of_several_files_is_named() {
    let mut sandbox = sandbox();
    sandbox.write("first", kubeconfig(SERVER, "token: hunter2"));
    sandbox.write("second", kubeconfig(SERVER, "token: [hunter2"));
    sandbox.set("KUBECONFIG", std::env::join_paths(["first", "second"]).unwrap());
    sandbox.xpkg("status").exits(2).reports("`second` is malformed at line").never_says(SECRET);
}

#[test]
fn the_default_file_is_not_quoted_either() {
    let sandbox = sandbox();
    sandbox.write("../home/.kube/config", kubeconfig(SERVER, "token: hunter2: more"));
    sandbox.xpkg("status").exits(2).reports("`~/.kube/config` is malformed at line 7").never_says(SECRET);
}

#[test]
fn a_kubeconfig_in_place_of_its_path_is_not_quoted() {
    let encoded = BASE64_STANDARD.encode(kubeconfig(SERVER, &format!("token: {}", SECRET.repeat(20))));
    sandbox().set("KUBECONFIG", &encoded).xpkg("status").exits(2).reports("not its content").never_says(&encoded[..20]);
}

#[test]
fn key_data_that_is_not_base64_is_not_quoted() {
    let user = "{client-certificate-data: YQ==, client-key-data: hunter2!}";
    status(SERVER, user).exits(2).reports("`client-key-data` is not base64");
}

#[test]
fn a_key_that_is_not_pem_is_not_quoted() {
    let key = BASE64_STANDARD.encode("-----BEGIN PRIVATE KEY----- hunter2\n");
    let user = format!("{{client-certificate-data: YQ==, client-key-data: {key}}}");
    status(SERVER, &user).exits(2).reports("not a usable pair in PEM");
}

#[test]
fn a_key_in_place_of_its_path_is_not_quoted() {
    let user = "{client-certificate-data: YQ==, client-key: hunter2}";
    status(SERVER, user).exits(2).reports("cannot read the file that `client-key` names");
}

#[test]
fn a_token_in_place_of_its_path_is_not_quoted() {
    status(SERVER, "tokenFile: hunter2").exits(2).reports("cannot read the file that `tokenFile` names");
}

#[test]
fn the_output_of_a_failed_plugin_is_not_quoted() {
    status_with_plugin("echo $1; echo $1 >&2; exit 7").exits(2).reports("plugin `sh` failed (exit status: 7)");
}

#[test]
fn the_malformed_output_of_a_plugin_is_not_quoted() {
    status_with_plugin(r#"echo "{status: {token: $1""#).exits(2).reports("did not print a valid credential");
}

#[test]
fn the_output_of_a_plugin_that_fails_to_renew_a_token_is_not_quoted() {
    let expired = r#"{"status": {"token": "old", "expirationTimestamp": "2001-01-01T00:00:00Z"}}"#;
    // Connecting runs the plugin three times, and the first request runs it again.
    let script = format!("echo >> runs; if [ $(wc -l < runs) -le 3 ]; then echo '{expired}'; else echo $1; exit 7; fi");
    status_with_plugin(&script).exits(2).reports("plugin `sh` failed");
}

#[test]
fn a_password_in_the_servers_url_is_left_out() {
    let cluster = "server: 'https://admin:hunter2@127.0.0.1:0', insecure-skip-tls-verify: true";
    status(cluster, "token: t").exits(3).reports("cannot reach the cluster at https://127.0.0.1:0:");
}

#[test]
fn a_password_in_the_proxys_url_is_left_out() {
    let cluster = format!("{SERVER}, proxy-url: 'ftp://admin:hunter2@127.0.0.1:0'");
    status_in(&Sandbox::new(), &cluster, "token: t").exits(2).reports("`proxy-url` is not an http or https URL");
}
