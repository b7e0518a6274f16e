//! Turns names and locations into stores, applying mirrors and the cache.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::cache::Cached;
use super::layout::Layout;
use super::registry::{Endpoint, Network, Permission, Registry};
use super::store::Store;
use super::{
    Cache, Destination, Error, Host, Image, Location, Login, MirrorRule, Mirrors, Reference, Repository,
    RepositoryReader, Result, Sink, Tag, Transport,
};
use crate::Reporter;

/// How to reach registries. Start from [`Settings::default`], and set the fields that you need.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Settings {
    /// Make no request; use only the cache and layouts.
    pub offline: bool,
    /// Where to keep manifests and package metadata.
    pub cache: Option<Cache>,
    /// TLS and timeouts.
    pub transport: Transport,
    /// Receives warnings and progress. With none, they are dropped.
    pub reporter: Option<Arc<dyn Reporter>>,
}

/// Opens registries, layouts and files. Clones share connections, tokens and open layouts.
///
/// The methods that are not `async` make no request, but read the index of a layout when it is first
/// named. [`Client::open`] also reads through a file that `docker save` wrote, to learn its digests.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    mirrors: Mirrors,
    uses_cache: bool,
    sink_permission: Permission,
}

struct Shared {
    offline: bool,
    cache: Option<Cache>,
    network: Arc<Network>,
    endpoints: Mutex<HashMap<Host, Arc<Endpoint>>>,
    registries: Mutex<HashMap<(Host, Permission), Arc<Registry>>>,
    layouts: Mutex<HashMap<PathBuf, Arc<Layout>>>,
}

impl Client {
    /// A client with no mirrors. Nothing is opened until it is used.
    pub fn new(Settings { offline, cache, transport, reporter }: Settings) -> Self {
        let network = Arc::new(Network::new(transport, reporter.unwrap_or_else(|| Arc::new(()))));
        let shared = Shared {
            offline,
            cache,
            network,
            endpoints: Mutex::default(),
            registries: Mutex::default(),
            layouts: Mutex::default(),
        };
        Self {
            shared: Arc::new(shared),
            mirrors: Mirrors::default(),
            uses_cache: true,
            sink_permission: Permission::Push,
        }
    }

    /// Also reads through `rules`, where the mirrors given so far do not apply.
    #[must_use]
    pub fn with_mirrors(&self, rules: impl IntoIterator<Item = MirrorRule>) -> Self {
        Self { mirrors: self.mirrors.clone().or(rules), ..self.clone() }
    }

    /// Reads through `rules` and no other mirrors.
    #[must_use]
    pub fn with_only_mirrors(&self, rules: impl IntoIterator<Item = MirrorRule>) -> Self {
        Self { mirrors: Mirrors::default().or(rules), ..self.clone() }
    }

    /// Asks registries even for what the cache holds, to prove that they hold it too.
    #[must_use]
    pub fn without_cache(&self) -> Self {
        Self { uses_cache: false, ..self.clone() }
    }

    /// Opens sinks with the right to read only, for looking at a target without changing it.
    #[must_use]
    pub(crate) fn read_only(&self) -> Self {
        Self { sink_permission: Permission::Pull, ..self.clone() }
    }

    /// Whether requests are forbidden.
    pub(crate) fn is_offline(&self) -> bool {
        self.shared.offline
    }

    /// The cache, if there is one.
    pub fn cache(&self) -> Option<&Cache> {
        self.shared.cache.as_ref()
    }

    /// The mirrors that reads go through.
    pub fn mirrors(&self) -> &Mirrors {
        &self.mirrors
    }

    /// Where everything that is done with this client reports its warnings and progress.
    pub fn reporter(&self) -> &Arc<dyn Reporter> {
        &self.shared.network.reporter
    }

    pub(crate) fn network(&self) -> &Network {
        &self.shared.network
    }

    fn check_online(&self, host: &Host) -> Result<()> {
        if self.shared.offline { Err(Error::Offline(host.clone())) } else { Ok(()) }
    }

    fn endpoint(&self, host: &Host) -> Result<Arc<Endpoint>> {
        self.check_online(host)?;
        Ok(self
            .shared
            .endpoints
            .lock()
            .entry(host.clone())
            .or_insert_with(|| Arc::new(Endpoint::new(host.clone(), self.shared.network.clone(), None)))
            .clone())
    }

    /// The registry that holds the repository `name`.
    fn registry(&self, name: &Repository, permission: Permission) -> Result<Arc<Registry>> {
        name.require_name()?;
        let host = name.host();
        let endpoint = self.endpoint(&host)?;
        Ok(self
            .shared
            .registries
            .lock()
            .entry((host, permission))
            .or_insert_with(|| Arc::new(Registry::new(endpoint, permission)))
            .clone())
    }

