//! The completions work in a real shell, and the man pages in a real `man`.

use std::fs;
use std::process::Command;

use stackglass_testkit::tool;

use crate::support::{BINARY, Profiler};

fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let complaints = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && complaints.is_empty(), "{command:?}: {complaints}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn bash_completes_commands_flags_and_choices() {
    let Some(bash) = tool("tools", "bash") else { return };
    let script = r#"source <("$0" completions bash)
        COMP_WORDS=(stackglass "$@") COMP_CWORD=$#
        _stackglass stackglass "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[*]}""#;
    for (typed, offered) in
        [("at", "attach"), ("run --flame", "--flamegraph"), ("attach --mode e", "exception")]
    {
        let mut shell = Command::new(&bash);
        shell.args(["-c", script, BINARY]).args(typed.split(' '));
        assert_eq!(stdout_of(&mut shell).trim(), offered);
    }
}

#[test]
fn man_shows_a_page_for_each_command() {
    let Some(man) = tool("tools", "man") else { return };
    let run = Profiler::new("man -o share/man1").finish().succeeded();
    let page = |name| {
        let mut man = Command::new(&man);
        man.args(["--warnings", "-M"]).arg(run.folder.path().join("share")).arg(name);
        stdout_of(man.env("MANWIDTH", "200").env("LC_ALL", "C"))
    };
    assert!(page("stackglass").contains("stackglass-replay(1)"));
    let dump = page("stackglass-dump");
    for part in ["--locals", "stackglass dump --core core.4242", "EXIT STATUS"] {
        assert!(dump.contains(part), "{dump}");
    }

    let written = fs::read_to_string(run.folder.path().join("share/man1/stackglass-run.1"));
    assert_eq!(stdout_of(Command::new(BINARY).args(["man", "run"])), written.unwrap());
    Profiler::new("man walk").finish().assert_failed(2, "there is no command walk");
}
