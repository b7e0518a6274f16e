//! What must hold for any input to each parser. A target panics when it does not.
//!
//! This is a module of the library, to reach its private parts. `cargo test` runs every target on
//! seeded mutations, and `scripts/fuzz` under libFuzzer.
#![allow(missing_docs, reason = "no part of the API")]

use std::collections::HashMap;
use std::fmt::{Debug, Display};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde_json::{Value, json};

use crate::lint::{self, Input};
use crate::oci::{self, Assembly, Client, Digest, Image, Location, Manifest, MirrorRule, Settings, media};
use crate::package::{self, Kind, Package, Requirement, template};
use crate::project::{Graph, Lock, Request, RootFile, sbom};
use crate::schema::{self, Crd, Era, FieldPath, Inventory};
use crate::sign::{KeySource, PrivateKey, PublicKey};
use crate::version::{Constraint, Dialect, Version};
use crate::yaml::{self, Editor, Source};
use crate::{Diagnostic, escape};

pub struct Target {
    pub name: &'static str,
    /// `None` if the parser refused the input.
    pub run: fn(&[u8]) -> Option<()>,
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub static TARGETS: [Target; 11] = [
    Target { name: "yaml", run: load, seeds: seeds::yaml },
    Target { name: "editor", run: edit, seeds: seeds::root_files },
    Target { name: "constraint", run: constraint, seeds: seeds::constraints },
    Target { name: "names", run: names, seeds: seeds::names },
    Target { name: "lock", run: lock, seeds: seeds::locks },
    Target { name: "root", run: root_file, seeds: seeds::root_files },
    Target { name: "archive", run: archive, seeds: seeds::archives },
    Target { name: "stream", run: stream, seeds: seeds::layers },
    Target { name: "key", run: key, seeds: seeds::keys },
    Target { name: "schema", run: schemas, seeds: seeds::schemas },
    Target { name: "template", run: render, seeds: seeds::templates },
];

#[path = "seeds.rs"]
mod seeds;

/// Also words the error, which is code of its own.
fn accepted<T>(result: Result<T, impl Diagnostic>) -> Option<T> {
    result.map_err(|error| (error.to_string(), error.hint())).ok()
}

fn source(input: &[u8]) -> Option<Source> {
    accepted(Source::decode("input".into(), input.into()))
}

fn values(text: &str) -> Vec<Value> {
    let source = Source::new("output".into(), text.into());
    source.documents().unwrap().iter().map(|document| document.root().to_json()).collect()
}

fn in_file<T>(input: &[u8], check: impl FnOnce(PathBuf) -> T) -> T {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    check(file.path().into())
}

/// Neither dropping the comments nor writing and printing a document changes its value.
fn load(input: &[u8]) -> Option<()> {
    let source = source(input)?;
    for document in accepted(source.documents()).iter().flatten() {
        let value = [document.root().to_json()];
        assert_eq!(values(&format!("---\n{}", document.without_comments())), value);
        assert_eq!(values(&escape::escaped(&yaml::to_string(&value[0]))), value);
    }
    Some(())
}

/// An edit is refused, or leaves the list as long as it should be.
fn edit(input: &[u8]) -> Option<()> {
    let source = source(input)?;
    let document = accepted(source.only_document())?;
    for path in [&["packages"][..], &["spec", "dependsOn"]] {
        let Some(items) = accepted(document.list(path)) else { continue };
        let expect = |edited: Result<Source, yaml::Error>, length: usize| {
            if let Some(edited) = accepted(edited) {
                assert_eq!(edited.only_document().unwrap().list(path).unwrap().len(), length);
            }
        };
        let editor = Editor::new(&source, &document, path);
        expect(editor.append(&json!({"package": "r.test/a"})), items.len() + 1);
        for (index, item) in items.iter().enumerate().take(3) {
            expect(editor.remove(index), items.len() - 1);
            if item.get("version").is_some() {
                expect(editor.set(index, &["version"], ">=v1"), items.len());
            }
        }
    }
    Some(())
}

/// Parses `text`, and if that works, checks that what is shown of it parses to the same.
fn reads_back<T: FromStr + Display + Debug + PartialEq>(text: &str) -> Option<T> {
    let value: T = text.parse().ok()?;
    assert_eq!(value.to_string().parse().ok().as_ref(), Some(&value));
    Some(value)
}

fn constraint(input: &[u8]) -> Option<()> {
    let text = String::from_utf8_lossy(input);
    let (text, version) = text.split_once('\n').unwrap_or((&text, "v1.2.3"));
    reads_back::<Requirement>(text)?;
    if let (Some(constraint), Some(version)) = (reads_back::<Constraint>(text), reads_back::<Version>(version)) {
        assert!(constraint.to_string().is_ascii());
        assert!(constraint.is_valid_in(Dialect::Old) || !constraint.matches(&version, Dialect::Old));
        let _ = (constraint.matches(&version, Dialect::New), constraint.with_prereleases(), version.next_breaking());
    }
    Some(())
}

/// A name stays inside its URL's path, and a mirror's inside the mirror.
fn names(input: &[u8]) -> Option<()> {
    let text = String::from_utf8_lossy(input);
    let (text, rule) = text.split_once('\n').unwrap_or((&text, "m.test"));
    let _ = (reads_back::<Digest>(text), text.parse::<FieldPath>());
    let Location::Registry(reference) = reads_back(text)? else { return Some(()) };
    let (repository, identifier) = (reference.repository(), reference.identifier());
    let path = format!("/v2/{}/manifests/{identifier}", repository.path());
    assert_eq!(url::Url::parse(&format!("https://{}{path}", repository.host())).unwrap().path(), path);
    if let Ok(rule @ MirrorRule { to: oci::Destination::Registry(to), .. }) = &rule.parse()
        && let Ok(renamed) = rule.rename(repository)
    {
        assert!(to.rest_of(&renamed).is_some());
    }
    Some(())
}

fn lock(input: &[u8]) -> Option<()> {
    let lock = source(input).and_then(|source| accepted(Lock::parse(&source)))?;
    assert_eq!(Lock::parse(&Source::new("output".into(), lock.to_text())).unwrap(), lock);
    let roots = lock.roots.iter().map(|root| crate::project::Root::new(root.package.clone(), root.version.clone()));
    let request = Request::new(roots.collect(), lock.crossplane.clone());
    if request.is_answered_by(&lock) {
        let graph = Graph::new(&lock);
        assert_eq!(graph.cycle().is_none(), graph.waves().1.is_empty());
        sbom::cyclonedx("fuzz", &lock, &HashMap::new());
    }
    Some(())
}

/// A package that was added is a root, and one that was removed is not.
fn root_file(input: &[u8]) -> Option<()> {
    in_file(input, |path| {
        let mut file = accepted(RootFile::open(&path, None))?;
        let (package, version) = ("r.test/org/a".parse().unwrap(), ">=v9.0.0".parse().unwrap());
        if accepted(file.require(&package, Kind::Provider, &version)).is_some() {
            assert_eq!(file.project().root(&package).unwrap().version, version);
        }
        if accepted(file.remove(&package)).is_some() {
            assert!(file.project().root(&package).is_none());
        }
        Some(())
    })
}

/// Makes each tar header's checksum right again, or hardly any mutation would get past it.
fn with_checksums(input: &[u8]) -> Vec<u8> {
    let mut tar = input.to_vec();
    for block in tar.chunks_exact_mut(512).filter(|block| block[257..].starts_with(b"ustar")) {
        let mut header = tar::Header::from_byte_slice(block).clone();
        header.set_cksum();
        block.copy_from_slice(header.as_bytes());
    }
    tar
}

fn read_package(opening: impl Future<Output = Result<Image, package::Error>>) -> Option<()> {
    let reading = async {
        let image = opening.await?;
        let package = Package::open(&image).await?;
        accepted(package.meta().await);
        accepted(package::for_publishing(&[image], &[("a".into(), "b".into())].into()).await);
        Ok::<_, package::Error>(Inventory::new(package.stream().await?)?)
    };
    accepted(tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(reading)).map(drop)
}

fn archive(input: &[u8]) -> Option<()> {
    let client = Client::new(Settings { offline: true, ..Settings::default() });
    in_file(&with_checksums(input), |path| read_package(package::open(&client, &Location::File(path))))
}

/// The input is an image's two layers, so that the upper can hide files of the lower.
fn stream(input: &[u8]) -> Option<()> {
    let (mut parts, layers) = (Assembly::new("input"), with_checksums(input));
    let layers = layers.chunks(2048).take(2).map(|layer| parts.add_bytes(media::LAYER, layer.to_vec()));
    let (layers, config) = (layers.collect::<Vec<_>>(), parts.add_bytes(media::CONFIG, "{}"));
    read_package(async { Ok(parts.finish(&Manifest::image(media::IMAGE, &config, &layers))) })
}

/// The input is a key file, or what is inside one. With no password, no time goes to scrypt.
fn key(input: &[u8]) -> Option<()> {
    let wrapped = |label| pem::encode(&pem::Pem::new(label, input)).into_bytes();
    let is_key = |path| {
        let (source, mut is_private) = (KeySource::File(path), false);
        let refuse = || {
            is_private = true;
            Err(std::io::Error::other("there is none"))
        };
        assert!(accepted(PrivateKey::load(&source, refuse)).is_none());
        is_private || accepted(PublicKey::load(&source)).is_some()
    };
    let files = [input.to_vec(), wrapped("PUBLIC KEY"), wrapped("ENCRYPTED SIGSTORE PRIVATE KEY")];
    files.iter().any(|file| in_file(file, is_key)).then_some(())
}

/// Lint accounts for every object, and a type does not differ from itself.
fn schemas(input: &[u8]) -> Option<()> {
    let source = source(input)?;
    let documents = accepted(source.documents())?;
    let defined = |document: &yaml::Document<'_>| Crd::from_object(document.root().to_json(), Era::V1);
    let types: Vec<_> = documents.iter().map(defined).filter(|crds| !crds.is_empty()).collect();
    for crds in &types {
        assert_eq!(schema::compare(crds, crds), []);
        schema::compare(&types[0], crds);
        crds.iter().for_each(|crd| crd.served().for_each(|version| drop(crd.json_schema(version))));
    }
    let (count, mut subject) = (documents.len(), Input::without_project(None));
    drop(documents);
    subject.add_manifests(vec![source]).unwrap();
    let report = lint::lint(&subject, None, &[]).unwrap();
    assert!(report.valid <= report.objects && report.objects <= count);
    Some(())
}

fn render(input: &[u8]) -> Option<()> {
    let variables = json!({"Name": "a", "Tags": ["b", 1, null], "Map": {"c": 1.5}});
    accepted(template::render(Path::new("input"), &source(input)?, variables.as_object()?)).map(drop)
}

#[test]
fn every_target_survives_its_seeds_and_mutations_of_them() {
    for target in &TARGETS {
        let (seeds, mut random) = ((target.seeds)(), fastrand::Rng::with_seed(1));
        for seed in &seeds {
            assert!((target.run)(seed).is_some(), "{} refuses {}", target.name, seed.escape_ascii());
        }
        for seed in seeds.iter().cycle().take(150) {
            let [from, to] = [(); 2].map(|()| random.usize(..seed.len()));
            let [taken, dropped] = [from, to].map(|start| start..seed.len().min(start + random.usize(..12)));
            let mut input = seed.clone();
            input.splice(dropped, seed[taken].iter().copied());
            (target.run)(&input);
        }
    }
}
