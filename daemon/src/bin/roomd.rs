fn main() -> std::process::ExitCode {
    roomd::cli::main()
}
