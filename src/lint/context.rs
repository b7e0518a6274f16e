//! What the rules know beyond the document that they are checking.

use super::crossplane_versions::CrossplaneVersions;
use super::input::Input;
use super::type_index::TypeIndex;
use crate::project::Locked;
use crate::schema::{Inventory, Validator};

/// The state that all rules share in one run. Each file of `rules` adds its checks as methods.
pub(super) struct Linter<'a> {
    pub input: &'a Input,
    /// Every locked package with its objects; none if the dependencies were not read.
    pub dependencies: &'a [(Locked, Inventory)],
    /// If so, an unknown type or function may well come from one, and counts as not checked.
    pub has_unread_dependencies: bool,
    pub versions: CrossplaneVersions,
    pub types: TypeIndex<'a>,
    pub validator: Validator,
}
