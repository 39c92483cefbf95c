//! The names of bytecode instructions, from the tables that `cargo xtask opcodes` writes.

use std::fmt;
use std::sync::OnceLock;

use stackglass_model::PythonVersion;

const OLDEST_MINOR: u8 = 8;
const TABLES: [&str; 8] = [
    include_str!("3.8.txt"),
    include_str!("3.9.txt"),
    include_str!("3.10.txt"),
    include_str!("3.11.txt"),
    include_str!("3.12.txt"),
    include_str!("3.13.txt"),
    include_str!("3.14.txt"),
    include_str!("3.15.txt"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Opcode {
    pub(crate) name: &'static str,
    /// The general instruction that this one specialises, or else `name`.
    pub(crate) base: &'static str,
}

impl fmt::Display for Opcode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, base } = self;
        if name == base { f.write_str(name) } else { write!(f, "{name} ({base})") }
    }
}

/// The instruction that a version of Python gives this number.
pub(crate) fn opcode(python: PythonVersion, number: u8) -> Option<Opcode> {
    static PARSED: [OnceLock<Vec<Option<Opcode>>>; TABLES.len()] =
        [const { OnceLock::new() }; TABLES.len()];
    let table = usize::from(python.minor.checked_sub(OLDEST_MINOR).filter(|_| python.major == 3)?);
    PARSED.get(table)?.get_or_init(|| parse(TABLES[table]))[usize::from(number)]
}

/// `NAME (BASE)`, or the bare number where the version or the number is unknown.
pub fn opcode_label(python: Option<PythonVersion>, number: u8) -> String {
    let known = python.and_then(|python| opcode(python, number));
    known.map_or_else(|| format!("<{number}>"), |opcode| opcode.to_string())
}

fn parse(table: &'static str) -> Vec<Option<Opcode>> {
    let mut opcodes = vec![None; 256];
    for mut words in table.lines().map(str::split_whitespace) {
        if let (Some(Ok(number)), Some(name)) = (words.next().map(str::parse::<u8>), words.next()) {
            opcodes[usize::from(number)] =
                Some(Opcode { name, base: words.next().unwrap_or(name) });
        }
    }
    opcodes
}
