//! The cluster commands.

use super::{Context, Result};

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub async fn run(self, _context: &Context) -> Result {
        match self {}
    }
}
