use std::path::PathBuf;

use serde_json::json;

use super::output::table;
use super::{Context, Result};
use crate::diagnostic::Excerpt;
use crate::ops::{self, BuildOptions};
use crate::package::{Contents, RuntimeSource, Tree};

/// Build a package from a source tree, and print its digest
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xpkg build
  xpkg build -f package -o provider.xpkg --embed-runtime-image-tarball runtime.tar
  xpkg build --embed-runtime-image docker://registry.example.com/team/runtime:v1.2.0
  xpkg build --list --ignore 'test/,**/*.values.yaml'")]
pub struct Args {
    /// The directory with crossplane.yaml
    #[arg(short = 'f', long, value_name = "DIR", default_value = ".")]
    package_root: PathBuf,
    /// The directory of examples [default: ./examples, or else examples in the package root]
    #[arg(short, long, value_name = "DIR")]
    examples_root: Option<PathBuf>,
    /// The file to write [default: NAME-DIGEST.xpkg in the package root]
    #[arg(short = 'o', long, value_name = "FILE")]
    package_file: Option<PathBuf>,
    /// Files and directories to leave out; .xpkgignore does the same with gitignore's rules
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    ignore: Vec<String>,
    /// The runtime: a name in Docker or else in its registry, docker://REF, or oci:PATH[:REF]
    #[arg(long, value_name = "IMAGE")]
    embed_runtime_image: Vec<RuntimeSource>,
    /// The runtime, as `docker save` writes it; repeat for more platforms
    #[arg(long, value_name = "FILE", conflicts_with = "embed_runtime_image")]
    embed_runtime_image_tarball: Vec<PathBuf>,
    /// Write one file for each platform, as the Crossplane CLI's push needs
    #[arg(long)]
    split_platforms: bool,
    /// Show what would go in, and write nothing
    #[arg(long)]
    list: bool,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let tree = Tree { ignore: self.ignore, ..Tree::new(&self.package_root) }.with_examples(self.examples_root);
        if self.list {
            return print_contents(context, &ops::list_contents(&context.session(), &tree)?);
        }
        let mut runtime = self.embed_runtime_image;
        runtime.extend(self.embed_runtime_image_tarball.into_iter().map(RuntimeSource::Tarball));
        let options = BuildOptions { output: self.package_file, runtime, split_platforms: self.split_platforms };
        let built = ops::build(&context.session(), &tree, &options).await?;
        context.out.answer(&built, [built.digest])
    }
}

fn print_contents(context: &Context, contents: &Contents) -> Result {
    let objects = contents
        .objects
        .iter()
        .map(|object| (object, ""))
        .chain(contents.examples.iter().flatten().map(|object| (object, "example")));
    let rows = objects.map(|(object, role)| {
        [
            format!("{}:{}", Excerpt(&object.file), object.line),
            Excerpt(&object.name.kind).to_string(),
            Excerpt(&object.name.name).to_string(),
            role.into(),
        ]
    });
    context.out.answer(
        &json!({"objects": contents.objects, "examples": contents.examples.as_deref().unwrap_or_default()}),
        table(rows),
    )
}
