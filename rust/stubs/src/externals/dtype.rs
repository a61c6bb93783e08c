use crate::ffi::element::Element;
use nx_array_core::element::Scalar;
use nx_array_core::{Dtype, Kind, MAX_NUMEL, require, with_scalar};

fn of_float(dtype: Dtype, x: f64) -> Element {
    with_scalar!(dtype, T => Element::of(<T as Scalar>::from_f64(x)))
}

externals! {
    fn nx_ml_dtype_name(rt, dtype: Dtype) as "Dtype.name" -> &[u8] {
        dtype.name().as_bytes()
    }

    fn nx_ml_dtype_bits(rt, dtype: Dtype) as "Dtype.bits" -> i64 {
        dtype.bits() as i64
    }

    fn nx_ml_dtype_bytes(rt, dtype: Dtype, count: i64) as "Dtype.bytes" -> i64 {
        require!((0..=MAX_NUMEL).contains(&count), "{count} elements are not from 0 to 2^53");
        dtype.bytes(count) as i64
    }

    fn nx_ml_dtype_of_float(rt, dtype: Dtype, x: f64) as "Dtype.of_float" -> Element {
        of_float(dtype, x)
    }

    fn nx_ml_dtype_extreme(rt, dtype: Dtype, greatest: bool) as "Dtype.min_value" -> Element {
        if greatest {
            rt.name = "Dtype.max_value";
        }
        require!(dtype.kind() != Kind::Complex, "{dtype} has no order");
        // Integers saturate.
        let limit = dtype.greatest_float().unwrap_or(f64::INFINITY);
        let least = if dtype.kind() == Kind::Boolean { 0.0 } else { -limit };
        of_float(dtype, if greatest { limit } else { least })
    }
}
