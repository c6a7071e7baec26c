fn main() -> std::process::ExitCode {
    program::launch(env!("CARGO_BIN_NAME"))
}
