//! The innermost loop of a packed product: a few rows by a few registers of columns.

use super::interleaved_loop::{Products, each_lane};
use super::register::{Baseline, Fused, InstructionSet, Plain, Register};
use super::upcoming::fetch_burst;
use nx_array_core::Dtype;
use nx_array_core::element::Complex;
use nx_array_loops::Level;
use nx_array_loops::simd::{CACHE_LINE, one_round_at_a_time, prefetch_near};

/// The registers of columns in a *sliver* of the packed right matrix.
const REGISTERS: usize = 3;

/// Some rows of the left matrix, to be multiplied by a whole panel of the right one. They are taken
/// [`Microkernel::rows`] at a time.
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
    /// Those whose sums are in the registers together.
    pub rows: usize,
    /// Those of a sliver.
    pub columns: usize,
    /// Those of one register.
    pub lanes: usize,
    pub multiply: unsafe fn(&Strip),
    /// Copies so many rows and columns into a panel, from a start and a pitch.
    pub pack: unsafe fn(*mut u8, (*const u8, isize), [usize; 2]),
    /// The loop for a batch of small products, in the same registers.
    pub each_lane: unsafe fn(&Products),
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
    let Strip { left, out, panel, depth, adds, mut upcoming, .. } = *strip;
    let rows = strip.rows.min(ROWS);
    // SAFETY: the caller's strip. A row past its last repeats that one, and is not stored.
    unsafe {
        let row = |r: usize| r.min(rows - 1) as isize;
        let mut left: [_; ROWS] =
            std::array::from_fn(|r| left.0.cast::<R::Element>().offset(row(r) * left.1));
        let target = |r: usize| out.0.cast::<R::Element>().offset(row(r) * out.1);
        // A short sum is stored before a prefetch could arrive, so it prefetches for the next rows.
        let later = if adds || depth >= 64 { 0 } else { ROWS as isize * out.1 };
        for r in (0..ROWS).filter(|_| N > 1 || later == 0) {
            for byte in (0..N * size_of::<R>()).step_by(CACHE_LINE) {
                prefetch_near(target(r).wrapping_offset(later).cast::<u8>().wrapping_add(byte));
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
        let in_last = columns - (N - 1) * R::LANES;
        for (r, sums) in sums.into_iter().enumerate().take_while(|(r, _)| *r < rows) {
            for (n, sum) in sums.into_iter().enumerate() {
                let place = target(r).add(n * R::LANES);
                match n + 1 < N || in_last == R::LANES {
                    true => if adds { R::load(place).plus(sum) } else { sum }.store(place),
                    false => if adds { R::load_first(place, in_last).plus(sum) } else { sum }
                        .store_first(place, in_last),
                }
            }
        }
    }
}

unsafe fn across<I: InstructionSet, R: Register, const ROWS: usize>(whole: &Strip) {
    let sliver = REGISTERS * R::LANES;
    let terms = whole.columns.div_ceil(sliver) * whole.depth;
    let gap = match whole.upcoming.len() {
        0 => 4,
        bursts => (terms as u32 / bursts as u32 / 4).max(1) as usize * 4,
    };
    // SAFETY: the caller's strip.
    unsafe {
        I::run(
            #[inline(always)]
            move || {
                let mut rest = *whole;
                while rest.rows > 0 {
                    let mut strip = rest;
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
                    rest = Strip { upcoming: strip.upcoming, ..rest.after::<R>(ROWS) };
                }
            },
        );
    }
}

impl Strip<'_> {
    /// Without its first rows.
    #[inline(always)]
    fn after<R: Register>(self, rows: usize) -> Self {
        let bytes = |pitch: isize| (rows * size_of::<R::Element>()) as isize * pitch;
        Strip {
            left: (self.left.0.wrapping_offset(bytes(self.left.1)), self.left.1),
            out: (self.out.0.wrapping_offset(bytes(self.out.1)), self.out.1),
            rows: self.rows.saturating_sub(rows),
            ..self
        }
    }
}

unsafe fn pack<I: InstructionSet, R: Register>(
    panel: *mut u8,
    (start, pitch): (*const u8, isize),
    [depth, columns]: [usize; 2],
) {
    let (slivers, rest) = (columns / (REGISTERS * R::LANES), columns % (REGISTERS * R::LANES));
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
                    // Zeros fill the last register, since a stray subnormal there would be slow.
                    for n in 0..rest.div_ceil(R::LANES) {
                        let from = row.add(slivers).cast::<R>().add(n);
                        let own = R::load_first(from.cast(), R::LANES.min(rest - n * R::LANES));
                        let place = panel.cast::<[R; REGISTERS]>().add(slivers * depth + k);
                        place.cast::<R>().add(n).write_unaligned(own);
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
        let multiply: unsafe fn(&Strip) = |strip| unsafe {
            let last = Some(strip.rows % ROWS).filter(|&rows| rows <= FEW).unwrap_or(0);
            if last < strip.rows {
                across::<I, R, ROWS>(&Strip { rows: strip.rows - last, ..*strip });
            }
            if last > 0 {
                across::<I, R, FEW>(&strip.after::<R>(strip.rows - last));
            }
        };
        Microkernel {
            rows: ROWS,
            columns: REGISTERS * R::LANES,
            lanes: R::LANES,
            multiply,
            pack: pack::<I, R>,
            each_lane: each_lane::<I, R>,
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
