//! What a stack's root frames call its container and its process.

/// Docker, containerd, CRI-O and Podman all put a 64-digit id in the name of the control group.
pub(super) fn container(cgroups: &str) -> String {
    let is_id = |word: &&str| word.len() == 64 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let id = cgroups.rsplit(['/', '-', '.', ':', '\n']).find(is_id).map(|id| &id[..12]);
    let lxc = || cgroups.split_once("/lxc.payload.")?.1.split(['/', '\n']).next();
    id.or_else(lxc).map_or_else(|| "host".to_owned(), |name| format!("container-{name}"))
}

/// The kernel's name for the process and, for Python, what it runs. Arguments can be secret.
pub(super) fn process(name: &str, command: &[String]) -> String {
    match python_program(command) {
        // The kernel names a process after the script whose `#!` line started it.
        Some(program) if program.starts_with(name) => program,
        Some(program) => format!("{name} {program}"),
        None => name.to_owned(),
    }
}

fn file_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or(path)
}

fn python_program(command: &[String]) -> Option<String> {
    let mut words = command.iter().map(String::as_str);
    words.next().filter(|program| file_name(program).starts_with("python"))?;
    let program = loop {
        let word = words.next()?;
        let Some(flags) = word.strip_prefix('-') else { break file_name(word).to_owned() };
        match flags.find(['c', 'm', 'W', 'X']).map(|at| flags[at..].split_at(1)) {
            _ if flags.is_empty() => return None,
            _ if flags == "-check-hash-based-pycs" => _ = words.next(),
            _ if flags.starts_with('-') => {}
            Some(("c", _)) => break "-c".to_owned(),
            Some(("m", "")) => break format!("-m {}", words.next()?),
            Some(("m", module)) => break format!("-m {module}"),
            Some((_, "")) => _ = words.next(),
            _ => {}
        }
    };
    Some(program.chars().take(128).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn python_is_named_by_its_script_or_module_and_never_by_arguments() {
        for (name, command, expected) in [
            ("python3", "/usr/bin/python3 -u /srv/app.py --key secret", "python3 app.py"),
            ("python", "python -X dev -Werror -um http.server 80", "python -m http.server"),
            ("python", "python -mpytest", "python -m pytest"),
            ("python", "python --check-hash-based-pycs never -c secret", "python -c"),
            ("python", "python - secret", "python"),
            ("gunicorn", "/env/bin/python /env/bin/gunicorn app", "gunicorn"),
            ("node", "node server.js", "node"),
        ] {
            let command: Vec<_> = command.split(' ').map(String::from).collect();
            assert_eq!(process(name, &command), expected);
        }
    }

    #[test]
    fn containers_are_named_by_their_short_id() {
        let id = "0123456789abcdef".repeat(4);
        for path in [
            format!("0::/system.slice/docker-{id}.scope\n"),
            format!("1:cpu:/kubepods/burstable/pod6f1c-77/{id}\n0::/\n"),
            format!("0::/../../kubepods.slice/cri-containerd-{id}.scope/init\n"),
        ] {
            assert_eq!(container(&path), "container-0123456789ab");
        }
        assert_eq!(container("0::/lxc.payload.web/system.slice\n"), "container-web");
        assert_eq!(container("0::/system.slice/sshd.service\n"), "host");
    }
}
