//! `dump --locals`.

use std::process::Command;

use serde_json::{Map, Value};
use stackglass_testkit::{Target, pythons, tool};

use crate::support::*;

fn locals(process: &Value, function: &str) -> Map<String, Value> {
    let thread = &process["threads"][0];
    let index =
        names(thread).iter().position(|name| *name == function).expect("the frame is there");
    let pair = |local: &Value| (string(&local["name"]).to_owned(), local["value"].clone());
    list(&thread["frames"][index]["locals"]).iter().map(pair).collect()
}

/// Takes the digits out of each `0x...`.
fn without_addresses(value: &Value) -> String {
    let mut parts = string(value).split(" at 0x");
    let head = parts.next().unwrap_or_default().to_owned();
    parts.fold(head, |text, part| text + part.trim_start_matches(|c: char| c.is_ascii_hexdigit()))
}

#[test]
fn values_read_as_repr_gives_them_and_stay_short() {
    for python in pythons(8) {
        eprintln!("on {}", python.build);
        let mut target = Target::spawn(python.command().arg(program("values.py")));
        let reported: Map<String, Value> = serde_json::from_str(&target.read_line()).unwrap();
        let process = settled(target.pid(), &["--locals"]);
        assert_eq!(locals(&process, "hold"), reported);

        let special = locals(&process, "special");
        let shown = special.iter().map(|(name, value)| (name.as_str(), without_addresses(value)));
        let long_text = format!("'{}'... (10000000 long)", "x".repeat(80));
        let mut expected = [
            ("builtin", "<built-in len>"),
            ("counter", "Counter({'a': 2})"),
            ("cycle", "[[[[...]]]]"),
            ("day", "<date 2024-02-29>"),
            ("moment", "<datetime 2024-02-29 23:05:09>"),
            ("freed", "<unreadable>"),
            ("function", "<function plain>"),
            ("hostile", "<Hostile>"),
            ("huge", "<int of about 3030 bits>"),
            ("impostor", "<list>"),
            ("long_list", "[0, 1, 2, 3, 4, 5, 6, 7, ...]"),
            ("long_text", &long_text),
            ("method", "<method Point.move>"),
            ("module", "<module json>"),
            ("point", "<Point: label='p', x=1>"),
            ("slotted", "<Slotted: y=2>"),
            ("with_dict", "<Point: label='p', x=1, extra=3>"),
        ]
        .map(|(name, text)| (name, text.to_owned()));
        let mut shown: Vec<_> = shown.collect();
        shown.sort();
        expected.sort();
        assert_eq!(shown, expected);
        assert!(locals(&dump(target.pid(), &[]), "hold").is_empty(), "only on request");
    }
}

#[test]
fn numpy_values_read_as_numpy_writes_them() {
    let Some(python) = tool("apps", "python3") else { return };
    let mut target = Target::spawn(Command::new(python).arg(program("numpy_values.py")));
    let reported: Map<String, Value> = serde_json::from_str(&target.read_line()).unwrap();
    let process = settled(target.pid(), &["--locals"]);
    assert_eq!(locals(&process, "scalars"), reported);
    let expected = serde_json::json!({
        "batch": "<ndarray shape=(32, 3, 224) dtype=float32>",
        "view": "<ndarray shape=(112, 3, 32) dtype=float32>",
        "flags": "<ndarray shape=(0,) dtype=bool>",
        "single": "<ndarray shape=() dtype=int16>",
        "masked": "<MaskedArray shape=(2,) dtype=float64>",
        "nested": "{'loss': np.float64(0.25), 'words': <ndarray shape=(1,) dtype=str>}",
    });
    assert_eq!(Value::from(locals(&process, "arrays")), expected);
}

#[test]
fn full_locals_are_whole_up_to_a_bound() {
    let Some(python) = newest() else { return };
    let mut target = Target::spawn(python.command().arg(program("long_values.py")));
    let reported: Map<String, Value> = serde_json::from_str(&target.read_line()).unwrap();
    let brief = locals(&settled(target.pid(), &["--locals"]), "query");
    assert!(!string(&brief["sql"]).contains("FROM"), "{brief:?}");

    let process = dump(target.pid(), &["--full-locals"]);
    assert_eq!(locals(&process, "query"), reported);
    let frames = list(&named(&process["threads"], "deep")["frames"]).iter();
    let texts = frames.filter(|it| it["name"] == "down").map(|it| named(&it["locals"], "text"));
    let lengths: Vec<_> = texts.map(|text| string(&text["value"]).len()).collect();
    let cut = "''... (1000000 long)".len();
    assert_eq!((lengths[0], lengths[lengths.len() - 1]), (80 + cut, 100_000 + cut));
    assert!(lengths.iter().sum::<usize>() < 17 << 20);
}
