//! Small pieces of source text.

/// What can be kept of a user's name: no text of theirs reaches the source but ASCII letters,
/// digits and single underscores. Lower case keeps clear of the headers' macros.
pub(super) fn identifier(name: &str, number: usize) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut stem = words.take(8).collect::<Vec<_>>().join("_").to_ascii_lowercase();
    stem.truncate(32);
    let prefix = if stem.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "v" };
    format!("{prefix}{}_{number}", stem.trim_end_matches('_'))
}

/// An operand without its outer brackets, for where none are needed.
pub(super) fn bare(text: &str) -> &str {
    let Some(inner) = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) else {
        return text;
    };
    let depth = |open: usize, c: char| {
        if c == ')' { open.checked_sub(1) } else { Some(open + usize::from(c == '(')) }
    };
    if inner.chars().try_fold(0, depth).is_some() { inner } else { text }
}
