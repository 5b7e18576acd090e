//! Names made safe to show on a terminal.

use std::path::Path;

/// `bytes` as text that cannot drive a terminal or reorder the words around it.
///
/// Invalid UTF-8 becomes U+FFFD. Control characters, line separators and bidirectional controls
/// become escapes such as `\n` and `\u{1b}`.
pub fn printable(bytes: impl AsRef<[u8]>) -> String {
    let mut text = String::new();
    for character in String::from_utf8_lossy(bytes.as_ref()).chars() {
        if character.is_control() || steers_layout(character) {
            text.extend(character.escape_default());
        } else {
            text.push(character);
        }
    }
    text
}

/// [`printable`] for a path, without the `\\?\` that Windows puts before a canonical one.
pub fn printable_path(path: &Path) -> String {
    printable(dunce::simplified(path).as_os_str().as_encoded_bytes())
}

fn steers_layout(character: char) -> bool {
    matches!(
        character,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_are_escaped_and_scripts_are_kept() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}"), r"a\u{1b}[2J\n\u{9b}");
        assert_eq!(printable("\u{202e}txt.exe"), r"\u{202e}txt.exe");
        assert_eq!(printable(b"caf\xe9"), "caf\u{fffd}");
        assert_eq!(printable(r"Отчёт 'شهر'\日本"), r"Отчёт 'شهر'\日本");
    }
}
