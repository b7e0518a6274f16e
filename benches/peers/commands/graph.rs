//! The commands that work on a graph.

use std::time::Duration;

use xpkg::oci::Client;
use xpkg::ops::{self, ImportSource, LockOptions, MirrorOptions, Session, Upgrade, VerifyOptions};
use xpkg::sign::{Authority, KeySource};

use super::{Job, Outcome, Table, options};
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

fn session(client: &Client, sandbox: &Sandbox) -> Session {
    Session::new(client.clone()).with_project(sandbox.path(""))
}

async fn mirror_to(client: &Client, sandbox: &Sandbox, rule: String) -> Outcome {
    let rule = rule.parse()?;
    ops::mirror(&session(client, sandbox), &options(|mirror: &mut MirrorOptions| mirror.to = vec![rule])).await?;
    Ok(())
}

fn jobs(wan: &str) -> Vec<Job> {
    let restoring = |name, arguments: &str| Job::new(name, arguments).after(RESTORE);
    vec![
        Job::new("lock, cold", "lock")
            .after("rm -rf ../home/.cache xpkg.lock")
            .library(call!(|client, sandbox| ops::lock(&session(client, sandbox), &LockOptions::default()).await?)),
        restoring("lock --upgrade", "lock --upgrade").library(call!(|client, sandbox| {
            let upgrade = options(|lock: &mut LockOptions| lock.upgrade = Upgrade::Everything);
            ops::lock(&session(client, sandbox), &upgrade).await?
        })),
        restoring("add", &format!("add {wan}/org/function-0")),
        Job::new("remove", "remove function-0")
            .after("$XPKG add \"$(sed -n 's,.*package: \\(.*function-0\\)$,\\1,p' xpkg.lock | head -1)\""),
        restoring("lock --check", "lock --check")
            .library(call!(|client, sandbox| ops::check_lock(&session(client, sandbox))?)),
        restoring("tree", "tree").library(call!(|client, sandbox| ops::graph(&session(client, sandbox)).await?)),
        restoring("why", "why provider-family-cloud"),
        restoring("outdated", "outdated")
            .library(call!(|client, sandbox| ops::outdated(&session(client, sandbox)).await?)),
        restoring("sbom", "sbom").library(call!(|client, sandbox| ops::sbom(&session(client, sandbox), None).await?)),
        restoring("lint", "lint").library(call!(|client, sandbox| ops::lint(
            &session(client, sandbox),
            &Default::default()
        )
        .await?)),
        restoring("verify", "verify --key cosign.pub").library(call!(|client, sandbox| {
            let signer = Authority::Key(KeySource::File(sandbox.path("cosign.pub")));
            let by_key = options(|verify: &mut VerifyOptions| verify.signer = Some(signer));
            ops::verify(&session(client, sandbox), None, &by_key).await?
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
        restoring("export", "export").library(call!(|client, sandbox| ops::export(
            &session(client, sandbox),
            &Default::default()
        )
        .await?)),
        restoring("import", "import exported.yaml -f out/xpkg.yaml").library(call!(|client, sandbox| {
            let session = Session::new(client.clone()).with_project(sandbox.path("out/xpkg.yaml"));
            ops::import(&session, &ImportSource::Files(vec![sandbox.path("exported.yaml")]), &Default::default())
                .await?
        })),
        restoring("cache clean", "cache clean")
            .library(call!(|client, sandbox| ops::prune_cache(&session(client, sandbox), Duration::ZERO)?)),
    ]
}
