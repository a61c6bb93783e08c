use nx_array::{In, Out};

nx_array::kernel! {
    /// z = a * x + y
    fn starter_axpy(z: Out<f32>, a: f32, x: In<f32>, y: In<f32>) {
        z.zip((&x, &y), move |(x, y)| a * x + y)
    }
}
