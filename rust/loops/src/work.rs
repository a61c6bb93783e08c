//! What a kernel is to the engine.

/// What is done with each run.
#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Copy,
    /// Memory is the limit.
    Light,
    /// Likewise, by a [`crate::row_loop::Loop`], which can repeat an input's element by itself.
    LightByRows,
    /// Arithmetic is, and it hides the cost of ordinary stores.
    Heavy,
}

impl Work {
    /// The time for a byte, as a multiple of a copy's.
    #[inline]
    pub(crate) fn weight(self) -> usize {
        if self == Work::Heavy { 3 } else { 1 }
    }
}

/// A kernel's inner loop. It gets one address for each operand, and a count of contiguous, aligned
/// elements to process. A sub-byte element has a byte to itself. An output shares no byte with an
/// input, or is that input.
pub type Body<'a> = dyn Fn(&[*mut u8], usize) + Sync + 'a;
