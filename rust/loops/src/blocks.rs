//! Closures over contiguous runs, a block at a time.
//!
//! A whole block is computed before any of it is stored. So the output may be an input, and the
//! compiler vectorises with no test for that.

use crate::Level;
use nx_array_core::element::Scalar;
use std::mem::MaybeUninit;

/// The elements at one index of several runs.
pub trait Inputs: Copy {
    /// The runs' addresses, by value, so that they stay in registers.
    type Runs: Copy;
    const WIDTHS: &[usize];
    const COUNT: usize = Self::WIDTHS.len();
    const NARROWEST: usize;

    fn runs(addresses: &[*mut u8]) -> Self::Runs;

    /// # Safety
    /// Element `i` of each run is valid.
    unsafe fn read(runs: Self::Runs, i: usize) -> Self;
}

macro_rules! inputs {
    ($(($($T:ident $k:tt),*))*) => {$(
        impl<$($T: Scalar),*> Inputs for ($($T,)*) {
            type Runs = ($(*const $T,)*);
            const WIDTHS: &[usize] = &[$(size_of::<$T>()),*];
            const NARROWEST: usize = {
                let mut least = 16;
                $(if size_of::<$T>() < least { least = size_of::<$T>() })*
                least
            };

            #[inline(always)]
            fn runs(addresses: &[*mut u8]) -> Self::Runs {
                ($(addresses[$k].cast_const().cast::<$T>(),)*)
            }

            #[inline(always)]
            unsafe fn read(runs: Self::Runs, i: usize) -> Self {
                // SAFETY: the caller's promise.
                unsafe { ($(runs.$k.add(i).read(),)*) }
            }
        }
    )*};
}

/// Calls a macro with the type names and field numbers of each tuple of 1 to 8.
#[macro_export]
macro_rules! for_each_arity {
    ($implement:ident) => {
        $implement! {
            (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
            (A 0, B 1, C 2, D 3, E 4, F 5) (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
            (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
        }
    };
}

for_each_arity!(inputs);

/// Evaluates `$body` with the constant `$BLOCK` as [`block_len`] for these inputs and this output.
macro_rules! with_block {
    ($I:ty, $O:ty, $BLOCK:ident => $body:expr) => {
        if const { block_len(<$I>::NARROWEST) == 64 || block_len(size_of::<$O>()) == 64 } {
            const $BLOCK: usize = 64;
            $body
        } else if const { block_len(<$I>::NARROWEST) == 32 || block_len(size_of::<$O>()) == 32 } {
            const $BLOCK: usize = 32;
            $body
        } else {
            const $BLOCK: usize = 16;
            $body
        }
    };
}
pub(crate) use with_block;

/// Stores `f` of the inputs, `runs[1..]`, in the output, `runs[0]`.
///
/// # Safety
/// Each run has `len` aligned elements of its type. The output is an input or apart from it.
#[inline(always)]
pub unsafe fn map<I: Inputs, O: Scalar>(
    level: Level,
    runs: &[*mut u8],
    len: usize,
    f: impl Fn(I) -> O,
) {
    let (output, inputs) = (runs[0].cast::<O>(), I::runs(&runs[1..]));
    level.run(
        #[inline(always)]
        // SAFETY: the caller's promise.
        move || unsafe {
            with_block!(I, O, BLOCK => map_blocks::<I, O, BLOCK>(output, inputs, len, f))
        },
    );
}

/// The elements of a block, given the width of the narrowest operand.
pub(crate) const fn block_len(narrowest: usize) -> usize {
    match narrowest {
        ..=2 => 64,
        4 => 32,
        _ => 16,
    }
}

/// Stores a block from `output` on, for the inputs from element `first` on.
///
/// # Safety
/// All of them have that block.
#[inline(always)]
pub(crate) unsafe fn map_block<I: Inputs, O: Scalar, const BLOCK: usize>(
    output: *mut O,
    inputs: I::Runs,
    first: usize,
    f: &impl Fn(I) -> O,
) {
    let mut block = [MaybeUninit::<O>::uninit(); BLOCK];
    // SAFETY: the caller's promise.
    unsafe {
        for (i, slot) in block.iter_mut().enumerate() {
            slot.write(f(I::read(inputs, first + i)));
        }
        output.cast::<[MaybeUninit<O>; BLOCK]>().write(block);
    }
}

#[inline(always)]
unsafe fn map_blocks<I: Inputs, O: Scalar, const BLOCK: usize>(
    output: *mut O,
    inputs: I::Runs,
    len: usize,
    f: impl Fn(I) -> O,
) {
    // SAFETY: every index is below `len`.
    unsafe {
        for first in (0..len / BLOCK).map(|block| block * BLOCK) {
            map_block::<I, O, BLOCK>(output.add(first), inputs, first, &f);
        }
        for i in len - len % BLOCK..len {
            // Volatile keeps the compiler from vectorising this short loop as well.
            output.add(i).write_volatile(f(I::read(inputs, i)));
        }
    }
}

/// [`map`] for two outputs, `runs[..2]`.
///
/// # Safety
/// As for [`map`].
#[inline(always)]
pub unsafe fn map_to_two<I: Inputs, A: Scalar, B: Scalar>(
    level: Level,
    runs: &[*mut u8],
    len: usize,
    f: impl Fn(I) -> (A, B),
) {
    const BLOCK: usize = 32;
    let (first_output, second_output) = (runs[0].cast::<A>(), runs[1].cast::<B>());
    let inputs = I::runs(&runs[2..]);
    level.run(
        #[inline(always)]
        // SAFETY: every index is below `len`, and a block is filled before it is stored.
        move || unsafe {
            for first in (0..len / BLOCK).map(|block| block * BLOCK) {
                let mut blocks = ([MaybeUninit::uninit(); BLOCK], [MaybeUninit::uninit(); BLOCK]);
                for i in 0..BLOCK {
                    let (a, b) = f(I::read(inputs, first + i));
                    (blocks.0[i], blocks.1[i]) = (MaybeUninit::new(a), MaybeUninit::new(b));
                }
                first_output.add(first).cast::<[MaybeUninit<A>; BLOCK]>().write(blocks.0);
                second_output.add(first).cast::<[MaybeUninit<B>; BLOCK]>().write(blocks.1);
            }
            for i in len - len % BLOCK..len {
                let (a, b) = f(I::read(inputs, i));
                first_output.add(i).write_volatile(a);
                second_output.add(i).write_volatile(b);
            }
        },
    );
}

/// Accumulators that a fold keeps side by side, so that it vectorises without reassociating.
pub const LANES: usize = 32;

/// Folds element i of the runs into lane `i % LANES`.
///
/// # Safety
/// Each run has `len` aligned elements of its type.
#[inline(always)]
pub unsafe fn fold<I: Inputs, A: Copy>(
    level: Level,
    runs: &[*mut u8],
    len: usize,
    accumulators: &mut [A; LANES],
    step: impl Fn(A, I) -> A,
) {
    let inputs = I::runs(runs);
    level.run(
        #[inline(always)]
        move || {
            let mut lanes = *accumulators;
            for first in (0..len / LANES).map(|block| block * LANES) {
                for (i, lane) in lanes.iter_mut().enumerate() {
                    // SAFETY: the index is below `len`.
                    *lane = step(*lane, unsafe { I::read(inputs, first + i) });
                }
            }
            *accumulators = lanes;
            for (lane, i) in accumulators.iter_mut().zip(len - len % LANES..len) {
                // SAFETY: the index is below `len`.
                *lane = step(*lane, unsafe { I::read(inputs, i) });
            }
        },
    );
}
