//! Kernels along an axis, and those that use the library's maths.

#![forbid(unsafe_code)]

use nx_array::{Answer, Any, Error, In, Out, along, along_with, maths, slices, with_float, zip2};

nx_array::kernel! {
    fn example_softmax(y: Out<Any>, x: In<Any>, axis: i64) {
        if y.shape() != x.shape() {
            return Err(Answer::ShapeMismatch.into());
        }
        with_float!(x.dtype(), T => along(axis, (&y.cast::<T>(), &x.cast::<T>()), |(y, x)| {
            let top = slices::max(x);
            y.iter_mut().zip(x).for_each(|(y, x)| *y = x - top);
            slices::exp(y);
            let scale = 1.0 / slices::sum(y);
            y.iter_mut().for_each(|y| *y *= scale);
            Ok(())
        }))
    }

    /// Each line reversed, and its least element. A NaN is an error.
    fn example_reverse_and_least(y: Out<Any>, least: Out<f32>, x: In<Any>, axis: i64) {
        along(axis, (&y.cast::<f32>(), &least, &x.cast::<f32>()), |(y, least, x)| {
            least[0] = slices::min(x);
            if least[0].is_nan() {
                return Err(Error::Invalid(format!("a line that starts with {} has a NaN", x[0])));
            }
            y.iter_mut().zip(x.iter().rev()).for_each(|(y, x)| *y = *x);
            Ok(())
        })
    }

    fn example_median(y: Out<i32>, x: In<i32>, axis: i64) {
        along_with(axis, (&y, &x), Vec::new, |sorted, (y, x)| {
            x.clone_into(sorted);
            y[0] = *sorted.select_nth_unstable(x.len() / 2).1;
            Ok(())
        })
    }

    fn example_sin_and_gelu(sines: Out<f32>, gelus: Out<Any>, x: In<f32>) {
        let outputs = (&sines, &gelus.cast());
        zip2(outputs, (&x,), #[inline(always)] |(x,)| (maths::sin(x), maths::gelu(x)))
    }
}
