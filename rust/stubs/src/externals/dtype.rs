use nx_array_core::{AnyElement, Dtype, MAX_NUMEL, require};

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

    fn nx_ml_dtype_of_float(rt, dtype: Dtype, x: f64) as "Dtype.of_float" -> AnyElement {
        AnyElement::of_float(dtype, x)
    }

    fn nx_ml_dtype_extreme(rt, dtype: Dtype, greatest: bool) as "Dtype.min_value" -> AnyElement {
        if greatest {
            rt.name = "Dtype.max_value";
        }
        AnyElement::extreme(dtype, greatest)?
    }
}
