//! The limits that `nx_array.h` states.

pub const MAX_RANK: usize = 32;
/// Bounds each extent, the product of the extents that are not 0, and the end of the span.
pub const MAX_NUMEL: i64 = 1 << 53;
/// Operands that one `nx_read` or one `nx_loop` can hold.
pub const MAX_OPERANDS: usize = 18;
