//! Elements whose dtype is known only at run time.

use crate::element::Scalar;
use crate::{Dtype, Kind, Result, View, require, with_scalar};

#[derive(Clone, Copy)]
pub struct AnyElement {
    pub dtype: Dtype,
    /// Little-endian.
    pub bits: u128,
}

impl AnyElement {
    #[inline]
    pub fn of<T: Scalar>(element: T) -> AnyElement {
        let mut bytes = [0; 16];
        bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&element));
        AnyElement { dtype: T::DTYPE, bits: u128::from_le_bytes(bytes) }
    }

    /// `T` must be the element type of `self.dtype`.
    #[inline]
    pub fn get<T: Scalar>(self) -> T {
        bytemuck::pod_read_unaligned(&self.bits.to_le_bytes()[..size_of::<T>()])
    }

    /// As a read-only array of rank 0.
    pub fn view(&self) -> View<'_> {
        // SAFETY: a `u128` holds one aligned element of any dtype, and outlives the view.
        unsafe {
            View::new((&raw const self.bits).cast_mut().cast(), self.dtype, 0, (&[], &[]), false)
        }
    }

    /// Converts `x` to `dtype` as `Ops.cast` does.
    pub fn of_float(dtype: Dtype, x: f64) -> AnyElement {
        with_scalar!(dtype, T => AnyElement::of(<T as Scalar>::from_f64(x)))
    }

    /// The greatest finite value of a dtype, or the least.
    pub fn extreme(dtype: Dtype, is_greatest: bool) -> Result<AnyElement> {
        require!(dtype.kind() != Kind::Complex, "{dtype} has no order");
        // An infinity saturates to the end of an integer's range.
        let limit = dtype.greatest_float().unwrap_or(f64::INFINITY);
        let least = match dtype.kind() {
            Kind::Boolean => 0.0,
            _ if dtype.is_only_an_exponent() => limit.recip(),
            _ => -limit,
        };
        Ok(AnyElement::of_float(dtype, if is_greatest { limit } else { least }))
    }
}
