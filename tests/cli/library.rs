//! What the library promises besides what the binary shows.

use std::error::Error as _;
use std::sync::Arc;

use parking_lot::Mutex;
use xpkg::cluster::{Access, Options, Single};
use xpkg::oci::{Client, Location, Settings};
use xpkg::ops::{self, Error, ImportSource, PackageSource, Session, Signing};
use xpkg::package::Tree;
use xpkg::package::batch::Family;
use xpkg::{Diagnostic, Failure, Reporter, Warning};

use crate::world::Graph;

/// Compiles only if every operation can be spawned.
#[expect(dead_code, reason = "the check is made by the compiler")]
fn every_future_is_send(session: &Session, at: &Location, access: &Access, signing: &Signing, single: &Single) {
    fn send(_: impl Future + Send) {}
    send(session.checked_lock());
    send(ops::add(session, "", None));
    send(ops::batch(session, &Family::default(), &Default::default()));
    send(ops::build(session, &Tree::new(""), &Default::default()));
    send(ops::check_mirror(session, &Default::default()));
    send(ops::copy(session, at, at, &Default::default()));
    send(ops::diff(session, "", "", &[]));
    send(ops::export(session, &Default::default()));
    send(ops::extract(session, &PackageSource::OnlyFile, "".as_ref()));
    send(ops::get_crds(session, &Default::default()));
    send(ops::graph(session));
    send(ops::import(session, &ImportSource::Files(Vec::new()), &Default::default()));
    send(ops::inspect(session, at));
    send(ops::install(session, access, &Options::default()));
    send(ops::install_apis(session, access, &Options::default()));
    send(ops::install_package(session, access, single, &Options::default()));
    send(ops::lint(session, &Default::default()));
    send(ops::lock(session, &Default::default()));
    send(ops::login(session, &"r.test".parse().unwrap(), xpkg::oci::Login::IdentityToken(String::new())));
    send(ops::mirror(session, &Default::default()));
    send(ops::outdated(session));
    send(ops::pull(session, at, None, &Default::default()));
    send(ops::push(session, at, &Default::default()));
    send(ops::remove(session, &[]));
    send(ops::rollback(session, access, None, None, &Options::default()));
    send(ops::sbom(session, None));
    send(ops::sign(session, at, signing));
    send(ops::status(session, access, None));
    send(ops::uninstall(session, access, None, &Options::default()));
    send(ops::verify(session, None, &Default::default()));
    send(ops::versions(session, "", None));
}

#[derive(Default)]
struct Warnings(Mutex<Vec<String>>);

impl Reporter for Warnings {
    fn warning(&self, warning: &Warning) {
        self.0.lock().push(warning.message.clone());
    }
}

/// The project reads the layout `upstream`, and the client knows nothing of that.
fn session(graph: &Graph, root: &str, rest: &str, reporter: Arc<dyn Reporter>) -> Session {
    let sandbox = graph.want(&[root]);
    sandbox.write("xpkg.yaml", format!("{}mirrors: [{{to: 'oci:upstream'}}]\n{rest}", sandbox.read("xpkg.yaml")));
    let mut settings = Settings::default();
    settings.offline = true;
    settings.reporter = Some(reporter);
    Session::new(Client::new(settings)).with_project(sandbox.path(""))
}

#[tokio::test]
async fn a_session_applies_the_mirrors_and_the_policy_by_itself() {
    let graph = Graph::new(&["a:v1.0.0"]);
    graph.sandbox.xpkg("keygen").ok();
    let open = session(&graph, "a=v1.0.0", "", Arc::new(()));
    assert_eq!(ops::lock(&open, &Default::default()).await.unwrap().lock.packages().len(), 1);
    let guarded = session(&graph, "a=v1.0.0", "trust: [{prefix: r.test, key: cosign.pub}]", Arc::new(()));
    let error = ops::export(&guarded, &Default::default()).await.unwrap_err();
    assert!(matches!(error, Error::Signature(_)), "{error}");
    assert_eq!(error.failure(), Failure::Refused);
}

#[tokio::test]
async fn warnings_reach_the_reporter() {
    let graph = Graph::new(&["a:v1.0.0 b=v1.0.0", "b:v1.0.0 a=v1.0.0"]);
    let warnings = Arc::new(Warnings::default());
    ops::lock(&session(&graph, "a=v1.0.0", "", warnings.clone()), &Default::default()).await.unwrap();
    assert_eq!(*warnings.0.lock(), ["the graph has a cycle: r.test/org/a -> r.test/org/b -> r.test/org/a"]);
}

#[tokio::test]
async fn not_found_is_told_in_one_way_and_an_error_keeps_its_source() {
    let graph = Graph::new(&["a:v1.0.0 absent=v1.0.0"]);
    let session = session(&graph, "a=v1.0.0", "", Arc::new(()));
    let absent = "r.test/org/absent:v1.0.0";
    for error in [
        ops::inspect(&session, &absent.parse().unwrap()).await.unwrap_err(),
        ops::versions(&session, "r.test/org/absent", None).await.unwrap_err(),
        ops::diff(&session, absent, absent, &[]).await.unwrap_err(),
    ] {
        assert!(matches!(error, Error::Store(_)) && error.is_not_found(), "{error:?}");
    }
    let needed = ops::lock(&session, &Default::default()).await.unwrap_err();
    assert!(needed.is_not_found());
    assert_eq!(needed.source().unwrap().to_string(), needed.to_string().lines().next().unwrap());
}
