use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::{Context, Error, ProjectArgs, Result, progress};
use crate::diagnostic::{Excerpt, counted};
use crate::lint::{self, Closure, Code, Finding, Input, Report, Severity};
use crate::package::Tree;
use crate::project::{self, Project};
use crate::{Failure, Warning, files};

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
        let mut input = self.input()?;
        input.add_manifests(lint::read_manifests(&self.files)?)?;
        let _spinner = progress::spinner(context.out, "Checking");
        let mut closure = None;
        if let Some(project) = input.project() {
            let beside = project::META_FILES.map(|name| files::join(project.directory(), name));
            let hidden = beside.iter().find(|path| path.exists() && !beside.contains(&project.path));
            if let Some(package) = hidden.filter(|_| self.project.path.is_dir()) {
                let warning = Warning::new(format!("this checks {}, and not the package beside it", project.label()));
                context.out.warn([&warning.with_hint(format!("`xpkg lint -f {}` checks that", package.display()))]);
            }
            if !self.no_dependencies && !project.roots.is_empty() {
                let lock = context.lock_or_solve(project).await?;
                closure = Some(Closure::read(&project.through_mirrors(&context.client), &lock).await?);
            }
        }
        let report = lint::lint(&input, closure.as_ref(), &self.allow)?;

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
        let fails = report.count(Severity::Error) > 0 || (self.deny_warnings && !report.findings.is_empty());
        if fails { Err(Error::Reported(Failure::Refused)) } else { Ok(()) }
    }

    fn input(&self) -> Result<Input> {
        let ProjectArgs { path, crossplane_version } = &self.project;
        let project = match Project::load(path, crossplane_version.as_ref()) {
            Err(project::Error::NoRootFile(_)) if !self.files.is_empty() && path == Path::new(".") => {
                return Ok(Input::without_project(crossplane_version.clone()));
            }
            loaded => loaded?,
        };
        let tree = Tree { ignore: self.ignore.clone(), ..Tree::new(project.directory()) }
            .with_examples(self.examples_root.clone());
        Ok(Input::of_project(project, &tree)?)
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
