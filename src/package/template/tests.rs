//! The expected answers are those of Go 1.26's `text/template`, given the same variables.

use serde_json::json;

use super::*;

fn rendered(text: &str) -> Result<String> {
    let variables = json!({
        "Name": "a", "Café": "é", "Null": null, "Count": 3, "Ratio": 1.5,
        "Tags": ["x", "y", "z"], "Map": {"b": 2, "c": 3, "a": 1},
    });
    render(Path::new("t"), &Source::new("t".into(), text.into()), variables.as_object().unwrap())
}

#[test]
fn templates_give_gos_answers() {
    let cases = [
        ("{{ range $k, $v := .Map }}{{ $k }}={{ $v }} {{ end }}", "a=1 b=2 c=3 "),
        ("{{ $v := 1 }}{{ if true }}{{ $v = 2 }}{{ end }}{{ $v }}", "2"),
        (r#"{{ range .Tags }}{{ if eq . "y" }}{{ break }}{{ end }}{{ . }}{{ end }}"#, "x"),
        (r#"{{ range .Tags }}{{ if eq . "y" }}{{ continue }}{{ end }}{{ . }}{{ end }}"#, "xz"),
        (r#"{{ slice .Tags 1 }} {{ slice "hello" 1 3 }}"#, "[y z] el"),
        (
            r#"{{ .Absent }} {{ .Absent.Deeper }} {{ .Null }} {{ index .Map "d" }}"#,
            "<no value> <no value> <no value> <no value>",
        ),
        (
            r#"{{ eq .Absent "a" }} {{ or .Absent "b" }} {{ not .Absent }} {{ and .Absent (index .Tags 9) }}"#,
            "false b true <no value>",
        ),
        (r#"{{ printf "%s %v" .Absent .Null }} {{ print .Absent }}"#, "%!s(<nil>) <nil> <nil>"),
        (
            r#"{{ printf "%q %5.2f %-3d| %03d %*d %[1]s 100%%" .Name .Ratio .Count 7 2 1 }}"#,
            "\"a\"  1.50 3  | 007  1 a 100%",
        ),
        (
            r#"{{ .Tags }} {{ .Map }} {{ len .Map }} {{ print 1 2 "a" }} {{ println .Name }}"#,
            "[x y z] map[a:1 b:2 c:3] 3 1 2a a\n",
        ),
        (
            r#"{{ range 3 }}{{ . }}{{ end }} {{ (dict "a" .Map).a.b }} {{ .Name | printf "%s-%s" "b" | len }}"#,
            "012 2 3",
        ),
        (r#"{{ html "<a>" }} {{ js "a'b" }} {{ urlquery "a b&" }}"#, "&lt;a&gt; a\\'b a+b%26"),
        (
            r#"{{ define "a" }}{{ . }}{{ end }}{{ template "a" }} {{ template "a" .Name }} {{ block "b" 1 }}{{ . }}{{ end }}"#,
            "<no value> a 1",
        ),
        (r#"{{ indent 2 "a\n\nb\n" }}|{{ indent 2 "" }}"#, "  a\n  \n  b\n  |"),
        ("José {{- .Café }} é {{- /* é */}}{{ `é}}{{- ` }}", "Joséé éé}}{{- "),
        ("{{ range $i, $t := .Tags }}{{ $i }}{{ end }}{{ with $x := .Name }}{{ $x }}{{ $.Count }}{{ end }}", "012a3"),
    ];
    let mut wrong = Vec::new();
    for (template, expected) in cases {
        let answer = rendered(template).unwrap_or_else(|error| error.to_string());
        if answer != format!("{expected}\n") {
            wrong.push((template, answer));
        }
    }
    assert_eq!(wrong, []);
}

#[test]
fn what_go_refuses_is_refused() {
    let cases = [
        "{{ len .Absent }}",
        "{{ index .Tags 3 }}",
        r#"{{ eq .Count "3" }}"#,
        "{{ .Name.Deeper }}",
        r#"{{ dict "a" }}"#,
        r#"{{ indent -1 "a" }}"#,
        "{{ indent 2 .Absent }}",
        "{{ nil }}",
        "{{ upper .Name }}",
        "{{ printf “a” }}",
        r#"{{ template "absent" }}"#,
        "{{ range .Name }}{{ end }}",
    ];
    let accepted: Vec<_> = cases.into_iter().filter(|template| rendered(template).is_ok()).collect();
    assert_eq!(accepted, [""; 0]);
}

#[test]
fn a_directive_that_the_engine_would_get_wrong_is_refused() {
    for call in
        [r#""%q" .Tags"#, r#""%5v" .Map"#, r#""%05s" .Name"#, r#""%T" 1"#, r#""%x" 1.5"#, r#""%*d %#[3]v" 1 2 "a""#]
    {
        let message = rendered(&format!("{{{{ printf {call} }}}}")).unwrap_err().to_string();
        assert!(message.contains("`printf` does not support `%"), "{message}");
    }
}

#[test]
fn to_yaml_writes_a_whole_float_as_an_integer() {
    assert_eq!(rendered("{{ toYAML 2.0 }} {{ toYAML .Ratio }}").unwrap(), "2 1.5\n");
}

#[test]
fn a_syntax_error_names_its_line() {
    let message = rendered("é\n{{ printf “a” }}").unwrap_err().to_string();
    assert!(message.starts_with("t:2: ") && message.contains('“'), "{message}");
}

#[test]
fn a_branch_for_each_service_of_a_large_family_is_within_the_limits() {
    let branches: String = (0..180).map(|index| format!(r#"{{{{ else if eq .Name "s{index}" }}}}{index}"#)).collect();
    assert_eq!(rendered(&format!("{{{{ if false }}}}{branches}{{{{ else }}}}none{{{{ end }}}}")).unwrap(), "none\n");
}
