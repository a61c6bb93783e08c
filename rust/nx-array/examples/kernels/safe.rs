//! One kernel of each kind, with no `unsafe`.

#![forbid(unsafe_code)]

use nx_array::fold;
use nx_array::{Answer, Any, Apart, Dtype, Element, Error, In, Out, Result};
use nx_array::{Bit, Bool, Complex, F4E2M1, F8E4M3, F8E5M2, F8E8M0, I4, U4, bf16, f16};

nx_array::kernel! {
    fn example_axpy(z: Out<f32>, a: f32, x: In<f32>, y: In<f32>) {
        z.zip((&x, &y), move |(x, y)| a * x + y)
    }

    fn example_dot(total: Out<f32>, x: In<f32>, y: In<f32>) {
        total.set([], fold((&x, &y), 0.0, |sum, (x, y)| sum + x * y, |a, b| a + b)?);
        Ok(())
    }

    /// The sum of each interior element's four neighbours, by its own loops.
    fn example_stencil(y: Out<f32>, x: Apart<f32>) {
        let &[rows @ (2..), cols @ (2..)] = x.shape() else {
            return Err(Answer::ShapeMismatch.into());
        };
        if y.shape() != x.shape() {
            return Err(Answer::ShapeMismatch.into());
        }
        y.slice(0, 1..rows - 1).par_rows(|first, band| {
            for row in 0..band.shape()[0] {
                let i = first + row + 1;
                for j in 1..cols - 1 {
                    let vertical = x.get([i - 1, j]) + x.get([i + 1, j]);
                    band.set([row, j], vertical + x.get([i, j - 1]) + x.get([i, j + 1]));
                }
            }
        });
        Ok(())
    }

    /// `y[i] = x[i + 1] - x[i]`, by shifted views, in two halves.
    fn example_difference(y: Out<i32>, x: Apart<i32>) {
        let (len, mid) = (y.shape()[0], y.shape()[0] / 2);
        let (low, high) = y.split_at(0, mid);
        let step = |(next, this): (i32, i32)| next.wrapping_sub(this);
        low.zip((&x.slice(0, 1..=mid), &x.slice(0, ..mid)), step)?;
        high.zip((&x.slice(0, mid + 1..), &x.slice(0, mid..len)), step)
    }

    /// `y[i + by] = x[i]` along axis 0.
    fn example_shift(y: Out<Any>, x: In<Any>, by: i64) {
        fn shift<T: Element>(y: Out<T>, x: In<T>, by: usize) -> Result<()> {
            let kept = x.shape()[0] - by;
            y.slice(0, by..).map(&x.slice(0, ..kept), |x| x)
        }
        match x.dtype() {
            Dtype::Int4 => shift::<I4>(y.typed()?, x.typed()?, by as usize),
            // The element types are inferred, one from the closure.
            _ if by == 0 => y.typed()?.zip((&x.typed()?,), |(x,): (f32,)| x),
            _ => shift::<f32>(y.typed()?, x.typed()?, by as usize),
        }
    }

    fn example_gather(y: Out<I4>, table: Apart<I4>, indices: In<i64>) {
        for i in 0..indices.numel() {
            let index = indices.get([i]);
            let found = table.try_get([index as usize]);
            y.set([i], found.ok_or_else(|| Error::Invalid(format!("gather: no element {index}")))?);
        }
        Ok(())
    }

    /// Doubles any dtype but `complex128`.
    fn example_double(y: Out<Any>, x: In<Any>) {
        macro_rules! among {
            ($($T:ty),*) => {$(
                if x.dtype() == <$T>::dtype() {
                    return double::<$T>(y, x);
                }
            )*};
        }
        if x.dtype() != Dtype::Complex128 {
            among!(f64, f32, f16, bf16, F8E4M3, F8E5M2, F8E8M0, F4E2M1, Complex<f32>, Bool, Bit);
            among!(i64, u64, i32, u32, i16, u16, i8, u8, I4, U4);
        }
        Err(Answer::Declined.into())
    }

    fn example_firsts(
        ys: Vec<Out<f32>>, xs: Vec<In<f32>>, scale: f64, shift: i64, negate: bool, bias: f32,
    ) bytecode example_firsts_bytecode {
        for (y, x) in ys.iter().zip(&xs) {
            let value = x.get([0]) * scale as f32 + shift as f32 + bias;
            y.set([0], if negate { -value } else { value });
        }
        Ok(())
    }

    fn example_histogram(counts: Out<i32>, values: In<u8>) {
        let counts = counts.atomic();
        nx_array::parallel_for(values.shape()[0], |row| {
            for col in 0..values.shape()[1] {
                counts.fetch_add([values.get([row, col]).into()], 1);
            }
        });
        Ok(())
    }

    fn example_panic_on_negative(y: Out<f32>, x: In<f32>) {
        y.map(&x, |x| if x < 0.0 { panic!("{x} is negative") } else { x })
    }
}

fn double<T: Element>(y: Out<Any>, x: In<Any>) -> Result<()> {
    y.typed::<T>()?.map(&x.typed::<T>()?, |x| (2.0 * x.cast::<f64>()).cast())
}
