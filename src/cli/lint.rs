use std::path::PathBuf;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::{Context, ProjectArgs, Result, verdict};
use crate::diagnostic::{Excerpt, counted};
use crate::lint::{Code, Finding, Report, Severity};
use crate::ops::{self, LintOptions};

/// Check a package or a project against the schemas of its whole graph
#[derive(clap::Args)]
#[command(after_help = "A comment `# xpkg:allow CODE` allows a finding on its own line or the next.

Examples:
  xpkg lint
  xpkg lint claims/ provider-config.yaml
  xpkg lint -f package -e examples --format github
  helm template chart | xpkg lint - --crossplane-version v2.3.4")]
pub struct Args {
    /// Further manifests: files, directories, or - for standard input
    files: Vec<PathBuf>,
    #[command(flatten)]
    project: ProjectArgs,
    /// A package's directory of examples [default: ./examples, or else examples in the package root]
    #[arg(short, long, value_name = "DIR")]
    examples_root: Option<PathBuf>,
    /// Files and directories of a package to leave out, as for `build`
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Leave out the findings of this code
    #[arg(long, env = "XPKG_ALLOW", value_name = "CODE", value_delimiter = ',', value_parser = code_parser())]
    allow: Vec<Code>,
    /// Read no dependency, and count what needs one as not checked
    #[arg(long)]
    no_dependencies: bool,
    /// Fail on warnings too
    #[arg(long)]
    deny_warnings: bool,
    /// List what was not checked, and why
    #[arg(long)]
    show_unchecked: bool,
    /// How to print findings
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// With the source line
    #[default]
    Text,
    /// As annotations for GitHub Actions
    Github,
}

fn code_parser() -> impl TypedValueParser<Value = Code> {
    let codes = Code::ALL.iter().map(|code| PossibleValue::new(code.name()).help(code.summary()));
    PossibleValuesParser::new(codes).try_map(|name| name.parse::<Code>())
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let options = LintOptions {
            files: self.files,
            examples: self.examples_root,
            ignore: self.ignore,
            allow: self.allow,
            skip_dependencies: self.no_dependencies,
        };
        let report = ops::lint(&self.project.session(context), &options).await?;

        let mut shown = Vec::new();
        for finding in report.findings.iter().filter(|_| !context.out.is_json) {
            match self.format {
                Format::Text => shown.push(text(finding)),
                Format::Github => context.out.workflow_command(&annotation(finding))?,
            }
        }
        let unchecked = report.not_checked.iter().filter(|_| self.show_unchecked);
        let unchecked = unchecked.map(|entry| format!("not checked: {}: {}", entry.place, entry.reason));
        context.out.answer(&report, shown.into_iter().chain(unchecked))?;
        context.out.status("Checked", summary(&report));
        if !report.not_checked.is_empty() && !self.show_unchecked && !context.out.is_json {
            context.out.hint("`--show-unchecked` lists what was not checked");
        }
        verdict(if self.deny_warnings { report.findings.is_empty() } else { report.passes() })
    }
}

fn summary(report: &Report) -> String {
    let mut parts = vec![format!("{} valid", report.valid)];
    let counts = [(report.count(Severity::Error), "error"), (report.count(Severity::Warning), "warning")];
    parts.extend(counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(count, noun)));
    parts.extend((report.allowed > 0).then(|| format!("{} allowed", report.allowed)));
    let unchecked = report.not_checked.len();
    parts.extend((unchecked > 0).then(|| format!("{} not checked", counted(unchecked, "part"))));
    format!("{}: {}", counted(report.objects, "object"), parts.join(", "))
}

fn text(finding: &Finding) -> String {
    let (line, file) =
        (Excerpt(&finding.snippet.replace('\t', " ")).to_string(), Excerpt(&finding.place.file).to_string());
    let written = line.len() - line.trim_start_matches([' ', '-']).len()..line.len();
    let snippet = Snippet::source(&line).path(&file).line_start(finding.place.line);
    let level = if finding.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
    let group = level
        .primary_title(&finding.message)
        .id(finding.code.to_string())
        .element(snippet.annotation(AnnotationKind::Primary.span(written)))
        .element(Level::HELP.with_name("fix").message(&finding.fix));
    Renderer::plain().render(&[group]) + "\n"
}

fn annotation(finding: &Finding) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let file = data(&finding.place.file).replace(':', "%3A").replace(',', "%2C");
    let level = if finding.severity == Severity::Error { "error" } else { "warning" };
    let message = data(&format!("{}\nfix: {}", finding.message, finding.fix));
    format!("{level} file={file},line={},title={}::{message}", finding.place.line, finding.code)
}
