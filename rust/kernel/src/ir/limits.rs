//! The limits on a tree.

use nx_array_core::{Result, require};

/// Nodes in a kernel, counting a shared one each time that it is used.
const MAX_NODES: usize = 50_000;
/// Levels of nesting. Statements in sequence are one level. C compilers stop at 256 brackets.
pub const MAX_DEPTH: usize = 100;

/// A tree may have this much more than a user's, for what the library wraps that in.
pub(crate) const SPARE_NODES: usize = 4096;
pub(crate) const SPARE_DEPTH: usize = 16;

pub(crate) fn require_size(nodes: usize, spare: usize) -> Result<()> {
    require!(
        nodes <= MAX_NODES + spare,
        "the kernel has more than {MAX_NODES} nodes: name what it repeats, or use a loop"
    );
    Ok(())
}

pub(crate) fn require_depth(depth: usize, spare: usize) -> Result<()> {
    require!(
        depth <= MAX_DEPTH + spare,
        "the kernel nests more than {MAX_DEPTH} deep: name some of its parts"
    );
    Ok(())
}
