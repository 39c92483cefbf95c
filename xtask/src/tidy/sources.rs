//! The rules for one source file: its opening, its length, `unsafe` and conditions on the OS.

const MAX_LINES: usize = 500;

/// Where the sampler picks its backend.
const BACKEND_CHOICE: &str = "crates/sampler/src/backend";

const OS_CONDITIONS: [&str; 5] = ["unix", "windows", "target_os", "target_family", "target_vendor"];

/// Test programs are data: some are huge or malformed on purpose.
pub(super) fn is_source(path: &str) -> bool {
    opening_of(path).is_some() && !path.starts_with("testdata/")
}

/// The ways in which the comment on a file's job may start.
fn opening_of(path: &str) -> Option<&'static [&'static str]> {
    match path.rsplit_once('.')?.1 {
        "rs" => Some(&["//! "]),
        "py" => Some(&["\"\"\""]),
        "c" | "h" | "css" | "js" | "mjs" | "ts" => Some(&["//", "/*"]),
        _ => None,
    }
}

pub(super) fn check(path: &str, text: &str) -> Vec<String> {
    let mut faults = Vec::new();
    let openings = opening_of(path).unwrap_or_default();
    if !openings.iter().any(|opening| text.starts_with(opening)) {
        faults.push(format!("{path}: does not open with a comment on its job"));
    }
    if text.lines().count() > MAX_LINES {
        faults.push(format!("{path}: is longer than {MAX_LINES} lines"));
    }
    // The chores quote these words, and run on one OS or another by design.
    if path.ends_with(".rs") && !path.starts_with("xtask/") {
        for (number, line) in (1..).zip(text.lines()) {
            faults.extend(rust_fault(path, line).map(|fault| format!("{path}:{number}: {fault}")));
        }
    }
    faults
}

fn rust_fault(path: &str, line: &str) -> Option<&'static str> {
    let code = line.split("//").next().unwrap_or_default();
    let words: Vec<&str> = code.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(word));
    if path.starts_with("crates/process-") {
        return None;
    }
    // The workspace denies the lint, so `unsafe` compiles only where the lint is named.
    if has(&["unsafe_code"]) {
        return Some("only a process backend may allow `unsafe`");
    }
    let is_test = path.contains("/tests/") || path.contains("/benches/");
    let gates_a_test = is_test && code.trim_start().starts_with('#');
    let is_allowed = gates_a_test || path.starts_with(BACKEND_CHOICE);
    (has(&["cfg", "cfg_attr"]) && has(&OS_CONDITIONS) && !is_allowed)
        .then_some("only the choice of backend, or a test, may depend on the OS")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_finds_its_fault_and_spares_its_exceptions() {
        let long = "\n".repeat(MAX_LINES);
        let cases = [
            ("crates/walker/src/a.rs", "fn a() {}", None),
            ("crates/walker/src/a.rs", &long, Some("longer than")),
            ("crates/walker/src/a.rs", "#![allow(unsafe_code)]", Some("a.rs:2: only a process")),
            ("crates/walker/src/a.rs", "if cfg!(windows) {}", Some("depend on the OS")),
            ("crates/cli/src/a.rs", "#[cfg(not(target_os = \"linux\"))]", Some("depend on the OS")),
            ("crates/cli/src/a.rs", "#[cfg(test)] // not for unix", None),
            ("crates/cli/tests/a/main.rs", "#![cfg(target_os = \"linux\")]", None),
            ("crates/process-macos/src/lib.rs", "#![allow(unsafe_code)]", None),
            ("crates/sampler/src/backend.rs", "#[cfg(windows)]", None),
        ];
        for (path, body, expected) in cases {
            let faults = check(path, &format!("//! A job.\n{body}"));
            assert_eq!(faults.len(), usize::from(expected.is_some()), "{body}: {faults:?}");
            assert!(faults.iter().zip(expected).all(|(fault, part)| fault.contains(part)));
        }
        assert_eq!(check("a.py", "import os"), ["a.py: does not open with a comment on its job"]);
    }
}
