//! Follows a page of the manual as a reader would, in one bash with the built `xpkg` on `PATH`.
//!
//! ```ignore
//! Page::read("docs/guides/example.md")
//!     .replace("registry.example.com", &registry.host)
//!     .before("xpkg lock --upgrade", "xpkg push registry.example.com/team/network:v1.1.0")
//!     .follow(&sandbox)
//!     .reports("Upgraded");
//! ```
//!
//! | In the page | Effect |
//! |---|---|
//! | A block marked `sh` | Each command runs, and must exit 0 |
//! | A block marked `console` | The same for each `$ ` command, which must also print the lines below it. Order and spacing are free, and `...` matches anything |
//! | A block marked `yaml FILE`, or any language and a file | Is written to FILE, from the current directory |
//! | `# exits N` in a command's comment | It must exit N |
//! | `<!-- not run: REASON -->` above a block | The block is left out |
//! | `<!-- not run "TEXT": REASON -->` above a block | Its commands that hold TEXT are left out |
//!
//! A command goes on over indented lines, and a closing `done` or `fi`. Other blocks are ignored.

use super::{Run, Sandbox, repository};

pub struct Page {
    path: String,
    steps: Vec<Step>,
    replacements: Vec<(String, String)>,
}

#[derive(Default)]
struct Step {
    line: usize,
    script: String,
    /// The lines that the page says it prints.
    shown: Vec<String>,
}

/// A fenced block.
pub struct Block {
    pub line: usize,
    pub language: String,
    pub file: Option<String>,
    pub text: String,
    /// The heading that it is under, without its `#`s.
    pub heading: String,
    /// What the `not run` marks above it name. An empty text matches every command.
    left_out: Vec<String>,
}

/// The fenced blocks of a page in this repository.
pub fn blocks(path: &str) -> Vec<Block> {
    let text = std::fs::read_to_string(repository(path)).unwrap();
    let (mut lines, mut blocks, mut left_out, mut heading) = (text.lines().zip(1..), Vec::new(), Vec::new(), "");
    while let Some((line, number)) = lines.next() {
        if let Some(mark) = line.strip_prefix("<!-- not run") {
            left_out.push(mark.strip_prefix(" \"").and_then(|rest| rest.split('"').next()).unwrap_or("").to_owned());
        } else if line.starts_with('#') {
            heading = line.trim_start_matches(['#', ' ']);
        } else if let Some(info) = line.strip_prefix("```") {
            let mut words = info.split_whitespace().map(String::from);
            let body = lines.by_ref().take_while(|(line, _)| *line != "```");
            blocks.push(Block {
                line: number,
                language: words.next().unwrap_or_default(),
                file: words.next(),
                text: body.flat_map(|(line, _)| [line, "\n"]).collect(),
                heading: heading.into(),
                left_out: std::mem::take(&mut left_out),
            });
        }
    }
    blocks
}

impl Block {
    fn steps(&self) -> Vec<Step> {
        let mut steps = match (&self.file, self.language.as_str()) {
            (Some(file), _) => {
                let [file, text] = [file, &self.text].map(|text| text.replace('\'', r"'\''"));
                let script = format!("mkdir -p \"$(dirname '{file}')\" && printf %s '{text}' >'{file}'");
                vec![Step { line: self.line, script, ..Step::default() }]
            }
            (None, "sh") => self.commands(""),
            (None, "console") => self.commands("$ "),
            (None, _) => Vec::new(),
        };
        steps.retain(|step| !self.left_out.iter().any(|text| step.script.contains(text)));
        steps
    }

    fn commands(&self, prompt: &str) -> Vec<Step> {
        let mut steps: Vec<Step> = Vec::new();
        for (text, line) in self.text.lines().zip(self.line + 1..).filter(|(text, _)| !text.trim().is_empty()) {
            let is_inner = prompt.is_empty() && (text.starts_with(' ') || ["done", "fi"].contains(&text));
            match (steps.last_mut(), text.strip_prefix(prompt)) {
                (Some(step), _) if is_inner || step.script.ends_with('\\') => step.script += &format!("\n{text}"),
                (_, Some(comment)) if comment.starts_with('#') => {}
                (_, Some(command)) => steps.push(Step { line, script: command.into(), ..Step::default() }),
                (step, None) => step.expect("a console block starts with a command").shown.push(text.into()),
            }
        }
        steps
    }
}

impl Step {
    fn exit_code(&self) -> u8 {
        let digit = self.script.split_once("# exits ").and_then(|(_, rest)| rest.get(..1));
        digit.map_or(0, |digit| digit.parse().unwrap())
    }
}

/// Whether a line of `output` is what the page shows.
fn prints(output: &str, shown: &str) -> bool {
    let squeezed = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let pattern = regex::Regex::new(&format!("^{}$", regex::escape(&squeezed(shown)).replace(r"\.\.\.", ".*")));
    output.lines().any(|line| pattern.as_ref().unwrap().is_match(&squeezed(line)))
}

impl Page {
    /// `path` is relative to the repository.
    pub fn read(path: &str) -> Self {
        Self {
            path: path.into(),
            steps: blocks(path).iter().flat_map(Block::steps).collect(),
            replacements: Vec::new(),
        }
    }

    /// Whether the page has nothing to run.
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// Puts `real` for `example` in commands and files, and the reverse in output. This is how a host is mapped.
    pub fn replace(mut self, example: &str, real: &str) -> Self {
        self.replacements.push((example.into(), real.into()));
        self
    }

    /// Runs `script` ahead of the first command that holds `text`, for what the page leaves to the reader.
    #[track_caller]
    pub fn before(mut self, text: &str, script: &str) -> Self {
        let index = self.steps.iter().position(|step| step.script.contains(text));
        let index = index.unwrap_or_else(|| panic!("{} has no command with `{text}`", self.path));
        self.steps.insert(index, Step { line: self.steps[index].line, script: script.into(), ..Step::default() });
        self
    }

    /// Gives everything that was printed, as `stdout`.
    #[track_caller]
    pub fn follow(self, sandbox: &Sandbox) -> Run {
        const SEPARATOR: char = '\u{1e}';
        assert!(!self.is_empty(), "{} has nothing to run", self.path);
        let mut script = String::from("set -uo pipefail; exec 2>&1; PATH=$(dirname \"$XPKG\"):$PATH\n");
        for step in &self.steps {
            let check = format!("[ $? = {} ] || exit 1; printf {SEPARATOR}", step.exit_code());
            script += &format!("{{ {}\n}}; {check}\n", step.script);
        }
        let script = self.replacements.iter().fold(script, |script, (example, real)| script.replace(example, real));
        sandbox.write("../page.sh", script);
        let mut run = sandbox.run("bash", "../page.sh");
        for (example, real) in &self.replacements {
            // In a mirror's path, a port's colon becomes `_`.
            run.stdout = run.stdout.replace(real, example).replace(&real.replace(':', "_"), example);
        }
        let outputs: Vec<_> = run.stdout.split(SEPARATOR).collect();
        for (index, (step, output)) in self.steps.iter().zip(&outputs).enumerate() {
            let place = format!("{}:{}: {}\n{output}", self.path, step.line, step.script);
            assert!(index + 1 < outputs.len(), "{place}did not exit {}", step.exit_code());
            for shown in &step.shown {
                assert!(prints(output, shown), "{place}did not print: {shown}");
            }
        }
        Run { command: self.path, ..run }.ok()
    }
}