    fn layout(&self, path: &Path) -> Result<Arc<Layout>> {
        let mut layouts = self.shared.layouts.lock();
        if let Some(layout) = layouts.get(path) {
            return Ok(layout.clone());
        }
        let layout = Arc::new(Layout::open(path)?);
        layouts.insert(path.to_owned(), layout.clone());
        Ok(layout)
    }

    fn registry_repo(&self, name: Repository) -> Result<RepositoryReader> {
        name.require_name()?;
        let store: Arc<dyn Store> = match &self.shared.cache {
            Some(cache) if self.uses_cache => {
                let mut cached = Cached { cache: cache.clone(), registry: None };
                if !self.shared.offline {
                    cached.registry = Some(self.registry(&name, Permission::Pull)?);
                }
                Arc::new(cached)
            }
            _ => self.registry(&name, Permission::Pull)?,
        };
        Ok(RepositoryReader::new(store, name))
    }

    /// A repository, read from its mirror if it has one.
    ///
    /// # Errors
    ///
    /// If its mirror is a layout that cannot be read, or the client is offline and has no cache.
    pub fn repo(&self, name: &Repository) -> Result<RepositoryReader> {
        let Some(rule) = self.mirrors.rule_for(name) else { return self.registry_repo(name.clone()) };
        let repo = match &rule.to {
            Destination::Registry(_) => self.registry_repo(rule.rename(name)?)?,
            Destination::Layout(path) => RepositoryReader::new(self.layout(path)?.existing()?, name.clone()),
        };
        Ok(RepositoryReader { upstream: Some(name.clone()), ..repo })
    }

    /// The image that a reference names, read from its mirror if it has one.
    ///
    /// # Errors
    ///
    /// As [`Self::repo`]. Whether the image exists shows only when it is read.
    pub fn image(&self, reference: &Reference) -> Result<Image> {
        Ok(self.repo(reference.repository())?.image(reference.tag().cloned(), reference.identifier().clone()))
    }

    /// The image at a location.
    ///
    /// # Errors
    ///
    /// As [`Self::image`] for a reference. For a layout or a file, if it cannot be read, or if it
    /// holds several images and the location names none.
    pub fn open(&self, location: &Location) -> Result<Image> {
        match location {
            Location::Registry(reference) => self.image(reference),
            Location::Layout { path, reference } => self.layout(path)?.existing()?.image(reference.as_ref()),
            Location::File(path) => Layout::open_file(path),
        }
    }

    /// The named images of a layout, less the signatures and other things attached to them.
    ///
    /// # Errors
    ///
    /// If there is no layout at the path, or it is damaged.
    pub fn images_in(&self, layout: &Path) -> Result<Vec<Image>> {
        self.layout(layout)?.existing()?.images()
    }

    /// Where `rule` puts a repository.
    pub(crate) fn mirror_sink(&self, rule: &MirrorRule, name: &Repository) -> Result<Sink> {
        let name = rule.rename(name)?;
        Ok(match &rule.to {
            Destination::Registry(_) => Sink::new(self.registry(&name, self.sink_permission)?, name),
            Destination::Layout(path) => Sink::new(self.layout(path)?, name),
        })
    }

    /// Where to write `image` so that it is at `location`, and under which tag. Mirrors play no part.
    ///
    /// A location that gives no name takes the image's own.
    ///
    /// # Errors
    ///
    /// If the location is a layout that is damaged, or is a registry and the client is offline.
    pub fn sink(&self, location: &Location, image: &Image) -> Result<(Sink, Option<Tag>)> {
        let (name, tag) = match location.reference() {
            Some(reference) => (reference.repository().clone(), reference.tag().cloned()),
            None => (image.repo.upstream_name().clone(), image.tag.clone()),
        };
        let sink = match location {
            Location::Registry(_) => Sink::new(self.registry(&name, self.sink_permission)?, name),
            Location::Layout { path, .. } => Sink::new(self.layout(path)?, name),
            Location::File(path) => Sink::new(Arc::new(Layout::new_file(path)), name),
        };
        Ok((sink, tag))
    }

    /// Tries a login without storing it.
    ///
    /// # Errors
    ///
    /// [`Error::Denied`] if the registry does not accept it.
    pub async fn check_login(&self, host: &Host, login: Login) -> Result<()> {
        self.check_online(host)?;
        Endpoint::new(host.clone(), self.shared.network.clone(), Some(login)).ping().await
    }
}
