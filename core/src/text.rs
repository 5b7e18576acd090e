//! Text as people paste it.

/// `text` without the spaces, quotes and angle brackets that mail and chat programs put around it.
///
/// ```
/// assert_eq!(lanfirst_core::text::unquote(" “<magnet:?xt=a>”\n"), "magnet:?xt=a");
/// ```
pub fn unquote(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || "\"'`<>‘’“”".contains(c))
}
