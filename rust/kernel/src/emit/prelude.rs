//! Picking from `prelude.txt` and `nx_dtype.h` what a source needs.

use super::{Dialect, maths};

/// The installed header is the one C text of the conversions, for C stubs and for every dialect. It
/// is reached by a link, so that `cargo package` takes it along.
const HEADER: &str = include_str!("nx_dtype.h");

/// Names in the header that emitted code does not have, each with the name to use instead.
const RESPELLINGS: [(&str, &str); 5] = [
    ("uint32_t", "u32"),
    ("uint16_t", "u16"),
    ("uint8_t", "u8"),
    ("nx_private_bits", "nx_bits_f32"),
    ("nx_private_float", "nx_from_bits_f32"),
];

fn from_header(name: &str) -> Option<String> {
    let is_wanted = |text: &&str| text.split('(').next().is_some_and(|it| it.ends_with(name));
    let text = HEADER.split("\nstatic inline ").skip(1).find(is_wanted)?;
    // A function is one line, or else ends at the first brace in the margin.
    let line = text.lines().next()?;
    let end = if line.ends_with('}') { line.len() } else { text.find("\n}")? + 2 };
    let function = format!("NX_FN {}", &text[..end]);
    Some(RESPELLINGS.iter().fold(function, |text, (old, new)| text.replace(old, new)))
}

fn entry(name: &str, dialect: Dialect) -> Option<String> {
    let lookup = |name: &str| {
        let entries = || {
            include_str!("prelude.txt")
                .split("\n@@ ")
                .skip(1)
                .filter_map(|entry| entry.split_once('\n'))
        };
        let own = format!("{name} {}", dialect.name());
        entries()
            .find(|(head, _)| *head == own)
            .or_else(|| entries().find(|(head, _)| *head == name))
            .map(|(_, text)| text)
    };
    if let Some(text) = lookup(name) {
        return Some(text.trim_end().into());
    }
    if let Some(text) = from_header(name).or_else(|| maths::entry(name, dialect)) {
        return Some(text);
    }
    let (stem, ty) = name.rsplit_once('_')?;
    let bits = ty.get(1..).filter(|bits| ["16", "32", "64"].contains(bits))?;
    let text = lookup(&format!("{stem}_T"))?
        .trim_end()
        .replace("$T", ty)
        .replace("$U", &format!("u{bits}"));
    Some(text.replace("$BITS", bits).replace("$f", if ty == "f32" { "f" } else { "" }))
}

/// The entries that `code` names, each after those that it needs. No user's name looks like one,
/// since those all end in an underscore and a number.
pub(super) fn needed_by(code: &str, dialect: Dialect) -> String {
    fn gather(code: &str, dialect: Dialect, seen: &mut Vec<String>, text: &mut String) {
        for word in code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
            let is_numbered =
                || word.rsplit('_').next().is_some_and(|last| last.parse::<usize>().is_ok());
            if word.starts_with("nx_") && !is_numbered() && !seen.iter().any(|known| known == word)
            {
                seen.push(word.into());
                if let Some(entry) = entry(word, dialect) {
                    gather(&entry, dialect, seen, text);
                    text.push_str(&entry);
                    text.push_str("\n\n");
                }
            }
        }
    }
    let mut text = String::new();
    gather(code, dialect, &mut Vec::new(), &mut text);
    text
}
