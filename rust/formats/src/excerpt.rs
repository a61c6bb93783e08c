//! Quoting a file's text, which may be of any length, in an error.

/// As much of a text as a message quotes.
pub(crate) fn start_of(text: &str) -> &str {
    text.char_indices().nth(200).map_or(text, |(end, _)| &text[..end])
}
