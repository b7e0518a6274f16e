//! Writes YAML that reads back the same, and that is safe to print.

use granit_parser::Event;
use serde::Serialize;

use super::load::events;
use crate::escape;

/// Writes one document.
///
/// # Panics
///
/// If `value` has no YAML form, which plain data always has.
pub fn to_string(value: &impl Serialize) -> String {
    let text = to_unescaped_string(value);
    if escape::escaped(&text) == text {
        return text;
    }
    // An escape means something only between double quotes, so each scalar that needs one gets them.
    let (mut result, mut copied) = (String::new(), 0);
    for (event, span) in events(&text).map_while(Result::ok) {
        if let (Event::Scalar { value, .. }, Some(range)) = (event, span.byte_range())
            && escape::escaped(&text[range.clone()]) != text[range.clone()]
        {
            let quoted = to_unescaped_string(&serde_saphyr::DoubleQuoted(value));
            result.extend([&text[copied..range.start], &escape::escaped(quoted.trim_end())]);
            copied = range.end;
        }
    }
    result + &text[copied..]
}

/// Writes a stream of documents.
pub fn to_stream<T: Serialize>(values: impl IntoIterator<Item = T>) -> String {
    values.into_iter().map(|value| format!("---\n{}", to_string(&value))).collect()
}

/// Writes one document that is never printed, with no more escapes than YAML itself needs.
pub(crate) fn to_unescaped_string(value: &impl Serialize) -> String {
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false, compact_list_indent: false };
    serde_saphyr::to_string_with_options(value, options).expect("plain data has a YAML form")
}
