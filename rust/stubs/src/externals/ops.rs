//! The built-in kernels. The output goes into the door first, if the caller gave one.

use crate::ffi::element::element_of_value;
use crate::ffi::{ArrayOf, ArrayRef, Raw};
use crate::listed::{Arrays, with_all};
use crate::rooted::{Rooted, door};
use nx_array_core::Dtype;
use nx_array_cpu::pool;
use nx_array_dispatch::ops;
use nx_array_memory::Array;
use nx_array_memory::door::slots;
use nx_array_ops::elementwise::MAX_INPUTS;
use nx_array_ops::{Op, Reduction, RowKernel, Scan};

externals! {
    fn nx_ml_fill(rt, array: ArrayRef, value: Raw) as "Ops.fill" -> () {
        // SAFETY: OCaml's types tie the value to the array's dtype.
        let element = unsafe { element_of_value(rt, array.dtype, value) }?;
        door!(door = rt, Some(array));
        ops::fill(rt, &mut door, element)?;
    }

    fn nx_ml_cast(rt, out: Option<ArrayRef>, dtype: Dtype, src: ArrayRef)
        as "Ops.cast" -> Option<Array> {
        door!(door = rt, out, src);
        ops::cast(rt, &mut door, dtype)?
    }

    fn nx_ml_elementwise(rt, op: Op, out: Option<ArrayRef>, inputs: ArrayOf<ArrayRef>)
        as "Ops." -> Option<Array> {
        let mut slots = slots::<{ 1 + MAX_INPUTS }>();
        let mut door = Rooted::new(&mut slots);
        door.push_output(rt, out);
        inputs.iter().for_each(|input| door.push(rt, input, false));
        rt.name_suffix = op.name();
        ops::elementwise(rt, &mut door, op)?
    }

    /// `options` are the axes, whether to keep them, and the correction.
    fn nx_ml_reduce(
        rt, reduction: Reduction, out: Option<ArrayRef>, options: (Option<Vec<i64>>, bool, i64),
        dtype: Dtype, src: ArrayRef,
    ) as "Ops." -> Option<Array> {
        let (axes, keep_dims, correction) = options;
        door!(door = rt, out, src);
        rt.name_suffix = reduction.name();
        ops::reduce(rt, &mut door, reduction, dtype, (axes.as_deref(), keep_dims), correction)?
    }

    fn nx_ml_scan(rt, scan: Scan, out: Option<ArrayRef>, axis: i64, dtype: Dtype, src: ArrayRef)
        as "Ops." -> Option<Array> {
        door!(door = rt, out, src);
        rt.name_suffix = scan.name();
        ops::scan(rt, &mut door, scan, dtype, axis)?
    }

    /// `options` are the axis and epsilon, and `affine` is the scale and the bias.
    fn nx_ml_row_kernel(
        rt, kernel: RowKernel, out: Option<ArrayRef>, options: (i64, f64),
        affine: (Option<ArrayRef>, Option<ArrayRef>), src: ArrayRef,
    ) as "Ops." -> Option<Array> {
        let (has, mut slots) = ([affine.0.is_some(), affine.1.is_some()], slots::<4>());
        let mut door = Rooted::new(&mut slots);
        door.push_output(rt, out);
        for input in [Some(src), affine.0, affine.1].into_iter().flatten() {
            door.push(rt, input, false);
        }
        rt.name_suffix = kernel.name();
        ops::row_kernel(rt, &mut door, kernel, options, has)?
    }

    /// `blockwise` is the scales and the zero points.
    fn nx_ml_matmul(
        rt, out: Option<ArrayRef>, blockwise: (Option<ArrayRef>, Option<ArrayRef>), dtype: Dtype,
        a: ArrayRef, b: ArrayRef,
    ) as "Ops.matmul" -> Option<Array> {
        let (has, mut slots) = ([blockwise.0.is_some(), blockwise.1.is_some()], slots::<5>());
        let mut door = Rooted::new(&mut slots);
        door.push_output(rt, out);
        for input in [Some(a), Some(b), blockwise.0, blockwise.1].into_iter().flatten() {
            door.push(rt, input, false);
        }
        ops::matmul(rt, &mut door, dtype, has)?
    }

    /// The operands are the output, if `has_out`, and then the pieces.
    fn nx_ml_concat(rt, has_out: bool, axis: i64, operands: Arrays)
        as "Ops.concat" -> Option<Array> {
        with_all(rt, &[(&operands, has_out.into())], |rt, door| ops::concat(rt, door, axis))?
    }

    fn nx_ml_threads(rt, _unit: ()) as "Nx_array.threads" -> i64 {
        pool::threads() as i64
    }

    fn nx_ml_set_threads(rt, count: i64) as "Nx_array.set_threads" -> () {
        pool::set_threads(count)?;
    }
}
