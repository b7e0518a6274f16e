//! A stand-in for each vendor. `docs/registries.md` gives the source of each quirk.

use serde_json::json;

use super::modes::{self, Paging, always, refusal, refusal_saying};
use super::{Action, Answer, Auth, Mode, first, mode};

pub struct Vendor {
    pub name: &'static str,
    /// A path under which the vendor takes repositories.
    pub prefix: &'static str,
    pub auth: Auth,
    pub quirks: Vec<Mode>,
}

/// The login that every stand-in takes.
pub const LOGIN: &str = "ci:secret";

/// Each vendor as it is when a mirror should succeed. Blobs are served from `storage`.
pub fn all(storage: &str) -> Vec<Vendor> {
    let tokens = || Auth { login: Some(LOGIN), ..Auth::default() };
    let vendor = |name, quirks| Vendor { name, prefix: name, auth: tokens(), quirks };
    let no_chunks = || always("PATCH", "", refusal(416, "BLOB_UPLOAD_INVALID"));
    let throttles = |method, answer: Answer| first(2, method, "/manifests/", move || Action::Reply(answer.clone()));
    let immutable =
        |name| modes::immutable_tags(overwrite_refusals().into_iter().find(|(of, _)| *of == name).unwrap().1);
    let redirects = || modes::redirects_blobs(storage);
    let ecr = vec![
        throttles("PUT", refusal_saying(429, "TOOMANYREQUESTS", "Rate exceeded")),
        immutable("ecr"),
        no_chunks(),
        modes::ignores_mounts(),
        modes::no_digest_header(),
        modes::paged(Paging::Opaque, 2),
        redirects(),
    ];
    let artifact_registry = vec![
        needs_repository_in_project(),
        immutable("artifact-registry"),
        no_chunks(),
        modes::referrers_api(),
        redirects(),
    ];
    let acr = vec![
        throttles("PUT", refusal(429, "TOOMANYREQUESTS")),
        modes::referrers_api(),
        modes::paged(Paging::Link, 2),
        redirects(),
    ];
    let harbor =
        vec![always("POST", "mount=", refusal(401, "UNAUTHORIZED")), immutable("harbor"), modes::referrers_api()];
    let old_artifactory = vec![
        always("GET", "/referrers/", refusal(406, "UNSUPPORTED")),
        always("POST", "mount=", refusal(403, "DENIED")),
    ];
    let docker_hub = vec![
        throttles("GET", Answer::new(429, "Too Many Requests")),
        limits_depth(2),
        immutable("docker-hub"),
        modes::referrers_api(),
        redirects(),
    ];
    vec![
        Vendor { auth: Auth { is_basic: true, ..tokens() }, ..vendor("ecr", ecr) },
        vendor("ghcr", vec![no_chunks(), modes::paged(Paging::Link, 2), redirects()]),
        Vendor { prefix: "project/repository", ..vendor("artifact-registry", artifact_registry) },
        Vendor { auth: Auth { refresh_token: Some("refresh-me"), ..Auth::default() }, ..vendor("acr", acr) },
        Vendor { auth: Auth { refuses_tokens_as_basic: true, ..tokens() }, ..vendor("harbor", harbor) },
        vendor("artifactory", vec![immutable("artifactory"), modes::referrers_api()]),
        vendor("old-artifactory", old_artifactory),
        vendor("nexus", vec![immutable("nexus"), modes::paged(Paging::BrokenLink, 2), modes::ignores_mounts()]),
        vendor("quay", vec![immutable("quay"), modes::paged(Paging::Link, 2), modes::unannounced_referrers_api()]),
        Vendor {
            prefix: "group/project",
            ..vendor("gitlab", vec![limits_depth(4), modes::digest_tags_alias_their_subject(), redirects()])
        },
        vendor("docker-hub", docker_hub),
    ]
}

/// How each vendor refuses to move a tag.
pub fn overwrite_refusals() -> Vec<(&'static str, Answer)> {
    vec![
        ("ecr", refusal_saying(400, "TAG_INVALID", "the tag already exists in the repository")),
        ("artifact-registry", refusal_saying(400, "MANIFEST_INVALID", "The repository has enabled tag immutability")),
        ("harbor", refusal_saying(412, "PRECONDITION", "'p:latest' configured as immutable.")),
        ("artifactory", Answer::new(403, "")),
        ("nexus", refusal_saying(400, "UNKNOWN", "hosted/v2/p/manifests/latest cannot be updated")),
        ("quay", refusal(409, "TAG_IMMUTABLE")),
        ("gitlab", refusal(403, "DENIED")),
        ("docker-hub", refusal(403, "DENIED")),
    ]
}

