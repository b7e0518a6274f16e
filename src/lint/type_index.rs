//! Every type that the input or its dependencies define. A schema is parsed when an object first needs it.

use std::collections::HashMap;
use std::sync::OnceLock;

use super::input::Origin;
use crate::diagnostic::closest;
use crate::schema::{Crd, Era, Inventory, Item, TypeName, crossplane_kinds};

struct Definition<'a> {
    name: &'a TypeName,
    origin: Origin,
    inventory: &'a Inventory,
    item: &'a Item,
    crd: OnceLock<Option<Crd>>,
}

/// What the index holds for a group and a kind.
pub(super) enum TypeLookup<'a> {
    Found(&'a Crd),
    /// It is defined, but its definition does not parse.
    Unreadable,
    Undefined,
}

/// The definitions of types, by group.
pub(super) struct TypeIndex<'a> {
    era: Era,
    groups: HashMap<&'a str, Vec<Definition<'a>>>,
    /// Crossplane's own types, by group and kind.
    builtin: HashMap<(&'static str, &'static str), OnceLock<Option<Crd>>>,
}

/// Whether the API server itself has the group, or else Kubernetes has reserved it.
pub(super) fn is_kubernetes(group: &str) -> bool {
    ["", "apps", "batch", "autoscaling", "policy"].contains(&group) || group.ends_with(".k8s.io")
}

impl<'a> TypeIndex<'a> {
    pub fn new(era: Era, inventories: impl Iterator<Item = (Origin, &'a Inventory)>) -> Self {
        let mut groups = HashMap::<_, Vec<_>>::new();
        for (origin, inventory) in inventories {
            for (item, name) in
                inventory.items().iter().flat_map(|item| item.types.iter().map(move |name| (item, name)))
            {
                let definition = Definition { name, origin, inventory, item, crd: OnceLock::new() };
                groups.entry(name.group.as_str()).or_default().push(definition);
            }
        }
        Self { era, groups, builtin: crossplane_kinds().map(|name| (name, OnceLock::new())).collect() }
    }

    /// The definitions that a file from `origin` may use. Examples are never installed, so a package cannot use theirs.
    fn visible(&self, group: &str, origin: Origin) -> impl Iterator<Item = &Definition<'a>> {
        let definitions = self.groups.get(group).into_iter().flatten();
        definitions.filter(move |definition| definition.origin != Origin::Example || origin >= Origin::Manifest)
    }

    /// The type that an object in `file` means. Of two examples that define it, the nearer wins.
    pub fn get(&self, group: &str, kind: &str, origin: Origin, file: &str) -> TypeLookup<'_> {
        let distance = |definition: &&Definition<'_>| {
            let other = definition.inventory.chunk(definition.item).file();
            let shared = other.bytes().zip(file.bytes()).take_while(|(left, right)| left == right).count();
            (definition.origin, std::cmp::Reverse(shared))
        };
        let found = self.visible(group, origin).filter(|definition| definition.name.kind == kind).min_by_key(distance);
        let crd = match (found, self.builtin.iter().find(|(name, _)| **name == (group, kind))) {
            (Some(Definition { name, inventory, item, crd, .. }), _) => crd.get_or_init(|| {
                let crds = Crd::from_object(inventory.object(item).ok()?, self.era);
                crds.into_iter().find(|crd| crd.type_name() == **name)
            }),
            (None, Some((_, crd))) => crd.get_or_init(|| Crd::of_crossplane(group, kind)),
            (None, None) => return TypeLookup::Undefined,
        };
        crd.as_ref().map_or(TypeLookup::Unreadable, TypeLookup::Found)
    }

    /// The group and kind of every type but those that only examples define.
    fn shipped(&self) -> impl Iterator<Item = (&str, &str)> {
        let defined = self.groups.values().flatten().filter(|definition| definition.origin != Origin::Example);
        let defined = defined.map(|definition| (definition.name.group.as_str(), definition.name.kind.as_str()));
        defined.chain(self.builtin.keys().copied())
    }

    pub fn ships_group(&self, group: &str) -> bool {
        self.shipped().any(|(shipped, _)| shipped == group)
    }

    /// The type that an unknown one is probably a mistake for: another kind of its group, or its kind in a similar group.
    pub fn closest(&self, group: &str, kind: &str) -> Option<(&str, &str)> {
        let groups = || self.shipped().filter(|name| name.1 == kind).map(|name| name.0);
        let first_label = |group: &'_ str| group.split('.').next().map(String::from);
        let same_first_label = groups().filter(|other| first_label(other) == first_label(group));
        let similar = same_first_label.min_by_key(|other| (strsim::levenshtein(other, group), *other));
        let similar = similar.or_else(|| groups().filter(|other| strsim::osa_distance(other, group) == 1).min());
        let sibling = || closest(kind, self.shipped().filter(|name| name.0 == group).map(|name| name.1));
        self.shipped().find(|name| match similar {
            Some(similar) => *name == (similar, kind),
            None => name.0 == group && Some(name.1) == sibling(),
        })
    }
}
