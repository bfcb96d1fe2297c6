//! Compound keys: parts joined by tabs. A tab within a part is written `\t` and a backslash `\\`,
//! so that different parts never make the same key.

/// Appends the part to a key; every part but the first follows a tab.
#[inline]
pub fn push_part(key: &mut Vec<u8>, part: &[u8], is_first: bool) {
    if !is_first {
        key.push(b'\t');
    }
    if !part.iter().fold(false, |found, &byte| found | (byte == b'\t') | (byte == b'\\')) {
        return key.extend_from_slice(part);
    }
    for &byte in part {
        match byte {
            b'\t' => key.extend(b"\\t"),
            b'\\' => key.extend(b"\\\\"),
            _ => key.push(byte),
        }
    }
}

pub fn parts(key: &str) -> Vec<String> {
    let unescape = |part: &str| {
        part.split("\\\\").map(|it| it.replace("\\t", "\t")).collect::<Vec<_>>().join("\\")
    };
    key.split('\t').map(unescape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_come_back_whatever_they_hold() {
        let awkward = ["", "a", "\t", "\\", "\\t", "\\\t", "\t\\", "\\\\t"];
        for pair in awkward.iter().flat_map(|&a| awkward.map(|b| [a, b])) {
            let mut key = Vec::new();
            push_part(&mut key, pair[0].as_bytes(), true);
            push_part(&mut key, pair[1].as_bytes(), false);
            assert_eq!(parts(str::from_utf8(&key).unwrap()), pair);
        }
    }
}
