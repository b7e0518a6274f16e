use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

fn source(text: &str) -> Source {
    Source::new("test.yaml".into(), text.into())
}

fn values(text: &str) -> Vec<Value> {
    source(text).documents().unwrap().iter().map(|document| document.root().to_json()).collect()
}

fn error(text: &str) -> String {
    source(text).documents().unwrap_err().to_string()
}

#[test]
fn separators_and_comments_make_no_documents() {
    let text = "%YAML 1.2\n---\n# a\n--- # b\na: 1\n...\n\n---\n---\n\u{feff}b: 2\n...\nc: 3\n--- {d: 4}\n---\n~\n---";
    assert_eq!(values(text), [json!({"a": 1}), json!({"b": 2}), json!({"c": 3}), json!({"d": 4})]);
}

#[test]
fn errors_name_the_line_in_the_file() {
    assert!(error("a: 1\n---\nb: 1\nc: d: e\n").starts_with("test.yaml:4: "));
    assert_eq!(error("a: 1\n<<<<<<< HEAD\nb: 1\n=======\n"), "test.yaml:2: a merge conflict starts here");
    assert_eq!(
        Source::decode("x".into(), b"a: 1\nb: caf\xe9\n".to_vec()).unwrap_err().to_string(),
        "x:2: this is not UTF-8 text"
    );
}

#[test]
fn depth_and_aliases_are_bounded() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(values(&nested(256)).len(), 1);
    assert_eq!(error(&nested(257)), "test.yaml:1: values are nested more than 256 deep");
    let bomb: String = (1..30).map(|level| format!("k{level}: &k{level} [*k{0}, *k{0}, *k{0}]\n", level - 1)).collect();
    assert!(error(&format!("k0: &k0 x\n{bomb}")).ends_with("aliases expand to too much data"));
    assert!(error("a: &a [*a]").ends_with("an alias refers to the value that contains it"));
}

#[test]
fn only_keys_written_twice_are_warned_about() {
    let source = source("base: &base {a: 1}\nuse:\n  <<: *base\n  a: 2\n  b: 1\n  b: 2\n");
    let warnings: Vec<_> =
        source.only_document().unwrap().duplicate_key_warnings().map(|warning| warning.message).collect();
    assert_eq!(warnings, ["test.yaml:6: key `b` appears twice; the last one wins"]);
}

#[test]
fn removing_comments_keeps_every_value() {
    let text =
        "# top\n\na: |+ # header\n  # content\n\n# gone\n\nb: 'x # y' # gone\nc: [1, # gone\n  2]\nd: é#f\n  # gone\n";
    let stripped = source(text).only_document().unwrap().without_comments().into_owned();
    assert_eq!(stripped, "a: |+\n  # content\n\nb: 'x # y'\nc: [1,\n  2]\nd: é#f\n");
    assert_eq!(values(&stripped), values(text));
}

#[test]
fn edits_keep_the_layout() {
    let edit = |text: &str, change: &dyn Fn(Editor<'_>) -> Result<Source, Error>| {
        let source = source(text);
        change(Editor::new(&source, &source.only_document().unwrap(), &["spec", "list"])).unwrap().to_saved_text()
    };
    let append = |text| edit(text, &|editor| editor.append(&json!({"p": "new"})));
    assert_eq!(
        append("spec:\n  list:\n  - p: a # c\n  # end\nz: 1\n"),
        "spec:\n  list:\n  - p: a # c\n  - p: new\n  # end\nz: 1\n"
    );
    assert_eq!(append("spec:\r\n  list: [] # c\r\n"), "spec:\r\n  list: # c\r\n    - p: new\r\n");
    assert_eq!(append("spec:\n  list:\nz: 1\n"), "spec:\n  list:\n    - p: new\nz: 1\n");
    assert_eq!(append("z: |\n  text\n"), "z: |\n  text\nspec:\n  list:\n    - p: new\n");
    assert_eq!(append("spec: {list: [{p: a}]}\n"), "spec: {list: [{p: a}, {\"p\":\"new\"}]}\n");

    let remove = |text| edit(text, &|editor| editor.remove(0));
    assert_eq!(
        remove("spec:\n  list:\n    - p: a\n      q: b\n    # two\n    - p: c\n"),
        "spec:\n  list:\n    # two\n    - p: c\n"
    );
    assert_eq!(remove("spec:\n  list: # c\n    - {p: a}\n"), "spec:\n  list: [] # c\n");
    assert_eq!(remove("spec: {list: [{p: a}, {p: b}]}\n"), "spec: {list: [{p: b}]}\n");
    assert_eq!(
        edit("spec:\n  list:\n  - p: 'a' # c\n", &|editor| editor.set(0, &["p"], ">=1")),
        "spec:\n  list:\n  - p: \">=1\" # c\n"
    );
}

fn any_value() -> impl Strategy<Value = Value> {
    let text = || {
        prop_oneof![
            ".{0,12}",
            "[-+0-9xobeE_.:]{1,6}",
            "[ \n\t#:'\"<&*!|>%@`a-]{0,6}",
            "([\\[ a'\"\\\\\u{85}\u{202e}\u{2028}é]|##|::){0,6}",
            "(?i:y|n|yes|no|on|off|null|~|<<|=|true|\\.inf|\\.nan)"
        ]
    };
    let leaf = prop_oneof![
        text().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<bool>().prop_map(Value::from),
        Just(Value::Null)
    ];
    leaf.prop_recursive(3, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..4).prop_map(|entries| entries.into_iter().collect::<Value>()),
        ]
    })
}

proptest! {
    #![proptest_config(crate::seeded(3000))]

    #[test]
    fn what_we_print_reads_back_the_same(value in any_value()) {
        let document = json!({"value": value});
        prop_assert_eq!(values(&crate::escape::escaped(&to_string(&document))), [document]);
    }

    #[test]
    fn any_text_loads_or_fails_and_comments_never_carry_values(text in "([-:#&*|>\\[\\]{},'\"?aé1]|: |- | #|\n|\n  |---\n|<<){0,24}") {
        for document in source(&text).documents().iter().flatten() {
            prop_assert_eq!(values(&document.without_comments()), [document.root().to_json()]);
        }
    }
}
