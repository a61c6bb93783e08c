//! Choosing the loops for a pair of dtypes, and running them.

use super::{half_floats, narrowing};
use crate::simd::{Aligned, Level};
use nx_array_core::element::{Complex, Scalar};
use nx_array_core::{Dtype, Kind, with_scalar};

/// Converts `len` elements: (level, destination, source, len).
type Step = unsafe fn(Level, *mut u8, *const u8, usize);

/// Elements in a [`ConversionBlock`].
pub const BLOCK: usize = 256;

/// Room for [`BLOCK`] elements of any dtype.
pub type ConversionBlock = Aligned<{ BLOCK * size_of::<Complex<f64>>() }>;

unsafe fn step<S: Scalar, D: Scalar>(level: Level, dst: *mut u8, src: *const u8, len: usize) {
    macro_rules! loop_from {
        ($first:expr) => {
            #[inline(always)]
            move || {
                for i in $first..len {
                    dst.cast::<D>().add(i).write(src.cast::<S>().add(i).read().convert());
                }
            }
        };
    }
    // SAFETY: the caller's runs have `len` elements of `S` and of `D`.
    unsafe {
        // A condition of its own, so that the other pairs compile no such loop.
        #[allow(clippy::collapsible_if)]
        if const { gains_from_avx512(S::DTYPE, D::DTYPE) } {
            if level.is_wide() {
                return level.run_wide(loop_from!(0));
            }
        }
        let (to, from) = (dst.cast::<D>(), src.cast::<S>());
        let done = match (S::DTYPE, D::DTYPE) {
            _ if !level.is_vector() => 0,
            (Dtype::Float16, Dtype::Float32) => {
                half_floats::widen(level, to.cast(), from.cast(), len)
            }
            (Dtype::Float32, Dtype::Float16) => {
                half_floats::narrow(level, to.cast(), from.cast(), len)
            }
            _ => narrowing::narrow::<S, D>(to, from, len),
        };
        level.run(loop_from!(done));
    }
}

/// The narrow floats take many instructions, and AVX2 has none for 64-bit integers.
const fn gains_from_avx512(from: Dtype, to: Dtype) -> bool {
    const fn is_emulated(dtype: Dtype) -> bool {
        matches!(dtype.kind(), Kind::Float) && dtype.bits() < 32 && !matches!(dtype, Dtype::Float16)
    }
    match (from, to) {
        (Dtype::Int64, Dtype::Float32 | Dtype::Float64) => true,
        (Dtype::Float64 | Dtype::Float32, Dtype::Int64 | Dtype::Int8) => true,
        (Dtype::Uint8 | Dtype::Int32 | Dtype::Bool, Dtype::Int64) => true,
        (Dtype::Float64, Dtype::Int16 | Dtype::Uint8) => true,
        (Dtype::Float32, Dtype::Float64 | Dtype::Int32 | Dtype::Int16 | Dtype::Uint8) => true,
        (Dtype::Float64, Dtype::Float32 | Dtype::Bfloat16 | Dtype::Float16 | Dtype::Int32) => true,
        (Dtype::Float32, narrow) | (narrow, Dtype::Float32) => is_emulated(narrow),
        _ => false,
    }
}

fn step_from<S: Scalar>(to: Dtype) -> Step {
    with_scalar!(to, D => step::<S, D>)
}

/// The conversion from one dtype to another.
#[derive(Clone, Copy)]
pub struct Conversion {
    to_hub: Option<Step>,
    last: Step,
    from: Dtype,
    to: Dtype,
}

impl Conversion {
    pub fn new(from: Dtype, to: Dtype) -> Conversion {
        let (hub, to_hub): (Dtype, Step) = with_scalar!(from, S => {
            (<<S as Scalar>::Hub as Scalar>::DTYPE, step::<S, <S as Scalar>::Hub>)
        });
        let is_small_integer = hub == Dtype::Int32 && from != hub;
        let (to_hub, last): (Option<Step>, Step) = match from {
            // These need the imaginary part, which no hub has.
            Dtype::Complex128 if !is_real(to) => (None, from_complex::<f64>(to)),
            Dtype::Complex64 if !is_real(to) => (None, from_complex::<f32>(to)),
            _ if to == hub => (None, to_hub),
            // Totals and indices are so wide, and the hub would double their time.
            _ if is_small_integer && to == Dtype::Int64 => {
                (None, with_scalar!(from, S => step::<S, i64>))
            }
            // `f32` holds a small integer exactly, and spares the rounding to odd.
            _ if is_small_integer && to.kind() == Kind::Float => {
                let to_f32: Step = with_scalar!(from, S => step::<S, f32>);
                if to == Dtype::Float32 {
                    (None, to_f32)
                } else {
                    (Some(to_f32), step_from::<f32>(to))
                }
            }
            _ => {
                let from_hub = match hub {
                    Dtype::Float32 => step_from::<f32>(to),
                    Dtype::Float64 => step_from::<f64>(to),
                    Dtype::Int32 => step_from::<i32>(to),
                    Dtype::Int64 => step_from::<i64>(to),
                    _ => step_from::<u64>(to),
                };
                ((from != hub).then_some(to_hub), from_hub)
            }
        };
        Conversion { to_hub, last, from, to }
    }

    /// Of the source's elements, and of the destination's.
    pub fn widths(&self) -> (usize, usize) {
        (self.from.width(), self.to.width())
    }

    /// [`Conversion::run`] for so many rows of so many elements. Each side has a start, and a pitch
    /// in elements.
    ///
    /// # Safety
    /// As for that function, for each row.
    #[inline]
    pub unsafe fn run_rows(
        &self,
        level: Level,
        [count, len]: [usize; 2],
        to: (*mut u8, isize),
        from: (*mut u8, isize),
    ) {
        let (is_dense, (from_width, to_width)) =
            ([to.1, from.1] == [len as isize; 2], self.widths());
        let (count, len) = if is_dense { (1, count * len) } else { (count, len) };
        for row in 0..count as isize {
            // SAFETY: the caller's rows.
            unsafe {
                let (to, from) = (
                    to.0.offset(row * to.1 * to_width as isize),
                    from.0.offset(row * from.1 * from_width as isize),
                );
                self.run(level, to, from, len);
            }
        }
    }

    /// # Safety
    /// Both runs have `len` aligned elements, and are apart or start together with one width.
    #[inline]
    pub unsafe fn run(&self, level: Level, dst: *mut u8, src: *const u8, len: usize) {
        // SAFETY: the caller's promise; a block holds `BLOCK` elements of any hub.
        unsafe {
            let Some(to_hub) = self.to_hub else { return (self.last)(level, dst, src, len) };
            let mut hub = ConversionBlock::new();
            for first in (0..len).step_by(BLOCK) {
                let count = BLOCK.min(len - first);
                to_hub(level, hub.as_ptr(), src.add(first * self.from.width()), count);
                (self.last)(level, dst.add(first * self.to.width()), hub.as_ptr(), count);
            }
        }
    }
}

fn is_real(dtype: Dtype) -> bool {
    !matches!(dtype.kind(), Kind::Complex | Kind::Boolean)
}

fn from_complex<T>(to: Dtype) -> Step
where
    Complex<T>: Scalar,
{
    match to {
        Dtype::Complex128 => step::<Complex<T>, Complex<f64>>,
        Dtype::Complex64 => step::<Complex<T>, Complex<f32>>,
        _ => step::<Complex<T>, nx_array_core::element::Bool>,
    }
}
