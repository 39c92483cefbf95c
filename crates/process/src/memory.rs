//! Reading another address space.

use std::fmt;
use std::ops::Add;

/// An address in the target. Arithmetic wraps, because the values are untrusted.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address(pub u64);

impl Address {
    pub const NULL: Self = Self(0);

    #[inline]
    pub const fn is_null(self) -> bool {
        self.0 == 0
    }
}

impl Add<usize> for Address {
    type Output = Self;

    #[inline]
    fn add(self, bytes: usize) -> Self {
        Self(self.0.wrapping_add(bytes as u64))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub address: Address,
    pub len: usize,
}

/// Why a read failed, sorted by what the caller does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    /// Other addresses may still be readable.
    #[error("the address is not mapped")]
    Unmapped,
    #[error("the process has exited")]
    Gone,
    #[error("reading its memory is not permitted")]
    Denied,
}

/// The memory of a 64-bit little-endian process. Nothing here can write to it.
pub trait Memory {
    /// Fills all of `buffer`.
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), ReadError>;

    /// Reads the spans in order and as close together in time as the OS allows, end to end into
    /// `buffer`, which is as long as all of them.
    ///
    /// Returns how many were read whole. An unmapped span ends the read and is no error.
    fn read_spans(&self, spans: &[Span], mut buffer: &mut [u8]) -> Result<usize, ReadError> {
        for (done, span) in spans.iter().enumerate() {
            let Some(part) = buffer.split_off_mut(..span.len) else {
                return Ok(done);
            };
            match self.read(span.address, part) {
                Ok(()) => {}
                Err(ReadError::Unmapped) => return Ok(done),
                Err(error) => return Err(error),
            }
        }
        Ok(spans.len())
    }

    fn read_u32(&self, address: Address) -> Result<u32, ReadError> {
        let mut bytes = [0; 4];
        self.read(address, &mut bytes).map(|()| u32::from_le_bytes(bytes))
    }

    fn read_u64(&self, address: Address) -> Result<u64, ReadError> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes).map(|()| u64::from_le_bytes(bytes))
    }

    fn read_address(&self, address: Address) -> Result<Address, ReadError> {
        self.read_u64(address).map(Address)
    }
}
