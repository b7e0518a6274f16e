//! The commands that work on one package, made of real CRDs.

use std::path::PathBuf;
use std::sync::Arc;

use xpkg::oci::copy::{self, Options};
use xpkg::oci::{Client, Image, Location, Reference};
use xpkg::ops::{self, CrdOptions, Session};
use xpkg::package::{Package, Runtime, Tree};
use xpkg::schema::Inventory;
use xpkg::sign::{self, Authority, Format, KeySource, PrivateKey, Signer, Verifier};

use super::{Job, Outcome, Table, options};
use crate::authoring::provider_aws;
use crate::support::fixture;
use crate::support::proxy::Proxy;
use crate::support::registry::Registry;
use crate::support::{Run, Sandbox, parts};
use crate::timing::WAN;
use crate::{call, need};

const FORGET: &str = "rm -rf ../home/.cache out";

pub fn run() {
    need!(parts::program("crane").and(parts::program("cosign")));
    let (aws, mut table) = (need!(provider_aws()), Table::default());
    let mut crds: Vec<_> = aws.path("package/crds").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    crds.sort();
    for (size, (step, tags)) in [(1033, 6), (10, 60), (1, 600)].into_iter().enumerate() {
        let (sandbox, registry) = (Sandbox::new(), need!(Registry::start()));
        let wan = Proxy::with_tokens(&registry.host, WAN);
        write_sources(&sandbox, crds.iter().step_by(step));
        sandbox.write("source", format!("{}/org/p:v1.0.0", wan.host));
        let publish = format!(
            "$XPKG build -f old -o ours.xpkg; $XPKG keygen; $XPKG push {0}/org/p:v1.0.0 -f ours.xpkg --key cosign.key
            seq 2 {tags} | xargs -P2 -I@ crane tag {0}/org/p:v1.0.0 v1.@.0",
            registry.host
        );
        Run::of(sandbox.command("sh", "-ec").arg(publish)).ok();
        table.fill(size, &sandbox, jobs(&registry.host, &wan.host));
        if size == 0 {
            table.fill(size, &sandbox, housekeeping(&wan.host));
        }
    }
    table.print(["2 CRDs, 6 tags", "207 CRDs, 60 tags", "2,065 CRDs, 600 tags"]);
}

/// Two versions of a provider. Every CRD of the newer has changed.
fn write_sources<'a>(sandbox: &Sandbox, crds: impl Iterator<Item = &'a PathBuf>) {
    for (index, path) in crds.enumerate() {
        let crd = std::fs::read_to_string(path).unwrap();
        sandbox.write(&format!("new/crds/{index}.yaml"), crd.replace(" managementPolicies:", " addedPolicies:"));
        sandbox.write(&format!("old/crds/{index}.yaml"), crd);
    }
    for version in ["old", "new"] {
        sandbox
            .write(&format!("{version}/crossplane.yaml"), fixture::Package::new("Provider", "provider-aws").stream());
    }
}

fn source(client: &Client, sandbox: &Sandbox) -> Image {
    client.image(&sandbox.read("source").parse().unwrap()).unwrap()
}

fn target(sandbox: &Sandbox) -> Location {
    format!("{}/org/p:v1.0.0", sandbox.read("target")).parse().unwrap()
}

async fn copy_to(client: &Client, from: Image, location: Location) -> Outcome {
    let (to, tag) = client.sink(&location, &from)?;
    copy::copy(copy::Job { from, to, tag }, Options::default(), Arc::new(())).await?;
    Ok(())
}

