//! Names of registries, repositories and images. Nothing is guessed: no Docker Hub, no `latest`.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use super::Digest;
use crate::diagnostic::Excerpt;
use crate::text_form::serde_as_text;
use crate::version::Version;
use crate::{Diagnostic, Failure};

/// Text that is not the name it should be.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
#[non_exhaustive]
pub enum NameError {
    #[error("`{}` names no registry; write it as `HOST/{}`", Excerpt(.0), Excerpt(.0))]
    NoRegistry(String),
    #[error("`{}` starts with a URL scheme; leave that out", Excerpt(.0))]
    Scheme(String),
    #[error("`{}` is not a registry host such as `registry.example.com:5000`", Excerpt(.0))]
    Host(String),
    #[error("`{}` is not a repository: after the host come lowercase letters, digits, `.`, `_` and `-`, between single slashes", Excerpt(.0))]
    Repository(String),
    #[error("`{}` has a tag or digest, but only the repository belongs here", Excerpt(.0))]
    Versioned(String),
    #[error("`{}` is not a tag: one has 1 to 128 letters, digits, `_`, `.` and `-`", Excerpt(.0))]
    Tag(String),
    #[error("`{}` is not a digest: one is `sha256:` and 64 lowercase hex digits", Excerpt(.0))]
    Digest(String),
    #[error("`{}` has no tag or digest; write it as `{}:TAG`", Excerpt(.0), Excerpt(.0))]
    Unversioned(String),
    #[error("`oci:` must be followed by a path")]
    NoPath,
    #[error("`{}` looks like a path, not a registry; write it as `oci:{}`", Excerpt(.0), Excerpt(.0))]
    BarePath(String),
    /// The text has `USER:PASSWORD@` in it. Only what follows that is kept.
    #[error("the login in front of `{}` cannot be part of a name; leave it out, and store it with `xpkg login`", Excerpt(.rest))]
    Login { rest: String },
    #[error("an image with no repository name cannot be in a registry or a mirror")]
    Unnamed,
}

impl NameError {
    /// Fails if `text` has a login in it.
    pub(super) fn refuse_login(text: &str) -> Result<(), Self> {
        match after_login(text) {
            Some(rest) => Err(Self::Login { rest: rest.into() }),
            None => Ok(()),
        }
    }
}

/// What follows `USER:PASSWORD@` or `TOKEN@`, if `text` has a login in front of a host as a URL would.
///
/// Only that part of such a text may be shown. An `@` before a digest or a version is no login.
pub fn after_login(text: &str) -> Option<&str> {
    for (at, _) in text.rmatch_indices('@') {
        let (before, rest) = (&text[..at], &text[at + 1..]);
        if rest.starts_with("sha256:") || rest.starts_with("sha512:") {
            continue;
        }
        let has_password = before.contains("://") || before.contains(':') && !before.contains('/');
        let has_domain =
            rest.rsplit_once('.').is_some_and(|(_, last)| last.len() > 1 && last.chars().all(char::is_alphabetic));
        let is_host = rest.contains(['/', ':']) || has_domain || rest == "localhost" || rest.parse::<IpAddr>().is_ok();
        if has_password || is_host {
            return Some(rest);
        }
    }
    None
}

impl Diagnostic for NameError {
    fn failure(&self) -> Failure {
        Failure::Input
    }
}

/// A registry's host name or address, with its port if it has one.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Host(String);

impl Host {
    /// Whether the host is this machine.
    pub(crate) fn is_loopback(&self) -> bool {
        is_loopback(split_port(&self.0).0)
    }

    pub(crate) fn is_docker_hub(&self) -> bool {
        matches!(self.as_str(), "docker.io" | "index.docker.io" | "registry-1.docker.io")
    }

    /// The host as it is written.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

pub(super) fn is_loopback(name: &str) -> bool {
    name == "localhost"
        || name.ends_with(".localhost")
        || name.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn split_port(host: &str) -> (&str, Option<&str>) {
    match host.rsplit_once(':') {
        // The colons of an IPv6 address are within its brackets.
        Some((name, port)) if !port.ends_with(']') => (name, Some(port)),
        _ => (host, None),
    }
}

impl FromStr for Host {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        NameError::refuse_login(text)?;
        let (name, port) = split_port(text);
        let is_plain =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-[]:".contains(&byte)) && !name.starts_with('.');
        let has_valid_port = port.is_none_or(|port| !port.starts_with('+') && port.parse::<u16>().is_ok());
        if is_plain && has_valid_port && url::Host::parse(name).is_ok() {
            Ok(Self(text.to_ascii_lowercase()))
        } else {
            Err(NameError::Host(text.into()))
        }
    }
}

/// Splits `host/path` or a bare `host`, where a host has a dot or a port or is `localhost`.
pub(super) fn split_host(text: &str) -> Result<(Host, Option<&str>), NameError> {
    NameError::refuse_login(text)?;
    if text.contains("://") {
        return Err(NameError::Scheme(text.into()));
    }
    let (host, path) = text.split_once('/').map_or((text, None), |(host, path)| (host, Some(path)));
    if !host.contains(['.', ':']) && host != "localhost" {
        return Err(NameError::NoRegistry(text.into()));
    }
    let is_segment = |segment: &str| {
        segment.starts_with(|first: char| first.is_ascii_alphanumeric())
            && segment.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_' | b'-'))
    };
    match path {
        Some(path) if path.contains([':', '@']) => Err(NameError::Versioned(text.into())),
        Some(path) if path.len() > 255 || !path.split('/').all(is_segment) => Err(NameError::Repository(text.into())),
        _ => Ok((host.parse()?, path)),
    }
}

/// `host/path`: where the versions of one package live.
///
/// An image that was just built, or that a layout lists under a bare tag, is in the *unnamed*
/// repository. No text parses as that one, no rule matches it, and no registry is asked for it.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Repository(Option<Arc<str>>);

impl Repository {
    pub(super) const UNNAMED: Self = Self(None);

