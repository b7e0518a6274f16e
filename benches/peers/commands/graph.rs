//! The commands that work on a graph.

use std::sync::Arc;
use std::time::Duration;

use xpkg::cluster::{Spec, export, import};
use xpkg::lint::{self as check, Closure, Input};
use xpkg::oci::copy::Plan;
use xpkg::oci::{Cache, Client, Mirrors};
use xpkg::project::{Graph, Lock, Project, sbom};
use xpkg::resolve::{self, Options, Upgrade};
use xpkg::sign::{Authority, KeySource, Verifier};

use super::{Job, Outcome, Table};
use crate::family::{Family, Shape};
use crate::support::Sandbox;
use crate::{call, need};

/// Puts back the root file, the lock and the cache as `lock` left them.
const RESTORE: &str = "rm -rf ../home/.cache out*; mkdir out; cp -r ../saved/.cache ../home; cp ../saved/xpkg.* .";

pub fn run() {
    let mut table = Table::default();
    for (size, (providers, tags)) in [(1, 6), (20, 60), (272, 6)].into_iter().enumerate() {
        let family = need!(Family::publish(&Shape { providers, tags, shared: 1000, own: 1000 }));
        let sandbox = &family.sandbox;
        sandbox
            .run("sh", "-ec 'mkdir ../saved; cp -r ../home/.cache xpkg.* ../saved; $XPKG export > exported.yaml'")
            .ok();
        family.sign("both");
        table.fill(size, sandbox, jobs(&family.wan.host));
    }
    table.print(["9 packages", "28 packages", "280 packages"]);
}

fn load(sandbox: &Sandbox) -> (Project, Lock) {
    let project = Project::load(&sandbox.path(""), None).unwrap();
    let lock = project.fresh_lock().unwrap();
    (project, lock)
}

async fn mirror_to(client: &Client, sandbox: &Sandbox, rule: String) -> Outcome {
    let images =
        xpkg::mirror::closure(&load(sandbox).1).iter().map(|image| client.image(image)).collect::<Result<_, _>>()?;
    let routes = xpkg::mirror::route(client, images, &Mirrors::default().or([rule.parse()?]))?;
    Plan::new(routes.jobs, Default::default()).await?.execute(Arc::new(())).await?;
    Ok(())
}

fn jobs(wan: &str) -> Vec<Job> {
    let restoring = |name, arguments: &str| Job::new(name, arguments).after(RESTORE);
    vec![
        Job::new("lock, cold", "lock").after("rm -rf ../home/.cache xpkg.lock").library(call!(|client, sandbox| {
            resolve::resolve(client, &Project::load(&sandbox.path(""), None)?, None, &Options::default()).await?
        })),
        restoring("lock --upgrade", "lock --upgrade").library(call!(|client, sandbox| {
            let ((project, lock), upgrade) = (load(sandbox), Upgrade::Everything);
            resolve::resolve(client, &project, Some(&lock), &Options { upgrade, ..Options::default() }).await?
        })),
        restoring("add", &format!("add {wan}/org/function-0")),
        Job::new("remove", "remove function-0")
            .after("$XPKG add \"$(sed -n 's,.*package: \\(.*function-0\\)$,\\1,p' xpkg.lock | head -1)\""),
        restoring("lock --check", "lock --check").library(call!(|_, sandbox| load(sandbox))),
        restoring("tree", "tree").library(call!(|_, sandbox| Graph::new(&load(sandbox).1).waves().0.len())),
        restoring("why", "why provider-family-cloud"),
        restoring("outdated", "outdated").library(call!(|client, sandbox| {
            let (project, lock) = load(sandbox);
            resolve::outdated(client, &project, &lock).await?
        })),
        restoring("sbom", "sbom").library(call!(|client, sandbox| {
            let (project, lock) = load(sandbox);
            sbom::cyclonedx(&project, &lock, &resolve::audit(client, &project, &lock).await?.metas)
        })),
        restoring("lint", "lint").library(call!(|client, sandbox| {
            let (project, lock) = load(sandbox);
            check::lint(
                &Input::of_project(project, &xpkg::package::Tree::new(sandbox.path("")))?,
                Some(&Closure::read(client, &lock).await?),
                &[],
            )?
        })),
        restoring("verify", "verify --key cosign.pub").library(call!(|client, sandbox| {
            let (verifier, authority) =
                (Verifier::new(None)?, Authority::Key(KeySource::File(sandbox.path("cosign.pub"))));
            let images: Vec<_> = load(sandbox)
                .1
                .packages()
                .iter()
                .map(|locked| client.image(&locked.reference()))
                .collect::<Result<_, _>>()?;
            futures::future::try_join_all(images.iter().map(|image| verifier.verify(image, &authority, &[]))).await?
        })),
        restoring("mirror to a registry", "mirror --to $(cat target)").library(call!(|client, sandbox| mirror_to(
            client,
            sandbox,
            sandbox.read("target")
        )
        .await?)),
        restoring("mirror to an archive", "mirror --to oci:out.tar").library(call!(|client, sandbox| {
            mirror_to(client, sandbox, format!("oci:{}", sandbox.path("out.tar").display())).await?
        })),
        Job::new("mirror --check of it", "mirror --check --to oci:out.tar"),
        Job::new("mirror from it", "mirror --from oci:out.tar --to $(cat target)"),
        restoring("export", "export").library(call!(|_, sandbox| {
            let (project, lock) = load(sandbox);
            export::export(&Spec::new(&project, lock, &Mirrors::default())?, &export::Options::default())?
        })),
        restoring("import", "import exported.yaml -f out/xpkg.yaml").library(call!(|client, sandbox| {
            let found = import::Found::in_files(&[sandbox.path("exported.yaml")], None)?;
            found.solve(client, &sandbox.path("out/xpkg.yaml"), None).await?
        })),
        restoring("cache clean", "cache clean")
            .library(call!(|_, sandbox| Cache::new(sandbox.path("../home/.cache/xpkg")).prune(Duration::ZERO)?)),
    ]
}
