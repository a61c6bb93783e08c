//! How the library's own OCaml types are represented.

use super::custom::Custom;
use super::value::{alloc_block, field, from_values};
use super::{FromValue, IntoValue, Raw, Runtime, Value, sys};
use nx_array_core::error::OperandReport;
use nx_array_core::moves::{Move, Range, Window};
use nx_array_core::{Dtype, Layout, LayoutBuf, Result};
use nx_array_memory::{Array, Buffer, Location};

/// An `Nx_array.t`: a record of a dtype, a layout and a buffer that have passed `Buffer::check`.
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
        // may hold a buffer too, so the other two fields are checked as far as their tags allow.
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

    pub(crate) fn report(&self) -> OperandReport {
        nx_array_memory::report(self.dtype, self.layout.shape(), self.buffer.memory())
    }

    pub(crate) fn to_array(self) -> Array {
        Array::new(self.dtype, self.layout.to_buf(), self.buffer.clone())
            .expect("it passed the gate")
    }
}

from_values! {
    // A string of the layout's words, and then the word of padding.
    ['a] &'a Layout = |_, value| {
        let words = std::slice::from_raw_parts(value as *const i64, sys::wosize_val(value) - 1);
        Layout::from_words(words)
    };
    ['a] ArrayRef<'a> = |rt, value| {
        let (dtype, layout, buffer_value): (_, _, Raw) = FromValue::from_value(rt, value);
        let buffer = FromValue::from_value(rt, buffer_value.value());
        ArrayRef { dtype, layout, buffer, buffer_value }
    };
    ['a] Array = |rt, value| ArrayRef::from_value(rt, value).to_array();
    ['a] Location = |rt, value| match sys::is_block(value).then(|| sys::tag_val(value)) {
        None => Location::Host,
        Some(0) => Location::Gpu(field::<i64>(rt, value, 0) as u32),
        Some(_) => Location::File(field::<i64>(rt, value, 0) as u64),
    };
    ['a] Range = |rt, value| {
        let (start, count, step) = FromValue::from_value(rt, value);
        Range { start, count, step }
    };
    ['a] Window = |rt, value| {
        let [axis, size, stride, dilation] = [0, 1, 2, 3].map(|k| field(rt, value, k));
        Window { axis, size, stride, dilation }
    };
    ['a] Move = |rt, value| match sys::tag_val(value) {
        0 => Move::Reshape(field(rt, value, 0)),
        1 => Move::Broadcast(field(rt, value, 0)),
        2 => Move::Permute(field(rt, value, 0)),
        3 => Move::Slice(field(rt, value, 0)),
        _ => Move::Window(field(rt, value, 0)),
    };
}

impl IntoValue for LayoutBuf {
    #[inline]
    fn into_value(self, rt: &mut Runtime) -> Result<Value> {
        bytemuck::cast_slice::<i64, u8>(self.words()).into_value(rt)
    }
}

impl IntoValue for Array {
    fn into_value(self, rt: &mut Runtime) -> Result<Value> {
        let parts = self.into_parts();
        (parts.0, bytemuck::cast_slice::<i64, u8>(parts.1.words()), parts.2).into_value(rt)
    }
}

/// A `Device.t`. The string is a file's path, which names that device, and is otherwise unused.
pub(crate) struct Device(pub Location, pub String);

impl IntoValue for Device {
    fn into_value(self, rt: &mut Runtime) -> Result<Value> {
        match self.0 {
            Location::Host => ().into_value(rt),
            Location::Gpu(number) => (i64::from(number),).into_value(rt),
            Location::File(number) => {
                let fields = [(number as i64).into_root(rt)?, self.1.into_root(rt)?];
                alloc_block(rt, 1, &fields)
            }
        }
    }
}
