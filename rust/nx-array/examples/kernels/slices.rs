//! `example_axpy` as a loop over plain slices: what the benchmark measures the crate against.

use nx_array::{In, Out};
use std::slice;

/// Compiled for the instruction set that the crate's own loops would use.
fn vectorised(work: impl FnOnce()) {
    nx_array_loops::Level::best().run(work);
}

nx_array::kernel! {
    fn slices_axpy(z: Out<f32>, a: f32, x: In<f32>, y: In<f32>) {
        assert!(z.strides() == [1] && x.strides() == [1] && y.strides() == [1]);
        assert!(z.shape() == x.shape() && z.shape() == y.shape());
        assert!(z.as_mut_ptr().cast_const() != x.as_ptr());
        let (len, is_in_place) = (z.numel(), z.as_mut_ptr().cast_const() == y.as_ptr());
        // SAFETY: the three are contiguous, `z` is not `x`, and the benchmark has one thread.
        let (z, x) = unsafe {
            (slice::from_raw_parts_mut(z.as_mut_ptr(), len), slice::from_raw_parts(x.as_ptr(), len))
        };
        if is_in_place {
            vectorised(#[inline(always)] move || {
                z.iter_mut().zip(x).for_each(|(z, x)| *z += a * x)
            });
        } else {
            // SAFETY: as above, and `y` is not `z`, so the door has found them apart.
            let y = unsafe { slice::from_raw_parts(y.as_ptr(), len) };
            vectorised(#[inline(always)] move || {
                z.iter_mut().zip(x).zip(y).for_each(|((z, x), y)| *z = a * x + y)
            });
        }
        Ok(())
    }
}
