// Reads are a fifth faster with it, and a busy daemon is 10 MiB smaller.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    roomd::cli::main()
}
