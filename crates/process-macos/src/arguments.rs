//! Parses what the sysctl `KERN_PROCARGS2` returns.

/// The block holds the count, the executable's path, padding, the arguments and the environment.
pub(crate) fn parse(block: &[u8]) -> Option<Vec<String>> {
    let (count, strings) = block.split_first_chunk()?;
    let strings = strings.split(|&byte| byte == 0).skip(1).skip_while(|padding| padding.is_empty());
    let arguments = strings.take(u32::from_ne_bytes(*count) as usize);
    Some(arguments.map(|argument| String::from_utf8_lossy(argument).into_owned()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_and_the_environment_are_left_out() {
        let block = b"\x03\0\0\0/usr/local/bin/python3\0\0python3\0\0a b\0TOKEN=secret\0";
        assert_eq!(parse(block).unwrap(), ["python3", "", "a b"]);
        assert_eq!(parse(&block[..3]), None);
    }
}
