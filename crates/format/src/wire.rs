//! Varints, strings and tagged records.

use std::borrow::Cow;

use crate::Problem;

pub(crate) trait Put {
    /// Unsigned LEB128.
    fn uv(&mut self, value: u64);

    /// Zigzag, then LEB128.
    #[inline]
    fn sv(&mut self, value: i64) {
        self.uv(((value << 1) ^ (value >> 63)) as u64);
    }

    /// 0 for none, or else the value plus 1.
    fn optional(&mut self, value: Option<u32>) {
        self.uv(value.map_or(0, |value| u64::from(value) + 1));
    }

    /// A length, then the bytes.
    fn counted(&mut self, bytes: &[u8]);

    /// A tag, a length, then whatever `fill` appends.
    fn record(&mut self, tag: u64, fill: impl FnOnce(&mut Self));
}

impl Put for Vec<u8> {
    #[inline]
    fn uv(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
    }

    fn counted(&mut self, bytes: &[u8]) {
        self.uv(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }

    fn record(&mut self, tag: u64, fill: impl FnOnce(&mut Self)) {
        self.uv(tag);
        let start = self.len();
        fill(self);
        let end = self.len();
        self.uv((end - start) as u64);
        let length_size = self.len() - end;
        self[start..].rotate_right(length_size);
    }
}

/// The unread part of some bytes.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a>(pub(crate) &'a [u8]);

const SHORT: Problem = Problem::Damaged("a record ends too soon");
const OUT_OF_RANGE: Problem = Problem::Damaged("a number is out of range");

impl<'a> Cursor<'a> {
    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(crate) fn byte(&mut self) -> Result<u8, Problem> {
        let Some((&byte, rest)) = self.0.split_first() else { return Err(SHORT) };
        self.0 = rest;
        Ok(byte)
    }

    #[inline]
    pub(crate) fn take(&mut self, count: usize) -> Result<&'a [u8], Problem> {
        let Some((taken, rest)) = self.0.split_at_checked(count) else { return Err(SHORT) };
        self.0 = rest;
        Ok(taken)
    }

    /// An unsigned varint that must fit in `T`.
    #[inline]
    pub(crate) fn uv<T: TryFrom<u64>>(&mut self) -> Result<T, Problem> {
        let mut value = 0;
        let mut shift = 0;
        loop {
            let byte = self.byte()?;
            if shift == 63 && byte > 1 {
                return Err(OUT_OF_RANGE);
            }
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return T::try_from(value).map_err(|_| OUT_OF_RANGE);
            }
            shift += 7;
        }
    }

    #[inline]
    pub(crate) fn sv<T: TryFrom<i64>>(&mut self) -> Result<T, Problem> {
        let zigzag: u64 = self.uv()?;
        T::try_from((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)).map_err(|_| OUT_OF_RANGE)
    }

    pub(crate) fn optional<T: TryFrom<u64>>(&mut self) -> Result<Option<T>, Problem> {
        let value = self.uv::<u64>()?.checked_sub(1);
        value.map(T::try_from).transpose().map_err(|_| OUT_OF_RANGE)
    }

    /// The entry of `table` that the next varint numbers.
    #[inline]
    pub(crate) fn entry<T: Copy>(&mut self, table: &[T]) -> Result<T, Problem> {
        match table.get(self.uv::<usize>()?) {
            Some(&entry) => Ok(entry),
            None => Err(Problem::Damaged("a record refers to something that is not defined")),
        }
    }

    pub(crate) fn counted(&mut self) -> Result<&'a [u8], Problem> {
        let length = self.uv()?;
        self.take(length)
    }

    pub(crate) fn text(&mut self) -> Result<Cow<'a, str>, Problem> {
        self.counted().map(String::from_utf8_lossy)
    }

    /// The tag and the content of the next record, unless the bytes have ended.
    pub(crate) fn record(&mut self) -> Result<Option<(u64, Self)>, Problem> {
        if self.is_empty() {
            return Ok(None);
        }
        Ok(Some((self.uv()?, Self(self.counted()?))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_varint_may_be_padded_to_ten_bytes_and_no_further() {
        let padded = |length: usize| [vec![0x81], vec![0x80; length - 2], vec![0]].concat();
        assert_eq!(Cursor(&padded(10)).uv::<u32>().unwrap(), 1);
        assert!(Cursor(&padded(11)).uv::<u64>().is_err());
    }

    #[test]
    fn a_varint_must_fit_its_field() {
        let mut bytes = Vec::new();
        bytes.uv(1 << 32);
        assert!(Cursor(&bytes).uv::<u32>().is_err());
        assert_eq!(Cursor(&bytes).uv::<u64>().unwrap(), 1 << 32);
    }
}