    /// Whether the image has no repository name, in which case the host and the path are empty.
    pub fn is_unnamed(&self) -> bool {
        self.0.is_none()
    }

    /// Fails for the unnamed repository.
    pub(super) fn require_name(&self) -> Result<(), NameError> {
        if self.is_unnamed() { Err(NameError::Unnamed) } else { Ok(()) }
    }

    /// The registry.
    pub fn host(&self) -> Host {
        Host(self.as_str().split('/').next().unwrap_or_default().into())
    }

    /// What follows the host.
    pub fn path(&self) -> &str {
        self.as_str().split_once('/').map_or("", |(_, path)| path)
    }

    /// The last segment of the path, which suits a file's name. With no path, it is `image`.
    pub fn base_name(&self) -> &str {
        self.as_str().rsplit_once('/').map_or("image", |(_, last)| last)
    }

    /// The whole name, which is empty for the unnamed repository.
    pub fn as_str(&self) -> &str {
        self.0.as_deref().unwrap_or_default()
    }

    /// The reference to one tag or digest of this repository.
    pub fn at(&self, identifier: impl Into<Identifier>) -> Reference {
        Reference { repository: self.clone(), tag: None, identifier: identifier.into() }
    }

    /// `repository:tag@digest`, or `repository@digest` with no tag.
    pub fn pinned(&self, tag: Option<&Tag>, digest: Digest) -> Reference {
        Reference { repository: self.clone(), tag: tag.cloned(), identifier: digest.into() }
    }
}

impl FromStr for Repository {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        if !text.contains('/') {
            NameError::refuse_login(text)?;
            return Err(NameError::NoRegistry(text.into()));
        }
        let (host, path) = split_host(text)?;
        Ok(Self(Some(format!("{host}/{}", path.unwrap_or_default()).into())))
    }
}

/// A movable name for one image in a repository.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Tag(Box<str>);

impl Tag {
    /// The tag as it is written.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The version, if the tag has all three numbers.
    pub fn version(&self) -> Option<Version> {
        Version::from_tag(&self.0)
    }

    /// Whether this names a release, which people expect never to change.
    pub(crate) fn is_release(&self) -> bool {
        self.version().is_some_and(|version| !version.is_prerelease())
    }

    /// The tag `sha256-<hex><suffix>`, under which things attached to `subject` are kept.
    pub(crate) fn attached_to(subject: Digest, suffix: &str) -> Self {
        Self(format!("sha256-{}{suffix}", subject.hex()).into())
    }

    pub(crate) fn is_attachment(&self) -> bool {
        self.0.strip_prefix("sha256-").and_then(|rest| rest.get(..64)).and_then(Digest::from_hex).is_some()
    }
}

impl FromStr for Tag {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let is_valid = (1..=128).contains(&text.len())
            && !text.starts_with(['.', '-'])
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
        if is_valid { Ok(Self(text.into())) } else { Err(NameError::Tag(text.into())) }
    }
}

/// What picks one image out of a repository.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Identifier {
    /// Whatever the tag points at now.
    Tag(Tag),
    /// Exactly this content.
    Digest(Digest),
}

impl Identifier {
    /// The tag, if this is one.
    pub fn tag(&self) -> Option<&Tag> {
        match self {
            Self::Tag(tag) => Some(tag),
            Self::Digest(_) => None,
        }
    }

    /// The digest, if this is one.
    pub fn digest(&self) -> Option<Digest> {
        match self {
            Self::Tag(_) => None,
            Self::Digest(digest) => Some(*digest),
        }
    }

    /// The identifier with the `:` or `@` that joins it to a repository.
    pub(crate) fn as_suffix(&self) -> String {
        format!("{}{self}", if self.tag().is_some() { ':' } else { '@' })
    }
}

impl From<Tag> for Identifier {
    fn from(tag: Tag) -> Self {
        Self::Tag(tag)
    }
}

