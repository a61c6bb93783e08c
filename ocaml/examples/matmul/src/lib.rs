use nx_array::{Answer, Apart, Out};

nx_array::kernel! {
    /// c = a b, straight from the operands' own memory. A product cannot run in place, which
    /// `Apart` refuses.
    fn matmul_f32(c: Out<f32>, a: Apart<f32>, b: Apart<f32>) {
        let (m, k, n) = match (a.shape(), b.shape()) {
            (&[m, k], &[rows, n]) if rows == k && c.shape() == [m, n] => (m, k, n),
            _ => return Err(Answer::ShapeMismatch.into()),
        };
        let (sa, sb, sc) = (a.strides(), b.strides(), c.strides());
        // SAFETY: the claims keep all three alive, and the shapes and strides are their own. The
        // door has seen that c's elements are distinct, and a and b share none of them.
        unsafe {
            matrixmultiply::sgemm(
                m, k, n,
                1.0, a.as_ptr(), sa[0], sa[1],
                b.as_ptr(), sb[0], sb[1],
                0.0, c.as_mut_ptr(), sc[0], sc[1],
            );
        }
        Ok(())
    }
}