/// A rule that stops a push of a 10 MiB package to a path of five segments.
pub struct Obstacle {
    pub vendor: &'static str,
    pub mode: Mode,
    /// What the error must say.
    pub cause: &'static str,
    /// What the hint must say.
    pub hint: &'static str,
}

pub fn obstacles() -> Vec<Obstacle> {
    let obstacle = |vendor, mode, cause, hint| Obstacle { vendor, mode, cause, hint };
    let everything = |answer: Answer| {
        mode(move |seen| if seen.repository().is_some() { Action::Reply(answer.clone()) } else { Action::Pass })
    };
    let large_uploads = |answer: Answer| {
        mode(move |seen| {
            let answer = answer.clone();
            if seen.header("content-length").parse().is_ok_and(|length: u64| length > 1 << 20) {
                Action::Serve(Box::new(|_| answer))
            } else {
                Action::Pass
            }
        })
    };
    let no_project = refusal_saying(401, "UNAUTHORIZED", "project a not found").header("www-authenticate", "");
    let harbor_quota =
        refusal_saying(403, "DENIED", "adding 10.0 MiB will exceed the configured upper limit of 1.0 MiB.");
    let quay_size = refusal_saying(
        400,
        "BLOB_UPLOAD_INVALID",
        "Uploaded blob of 10 MiB is larger than 1 MiB allowed by this registry",
    );
    let writes = |status, code, message| always("POST", "/uploads/", refusal_saying(status, code, message));
    let invalid = json!({"errors": [{"code": "MANIFEST_INVALID", "message": "manifest invalid", "detail": {"message": "unknown layer type"}}]});
    vec![
        obstacle("ecr", modes::only_repositories(Vec::new()), "NAME_UNKNOWN", "create it first"),
        obstacle("ghcr", large_uploads(Answer::new(413, "")), "413", "limits the size"),
        obstacle(
            "acr",
            writes(405, "UNKNOWN", "The operation is disallowed on this registry, repository or image."),
            "disallowed",
            "locked",
        ),
        obstacle("harbor", everything(no_project), "project a not found", "create it first"),
        obstacle("harbor", large_uploads(harbor_quota), "upper limit", "raise its quota"),
        obstacle("harbor", writes(403, "DENIED", "The system is in read only mode."), "read only", "administrator"),
        obstacle("nexus", writes(400, "UNKNOWN", "hosted/v2/p is read-only"), "hosted/v2/p", "administrator"),
        obstacle(
            "quay",
            writes(403, "DENIED", "Quota has been exceeded on namespace"),
            "on namespace",
            "raise its quota",
        ),
        obstacle("quay", writes(405, "DENIED", "System is currently read-only."), "currently", "administrator"),
        obstacle("quay", large_uploads(quay_size), "larger than 1 MiB", "limits the size"),
        obstacle("quay", always("GET", "/token", refusal(400, "NAME_INVALID")), "NAME_INVALID", "--to FROM=TO"),
        obstacle(
            "quay",
            always("PUT", "/manifests/", Answer::new(400, invalid)),
            "MANIFEST_INVALID",
            "unknown layer type",
        ),
        obstacle("gitlab", limits_depth(4), "DENIED", "nested this deep"),
        obstacle("docker-hub", limits_depth(2), "DENIED", "nested this deep"),
    ]
}

fn by_depth(is_wrong: impl Fn(usize) -> bool + Send + Sync + 'static, answer: Answer) -> Mode {
    mode(move |seen| {
        if seen.repository().is_some_and(|name| is_wrong(name.split('/').count())) {
            Action::Reply(answer.clone())
        } else {
            Action::Pass
        }
    })
}

/// A name that is too deep can belong to nobody, so it looks like a lack of rights.
fn limits_depth(most: usize) -> Mode {
    by_depth(move |depth| depth > most, refusal(401, "DENIED"))
}

/// Artifact Registry's names are `PROJECT/REPOSITORY/IMAGE`.
pub fn needs_repository_in_project() -> Mode {
    by_depth(|depth| depth < 3, refusal(400, "NAME_INVALID"))
}

/// Docker Hub, once the pulls of six hours are used up.
pub fn out_of_pulls() -> [Mode; 2] {
    [
        always("GET", "/manifests/", Answer::new(429, "You have reached your pull rate limit.")),
        always("GET", "/manifests/", Answer::new(429, "").header("ratelimit-remaining", "0;w=21600")),
    ]
}

/// A Harbor project that serves only signed images.
pub fn holds_back_unsigned() -> Mode {
    always("GET", "/manifests/", refusal_saying(412, "PROJECTPOLICYVIOLATION", "The image is not signed by cosign."))
}
