//! The program that agents launch. It is built here so that one `cargo install` gives both.

fn main() -> std::process::ExitCode {
    roomd_shim::main()
}
