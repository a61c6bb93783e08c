//! How the library's own OCaml types are represented.

use super::custom::Custom;
use super::value::{alloc_block, field, from_values, of_int};
use super::{Block, FromValue, IntoValue, Raw, Root, Runtime, Value, sys};
use nx_array_core::dtype::DTYPES;
use nx_array_core::error::{ANSWERS, Witness};
use nx_array_core::moves::{Move, Range, Window};
use nx_array_core::{Answer, Array, Buffer, Device, Dtype, Layout, LayoutBuf, Result};

/// An `Nx_array.t`: a record of a dtype, a layout and a buffer that have passed the gate.
#[derive(Clone, Copy)]
pub(crate) struct ArrayRef<'a> {
    pub dtype: Dtype,
    pub layout: &'a Layout,
    pub buffer: &'a Buffer,
    pub buffer_value: Raw<'a>,
}

impl<'a> ArrayRef<'a> {
    /// `None` if `value` is not an array, as when a user's `external` has the wrong type.
    ///
    /// # Safety
    /// `value` is current.
    #[inline(always)]
    pub(crate) unsafe fn checked(rt: &'a Runtime, value: Value) -> Option<ArrayRef<'a>> {
        // SAFETY: each field is read only once its block is known to have it. A user's own record
        // may hold a buffer too, so the gate's other promises are checked as far as tags can.
        unsafe {
            let has_tag = |value: Value, tag| sys::is_block(value) && sys::tag_val(value) == tag;
            if !has_tag(value, 0) || sys::wosize_val(value) != 3 {
                return None;
            }
            let [dtype, layout, buffer] = (value as *const [Value; 3]).read();
            let is_array = sys::is_long(dtype)
                && has_tag(layout, sys::STRING)
                && has_tag(buffer, sys::CUSTOM)
                && Buffer::operations().are_those_of(buffer);
            is_array.then(|| ArrayRef::from_value(rt, value))
        }
    }

    pub(crate) fn witness(&self) -> Witness {
        nx_array_core::buffer::witness(self.dtype, self.layout.shape(), self.buffer.memory())
    }

    pub(crate) fn to_array(self) -> Array {
        Array::new(self.dtype, self.layout.to_buf(), self.buffer.clone())
            .expect("it passed the gate")
    }
}

from_values! {
    ['a] Dtype = |rt, value| DTYPES[i64::from_value(rt, value) as usize];
    ['a] Answer = |rt, value| ANSWERS[i64::from_value(rt, value) as usize];
    // A string of the layout's words, and then the word of padding.
    ['a] &'a Layout =
        |_, value| Layout::from_words(std::slice::from_raw_parts(value as *const i64, sys::wosize_val(value) - 1));
    ['a] LayoutBuf = |rt, value| <&Layout>::from_value(rt, value).to_buf();
    ['a] ArrayRef<'a> = |rt, value| {
        let (dtype, layout, buffer_value): (_, _, Raw) = FromValue::from_value(rt, value);
        ArrayRef { dtype, layout, buffer: FromValue::from_value(rt, buffer_value.value()), buffer_value }
    };
    ['a] Array = |rt, value| ArrayRef::from_value(rt, value).to_array();
    ['a] Device = |rt, value| match sys::is_block(value).then(|| sys::tag_val(value)) {
        None => Device::Host,
        Some(0) => Device::Cuda(field::<i64>(rt, value, 0) as u32),
        Some(_) => Device::File(field::<i64>(rt, value, 0) as u64),
    };
    ['a] Range = |rt, value| {
        let (start, count, step) = FromValue::from_value(rt, value);
        Range { start, count, step }
    };
    ['a] Window = |rt, value| {
        let fields = Block::<i64>::from_value(rt, value);
        Window { axis: fields.get(0), size: fields.get(1), stride: fields.get(2), dilation: fields.get(3) }
    };
    ['a] Move = |rt, value| match sys::tag_val(value) {
        0 => Move::Reshape(field(rt, value, 0)),
        1 => Move::Broadcast(field(rt, value, 0)),
        2 => Move::Permute(field(rt, value, 0)),
        3 => Move::Slice(field(rt, value, 0)),
        _ => Move::Window(field(rt, value, 0)),
    };
}

impl IntoValue for Dtype {
    #[inline]
    fn into_value(self, _: &mut Runtime) -> Result<Value> {
        Ok(of_int(self as i64))
    }
}

impl IntoValue for Answer {
    fn into_value(self, _: &mut Runtime) -> Result<Value> {
        Ok(of_int(self as i64))
    }
}

impl IntoValue for LayoutBuf {
    #[inline]
    fn into_value(self, rt: &mut Runtime) -> Result<Value> {
        bytemuck::cast_slice::<i64, u8>(self.words()).into_value(rt)
    }
}

impl IntoValue for Array {
    fn into_value(self, rt: &mut Runtime) -> Result<Value> {
        let words = bytemuck::cast_slice::<i64, u8>(self.layout().words());
        (self.dtype(), words, self.buffer().clone()).into_value(rt)
    }
}

/// A `Device.t`. A file's has its path, for its name.
pub(crate) struct NamedDevice(pub Device, pub String);

impl IntoValue for NamedDevice {
    fn into_value(self, rt: &mut Runtime) -> Result<Value> {
        match self.0 {
            Device::Host => ().into_value(rt),
            Device::Cuda(index) => (i64::from(index),).into_value(rt),
            Device::File(number) => {
                let fields = [Root::of(rt, number as i64)?, Root::of(rt, self.1)?];
                Ok(alloc_block(rt, 1, &fields))
            }
        }
    }
}

/// A rooted OCaml array of `Nx_array.any`, which may be read across collections.
pub(crate) struct Arrays(Root);

impl Arrays {
    #[inline]
    pub(crate) fn block<'a>(&self, rt: &'a Runtime) -> Block<'a, ArrayRef<'a>> {
        // SAFETY: `any` is unboxed, and the root is current.
        unsafe { Block::from_value(rt, self.0.get(rt)) }
    }
}

from_values! {
    ['a] Arrays = |rt, value| Arrays(Root::new(rt, value));
}
