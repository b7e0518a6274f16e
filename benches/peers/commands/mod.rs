//! Every command that needs no cluster, through the binary and through the library, at three sizes.

mod graph;
mod package;

use std::error::Error;
use std::time::{Duration, Instant};

use futures::future::LocalBoxFuture;
use indexmap::IndexMap;
use xpkg::oci::{Cache, Client, Settings};

use crate::support::Sandbox;
use crate::timing::{measure, shown};
use crate::transfers::fresh_target;

type Outcome = Result<(), Box<dyn Error>>;
type LibraryCall = for<'a> fn(&'a Client, &'a Sandbox) -> LocalBoxFuture<'a, Outcome>;

/// Wraps the library's way of doing a job.
#[macro_export]
macro_rules! call {
    (|$client:pat_param, $sandbox:pat_param| $body:expr) => {
        |$client, $sandbox| {
            Box::pin(async move {
                let _ = std::hint::black_box($body);
                Ok(())
            })
        }
    };
}

/// A contender is run five times, or until it has taken this long.
const ENOUGH: Duration = Duration::from_secs(2);

struct Job {
    name: &'static str,
    /// An untimed script that precedes each run.
    reset: &'static str,
    /// xpkg's script, and then its peers'. One that names `$(cat target)` gets an empty registry.
    scripts: Vec<(&'static str, String)>,
    library: Option<LibraryCall>,
}

impl Job {
    fn new(name: &'static str, arguments: &str) -> Self {
        Self { name, reset: "", scripts: vec![("xpkg", format!("exec $XPKG {arguments}"))], library: None }
    }

    fn after(self, reset: &'static str) -> Self {
        Self { reset, ..self }
    }

    fn library(self, call: LibraryCall) -> Self {
        Self { library: Some(call), ..self }
    }

    fn peer(mut self, label: &'static str, script: impl Into<Option<String>>) -> Self {
        self.scripts.extend(script.into().map(|script| (label, script)));
        self
    }

    fn median(&self, sandbox: &Sandbox, run: impl Fn() -> (Duration, u64)) -> (Duration, u64) {
        let mut samples = Vec::<(Duration, u64)>::new();
        while samples.len() < 5 && samples.iter().map(|(time, _)| time).sum::<Duration>() < ENOUGH {
            crate::support::Run::of(sandbox.command("sh", "-ec").arg(self.reset)).ok();
            let _target = self.scripts[0].1.contains("$(cat target)").then(|| fresh_target(sandbox, true));
            samples.push(run());
        }
        samples.sort();
        samples[samples.len() / 2]
    }
}

/// The cells of each job and contender, by size.
#[derive(Default)]
struct Table(IndexMap<(&'static str, &'static str), [String; 3]>);

impl Table {
    fn fill(&mut self, size: usize, sandbox: &Sandbox, jobs: impl IntoIterator<Item = Job>) {
        for job in jobs {
            let (ours, memory) = job.median(sandbox, || measure(sandbox, &job.scripts[0].1));
            let mut cell = |label, text| self.0.entry((job.name, label)).or_default()[size] = text;
            cell("xpkg", format!("{}, {memory} MB", shown(ours)));
            if let Some(call) = job.library {
                cell("library", shown(job.median(sandbox, || (through_library(sandbox, call), 0)).0));
            }
            for (label, script) in &job.scripts[1..] {
                let (theirs, _) = job.median(sandbox, || measure(sandbox, script));
                cell(label, format!("{} ({:.1}x)", shown(theirs), theirs.div_duration_f64(ours)));
            }
        }
    }

    fn print(self, sizes: [&str; 3]) {
        println!("\n| Job | Through | {} |\n|---|---|---|---|---|", sizes.join(" | "));
        for ((job, label), cells) in self.0 {
            println!("| {} | {label} | {} |", if label == "xpkg" { job } else { "" }, cells.join(" | "));
        }
    }
}

/// With a new client, and so no connection or token, but with the cache that the binary uses.
fn through_library(sandbox: &Sandbox, call: LibraryCall) -> Duration {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let started = Instant::now();
    let mut settings = Settings::default();
    settings.cache = Some(Cache::new(sandbox.path("../home/.cache/xpkg")));
    let client = Client::new(settings);
    runtime.block_on(call(&client, sandbox)).unwrap();
    started.elapsed()
}

pub use graph::run as on_graphs;
pub use package::run as on_packages;
