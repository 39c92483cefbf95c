//! The exact output of each format that is text. `consumers` has the two that are not.

use insta::assert_snapshot;

use crate::support::{Folder, server};

fn export(scale: u64, flags: &str) -> String {
    Folder::with(&server(scale)).replay(flags).stdout
}

/// A line for each object, so that a change shows as a short difference.
fn broken_up(json: &str) -> String {
    json.replace("},", "},\n").replace("],\"", "],\n\"").replace("\n\n", "\n")
}

#[test]
fn summary() {
    assert_snapshot!(export(100, ""));
}

#[test]
fn table() {
    assert_snapshot!(export(100, "--pstats"));
}

#[test]
fn collapsed() {
    assert_snapshot!(export(1, "--collapsed -o -"));
}

#[test]
fn jsonl() {
    let text = export(1, "--jsonl -o -");
    let id = &text.split_once(r#""run_id":""#).unwrap().1[..32];
    assert!(id.bytes().all(|byte| byte.is_ascii_hexdigit()), "{id}");
    assert_snapshot!(broken_up(&text.replace(id, "RUN")));
}

#[test]
fn gecko() {
    assert_snapshot!(broken_up(&export(1, "--gecko -o -")));
}

#[test]
fn speedscope() {
    assert_snapshot!(broken_up(&export(1, "--speedscope -o -")));
}

#[test]
fn chrome_trace() {
    assert_snapshot!(broken_up(&export(1, "--chrome-trace -o -")));
}

#[test]
fn svg() {
    let image = export(1, "--svg -o -");
    let drawing = image.rsplit_once("</script>").unwrap().1;
    assert_snapshot!(drawing.replace("<g>", "\n<g>"));
}
