//! The limits on a tree.

/// Nodes in a kernel, counting a shared one each time that it is used.
pub const MAX_NODES: usize = 50_000;
/// Levels of nesting. Statements in sequence are one level. C compilers stop at 256 brackets.
pub const MAX_DEPTH: usize = 100;
