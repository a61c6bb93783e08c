//! Elements into and out of OCaml values: one at a time, or a whole OCaml array.

use crate::ffi::element::{element_of_value, scalar_of_value, value_of_scalar};
use crate::ffi::enumerations::Reader;
use crate::ffi::{ArrayOf, ArrayRef, Raw, Root, Runtime, Value, sys};
use crate::rooted::{Rooted, door};
use nx_array_core::element::Scalar;
use nx_array_core::view::{load, store};
use nx_array_core::{AnyElement, Dtype, Kind, Result, View, with_scalar};
use nx_array_dispatch::{allocate, entry};
use nx_array_memory::Array;
use nx_array_memory::door::{at_once, slots};

/// Elements that are converted between two chances to collect.
const BETWEEN_COLLECTIONS: usize = 2048;

/// Runs `$access` on one element: by [`at_once`] if it can, and else through the door. The first
/// needs no root, since nothing can collect meanwhile. A macro, because the door outlives `$array`.
macro_rules! on_element {
    ($rt:ident, $array:ident, $written:literal, |$base:ident| $access:expr) => {
        match at_once(
            ($array.layout, $array.buffer),
            $written,
            #[inline(always)]
            |$base| $access,
        ) {
            Some(result) => result,
            None => {
                let mut slots = slots::<1>();
                let mut door = Rooted::new(&mut slots);
                door.push($rt, $array, $written);
                entry::enter_host($rt, &mut door)?;
                let $base = door.operands()[0].base;
                $access
            }
        }
    };
}

fn is_flat(_: &Runtime, values: Value) -> bool {
    // SAFETY: an array is a block.
    unsafe { sys::tag_val(values) == sys::DOUBLE_ARRAY }
}

fn length(rt: &Runtime, values: &Root) -> usize {
    // SAFETY: an array is a block, with a word for each element.
    unsafe { sys::wosize_val(values.get(rt)) }
}

/// Fills `values` from the elements, without the first so many.
///
/// # Safety
/// `values` is an OCaml array of `view`'s element type, and `view` is on the host.
unsafe fn copy_out<T: Scalar>(rt: &mut Runtime, view: View, skipped: i64, values: &Root) {
    let (is_flat, count) =
        (T::DTYPE.kind() == Kind::Float && is_flat(rt, values.get(rt)), length(rt, values));
    let count = count.min((view.numel() - skipped) as usize);
    if is_flat && view.is_contiguous() && !T::DTYPE.is_packed() {
        let run = view.base().cast::<T>().wrapping_offset((view.offset() + skipped) as isize);
        for first in (0..count).step_by(BETWEEN_COLLECTIONS) {
            rt.let_collect();
            let floats = values.get(rt) as *mut f64;
            for i in first..count.min(first + BETWEEN_COLLECTIONS) {
                // SAFETY: both have `count` elements from there.
                unsafe { floats.add(i).write(run.add(i).read().convert()) };
            }
        }
        return;
    }
    for (i, position) in view.positions_from(skipped).take(count).enumerate() {
        if i.is_multiple_of(BETWEEN_COLLECTIONS) {
            rt.let_collect();
        }
        // SAFETY: the caller's promise; the array's address is read after the allocation.
        unsafe {
            let element: T = load(view.base(), position);
            if is_flat {
                (values.get(rt) as *mut f64).add(i).write(element.convert());
            } else {
                let value = value_of_scalar(rt, element);
                sys::caml_modify((values.get(rt) as *mut Value).add(i), value);
            }
        }
    }
}

/// # Safety
/// `values` is an OCaml array of `count` elements of `T`'s type, and `base` has room for them from
/// position `first` on.
unsafe fn copy_in<T: Scalar>(
    rt: &mut Runtime,
    (base, first): (*mut u8, i64),
    count: usize,
    values: &Root,
) -> Result<()> {
    let is_flat = T::DTYPE.kind() == Kind::Float && is_flat(rt, values.get(rt));
    for i in 0..count {
        if i.is_multiple_of(BETWEEN_COLLECTIONS) {
            rt.let_collect();
        }
        // SAFETY: the caller's promise. A float in a flat array reads as a boxed one does.
        unsafe {
            let field = (values.get(rt) as *const Value).add(i);
            let value = if is_flat { field as Value } else { field.read_volatile() };
            store(base, first + i as i64, scalar_of_value::<T>(rt, value)?);
        }
    }
    Ok(())
}

externals! {
    fn nx_ml_get(rt, array: ArrayRef, index: ArrayOf<i64>) as "Nx_array.get" -> AnyElement {
        let (dtype, position) = (array.dtype, array.layout.position(index.iter())?);
        on_element!(rt, array, false, |base| with_scalar!(dtype, T => {
            // SAFETY: it runs under a claim on the host, and the position is the layout's.
            AnyElement::of(unsafe { load::<T>(base, position) })
        }))
    }

    fn nx_ml_set(rt, array: ArrayRef, index: ArrayOf<i64>, value: Raw) as "Nx_array.set" -> () {
        let position = array.layout.position(index.iter())?;
        // SAFETY: OCaml's types tie the value to the array's dtype.
        let element = unsafe { element_of_value(rt, array.dtype, value) }?;
        on_element!(rt, array, true, |base| with_scalar!(element.dtype, T => {
            // SAFETY: it runs under a claim on writable host memory, at a position of the layout.
            unsafe { store::<T>(base, position, element.get()) }
        }))
    }

    fn nx_ml_read_block(rt, reader: Reader, array: ArrayRef, skipped: i64, values: Root)
        as "Nx_array." -> () {
        door!(door = rt, None, array);
        rt.name_suffix = reader.name();
        entry::enter_host(rt, &mut door)?;
        let view = door.operands()[0].view();
        assert!((0..=view.numel()).contains(&skipped));
        // SAFETY: OCaml's types tie the values to the dtype.
        with_scalar!(view.dtype(), T => unsafe { copy_out::<T>(rt, view, skipped, &values) })
    }

    /// The array is contiguous, and has room for the values after the first so many elements.
    fn nx_ml_write_block(rt, array: ArrayRef, skipped: i64, values: Root) as "Nx_array.map" -> () {
        door!(door = rt, Some(array));
        entry::enter_host(rt, &mut door)?;
        let (view, count) = (door.operands()[0].view(), length(rt, &values));
        assert!(view.is_contiguous() && (0..=view.numel() - count as i64).contains(&skipped));
        let place = (view.base(), view.offset() + skipped);
        // SAFETY: OCaml's types tie the values to the dtype, and the room was checked just above.
        with_scalar!(view.dtype(), T => unsafe { copy_in::<T>(rt, place, count, &values) })?
    }

    fn nx_ml_of_array(rt, dtype: Dtype, shape: Vec<i64>, values: Root)
        as "Nx_array.of_array" -> Array {
        let count = length(rt, &values);
        let array = allocate::for_values(rt, dtype, &shape, count)?;
        let base = array.buffer().address() as *mut u8;
        // SAFETY: OCaml's types tie the values to the dtype, and nobody else has the array.
        with_scalar!(dtype, T => unsafe { copy_in::<T>(rt, (base, 0), count, &values) })?;
        array
    }
}
