//! Turning rows of quantised weights into the computed dtype.

use nx_array_core::Dtype;
use nx_array_core::element::{Complex, Scalar};
use nx_array_loops::Level;
use nx_array_ops::number::Arithmetic;

/// Subtracts entries from so many elements of a row, or multiplies by them. The first entry covers
/// the first so many, and each later one a whole block.
pub(super) type Adjust = unsafe fn(Level, bool, (*mut u8, usize), *const u8, [usize; 2]);

unsafe fn adjust<T: Scalar + Arithmetic>(
    level: Level,
    multiplies: bool,
    (row, len): (*mut u8, usize),
    entries: *const u8,
    [first, block]: [usize; 2],
) {
    let (row, entries) = (row.cast::<T>(), entries.cast::<T>());
    // SAFETY: the caller's row, and the entries that cover it.
    let apply = move |i: usize, entry: T| unsafe {
        row.add(i).write(if multiplies {
            row.add(i).read().times(entry)
        } else {
            row.add(i).read().minus(entry)
        });
    };
    level.run(
        #[inline(always)]
        // SAFETY: as above.
        move || unsafe {
            if block == 1 {
                return (0..len).for_each(|i| apply(i, entries.add(i).read()));
            }
            let (mut run, mut entry) = (0..first.min(len), entries);
            while !run.is_empty() {
                let own = entry.read();
                run.clone().for_each(|i| apply(i, own));
                (run, entry) = (run.end..len.min(run.end + block), entry.add(1));
            }
        },
    );
}

pub(super) fn adjust_for(computed: Dtype) -> Adjust {
    match (computed, computed.width()) {
        (Dtype::Float32, _) => adjust::<f32>,
        (Dtype::Float64, _) => adjust::<f64>,
        (Dtype::Complex64, _) => adjust::<Complex<f32>>,
        (Dtype::Complex128, _) => adjust::<Complex<f64>>,
        (_, 1) => adjust::<u8>,
        (_, 2) => adjust::<u16>,
        (_, 4) => adjust::<u32>,
        _ => adjust::<u64>,
    }
}

/// The elements that a [`Decode`] takes at a time.
pub(super) const CHUNK: usize = 16;

/// Converts so many elements of a row to `f32` and scales them, in one pass. The scales cover them
/// as for [`Adjust`]. The length is whole chunks, and so is each block unless it is 1.
pub(super) type Decode = unsafe fn((*mut f32, usize), *const u8, *const f32, [usize; 2]);

#[cfg(target_arch = "x86_64")]
pub(super) fn decode_for(level: Level, dtype: Dtype) -> Option<Decode> {
    use super::decode::{Chunk, among_decoded};
    use super::register::{Avx2, Avx512, InstructionSet};
    use nx_array_loops::simd::one_round_at_a_time;
    use std::arch::x86_64::{__m256, __m512};

    unsafe fn decode<I: InstructionSet, V: Chunk<Element = f32>, W: Scalar>(
        (row, len): (*mut f32, usize),
        codes: *const u8,
        mut scales: *const f32,
        [mut end, block]: [usize; 2],
    ) {
        // SAFETY: the caller's row, its codes and the scales that cover it.
        unsafe {
            I::run(
                #[inline(always)]
                move || {
                    for i in (0..len).step_by(CHUNK) {
                        one_round_at_a_time();
                        if i == end && block > 1 {
                            (scales, end) = (scales.add(1), end + block);
                        }
                        let scale = if block == 1 {
                            V::load(scales.add(i))
                        } else {
                            V::splat(scales.read())
                        };
                        V::decode::<W>(codes, i / CHUNK).times(scale).store(row.add(i));
                    }
                },
            );
        }
    }
    match (level.is_vector(), level.is_wide()) {
        (_, true) => among_decoded!(dtype, W => decode::<Avx512, __m512, W> as Decode),
        (true, _) => among_decoded!(dtype, W => decode::<Avx2, [__m256; 2], W> as Decode),
        _ => None,
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn decode_for(_: Level, _: Dtype) -> Option<Decode> {
    None
}
