//! Hands a report to the user's browser.

use std::env;
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

/// Starts the first of the commands in `BROWSER` that exists, or else the system's opener, and does
/// not wait for it. As in Python's `webbrowser`, `%s` in a command stands for the file.
pub fn open_in_browser(file: &Path) -> io::Result<()> {
    let chosen = env::var_os("BROWSER").unwrap_or_default();
    let chosen = env::split_paths(&chosen).filter_map(|entry| command(&entry, file));
    let opener = match env::consts::OS {
        "macos" => "open",
        "windows" => "explorer",
        _ => "xdg-open",
    };
    let mut failure = None;
    for mut command in chosen.chain(command(Path::new(opener), file)) {
        // A browser that outlives us must not hold our pipes open.
        match command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn() {
            Ok(_) => return Ok(()),
            Err(error) => {
                let program = command.get_program().display();
                failure.get_or_insert(io::Error::new(error.kind(), format!("{program}: {error}")));
            }
        }
    }
    failure.map_or(Ok(()), Err)
}

fn command(entry: &Path, file: &Path) -> Option<Command> {
    let text = entry.to_str()?;
    let words: Vec<_> =
        if entry.is_file() { vec![text] } else { text.split_whitespace().collect() };
    let (program, arguments) = words.split_first()?;
    let mut command = Command::new(program);
    command.args(arguments.iter().map(|word| word.replace("%s", &file.to_string_lossy())));
    if !text.contains("%s") {
        command.arg(file);
    }
    Some(command)
}
