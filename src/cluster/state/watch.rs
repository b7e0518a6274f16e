//! Follows the package manager's objects while a change is under way.

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use serde_json::Value;

use super::crossplane::Crossplane;
use super::live::Live;
use crate::cluster::Result;
use crate::cluster::kube::api::{Cluster, Event};
use crate::cluster::kube::collection::Collection;

/// A [`Live`] that keeps up with the cluster.
pub(crate) struct Watch {
    pub live: Live,
    events: BoxStream<'static, (String, Result<Event>)>,
}

impl Watch {
    /// Returns once every collection has been listed afresh.
    pub async fn start(cluster: &Cluster, crossplane: Crossplane) -> Result<Self> {
        let follow = |collection: Collection| {
            let kind = collection.kind.clone();
            cluster.follow(collection).map(move |event| (kind.clone(), event)).boxed()
        };
        let mut streams: Vec<_> = Live::collections().into_iter().map(follow).collect();
        let lists = futures::future::join_all(streams.iter_mut().map(StreamExt::next)).await;
        let mut watch = Self { live: Live::new(crossplane, []), events: stream::select_all(streams).boxed() };
        lists.into_iter().flatten().try_for_each(|(kind, event)| event.map(|event| watch.absorb(&kind, event)))?;
        Ok(watch)
    }

    /// Waits for news, and takes in all that has arrived.
    pub async fn advance(&mut self) -> Result<()> {
        let mut next = self.events.next().await;
        while let Some((kind, event)) = next {
            self.absorb(&kind, event?);
            next = self.events.next().now_or_never().flatten();
        }
        Ok(())
    }

    /// Takes in the answer to a write, so that nothing is judged by the state before it.
    pub fn wrote(&mut self, object: Value) {
        self.absorb("", Event::Changed(object));
    }

    fn absorb(&mut self, kind: &str, event: Event) {
        match event {
            Event::Listed(listed) => {
                self.live.clear(kind);
                listed.into_iter().for_each(|object| self.live.insert(object));
            }
            Event::Deleted(deleted) => drop(self.live.remove(&deleted)),
            Event::Changed(changed) => {
                let generation = |object: &Value| object["metadata"]["generation"].as_u64();
                let newer = self.live.remove(&changed).filter(|known| generation(known) > generation(&changed));
                self.live.insert(newer.unwrap_or(changed));
            }
        }
    }
}
