//! What the API server asks of every object, whatever its schema says.

use serde_json::Value;

use super::{Run, ViolationKind};
use crate::json::Json;
use crate::schema::{FieldPath, builtin};

const LONGEST_LABEL: usize = 63;
const LONGEST_NAME: usize = 253;
const NAME_HINT: &str = "use a short name of lowercase letters, digits and `-`";

fn is_word(text: &str, is_letter: fn(&u8) -> bool, punctuation: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(is_letter)
        && bytes.last().is_some_and(is_letter)
        && bytes.iter().all(|byte| is_letter(byte) || punctuation.contains(byte))
}

fn is_dns_word(text: &str) -> bool {
    is_word(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

fn is_dns_label(text: &str) -> bool {
    text.len() <= LONGEST_LABEL && is_dns_word(text)
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= LONGEST_NAME && text.split('.').all(is_dns_word)
}

fn is_label_word(text: &str) -> bool {
    text.len() <= LONGEST_LABEL && is_word(text, u8::is_ascii_alphanumeric, b"-_.")
}

fn is_qualified(text: &str) -> bool {
    text.split_once('/').map_or(is_label_word(text), |(prefix, name)| is_subdomain(prefix) && is_label_word(name))
}

impl Run<'_> {
    /// The name and the namespace, which only a top-level object needs.
    pub(super) fn check_identity(&mut self, metadata: &Value, is_namespaced: bool) {
        let path = |key| FieldPath::of(&["metadata", key]);
        let is_blank = |key: &str| metadata[key].is_null() || metadata[key] == "";
        if is_blank("name") && is_blank("generateName") {
            self.require(&path("name"));
        }
        for key in ["name", "generateName", "namespace"] {
            let text = metadata[key].text();
            let is_valid = match key {
                "name" => is_subdomain(text),
                "generateName" => is_subdomain(&text.strip_suffix('-').map_or(text.into(), |stem| format!("{stem}a"))),
                _ => !is_namespaced || is_dns_label(text),
            };
            if !text.is_empty() && !is_valid {
                self.refuse(ViolationKind::Value, &path(key), "is not a valid name", Some(NAME_HINT.into()));
            }
        }
    }

    /// An embedded object may be of any type, so its name is held only to what every type needs.
    pub(super) fn check_embedded(&mut self, object: &Value, path: &FieldPath) {
        let is_segment = |name: &str| !name.contains(['/', '%']) && name != "." && name != "..";
        type Test = fn(&str) -> bool;
        let checks: [(&[_], Test, _); 4] = [
            (&["apiVersion"], |text| !text.is_empty() && text.matches('/').count() < 2, "write it as GROUP/VERSION"),
            (&["kind"], |text| is_dns_label(&text.to_lowercase()), "use letters and digits"),
            (&["metadata", "name"], is_segment, "leave out `/` and `%`"),
            (&["metadata", "namespace"], |text| text.is_empty() || is_dns_label(text), NAME_HINT),
        ];
        for (keys, is_valid, hint) in checks {
            if keys.iter().fold(object, |value, key| &value[key]).as_str().is_some_and(|text| !is_valid(text)) {
                self.refuse(ViolationKind::Value, &path.join(&FieldPath::of(keys)), "is not valid", Some(hint.into()));
            }
        }
        self.check_resource(object, path);
    }

    /// `apiVersion`, `kind` and `metadata`, at the top or in an embedded object.
    pub(super) fn check_resource(&mut self, object: &Value, path: &FieldPath) {
        self.check(builtin::resource(), object, path);
        let hint =
            || Some("use at most 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end".into());
        let metadata = &object["metadata"];
        let path = path.child("metadata");
        for section in ["labels", "annotations"] {
            for (key, value) in metadata[section].fields() {
                let is_label = section == "labels";
                let path = path.child(section).child(key.as_str());
                if !is_qualified(&if is_label { key.clone() } else { key.to_lowercase() }) {
                    self.refuse(ViolationKind::Value, &path, "is not a valid key", hint());
                } else if is_label && !value.text().is_empty() && !is_label_word(value.text()) {
                    self.refuse(ViolationKind::Value, &path, "is not a valid label value", hint());
                }
            }
        }
        for (index, finalizer) in metadata["finalizers"].items().iter().enumerate() {
            if finalizer.as_str().is_some_and(|name| !is_qualified(name)) {
                self.refuse(
                    ViolationKind::Value,
                    &path.child("finalizers").child(index),
                    "is not a valid finalizer",
                    hint(),
                );
            }
        }
    }
}
