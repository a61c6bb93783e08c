//! The names that a mistyped one most resembles.
//!
//! Two names are alike if they share most of their pairs of neighbouring bytes. Unlike an edit
//! distance, that takes time linear in the names.

const COUNT: usize = 3;

/// Each pair as a number, with a zero byte before the name and after it.
fn pairs(name: &str) -> impl Iterator<Item = usize> {
    let bytes = || name.bytes().map(|byte| usize::from(byte.to_ascii_lowercase()));
    [0].into_iter().chain(bytes()).zip(bytes().chain([0])).map(|(a, b)| a << 8 | b)
}

/// The most alike first.
pub(super) fn names<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    // How many of each pair `wanted` has that the name in hand has not matched yet.
    let mut unmatched = vec![0isize; 1 << 16];
    pairs(wanted).for_each(|pair| unmatched[pair] += 1);
    let mut best: Vec<(f64, &str)> = Vec::new();
    for name in names {
        let mut shared = 0;
        for pair in pairs(name) {
            shared += usize::from(unmatched[pair] > 0);
            unmatched[pair] -= 1;
        }
        pairs(name).for_each(|pair| unmatched[pair] += 1);
        let likeness = shared as f64 / (wanted.len() + name.len() + 2) as f64;
        best.insert(best.partition_point(|&(other, _)| other >= likeness), (likeness, name));
        best.truncate(COUNT);
    }
    best.into_iter().map(|(_, name)| name).collect()
}
