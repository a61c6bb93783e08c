//! The innermost loop of a packed product: a few rows by a few registers of columns.

use super::register::{Baseline, Fused, InstructionSet, Plain, Register};
use super::upcoming::fetch_burst;
use nx_array_core::Dtype;
use nx_array_core::element::Complex;
use nx_array_loops::Level;
use nx_array_loops::simd::{CACHE_LINE, one_round_at_a_time, prefetch_near};

/// The registers of columns in a *sliver* of the packed right matrix.
const REGISTERS: usize = 3;

/// Some rows of the left matrix, to be multiplied by a whole panel of the right one.
#[derive(Clone, Copy)]
pub(super) struct Strip<'a> {
    /// The start and the pitch of the rows, in elements.
    pub left: (*const u8, isize),
    pub out: (*mut u8, isize),
    /// Slivers end to end, each with `depth` rows.
    pub panel: *const u8,
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    /// Whether the sums are added to the output, or stored there.
    pub adds: bool,
    /// What to prefetch meanwhile.
    pub upcoming: &'a [*const u8],
}

#[derive(Clone, Copy)]
pub(super) struct Microkernel {
    /// The most in a strip.
    pub rows: usize,
    /// Those of a sliver.
    pub columns: usize,
    /// Those of one register.
    pub lanes: usize,
    pub multiply: unsafe fn(Strip),
    /// Copies so many rows, of so many whole slivers, into a panel, from a start and a pitch.
    pub pack: unsafe fn(*mut u8, (*const u8, isize), [usize; 2]),
}

/// The same address, of which the compiler knows nothing.
#[inline(always)]
#[allow(unused_mut, clippy::pointers_in_nomem_asm_block)]
fn opaque<T>(mut address: *const T) -> *const T {
    #[cfg(all(not(miri), target_arch = "x86_64"))]
    // SAFETY: it is no instruction.
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) address, options(nomem, nostack, preserves_flags));
    }
    address
}

/// Multiplies by `N` registers of one sliver, of which so many columns are real. It
/// prefetches a burst for each `gap` terms, a multiple of four.
#[inline(always)]
unsafe fn tile<R: Register, const ROWS: usize, const N: usize>(
    strip: &mut Strip,
    columns: usize,
    gap: usize,
) {
    let Strip { left, out, panel, rows, depth, adds, mut upcoming, .. } = *strip;
    // SAFETY: the caller's strip. A row past its last repeats that one, and is not stored.
    unsafe {
        let row = |r: usize| r.min(rows - 1) as isize;
        let mut left: [_; ROWS] =
            std::array::from_fn(|r| left.0.cast::<R::Element>().offset(row(r) * left.1));
        let target = |r: usize| out.0.cast::<R::Element>().offset(row(r) * out.1);
        // A store of a short sum would hardly come later than its prefetch.
        for r in (0..ROWS).filter(|_| adds || depth >= 64) {
            for byte in (0..N * size_of::<R>()).step_by(CACHE_LINE) {
                prefetch_near(target(r).cast::<u8>().wrapping_add(byte));
            }
        }
        let (mut sums, mut right) = ([<[R; N]>::zero(); ROWS], panel.cast::<R::Element>());
        macro_rules! step {
            ($k:expr) => {
                let own = <[R; N]>::load(right);
                for r in 0..ROWS {
                    sums[r] = sums[r].plus_product(Register::splat(left[r].add($k).read()), own);
                }
                right = right.add(REGISTERS * R::LANES);
            };
        }
        let (mut k, mut rest) = (0, depth);
        while rest >= 4 {
            let rounds = match upcoming.split_off_first() {
                Some(&start) => {
                    fetch_burst(start);
                    gap.min(rest) / 4
                }
                None => rest / 4,
            };
            rest -= 4 * rounds;
            for _ in 0..rounds {
                one_round_at_a_time();
                step!(k);
                step!(k + 1);
                step!(k + 2);
                step!(k + 3);
                if N == 1 {
                    // Each product then loads its own factor, and Intel's processors take an extra
                    // operation for that if the address has an index.
                    left.iter_mut().for_each(|row| *row = opaque(row.add(4)));
                } else {
                    k += 4;
                }
            }
        }
        for k in k..k + rest {
            one_round_at_a_time();
            step!(k);
        }
        strip.upcoming = upcoming;
        let _ = right;
        if columns == N * R::LANES && rows == ROWS {
            for (r, sum) in sums.into_iter().enumerate() {
                if adds { <[R; N]>::load(target(r)).plus(sum) } else { sum }.store(target(r));
            }
            return;
        }
        let all = sums;
        for (r, sum) in all[..rows].iter().enumerate() {
            let mut own = <[R; N]>::zero();
            let lanes = (&raw mut own).cast::<R::Element>();
            if adds {
                lanes.copy_from_nonoverlapping(target(r), columns);
            }
            lanes.cast::<[R; N]>().write(if adds {
                lanes.cast::<[R; N]>().read().plus(*sum)
            } else {
                *sum
            });
            target(r).copy_from_nonoverlapping(lanes, columns);
        }
    }
}

