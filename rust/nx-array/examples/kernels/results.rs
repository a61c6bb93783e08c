//! Kernels that take lists and text, and that return something.

#![forbid(unsafe_code)]

use nx_array::{Apart, Error, I4, In, Out};

nx_array::kernel! {
    pub fn example_unique(x: In<i32>) -> Result<Vec<i32>> {
        let mut values = vec![0; x.numel()];
        x.copy_to_slice(&mut values)?;
        values.sort_unstable();
        values.dedup();
        Ok(values)
    }

    fn example_permuted(x: In<I4>, axes: Vec<i64>) -> Result<(Vec<usize>, Vec<I4>)> {
        let x = x.permute(axes.iter().map(|&axis| axis as usize).collect::<Vec<_>>());
        let mut values = vec![bytemuck::Zeroable::zeroed(); x.numel()];
        x.copy_to_slice(&mut values)?;
        Ok((x.shape().to_vec(), values))
    }

    fn example_statistic(x: In<f64>, name: String) -> Result<f64> {
        match &name[..] {
            "first" => Ok(x.get([0])),
            "count" => Ok(x.numel() as f64),
            _ => Err(Error::Invalid(format!("there is no statistic {name:?}"))),
        }
    }

    /// Stores `x` all over row `i` of `y`, and then counts in the last row.
    fn example_set_row(y: Out<i32>, x: Apart<i32>, i: i64) -> Result<i64> {
        let (last, len) = (y.shape()[0] - 1, y.shape()[1]);
        y.index(0, i as usize).map(&x.broadcast([len])?, |x| x)?;
        y.index(0, last).copy_from_slice(&(0..len as i32).collect::<Vec<_>>())?;
        Ok(len as i64)
    }
}
