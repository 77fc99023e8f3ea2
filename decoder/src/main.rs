//! The `ringtape` command.

fn main() -> std::process::ExitCode {
    ringtape_decoder::command_line(std::env::args_os())
}
