//! Asks the registries for what a plan would have the cluster pull.

use crate::cluster::plan::Work;
use crate::cluster::{Error, Refusal, Result};
use crate::diagnostic::counted;
use crate::image_config::redirect;
use crate::oci::copy::{self, Job};
use crate::oci::{self, Client, Destination, Location, Reference};
use crate::{Warning, package};

impl Work {
    /// Each image with where the cluster pulls it, and whether it will now.
    fn images(&self) -> impl Iterator<Item = (Reference, &Reference, bool)> {
        self.desired.members.iter().flat_map(|member| {
            let is_new = member.object.is_some() && self.pulls_anew(member);
            let runtime = member.locked.runtime.clone().zip(member.runtime.as_ref());
            [(member.locked.reference(), &member.pulls)]
                .into_iter()
                .chain(runtime)
                .map(move |(from, to)| (from, to, is_new))
        })
    }

    /// `client`, reading from where the cluster pulls whatever it has no mirror for.
    pub fn reader(&self, client: &Client) -> Client {
        client.with_mirrors(
            self.images().filter_map(|(image, pulls, _)| redirect(image.repository(), pulls.repository())),
        )
    }

    /// Asks for every manifest and layer that the cluster is about to pull, without downloading a layer.
    pub async fn survey(&self, reader: &Client) -> Result<(Vec<Refusal>, Option<Warning>)> {
        let is_unseen = |image: &Reference, pulls: &Reference| {
            let rule = reader.mirrors().rule_for(image.repository());
            let is_local = rule.is_some_and(|rule| matches!(rule.to, Destination::Layout(_)));
            reader.is_offline() || is_local && image.repository() == pulls.repository()
        };
        let check = async |image: Reference, pulls: &Reference| {
            let look = async {
                let from = reader.image(&image)?;
                if is_unseen(&image, pulls) {
                    return from.manifest().await.map(|_| Vec::new());
                }
                let (to, _) = reader.read_only().sink(&Location::Registry(pulls.clone()), &from)?;
                let options = copy::Options { check_blobs: true, skip_attachments: true, force: false };
                let plan = copy::Plan::new(vec![Job { from, to, tag: None }], options).await?;
                Ok(plan.preview().into_iter().flat_map(|outcome| outcome.missing).collect())
            };
            let reason = match look.await {
                Ok(missing) => missing.first().map(|part| format!("the registry lacks {part}")),
                Err(oci::Error::NotFound { .. }) => Some("it is not there".into()),
                Err(error) => return Err(Error::Package(package::Error::Store(error))),
            };
            Ok(reason.map(|reason| Refusal::Unreachable { image: pulls.clone().into(), reason }))
        };
        let new = || self.images().filter(|(_, _, is_new)| *is_new);
        let refusals = futures::future::try_join_all(new().map(|(image, pulls, _)| check(image, pulls))).await?;
        let unseen = new().filter(|(image, pulls, _)| is_unseen(image, pulls)).count();
        let warning = (unseen > 0).then(|| {
            let images = counted(unseen, "image");
            Warning::new(format!("{images} could be checked only on this machine, not where the cluster will pull"))
        });
        Ok((refusals.into_iter().flatten().collect(), warning))
    }
}
