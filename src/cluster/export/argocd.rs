//! One stream with a sync wave for each phase, in which Argo CD deletes nothing.

use serde_json::Value;

use super::Phase;
use crate::cluster::kube::object::Object;
use crate::json::slot;
use crate::yaml;

pub(super) fn stream(phases: Vec<Phase>) -> String {
    const OPTIONS: &str = "argocd.argoproj.io/sync-options";
    let annotate = |wave: usize, mut object: Value| {
        let ours = ["Prune=false", "Delete=false", "SkipDryRunOnMissingResource=true"];
        let setting = |option: &str| option.split('=').next().map(String::from);
        let theirs = object.annotation(OPTIONS).unwrap_or_default().split(',').map(str::trim);
        let theirs =
            theirs.filter(|option| !option.is_empty() && !ours.iter().any(|own| setting(own) == setting(option)));
        let options = theirs.chain(ours).collect::<Vec<_>>().join(",");
        *slot(&mut object, &["metadata", "annotations", OPTIONS]) = options.into();
        *slot(&mut object, &["metadata", "annotations", "argocd.argoproj.io/sync-wave"]) = wave.to_string().into();
        object
    };
    let waves = phases.into_iter().enumerate();
    yaml::to_stream(waves.flat_map(|(wave, phase)| phase.objects.into_iter().map(move |object| annotate(wave, object))))
}