impl From<Digest> for Identifier {
    fn from(digest: Digest) -> Self {
        Self::Digest(digest)
    }
}

impl FromStr for Identifier {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        if text.contains(':') { text.parse().map(Self::Digest) } else { text.parse().map(Self::Tag) }
    }
}

/// `host/path:tag`, `host/path@digest` or `host/path:tag@digest`.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Reference {
    repository: Repository,
    /// Set only beside a digest.
    tag: Option<Tag>,
    identifier: Identifier,
}

impl Reference {
    /// The repository.
    pub fn repository(&self) -> &Repository {
        &self.repository
    }

    /// What to ask a store for: the digest if there is one, otherwise the tag.
    pub fn identifier(&self) -> &Identifier {
        &self.identifier
    }

    /// The tag, whether or not there is a digest too.
    pub fn tag(&self) -> Option<&Tag> {
        self.tag.as_ref().or(self.identifier.tag())
    }

    /// Splits into the texts of the repository, the tag and the digest, without checking them.
    pub(crate) fn split(text: &str) -> (&str, Option<&str>, Option<&str>) {
        let (name, digest) = text.split_once('@').map_or((text, None), |(name, digest)| (name, Some(digest)));
        match name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')) {
            Some((repository, tag)) => (repository, Some(tag), digest),
            None => (name, None, digest),
        }
    }
}

impl FromStr for Reference {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        NameError::refuse_login(text)?;
        let (repository, tag, digest) = Self::split(text);
        let repository: Repository = repository.parse()?;
        match (tag.map(str::parse::<Tag>).transpose()?, digest) {
            (tag, Some(digest)) => Ok(repository.pinned(tag.as_ref(), digest.parse()?)),
            (Some(tag), None) => Ok(repository.at(tag)),
            (None, None) => Err(NameError::Unversioned(text.into())),
        }
    }
}

/// With no repository name, this is the digest or the tag alone.
impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.repository.is_unnamed() {
            return self.identifier.fmt(f);
        }
        let tag = self.tag.as_ref().map(|tag| format!(":{tag}")).unwrap_or_default();
        write!(f, "{}{tag}{}", self.repository, self.identifier.as_suffix())
    }
}

impl fmt::Display for Identifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tag(tag) => tag.fmt(f),
            Self::Digest(digest) => digest.fmt(f),
        }
    }
}

macro_rules! display_as_written {
    ($($type:ty),+) => {$(
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }
    )+};
}

display_as_written!(Host, Repository, Tag);
serde_as_text!(Digest, Repository, Tag, Identifier, Reference);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn nothing_is_guessed_and_nothing_escapes_the_path() {
        let error = |text: &str| text.parse::<Reference>().unwrap_err();
        assert!(matches!(error("org/name:v1"), NameError::NoRegistry(_)));
        assert!(matches!(error("name:v1"), NameError::NoRegistry(_)));
        assert!(matches!(error("r.test:5000/org/name"), NameError::Unversioned(_)));
        assert!(matches!(error("https://r.test/name:v1"), NameError::Scheme(_)));
        assert!(matches!(error("r.test/a/../b:v1"), NameError::Repository(_)));
        assert!(matches!(error("r.test/a?x=1:v1"), NameError::Repository(_)));
        assert!(matches!(error("r.test/a:v1+build"), NameError::Tag(_)));
        assert!(matches!(error("r.test/a@sha256:abc"), NameError::Digest(_)));
    }

    #[test]
    fn a_digest_or_a_version_is_not_taken_for_a_login() {
        for text in
            ["r.test/a@sha256:12", "a:v1@sha256:abc", "r.test/a@v1.0.0", "a@1.0.0", "a@v1.x", "r.test:1/a@latest"]
        {
            assert_eq!(after_login(text), None, "{text}");
        }
    }

    #[test]
    fn only_this_machine_is_loopback() {
        let is_loopback = |host: &str| host.parse::<Host>().unwrap().is_loopback();
        assert!(["localhost:1", "a.localhost", "127.0.0.2:5000", "[::1]:5000", "[::1]"].into_iter().all(is_loopback));
        assert!(!["127.0.0.1.example.com", "localhost.example.com", "10.0.0.1:5000"].into_iter().any(is_loopback));
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn an_accepted_reference_reads_back_and_stays_in_its_url_path(text in "[a.]{1,4}(:[0-9]{1,2})?(/[a-c._#?%é-]{0,3}){1,3}(:[v1./-]{0,3})?(@sha256:[a-f]{64})?") {
            if let Ok(reference) = text.parse::<Reference>() {
                prop_assert_eq!(reference.to_string(), text);
                let path = format!("/v2/{}/manifests/{}", reference.repository().path(), reference.identifier());
                let url = url::Url::parse(&format!("https://{}{path}", reference.repository().host())).unwrap();
                prop_assert_eq!(url.path(), path);
            }
        }
    }
}