fn jobs(registry: &str, wan: &str) -> Vec<Job> {
    let crossplane = |arguments: &str| parts::crossplane_cli().map(|cli| format!("{} xpkg {arguments}", cli.display()));
    let (from, to) = (format!("{wan}/org/p:v1.0.0"), "$(cat target)/org/p:v1.0.0");
    let digest = Sandbox::new().run("crane", &format!("digest {registry}/org/p:v1.0.0")).ok().line();
    let cosign = "--new-bundle-format=false --allow-http-registry";
    let mut diff = Job::new("diff", "");
    // Exit 1 says that a change is breaking.
    diff.scripts[0].1 = "$XPKG diff old new > out || grep -q 'major version bump' out".into();
    vec![
        Job::new("build", "build -f old -o out.xpkg")
            .library(call!(|client, sandbox| {
                let built = Tree::new(sandbox.path("old")).read()?.build(&Runtime::default())?;
                copy_to(client, built.image, Location::File(sandbox.path("out.xpkg"))).await?
            }))
            .peer("crossplane", crossplane("build -f old -o out.xpkg")),
        Job::new("push", &format!("push {to} -f ours.xpkg"))
            .library(call!(|client, sandbox| {
                copy_to(client, client.open(&Location::File(sandbox.path("ours.xpkg")))?, target(sandbox)).await?
            }))
            .peer("crane", format!("crane push ours.xpkg {to}")),
        Job::new("pull, with signatures", &format!("pull {from} -o oci:out"))
            .after(FORGET)
            .library(call!(|client, sandbox| {
                let layout = Location::Layout { path: sandbox.path("out"), reference: None };
                copy_to(client, source(client, sandbox), layout).await?
            }))
            .peer("oras", format!("oras cp -r --from-plain-http {from} --to-oci-layout out:v1"))
            .peer("crane, without", format!("crane pull --format oci {from} out")),
        Job::new("copy, with signatures", &format!("copy {from} {to}"))
            .after(FORGET)
            .library(call!(|client, sandbox| copy_to(client, source(client, sandbox), target(sandbox)).await?))
            .peer("oras", format!("oras cp -r --from-plain-http --to-plain-http {from} {to}"))
            .peer("crane, without", format!("crane cp {from} {to}")),
        Job::new("extract", "extract --from-xpkg ours.xpkg")
            .library(call!(|client, sandbox| {
                Package::open(&client.open(&Location::File(sandbox.path("ours.xpkg")))?).await?.gzipped_stream().await?
            }))
            .peer("crossplane", crossplane("extract --from-xpkg ours.xpkg")),
        Job::new("inspect", &format!("inspect {from}")).after(FORGET).library(call!(|client, sandbox| {
            let image = source(client, sandbox);
            let package = Package::open(&image).await?;
            let (stream, signatures) = tokio::join!(package.stream(), sign::list(&image.repo, package.digest()));
            (package.meta().await?, Inventory::new(stream?)?, signatures?)
        })),
        Job::new("versions", &format!("versions {wan}/org/p"))
            .library(call!(|client, sandbox| {
                xpkg::resolve::versions(client, sandbox.read("source").parse::<Reference>()?.repository()).await?
            }))
            .peer("crane", format!("crane ls {wan}/org/p")),
        Job::new("lint", "lint -f old").library(call!(|client, sandbox| {
            ops::lint(&Session::new(client.clone()).with_project(sandbox.path("old")), &Default::default()).await?
        })),
        diff.after(FORGET).library(call!(|client, sandbox| {
            let [old, new] = ["old", "new"].map(|name| sandbox.path(name).display().to_string());
            ops::diff(&Session::new(client.clone()), &old, &new, &[]).await?
        })),
        Job::new("get-crds", "get-crds old/crds -o out").after(FORGET).library(call!(|client, sandbox| {
            let crds = options(|crds: &mut CrdOptions| {
                crds.sources = vec![sandbox.path("old/crds")];
                crds.output_directory = sandbox.path("out");
            });
            ops::get_crds(&Session::new(client.clone()), &crds).await?
        })),
        Job::new("verify", &format!("verify {from} --key cosign.pub"))
            .after(FORGET)
            .library(call!(|client, sandbox| {
                let authority = Authority::Key(KeySource::File(sandbox.path("cosign.pub")));
                Verifier::new(None)?.verify(&source(client, sandbox), &authority, &[]).await?
            }))
            .peer("cosign", format!("cosign verify --key=cosign.pub --insecure-ignore-tlog=true {cosign} {from}")),
        // A new key each time, since signing twice with one key writes nothing.
        Job::new("sign, legacy format", &format!("sign {wan}/org/p@{digest} --key new.key --format legacy"))
            .after("rm -f new.key new.pub; $XPKG keygen --output-key-prefix new")
            .library(call!(|client, sandbox| {
                let key = PrivateKey::load(&KeySource::File(sandbox.path("new.key")), || Ok("secret".into()))?;
                let image = source(client, sandbox);
                let (sink, _) = client.sink(&sandbox.read("source").parse()?, &image)?;
                Signer::with_key(key, None).sign(client, &sink, image.digest().await?, &[Format::Legacy]).await?
            }))
            .peer(
                "cosign",
                format!("cosign sign --key=new.key --yes --use-signing-config=false --tlog-upload=false {cosign} {wan}/org/p@{digest}"),
            ),
    ]
}

/// The commands whose input has no size.
fn housekeeping(wan: &str) -> Vec<Job> {
    let mut login = Job::new("login", "");
    login.scripts[0].1 = format!("echo secret | $XPKG login {wan} -u user --password-stdin");
    vec![
        Job::new("init", "init demo configuration -d out").after(FORGET),
        Job::new("keygen", "keygen --output-key-prefix new")
            .after("rm -f new.key new.pub")
            .library(call!(|_, sandbox| sign::generate_key_files(&sandbox.path("new"), || Ok("secret".into()))?))
            .peer("cosign", "cosign generate-key-pair --output-key-prefix new".to_owned()),
        login.peer("oras", format!("echo secret | oras login --plain-http {wan} -u user --password-stdin")),
        Job::new("logout", &format!("logout {wan}"))
            .after("crane auth login \"$(cut -d/ -f1 source)\" -u user -p secret")
            .peer("oras", format!("oras logout {wan}")),
        Job::new("completions", "completions zsh"),
    ]
}
