//! Recognises the launchers of a virtual environment on Windows.

use stackglass_process::Process;

/// Whether a process that holds no interpreter only stands for the one that it starts.
///
/// Windows has no `exec`, so `Scripts\python.exe` and `Scripts\pytest.exe` wait for a child.
pub fn is_launcher(process: &dyn Process) -> bool {
    process.images().unwrap_or_default().first().is_some_and(|program| {
        program.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("exe"))
            && program.path.ancestors().nth(2).is_some_and(|top| top.join("pyvenv.cfg").is_file())
    })
}