unsafe fn across<I: InstructionSet, R: Register, const ROWS: usize>(mut strip: Strip) {
    let sliver = REGISTERS * R::LANES;
    let terms = strip.columns.div_ceil(sliver) * strip.depth;
    let gap = (terms as u32 / strip.upcoming.len().max(1) as u32 / 4).max(1) as usize * 4;
    // SAFETY: the caller's strip.
    unsafe {
        I::run(
            #[inline(always)]
            move || {
                for first in (0..strip.columns).step_by(sliver) {
                    let columns = sliver.min(strip.columns - first);
                    match columns.div_ceil(R::LANES) {
                        1 => tile::<R, ROWS, 1>(&mut strip, columns, gap),
                        2 => tile::<R, ROWS, 2>(&mut strip, columns, gap),
                        _ => tile::<R, ROWS, REGISTERS>(&mut strip, columns, gap),
                    }
                    strip.panel =
                        strip.panel.wrapping_add(strip.depth * REGISTERS * size_of::<R>());
                    strip.out.0 = strip.out.0.wrapping_add(REGISTERS * size_of::<R>());
                }
            },
        );
    }
}

unsafe fn pack<I: InstructionSet, R: Register>(
    panel: *mut u8,
    (start, pitch): (*const u8, isize),
    [depth, slivers]: [usize; 2],
) {
    // SAFETY: the caller's rows and panel.
    unsafe {
        I::run(
            #[inline(always)]
            move || {
                for k in 0..depth {
                    let row = start
                        .cast::<R::Element>()
                        .offset(k as isize * pitch)
                        .cast::<[R; REGISTERS]>();
                    for sliver in 0..slivers {
                        one_round_at_a_time();
                        let place = panel.cast::<[R; REGISTERS]>().add(sliver * depth + k);
                        place.write_unaligned(row.add(sliver).read_unaligned());
                    }
                }
            },
        );
    }
}

impl Microkernel {
    /// `FEW` rows waste less on the last strip.
    fn of<I: InstructionSet, R: Register, const ROWS: usize, const FEW: usize>() -> Microkernel {
        // SAFETY: the caller's strip.
        let multiply = |strip: Strip| unsafe {
            if strip.rows <= FEW { across::<I, R, FEW>(strip) } else { across::<I, R, ROWS>(strip) }
        };
        Microkernel {
            rows: ROWS,
            columns: REGISTERS * R::LANES,
            lanes: R::LANES,
            multiply,
            pack: pack::<I, R>,
        }
    }

    pub(super) fn new(level: Level, computed: Dtype) -> Microkernel {
        #[cfg(target_arch = "aarch64")]
        use std::arch::aarch64::{float32x4_t, float64x2_t};
        #[cfg(target_arch = "x86_64")]
        use {
            super::register::{Avx2, Avx512},
            std::arch::x86_64::{__m256, __m256d, __m512, __m512d},
        };
        match (computed, level.is_vector(), level.is_wide()) {
            #[cfg(target_arch = "x86_64")]
            (Dtype::Float32, _, true) => Self::of::<Avx512, __m512, 8, 4>(),
            #[cfg(target_arch = "x86_64")]
            (Dtype::Float64, _, true) => Self::of::<Avx512, __m512d, 8, 4>(),
            #[cfg(target_arch = "x86_64")]
            (Dtype::Float32, true, _) => Self::of::<Avx2, __m256, 4, 2>(),
            #[cfg(target_arch = "x86_64")]
            (Dtype::Float64, true, _) => Self::of::<Avx2, __m256d, 4, 2>(),
            #[cfg(target_arch = "aarch64")]
            (Dtype::Float32, true, _) => Self::of::<Baseline, float32x4_t, 8, 4>(),
            #[cfg(target_arch = "aarch64")]
            (Dtype::Float64, true, _) => Self::of::<Baseline, float64x2_t, 8, 4>(),
            (Dtype::Float32, ..) => Self::of::<Baseline, Fused<f32>, 2, 2>(),
            (Dtype::Float64, ..) => Self::of::<Baseline, Fused<f64>, 2, 2>(),
            (Dtype::Complex64, ..) => Self::of::<Baseline, Plain<Complex<f32>>, 2, 2>(),
            (Dtype::Complex128, ..) => Self::of::<Baseline, Plain<Complex<f64>>, 2, 2>(),
            // Sums and products have the same bits with a sign and without.
            _ => match computed.width() {
                1 => Self::of::<Baseline, [Plain<u8>; 16], 2, 2>(),
                2 => Self::of::<Baseline, [Plain<u16>; 8], 2, 2>(),
                4 => Self::of::<Baseline, [Plain<u32>; 4], 2, 2>(),
                _ => Self::of::<Baseline, Plain<u64>, 2, 2>(),
            },
        }
    }
}
