//! What a cluster holds now: Crossplane, its packages, and the history of each project.

pub(super) mod crossplane;
pub(super) mod history;
pub(super) mod installed;
pub(super) mod live;
pub(super) mod observed;
pub(super) mod release;
pub(super) mod watch;
