use nx_array::{Error, Out, along_with};
use rustfft::{FftPlanner, num_complex::Complex32};

nx_array::kernel! {
    /// Transforms each line of `x` along `axis`, in place.
    fn fft_in_place(x: Out<Complex32>, axis: i64) {
        let no_axis = || Error::Invalid(format!("fft: there is no axis {axis}"));
        let len = *x.shape().get(axis as usize).ok_or_else(no_axis)?;
        let plan = FftPlanner::new().plan_fft_forward(len);
        let scratch = || vec![Complex32::ZERO; plan.get_inplace_scratch_len()];
        along_with(axis, &x, scratch, |scratch, line| {
            plan.process_with_scratch(line, scratch);
            Ok(())
        })
    }
}
