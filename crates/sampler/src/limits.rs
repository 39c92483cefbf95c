//! What a version of Python cannot give, among the things that were asked for.

use stackglass_model::{Capture, PythonVersion};

use crate::Config;

pub(crate) fn notes(version: PythonVersion, config: &Config) -> Vec<String> {
    let asked = |flags| config.capture.intersects(flags);
    let limits = [
        (
            version.minor < 11 && asked(Capture::OPCODES),
            "keeps no columns, so --opcodes gives whole lines",
        ),
        (
            version.minor < 11 && asked(Capture::NATIVE_MARKERS),
            "does not mark calls from C, so --native adds nothing",
        ),
    ];
    let limits = limits.into_iter().filter(|&(applies, _)| applies);
    limits.map(|(_, limit)| format!("Python {version} {limit}")).collect()
}
