//! How a readable recording falls short of a finished one.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The writer is still at work, was killed, or ran out of disk.
    Unfinished,
    /// The file was finished, and has lost its end since.
    Truncated,
    /// A checksum does not match.
    Damaged,
}

impl Fault {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Unfinished => "unfinished",
            Self::Truncated => "truncated",
            Self::Damaged => "damaged",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shortfall {
    pub fault: Fault,
    /// Where the last intact chunk ends.
    pub offset: u64,
    /// The duration that the intact chunks cover.
    pub intact: u64,
    /// The samples that could not be read, if the file tells.
    pub missing: Option<u64>,
}

/// Reads as the rest of a sentence that starts with the file's name.
impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.intact as f64 / 1e6;
        f.write_str(match self.fault {
            Fault::Unfinished => "is unfinished (still being written, or its writer was stopped)",
            Fault::Truncated => "is cut short",
            Fault::Damaged => "is damaged (a checksum does not match)",
        })?;
        match self.missing {
            Some(0) => return f.write_str(": no sample is missing"),
            Some(1) => f.write_str(": 1 sample is missing")?,
            Some(missing) => write!(f, ": {missing} samples are missing")?,
            None => f.write_str(": nothing can be read")?,
        }
        write!(f, " after {seconds:.3} s (byte {})", self.offset)
    }
}
