//! Finds the Secrets that a package would publish.

use crate::Warning;
use crate::diagnostic::Excerpt;
use crate::yaml::{Document, Node, is_secret_kind};

/// A warning for each Secret with data in `document`, which never quotes the data.
///
/// A Secret counts at any depth: it may be in a `List`, or be what a Composition or an `Object` of
/// provider-kubernetes creates.
pub(super) fn secret_warnings(document: &Document<'_>) -> Vec<Warning> {
    let mut secrets = Vec::new();
    find_secrets(document.root(), false, &mut secrets);
    let warning = |secret: &Node<'_>| {
        let name = match secret.at(&["metadata", "name"]).and_then(Node::as_str) {
            Some(name) => format!("the Secret `{}`", Excerpt(name)),
            None => "a Secret with no name".into(),
        };
        let place = format!("{}:{}", Excerpt(document.file()), secret.line());
        Warning::new(format!("{place}: {name} goes into the package with its data")).with_hint(
            "anyone who can pull the package can read it; if it is real, name its file in a `.xpkgignore` beside it",
        )
    };
    secrets.into_iter().map(warning).collect()
}

/// The API server leaves `kind` out of the items of a `SecretList`.
fn find_secrets<'a, 'text>(node: &'a Node<'text>, in_secret_list: bool, found: &mut Vec<&'a Node<'text>>) {
    let kind = node.get("kind").and_then(Node::as_str);
    if (in_secret_list || kind.is_some_and(is_secret_kind)) && has_data(node) {
        found.push(node);
        return;
    }
    for (key, child) in node.fields() {
        find_secrets(child, kind == Some("SecretList") && key == "items", found);
    }
    for item in node.items() {
        find_secrets(item, in_secret_list, found);
    }
}

fn has_data(secret: &Node<'_>) -> bool {
    let is_blank = |value: &Node<'_>| value.is_null() || value.as_str() == Some("");
    ["data", "stringData"].into_iter().filter_map(|key| secret.get(key)).any(|data| match data.type_name() {
        "object" => data.fields().any(|(_, value)| !is_blank(value)),
        _ => !is_blank(data),
    })
}
