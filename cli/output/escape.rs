//! Keys are other people's text. Wherever they go, they must not act as commands.

use std::borrow::Cow;
use std::fmt::Write;

/// Control characters, and those that reorder or break the text around them.
fn is_active(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn replace(
    text: &str,
    is_special: impl Fn(char) -> bool,
    write: impl Fn(&mut String, char),
) -> Cow<'_, str> {
    if !text.contains(&is_special) {
        return text.into();
    }
    let mut escaped = String::new();
    text.chars()
        .for_each(|it| if is_special(it) { write(&mut escaped, it) } else { escaped.push(it) });
    escaped.into()
}

fn write_backslashed(out: &mut String, character: char) {
    _ = match character {
        '\t' | '\n' | '\r' | '\\' => write!(out, "{}", character.escape_default()),
        ..='\x7f' => write!(out, "\\x{:02x}", u32::from(character)),
        _ => write!(out, "{}", character.escape_unicode()),
    };
}

pub fn for_terminal(text: &str) -> Cow<'_, str> {
    replace(text, is_active, write_backslashed)
}

/// A backslash is doubled too, so that a program can get the key back.
pub fn for_tabs(text: &str) -> Cow<'_, str> {
    replace(text, |it| is_active(it) || it == '\\', write_backslashed)
}

/// An apostrophe keeps a spreadsheet from running the cell as a formula.
pub fn for_csv(text: &str) -> Cow<'_, str> {
    let is_formula =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && !text.parse::<f64>().is_ok_and(f64::is_finite) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

/// JSON itself escapes only the controls below the space.
pub fn json(text: String) -> String {
    match replace(&text, is_active, |out, it| match it {
        // These can only be the white space of a record that was passed on as it came.
        '\t' | '\r' => out.push(' '),
        _ => _ = write!(out, "\\u{:04x}", u32::from(it)),
    }) {
        Cow::Owned(escaped) => escaped,
        Cow::Borrowed(_) => text,
    }
}
