use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Context, ProjectArgs, Result};
use crate::escape;
use crate::oci::Repository;
use crate::ops::{self, ProjectGraph};
use crate::project::{Graph, Link, Locked};

/// Show the dependency graph
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg tree
  xpkg tree --invert provider-family-aws
  xpkg tree --format dot | dot -Tsvg > graph.svg")]
pub struct TreeArgs {
    /// Show what depends on a package, or with none, on each leaf
    #[arg(short, long, value_name = "PACKAGE", num_args = 0..=1)]
    #[expect(clippy::option_option, reason = "this is how clap spells a flag with an optional value")]
    invert: Option<Option<String>>,
    /// How to draw it
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    project: ProjectArgs,
}

/// Show every path from the root file to a package
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg why provider-family-aws")]
pub struct WhyArgs {
    /// The package's name, or the end of it
    package: String,
    #[command(flatten)]
    project: ProjectArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Dot,
    Mermaid,
}

impl WhyArgs {
    pub async fn run(self, context: &Context) -> Result {
        TreeArgs { invert: Some(Some(self.package)), format: Format::Text, project: self.project }.run(context).await
    }
}

impl TreeArgs {
    pub async fn run(self, context: &Context) -> Result {
        let ProjectGraph { origin, lock } = ops::graph(&self.project.session(context)).await?;
        let graph = Graph::new(&lock);
        let tops = match &self.invert {
            None => vec![None],
            Some(Some(name)) => vec![lock.get(lock.pick(name)?)],
            Some(None) => {
                let (waves, in_cycles) = graph.waves();
                waves.into_iter().take(1).flatten().chain(in_cycles).map(Some).collect()
            }
        };
        let drawing = Drawing::new(&graph, &tops, self.invert.is_some(), origin.to_string());
        let lines = match self.format {
            Format::Text => &drawing.text,
            Format::Dot => &drawing.dot(),
            Format::Mermaid => &drawing.mermaid(),
        };
        context.out.answer(&drawing.json(), lines)
    }
}

/// A package, or with `None` the root file.
type Vertex<'a> = Option<&'a Locked>;

/// The part of a graph that is reached from some tops, in one direction.
struct Drawing<'a> {
    root_file: String,
    is_inverted: bool,
    text: Vec<String>,
    vertices: indexmap::IndexMap<Option<&'a Repository>, Vertex<'a>>,
    links: Vec<Link<'a>>,
}

fn key(vertex: Vertex<'_>) -> Option<&Repository> {
    vertex.map(|locked| &locked.package)
}

fn constraint_of(link: Link<'_>, is_inverted: bool) -> String {
    let written = link.version.to_string();
    // `(*)` marks a package that was expanded above, so the constraint `*` is put in words.
    let version = if written == "*" { "any version" } else { &written };
    format!(" ({}{version})", if is_inverted { "requires " } else { "" })
}

impl<'a> Drawing<'a> {
    fn new(graph: &Graph<'a>, tops: &[Vertex<'a>], is_inverted: bool, root_file: String) -> Self {
        let mut drawing =
            Self { root_file, is_inverted, text: Vec::new(), vertices: indexmap::IndexMap::new(), links: Vec::new() };
        let mut expanded = HashSet::new();
        // Each entry is a vertex, the link that led to it, the margin above it and whether it is the last there.
        let mut pending: Vec<(Vertex<'a>, Option<Link<'a>>, String, bool)> =
            tops.iter().rev().map(|top| (*top, None, String::new(), true)).collect();
        while let Some((vertex, link, margin, is_last)) = pending.pop() {
            let onward = if is_inverted {
                key(vertex).map_or(&[][..], |package| graph.above(package))
            } else {
                graph.below(key(vertex))
            };
            let is_repeat = !expanded.insert(key(vertex)) && !onward.is_empty();
            let (branch, below) = match (link, is_last) {
                (None, _) => ("", ""),
                (_, true) => ("└── ", "    "),
                (_, false) => ("├── ", "│   "),
            };
            let constraint = link.map(|link| constraint_of(link, is_inverted)).unwrap_or_default();
            drawing.text.push(format!(
                "{margin}{branch}{}{constraint}{}",
                drawing.label(vertex),
                if is_repeat { " (*)" } else { "" }
            ));
            drawing.vertices.insert(key(vertex), vertex);
            drawing.links.extend(link);
            // The margin stops growing, or a long chain would print quadratically.
            let margin = if margin.len() > 400 { margin } else { margin + below };
            for (index, link) in onward.iter().enumerate().rev().filter(|_| !is_repeat) {
                pending.push((
                    if is_inverted { link.parent } else { Some(link.child) },
                    Some(*link),
                    margin.clone(),
                    index + 1 == onward.len(),
                ));
            }
        }
        drawing
    }

    fn label(&self, vertex: Vertex<'_>) -> String {
        vertex.map_or_else(|| self.root_file.clone(), |locked| format!("{} {}", locked.package, locked.short_version()))
    }

    /// Each link as the numbers of its two ends, and its constraint.
    fn arrows(&self) -> impl Iterator<Item = ([usize; 2], String)> {
        self.links.iter().map(|link| {
            let [parent, child] =
                [link.parent, Some(link.child)].map(|end| self.vertices.get_index_of(&key(end)).unwrap_or_default());
            (if self.is_inverted { [child, parent] } else { [parent, child] }, link.version.to_string())
        })
    }

    fn dot(&self) -> Vec<String> {
        let vertices = self
            .vertices
            .values()
            .enumerate()
            .map(|(index, vertex)| format!("  n{index} [label={}];", json!(self.label(*vertex))));
        let arrows = self.arrows().map(|([from, to], label)| format!("  n{from} -> n{to} [label={}];", json!(label)));
        ["digraph packages {".into(), "  rankdir=LR;".into(), "  node [shape=box];".into()]
            .into_iter()
            .chain(vertices)
            .chain(arrows)
            .chain(["}".into()])
            .collect()
    }

    fn mermaid(&self) -> Vec<String> {
        let escape = |text: &str| {
            text.chars()
                .map(|character| {
                    if "\"#<>|*`&%\\".contains(character) || escape::is_control(character) {
                        format!("#{};", u32::from(character))
                    } else {
                        character.into()
                    }
                })
                .collect::<String>()
        };
        let vertices = self
            .vertices
            .values()
            .enumerate()
            .map(|(index, vertex)| format!("  n{index}[\"{}\"]", escape(&self.label(*vertex))));
        std::iter::once("graph LR".into())
            .chain(vertices)
            .chain(self.arrows().map(|([from, to], label)| format!("  n{from} -->|\"{}\"| n{to}", escape(&label))))
            .collect()
    }

    fn json(&self) -> Value {
        let packages = self.vertices.values().flatten().map(|locked| {
            json!({
                "package": locked.package,
                "kind": locked.kind,
                "version": locked.version,
                "digest": locked.digest,
            })
        });
        let edges = self
            .links
            .iter()
            .map(|link| json!({"from": key(link.parent), "to": link.child.package, "version": link.version}));
        json!({"packages": packages.collect::<Value>(), "edges": edges.collect::<Value>()})
    }
}
