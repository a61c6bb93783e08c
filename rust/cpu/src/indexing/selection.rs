//! The elements of an array that are not zero.

use super::{gather, load_each};
use crate::cast;
use crate::owned::Owned;
use crate::sharing::share;
use nx_array_core::fallible::try_collect;
use nx_array_core::{Dtype, LayoutBuf, Result, View};
use nx_array_loops::Context;
use nx_array_ops::indexing::{Lookup, Style};
use std::ops::Range;

/// Bits in a *chunk*, whose places are found together. They fit 16 bits, and the first cache.
const CHUNK: usize = 8192;

/// For each byte, the places of the bits that are set, and then zeros.
static PLACES: [[u16; 8]; 256] = {
    let (mut table, mut bit) = ([[0; 8]; 256], 0);
    while bit < 256 * 8 {
        let (byte, place) = (bit / 8, bit % 8);
        if byte >> place & 1 == 1 {
            table[byte][(byte & ((1 << place) - 1usize)).count_ones() as usize] = place as u16;
        }
        bit += 1;
    }
    table
};

/// A private bitmap of those elements, in C order.
pub struct Selection {
    words: Owned<u64>,
    shape: Vec<i64>,
    /// How many come before each chunk, and lastly how many there are.
    before: Vec<i64>,
}

impl Selection {
    pub fn of(context: &Context, array: View) -> Result<Selection> {
        let mut words = Owned::<u64>::zeros((array.numel() as usize).div_ceil(64))?;
        let layout = LayoutBuf::contiguous(array.shape())?;
        let bits = View::of_bytes_mut(bytemuck::cast_slice_mut(&mut words), Dtype::Bit, &layout);
        cast(context, bits, array)?;
        let mut before = try_collect((0..words.len().div_ceil(CHUNK / 64) + 1).map(|_| 0))?;
        context.level.run(
            #[inline(always)]
            || {
                for (k, chunk) in words.chunks(CHUNK / 64).enumerate() {
                    let own: u32 = chunk.iter().map(|word| word.count_ones()).sum();
                    before[k + 1] = before[k] + i64::from(own);
                }
            },
        );
        Ok(Selection { words, shape: array.shape().to_vec(), before })
    }

    pub fn count(&self) -> i64 {
        self.before[self.before.len() - 1]
    }

    /// Does `work` for each chunk that has some: with its first element's number, their numbers
    /// among all that are selected, and their places in the chunk.
    fn each_chunk(
        &self,
        context: &Context,
        tasks: usize,
        work: impl Fn(i64, Range<i64>, &[u16]) -> Result<()> + Sync,
    ) -> Result<()> {
        let chunks = self.words.chunks(CHUNK / 64).zip(self.before.windows(2)).enumerate();
        let with_some = chunks.filter(|(_, (_, before))| before[0] < before[1]);
        share(context, tasks, with_some, |(k, (words, before))| {
            let mut places = Owned::<u16>::zeros((before[1] - before[0]) as usize + 8)?;
            let places = &mut places[..];
            let count = context.level.run(
                #[inline(always)]
                || {
                    let mut count = 0;
                    for (k, word) in words.iter().enumerate().filter(|(_, word)| **word != 0) {
                        for (i, byte) in word.to_le_bytes().into_iter().enumerate() {
                            // Four places are moved on by one addition.
                            let first = (64 * k + 8 * i) as u64 * 0x0001_0001_0001_0001;
                            let [low, high]: [u64; 2] = bytemuck::cast(PLACES[usize::from(byte)]);
                            let own: [u16; 8] = bytemuck::cast([low + first, high + first]);
                            places[count..count + 8].copy_from_slice(&own);
                            count += byte.count_ones() as usize;
                        }
                    }
                    count
                },
            );
            work((k * CHUNK) as i64, before[0]..before[1], &places[..count])
        })
    }

