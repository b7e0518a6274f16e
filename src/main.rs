//! The `xpkg` command.

// Parsing YAML is mostly allocation.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    xpkg::cli::main()
}
