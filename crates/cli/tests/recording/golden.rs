//! Our collapsed export of each recording that CPython wrote, against CPython's own.

use std::fs;

use stackglass_testkit::CollapsedFrame;

use crate::{collapsed, corpus, replay};

/// CPython's export, with the two changes that we make on purpose.
fn expected(name: &str) -> String {
    let theirs = fs::read_to_string(corpus(&format!("{name}.collapsed"))).expect("an export");
    match name {
        // A semicolon in a name would split the frame.
        "non_ascii" => theirs.replace("semi;colon", "semi,colon"),
        // Two files with one base name give one line, which its higher count moves up.
        "synthetic" => {
            let line = |end| format!("tid:4242;job.py:<module>:12;job.py:main:9;{end}\n");
            let next = line("~:tilde_with_line:7 3");
            (theirs.replace(&line("util.py:same:1 2"), "").replace(&line("util.py:same:1 1"), ""))
                .replace(&next, &(line("util.py:same:1 3") + &next))
        }
        _ => theirs,
    }
}

#[test]
fn every_export_matches_cpython_and_its_snapshot() {
    let paths = fs::read_dir(corpus("")).unwrap().map(|entry| entry.unwrap().path());
    let recordings: Vec<_> =
        paths.filter(|path| path.extension() == Some("bin".as_ref())).collect();
    assert_eq!(recordings.len(), 16);
    for path in recordings {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let ours = replay(&path, &[]).stdout;
        assert_eq!(ours, expected(name), "{name}");
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(name, ours);
        });
    }
}

#[test]
fn frames_without_a_source_come_out_bare() {
    for (file, name, count) in
        [("synthetic.bin", "<unreadable frame>", 3), ("native_gc.bin", "<GC>", 1)]
    {
        let bare = CollapsedFrame { file: String::new(), name: name.to_owned(), line: 0 };
        let stacks = collapsed(corpus(file), &[]).stacks;
        let named =
            stacks.iter().flat_map(|stack| &stack.frames).filter(|frame| frame.name == name);
        assert!(
            named.clone().count() >= count && named.clone().all(|frame| *frame == bare),
            "{name}"
        );
    }
}
