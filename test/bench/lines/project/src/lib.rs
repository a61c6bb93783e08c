//! Three functions of a line, each called through `along` and through raw pointers.

mod raw;

use nx_array::{In, Out, along, along_with, slices};
use rustfft::{FftPlanner, num_complex::Complex32};

#[inline(always)]
fn softmax(y: &mut [f32], x: &[f32]) {
    let top = slices::max(x);
    y.iter_mut().zip(x).for_each(|(y, x)| *y = x - top);
    slices::exp(y);
    let scale = 1.0 / slices::sum(y);
    y.iter_mut().for_each(|y| *y *= scale);
}

#[inline(always)]
fn argmax(y: &mut [i64], x: &[f32]) {
    let greater =
        |best: (usize, f32), (i, &x): (usize, &f32)| if x > best.1 { (i, x) } else { best };
    y[0] = x.iter().enumerate().fold((0, f32::NEG_INFINITY), greater).0 as i64;
}

nx_array::kernel! {
    fn lines_softmax(y: Out<f32>, x: In<f32>, axis: i64, is_safe: bool) {
        if !is_safe {
            return raw::each_line(axis, &y, &x, softmax);
        }
        along(axis, (&y, &x), |(y, x)| {
            softmax(y, x);
            Ok(())
        })
    }

    fn lines_argmax(y: Out<i64>, x: In<f32>, axis: i64, is_safe: bool) {
        if !is_safe {
            return raw::each_line(axis, &y, &x, argmax);
        }
        along(axis, (&y, &x), |(y, x)| {
            argmax(y, x);
            Ok(())
        })
    }

    fn lines_fft(y: Out<Complex32>, x: In<Complex32>, axis: i64, is_safe: bool) {
        let plan = FftPlanner::new().plan_fft_forward(x.shape()[axis as usize]);
        let room = || vec![Complex32::ZERO; plan.get_immutable_scratch_len()];
        if !is_safe {
            let mut scratch = room();
            return raw::each_line(axis, &y, &x, |y, x| {
                plan.process_immutable_with_scratch(x, y, &mut scratch)
            });
        }
        along_with(axis, (&y, &x), room, |scratch, (y, x)| {
            plan.process_immutable_with_scratch(x, y, scratch);
            Ok(())
        })
    }
}
