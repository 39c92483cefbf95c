//! What unwinding needs of a process: the registers of its threads, and where its code lies.

use crate::{Address, Image};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    X86_64,
    Aarch64,
}

/// The general registers of a thread in user mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    pub architecture: Architecture,
    pub pc: u64,
    /// Indexed by DWARF register number.
    pub general: [u64; 32],
}

impl Registers {
    /// From the words of Linux's `NT_PRSTATUS` register set, as ptrace and core files give it.
    pub fn from_prstatus(architecture: Architecture, words: &[u64]) -> Option<Self> {
        const X86_64: [usize; 16] = [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0];
        match architecture {
            Architecture::X86_64 => Self::pick(architecture, words, 16, X86_64),
            Architecture::Aarch64 => Self::pick(architecture, words, 32, 0..32),
        }
    }

    /// From any list of words, given where the pc and each DWARF register are in it.
    pub fn pick(
        architecture: Architecture,
        words: &[u64],
        pc: usize,
        places: impl IntoIterator<Item = usize>,
    ) -> Option<Self> {
        let mut general = [0; 32];
        for (register, place) in general.iter_mut().zip(places) {
            *register = *words.get(place)?;
        }
        Some(Self { architecture, pc: *words.get(pc)?, general })
    }
}

/// One executable mapping.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CodeRange {
    pub start: Address,
    pub end: Address,
    /// Where `start` is in the image's file.
    pub offset: u64,
    /// `None` for code with no file: a JIT's, or the vDSO.
    pub image: Option<Image>,
}