    /// Writes the index of each, as a row of `dst`, which is contiguous.
    pub fn nonzero(&self, context: &Context, dst: View) -> Result<()> {
        let (shape, rank) = (&self.shape, self.shape.len());
        assert!(dst.shape() == [self.count(), rank as i64] && rank > 0 && dst.is_contiguous());
        assert!(dst.dtype() == Dtype::Int64 && dst.is_writable() && dst.is_on_host());
        let tasks = context.tasks_for(16 * dst.numel() as usize);
        self.each_chunk(context, tasks, |first, rows, places| {
            let start = dst.base().cast::<i64>().wrapping_add(dst.offset() as usize);
            let start = start.wrapping_add(rows.start as usize * rank);
            // SAFETY: the chunk's rows are in `dst`, and no other chunk has them.
            let write = move |k: usize, value: i64| unsafe { start.add(k).write(value) };
            let numbers = places.iter().map(move |&place| first + i64::from(place)).enumerate();
            if rank == 1 {
                context.level.run(move || numbers.for_each(|(i, number)| write(i, number)));
                return Ok(());
            }
            // An index is that of the chunk's first element, moved on by a carry from axis to axis.
            let (mut carries, mut rest) = (Owned::<u16>::zeros(places.len())?, first);
            carries.copy_from_slice(places);
            for (axis, &extent) in shape.iter().enumerate().rev() {
                let own = rest % extent;
                rest /= extent;
                // Dividing is slow. A carry is at most a chunk, so it passes a long axis's end only
                // once, and along a short one this product is exact.
                let inverse = (1u64 << 32).div_ceil(extent as u64);
                let is_long = extent > 2 * CHUNK as i64;
                for (i, carry) in carries.iter_mut().enumerate() {
                    let moved = own + i64::from(*carry);
                    *carry = match is_long {
                        true => (moved >= extent).into(),
                        false => ((moved as u64 * inverse) >> 32) as u16,
                    };
                    write(i * rank + axis, moved - i64::from(*carry) * extent);
                }
            }
            Ok(())
        })
    }

    /// Copies the selected slices of `src` along `axis` to `dst`, which is not empty.
    pub fn compress(&self, context: &Context, axis: usize, dst: View, src: View) -> Result<()> {
        assert!(self.shape == [src.shape()[axis]] && dst.shape()[axis] == self.count());
        assert!(
            dst.is_writable() && dst.is_on_host() && src.is_on_host() && dst.dtype() == src.dtype()
        );
        // Private places need no check, so a vector's elements go straight to `dst`.
        let is_vector = dst.numel() == self.count()
            && src.numel() > 0
            && dst.is_contiguous()
            && !dst.dtype().is_packed();
        // With few chunks, the threads share each.
        let has_many = self.before.len() > 4 * context.workers.threads();
        let cost = (dst.numel() as usize).saturating_mul(8 + 2 * dst.dtype().width());
        let alone = context.alone();
        let (tasks, within) =
            if has_many { (context.tasks_for(cost), &alone) } else { (1, context) };
        self.each_chunk(context, tasks, |first, slices, places| {
            if is_vector {
                let (start, step) = (src.offset(), src.strides()[axis]);
                let positions =
                    places.iter().map(move |&it| start + (first + i64::from(it)) * step);
                let run = dst.base().wrapping_add(dst.dtype().bytes(dst.offset() + slices.start));
                // SAFETY: the places are along the axis, and those elements of `dst` are the
                // chunk's.
                unsafe { load_each(&src.as_bits(), positions, run) };
                return Ok(());
            }
            let layout = LayoutBuf::contiguous(&[places.len() as i64])?;
            let indices = View::of_bytes(bytemuck::cast_slice(places), Dtype::Uint16, &layout);
            dst.with_part(axis, slices, |dst| {
                src.with_part(axis, first..self.shape[0], |src| {
                    let views = [dst, indices, src];
                    gather(within, Lookup::new(Style::Slices, axis, dst.shape(), views))
                })
            })
        })
    }
}
