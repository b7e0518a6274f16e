//! Follows the package manager's objects while a change is under way.

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use serde_json::Value;

use super::crossplane::Crossplane;
use super::live::Live;
use crate::cluster::Result;
use crate::cluster::kube::api::{Cluster, Event};
use crate::cluster::kube::collection::Collection;

/// A [`Live`] that keeps up with the cluster.
pub(crate) struct LiveWatch {
    pub live: Live,
    /// Never locked. The mutex only makes the watch `Sync`, which a future that borrows it needs to be `Send`.
    events: Mutex<BoxStream<'static, (String, Result<Event>)>>,
}

impl LiveWatch {
    /// Returns once every collection has been listed afresh.
    pub async fn start(cluster: &Cluster, crossplane: Crossplane) -> Result<Self> {
        let follow = |collection: Collection| {
            let kind = collection.kind.clone();
            cluster.follow(collection).map(move |event| (kind.clone(), event)).boxed()
        };
        let mut streams: Vec<_> = Live::collections().into_iter().map(follow).collect();
        let lists = futures::future::join_all(streams.iter_mut().map(StreamExt::next)).await;
        let mut watch =
            Self { live: Live::new(crossplane, []), events: Mutex::new(stream::select_all(streams).boxed()) };
        for (kind, event) in lists.into_iter().flatten() {
            watch.handle(&kind, event?);
        }
        Ok(watch)
    }

    /// Waits for an event, and then handles all that have arrived.
    pub async fn advance(&mut self) -> Result<()> {
        let mut next = self.events.get_mut().next().await;
        while let Some((kind, event)) = next {
            self.handle(&kind, event?);
            next = self.events.get_mut().next().now_or_never().flatten();
        }
        Ok(())
    }

    /// Records a version of an object, unless a later one is known already.
    ///
    /// The answer to a write goes here too, so that no package is judged by its state before the write.
    pub fn update(&mut self, object: Value) {
        let generation = |object: &Value| object["metadata"]["generation"].as_u64();
        let newer = self.live.remove(&object).filter(|known| generation(known) > generation(&object));
        self.live.insert(newer.unwrap_or(object));
    }

    fn handle(&mut self, kind: &str, event: Event) {
        match event {
            Event::Listed(listed) => {
                self.live.clear(kind);
                for object in listed {
                    self.live.insert(object);
                }
            }
            Event::Deleted(deleted) => drop(self.live.remove(&deleted)),
            Event::Changed(changed) => self.update(changed),
        }
    }
}
