//! Whether two arrays hold the same bits.

use nx_array_core::{Result, View};
use nx_array_loops::Context;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The views have one dtype and one shape.
pub fn same_bits(context: &Context, a: View, b: View) -> Result<bool> {
    assert!(a.dtype() == b.dtype() && a.shape() == b.shape());
    let differ = AtomicBool::new(false);
    context.each_run(&[a, b], 0, &|runs, len| {
        if differ.load(Relaxed) {
            return;
        }
        // SAFETY: each run has `len` elements.
        let difference = |i: usize| unsafe { runs[0].add(i).read() ^ runs[1].add(i).read() };
        if (0..len * a.dtype().width()).fold(0, |all, i| all | difference(i)) != 0 {
            differ.store(true, Relaxed);
        }
    })?;
    Ok(!differ.into_inner())
}
