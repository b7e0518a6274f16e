//! Escapes what a terminal or a CI runner would take for a command in text that others wrote.
//!
//! A terminal interprets control characters, and reorders a line around bidirectional marks. A CI runner
//! runs as a command a line that starts with `::`, and `##[`, `##vso[` or `##teamcity[` anywhere. One character
//! of each becomes a `\uXXXX` escape, which JSON and double-quoted YAML read back as that character.

use std::borrow::Cow;

/// Whether a character acts on the text around it, in place of being shown.
pub(crate) fn is_control(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with everything escaped that a terminal or a runner would interpret. Newlines and tabs stay.
pub(crate) fn escaped(text: &str) -> Cow<'_, str> {
    let (mut result, mut copied) = (String::new(), 0);
    // A runner passes over white space and invisible characters before it looks for `::`.
    let mut starts_line = true;
    for (offset, character) in text.char_indices() {
        let needs_escape = match character {
            '\n' | '\t' => false,
            ':' => starts_line && text[offset..].starts_with("::"),
            '[' => text[..offset].trim_end_matches(|letter: char| letter.is_ascii_alphabetic()).ends_with("##"),
            _ => is_control(character),
        };
        starts_line = character == '\n' || (starts_line && !character.is_ascii_graphic());
        if needs_escape {
            result.extend([&text[copied..offset], &format!("\\u{:04x}", u32::from(character))]);
            copied = offset + character.len_utf8();
        }
    }
    if copied == 0 { text.into() } else { (result + &text[copied..]).into() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_what_would_be_interpreted_is_escaped() {
        let plain = "a::b [x] #[y] ## [z]\n\tcaf\u{e9} \u{1f469}\u{200d}\u{1f3a8}\n: :";
        assert_eq!(escaped(plain), plain);
        assert_eq!(escaped("\u{1b}[2J\r\u{9b}\u{202e}"), r"\u001b[2J\u000d\u009b\u202e");
        assert_eq!(escaped("::a\n \t::b\n\u{a0}\u{200b}::c"), "\\u003a:a\n \t\\u003a:b\n\u{a0}\u{200b}\\u003a:c");
        assert_eq!(escaped("a ##[b] ###vso[c]"), r"a ##\u005bb] ###vso\u005bc]");
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn json_reads_back_the_same(text in "([\\\\\"\\[ a:\n\u{7f}\u{85}\u{202e}\u{2066}]|::|##){0,8}") {
            let value = serde_json::json!({&text: [&text]});
            let written = escaped(&format!("{value:#}")).into_owned();
            prop_assert_eq!(escaped(&written), written.as_str());
            prop_assert_eq!(serde_json::from_str::<serde_json::Value>(&written).unwrap(), value);
        }
    }
}
