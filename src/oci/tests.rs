//! What holds for the module as a whole.

use std::error::Error as _;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use futures::future::try_join_all;

use super::copy::{Job, Options, Outcome, Plan};
use super::*;

/// An image with no name, whose one layer is `layer`.
fn built(layer: impl Into<bytes::Bytes>) -> Image {
    let mut parts = Assembly::new("the image");
    let config = parts.add_bytes(media::CONFIG, "{}");
    let layer = parts.add_bytes(media::LAYER, layer);
    parts.finish(&Manifest::image(media::IMAGE, &config, &[layer]))
}

fn in_layout(layout: &Path, name: &str) -> Location {
    format!("oci:{}:{name}", layout.display()).parse().unwrap()
}

async fn copy_to(client: &Client, from: Image, location: Location) -> Result<Outcome> {
    let (to, tag) = client.sink(&location, &from)?;
    copy::copy(Job { from, to, tag }, Options::default(), Arc::new(())).await
}

fn offline() -> Client {
    Client::new(Settings { offline: true, ..Settings::default() })
}

#[expect(dead_code, reason = "it is a test that this compiles")]
fn public_futures_are_send(client: &Client, host: &Host, login: Login, job: Job, plan: &Plan) {
    fn is_send(_: impl Future + Send) {}
    let image = &job.from;
    is_send(client.check_login(host, login));
    is_send(image.manifest());
    is_send(image.digest());
    is_send(image.repo.tags());
    is_send(image.repo.manifest(&image.identifier));
    is_send(image.repo.digest_of(&image.identifier));
    is_send(Plan::new(vec![job.clone()], Options::default()));
    is_send(plan.execute(Arc::new(())));
    is_send(copy::copy(job.clone(), Options::default(), Arc::new(())));
}

#[test]
fn no_rule_matches_an_image_with_no_name() {
    let rule: MirrorRule = "m.test/all".parse().unwrap();
    assert!(matches!(rule.rename(&Repository::UNNAMED), Err(NameError::Unnamed)));
    assert_eq!(Mirrors::default().or([rule]).rule_for(&Repository::UNNAMED), None);
}

#[test]
fn no_registry_is_asked_for_an_image_with_no_name() {
    let image = built("a");
    let location = Location::Registry(image.reference(Digest::of(b"a")));
    assert!(matches!(offline().open(&location), Err(Error::Name(NameError::Unnamed))));
    assert!(matches!(offline().sink(&location, &image), Err(Error::Name(NameError::Unnamed))));
}

#[tokio::test]
async fn bare_tags_keep_their_place_in_a_layouts_index() {
    let (directory, client) = (tempfile::tempdir().unwrap(), offline());
    let names = ["unnamed.invalid/a:v1", "bare", "unnamed.invalid/z:v1"];
    for name in names {
        copy_to(&client, built(name), in_layout(directory.path(), name)).await.unwrap();
    }
    let index = std::fs::read_to_string(directory.path().join("index.json")).unwrap();
    assert!(names.map(|name| index.find(name).unwrap()).is_sorted(), "{index}");
}

#[tokio::test]
async fn an_outcome_names_its_target_with_and_without_the_digest() {
    let directory = tempfile::tempdir().unwrap();
    let location = in_layout(directory.path(), "r.test/a:v1");
    let outcome = copy_to(&offline(), built("a"), location.clone()).await.unwrap();
    assert_eq!(outcome.target_without_digest, location.to_string());
    assert_eq!(outcome.target, format!("{location}@{}", outcome.digest));
    assert_eq!(serde_json::json!(outcome).get("target_without_digest"), None);
}

