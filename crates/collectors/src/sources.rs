//! Reads source files to show beside samples. The paths come from the target, so anything may be there.

use std::fs::{self, File};
use std::io::Read;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use hashbrown::HashMap;

const MAX_FILE_BYTES: u64 = 4 << 20;
/// The cache is emptied when it holds about this much.
const MAX_CACHED_BYTES: usize = 32 << 20;

/// A bounded cache of decoded source files.
#[derive(Debug, Default)]
pub struct Sources {
    files: HashMap<String, Option<Vec<String>>>,
    bytes: usize,
}

impl Sources {
    /// The lines of a regular text file of up to 4 MiB, without their endings.
    pub fn lines(&mut self, path: &str) -> Option<&[String]> {
        self.load(path, || open(path));
        self.files[path].as_deref()
    }

    /// Unless `path` is cached, reads it from what `open` gives and not from this machine.
    pub fn load<R: Read>(&mut self, path: &str, open: impl FnOnce() -> Option<R>) {
        if self.files.contains_key(path) {
            return;
        }
        if self.bytes > MAX_CACHED_BYTES {
            *self = Self::default();
        }
        let lines = open().and_then(read).and_then(|bytes| decode(&bytes));
        let text = lines.iter().flatten().map(|line| line.len() + size_of::<String>());
        self.bytes += path.len() + size_of::<String>() + text.sum::<usize>();
        self.files.insert(path.to_owned(), lines);
    }

    /// One line, counting from 1, without its indentation.
    pub fn line(&mut self, path: &str, line: i32) -> Option<&str> {
        let index = usize::try_from(line).ok()?.checked_sub(1)?;
        Some(self.lines(path)?.get(index)?.trim())
    }
}

fn open(path: &str) -> Option<File> {
    // Opening a FIFO blocks, and so can reading a kernel file, which says that it is empty.
    fs::metadata(path).ok().filter(|file| file.is_file() && file.len() > 0)?;
    File::open(path).ok()
}

fn read(file: impl Read) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let size = file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).ok()?;
    (size as u64 <= MAX_FILE_BYTES).then_some(bytes)
}

fn decode(bytes: &[u8]) -> Option<Vec<String>> {
    let guess = if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 };
    // A byte order mark overrides the encoding that `decode` is called on.
    let (text, _, _) = declared_encoding(bytes).unwrap_or(guess).decode(bytes);
    if text.contains('\0') {
        return None;
    }
    // Python ends a line at LF, CRLF or CR, and nowhere else.
    Some(text.replace("\r\n", "\n").split_terminator(['\n', '\r']).map(str::to_owned).collect())
}

/// The encoding named by a PEP 263 comment on one of the first two lines.
fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(1024)]).replace("\r\n", "\n");
    let lines = head.split(['\n', '\r']).take(2).map(str::trim_start);
    let mut comments = lines.take_while(|line| line.is_empty() || line.starts_with('#'));
    let (_, rest) =
        comments.find_map(|line| line.split_once("coding:").or(line.split_once("coding=")))?;
    let in_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let name = rest.trim_start().split(|c| !in_name(c)).next()?.to_ascii_lowercase();
    let name = match name.as_str() {
        "cp932" => "shift_jis",
        "cp936" => "gbk",
        "cp949" => "euc-kr",
        "cp950" => "big5",
        name => name,
    };
    // Python lets `-` and `_` vary, and the labels of the web do not.
    let spellings = [name.to_owned(), name.replace('_', "-"), name.replace(['_', '-'], "")];
    let known =
        spellings.iter().find_map(|name| Encoding::for_label_no_replacement(name.as_bytes()));
    known.filter(|encoding| encoding.is_ascii_compatible())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_decoded_as_python_would() {
        let cases: [(&[u8], &[&str]); 8] = [
            (b"\xef\xbb\xbfa = '\xc3\xa9'\r\nb\r\n", &["a = 'é'", "b"]),
            (b"a\rb\x0c\n\nc", &["a", "b\x0c", "", "c"]),
            (b"# coding: latin-1\n'\xc3\xa9'", &["# coding: latin-1", "'Ã©'"]),
            (b"#!x\n# -*- coding: cp1251 -*-\n\xff", &["#!x", "# -*- coding: cp1251 -*-", "я"]),
            (b"# coding=euc_jp\n\xc6\xfc", &["# coding=euc_jp", "日"]),
            (b"x\n# coding: cp1251\n\xc3\xa9", &["x", "# coding: cp1251", "é"]),
            (b"# coding: nonsense\n\xe9", &["# coding: nonsense", "é"]),
            (b"\xff\xfea\0\n\0b\0", &["a", "b"]),
        ];
        for (bytes, lines) in cases {
            assert_eq!(decode(bytes).unwrap(), lines);
        }
        assert_eq!(decode(b"\x7fELF\0\0"), None);
    }

    #[test]
    fn only_lines_of_small_regular_files_are_given() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
        fs::write(path("small.py"), "def f():\n    pass\n").unwrap();
        fs::write(path("huge.py"), "\n".repeat(MAX_FILE_BYTES as usize + 1)).unwrap();
        let mut sources = Sources::default();

        assert_eq!(sources.line(&path("small.py"), 2), Some("pass"));
        for line in [-1, 0, 3] {
            assert_eq!(sources.line(&path("small.py"), line), None);
        }
        for name in ["huge.py", "missing.py", ""] {
            assert_eq!(sources.lines(&path(name)), None);
        }
    }
}
