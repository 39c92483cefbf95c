//! `dump --locals`.

use serde_json::{Map, Value};
use stackglass_testkit::{Target, pythons};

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
