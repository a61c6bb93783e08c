//! Indexing by data, sorting and searching. The output goes into the door first, if there is one.

use crate::ffi::element::element_of_value;
use crate::ffi::{ArrayRef, Raw};
use crate::rooted::door;
use nx_array_dispatch::{indexing, ops, order};
use nx_array_memory::Array;
use nx_array_ops::Op;
use nx_array_ops::indexing::Style;

externals! {
    fn nx_ml_take(
        rt, is_along: bool, out: Option<ArrayRef>, axis: i64, indices: ArrayRef, src: ArrayRef,
    ) as "Ops.take" -> Option<Array> {
        door!(door = rt, out, indices, src);
        rt.name_suffix = if is_along { "_along" } else { "" };
        indexing::take(rt, &mut door, if is_along { Style::Elements } else { Style::Slices }, axis)?
    }

    fn nx_ml_scatter(
        rt, combine: Option<Op>, axis: i64, indices: ArrayRef, src: ArrayRef, target: ArrayRef,
    ) as "Ops.scatter" -> () {
        door!(door = rt, Some(target), indices, src);
        indexing::scatter(rt, &mut door, combine, axis)?;
    }

    fn nx_ml_compress(rt, axis: i64, mask: ArrayRef, src: ArrayRef)
        as "Ops.compress" -> Option<Array> {
        door!(door = rt, None, mask, src);
        indexing::compress(rt, &mut door, axis)?
    }

    fn nx_ml_nonzero(rt, src: ArrayRef) as "Ops.nonzero" -> Option<Array> {
        door!(door = rt, None, src);
        indexing::nonzero(rt, &mut door)?
    }

    fn nx_ml_pad(rt, out: Option<ArrayRef>, widths: Vec<(i64, i64)>, value: Raw, src: ArrayRef)
        as "Ops.pad" -> Option<Array> {
        // SAFETY: OCaml's types tie the value to the array's dtype.
        let element = unsafe { element_of_value(rt, src.dtype, value) }?;
        door!(door = rt, out, src);
        ops::pad(rt, &mut door, &widths, element)?
    }

    /// Here and below, `options` are the axis and whether it descends.
    fn nx_ml_sort(rt, out: Option<ArrayRef>, options: (i64, bool), src: ArrayRef)
        as "Ops.sort" -> Option<Array> {
        door!(door = rt, out, src);
        order::sort(rt, &mut door, options)?
    }

    fn nx_ml_argsort(rt, out: Option<ArrayRef>, options: (i64, bool), src: ArrayRef)
        as "Ops.argsort" -> Option<Array> {
        door!(door = rt, out, src);
        order::argsort(rt, &mut door, options)?
    }

    fn nx_ml_top_k(rt, options: (i64, bool), k: i64, src: ArrayRef)
        as "Ops.top_k" -> (Array, Array) {
        door!(door = rt, None, src);
        order::top_k(rt, &mut door, options, k)?
    }

    fn nx_ml_search_sorted(
        rt, out: Option<ArrayRef>, is_right: bool, sorted: ArrayRef, values: ArrayRef,
    ) as "Ops.search_sorted" -> Option<Array> {
        door!(door = rt, out, sorted, values);
        order::search_sorted(rt, &mut door, is_right)?
    }
}
