//! Protobuf's base-128 integers, with the one-byte case inlined into the loops over keys.

#[inline]
pub fn put(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Reads one integer off the front of `bytes`; `None` if it is cut short or too long.
#[inline]
pub fn take(bytes: &mut &[u8]) -> Option<u64> {
    let (&first, rest) = bytes.split_first()?;
    if first < 0x80 {
        *bytes = rest;
        return Some(first.into());
    }
    let (value, rest) = take_long(bytes)?;
    *bytes = rest;
    Some(value)
}

#[cold]
fn take_long(mut bytes: &[u8]) -> Option<(u64, &[u8])> {
    prost::encoding::decode_varint(&mut bytes).ok().map(|value| (value, bytes))
}
