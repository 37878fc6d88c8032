//! The program of the image. The linker leaves out all that only the other commands need.

fn main() -> std::process::ExitCode {
    fencepost::server_main()
}