/// The runtime has one thread, which must be free to release the lock that the copy waits for.
#[tokio::test]
async fn waiting_for_a_layouts_lock_does_not_block_the_executor() {
    let (directory, client) = (tempfile::tempdir().unwrap(), offline());
    let lock = File::create(directory.path().join("oci-layout")).unwrap();
    lock.lock().unwrap();
    let mut copying = Box::pin(copy_to(&client, built("a"), in_layout(directory.path(), "r.test/a:v1")));
    assert!(futures::poll!(&mut copying).is_pending());
    drop(lock);
    copying.await.unwrap();
}

#[tokio::test]
async fn copies_that_commit_to_one_layout_at_once_all_arrive() {
    let directory = tempfile::tempdir().unwrap();
    for layout in ["directory", "archive.tar"].map(|name| directory.path().join(name)) {
        let client = offline();
        let copies = (0..12).map(|number| {
            let size = if number % 3 == 0 { 2 << 20 } else { 10 };
            copy_to(&client, built(vec![number; size]), in_layout(&layout, &format!("r.test/a:t{number}")))
        });
        try_join_all(copies).await.unwrap();
        let images = offline().images_in(&layout).unwrap();
        assert_eq!(images.len(), 12);
        for image in images {
            image.repo.fetch_blob(&image.manifest().await.unwrap().layers()[0]).await.unwrap();
        }
    }
}

#[tokio::test]
async fn a_large_local_blob_that_is_damaged_is_not_copied() {
    let (directory, client) = (tempfile::tempdir().unwrap(), offline());
    let [source, target] = ["source", "target"].map(|name| directory.path().join(name));
    let blob = format!("blobs/sha256/{}", Digest::of(&vec![1; 2 << 20]).hex());
    copy_to(&client, built(vec![1; 2 << 20]), in_layout(&source, "v1")).await.unwrap();
    std::fs::write(source.join(&blob), vec![2; 2 << 20]).unwrap();
    let copied = copy_to(&client, client.open(&in_layout(&source, "v1")).unwrap(), in_layout(&target, "v1")).await;
    assert!(matches!(copied, Err(Error::Corrupt { .. })));
    assert!(!target.join(blob).exists());
}

#[test]
fn a_file_error_has_the_systems_error_as_its_source() {
    let directory = tempfile::tempdir().unwrap();
    let error = offline().open(&Location::File(directory.path().join("absent"))).err().unwrap();
    assert!(error.source().unwrap().is::<std::io::Error>());
}

#[test]
fn a_damaged_index_has_the_parsers_error_among_its_sources() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("index.json"), "{").unwrap();
    let error = offline().images_in(directory.path()).err().unwrap();
    assert!(error.source().unwrap().source().unwrap().is::<serde_json::Error>());
}

#[test]
fn no_error_for_a_name_quotes_a_login_in_it() {
    let logins = [
        "ci:s3cret",
        "s3cret",
        "ci:s3cret/s3cret",
        "ci:s3cret=s3cret",
        "c.i:s3cret@s3cret",
        "https://ci:s3cret",
        "oci://ci:s3cret",
    ];
    let digest = format!("r.test/a@{}", Digest::of(b""));
    for login in logins {
        for rest in ["r.test", "127.0.0.1:5000", "localhost", "r.test/a", "r.test/a:v1", &digest] {
            let text = format!("{login}@{rest}");
            for error in [
                text.parse::<Host>().err(),
                text.parse::<Prefix>().err(),
                text.parse::<Repository>().err(),
                text.parse::<Reference>().err(),
                text.parse::<Location>().err(),
                text.parse::<MirrorRule>().err(),
                format!("up.test={text}").parse::<MirrorRule>().err(),
            ] {
                assert!(matches!(&error, Some(NameError::Login { rest: kept }) if kept == rest), "{text}: {error:?}");
            }
        }
    }
}

#[test]
fn a_path_may_have_an_at_sign() {
    let path = "/home/me@example.com/packages";
    assert_eq!(format!("oci:{path}").parse::<Destination>().unwrap(), Destination::Layout(path.into()));
    assert_eq!(path.parse::<Location>().unwrap(), Location::File(path.into()));
}
