//! Binary search, with a thread for each value.

use super::in_group::{key, rank};
use crate::built_in::{Arguments, Array, At, Given};
use crate::gpu::Gpu;
use nx_array_core::axes::ordered_axes;
use nx_array_core::{Result, View};
use nx_array_kernel::body::{Body, add, choose, le, lt, mul, shr, sub};
use nx_array_ops::order::Order;

impl Gpu {
    pub fn search_sorted(
        &'static self,
        (order, is_right): (Order, bool),
        [dst, values, sorted]: [View; 3],
    ) -> Result<()> {
        let mut firsts = [0; 2];
        let arguments = Arguments {
            name: "search_sorted",
            variant: &[key(order), is_right.into()],
            arrays: &[
                Array::written(dst),
                Array::read(values.as_bits()),
                Array::read(sorted.as_bits()),
            ],
            dims: &ordered_axes(&[dst, values], &mut firsts),
            firsts: &firsts,
            numbers: &[sorted.shape()[0], sorted.offset(), sorted.strides()[0]],
            is_long: false,
        };
        let search = |given: &Given, body: &mut Body, at: At| {
            let [len, first, step] = &given.numbers[..] else { unreachable!("its numbers") };
            let wanted = rank(body, order, &given.arrays[1].at(&at.positions[1])?);
            let (before, left) =
                (body.mutable("before", given.n(0)), body.mutable("left", len.clone()));
            body.repeat_while(&lt(&given.n(0), &left), |body| {
                let half = body.bind("half", shr(&left, &given.n(1)));
                let passed = body.bind("passed", add(&before, &sub(&left, &half)));
                let position = add(first, &mul(&sub(&passed, &given.n(1)), step));
                let own = rank(body, order, &given.arrays[2].at(&position)?);
                let is_before = if is_right { le(&own, &wanted) } else { lt(&own, &wanted) };
                body.set(&before, &choose(&is_before, &passed, &before));
                body.set(&left, &half);
                Ok(())
            })?;
            given.arrays[0].at(&at.positions[0])?.assign(&before)
        };
        // SAFETY: the axes are the views' own, and `before + left` is at most the vector's length.
        unsafe { self.each_index(arguments, 1, &search) }
    }
}
