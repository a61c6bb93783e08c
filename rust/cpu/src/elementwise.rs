//! The host's loop for each elementwise definition, at each type.

use nx_array_core::element::{Complex, Scalar, bf16};
use nx_array_core::{Dtype, Result, View};
use nx_array_loops::maths_loop::{padded, whole_blocks};
use nx_array_loops::staged::each_run_as;
use nx_array_loops::{Context, Level, Work, blocks};
use nx_array_ops::elementwise::{Definition, MAX_INPUTS};
use nx_array_ops::family::Instance;
use nx_array_ops::native::Native;
use nx_array_ops::{Op, Typing};

/// An [`nx_array_loops::Body`] for one instruction set.
type Loop = unsafe fn(Level, &[*mut u8], usize);

struct Loops {
    /// On elements of the computed dtype.
    plain: Loop,
    /// On `bfloat16`, if the computed dtype is `float32`. Widening that is one shift, so doing it
    /// in the loop itself is much faster than converting blocks. Beside maths it makes no
    /// difference.
    bfloat16: Option<Loop>,
}

/// A way to hold values of type `T` in an array.
trait Format<T> {
    type Stored: Scalar;

    fn load(stored: Self::Stored) -> T;
    fn store(value: T) -> Self::Stored;
}

struct Plain;

/// Holds `f32` as `bfloat16`, and every other type as it is.
struct Bfloat16;

macro_rules! as_they_are {
    ($([$($generics:tt)*] $format:ident $T:ty),*) => {$(
        impl<$($generics)*> Format<$T> for $format {
            type Stored = <$T as Native>::Stored;

            #[inline(always)]
            fn load(stored: Self::Stored) -> $T { Native::load(stored) }

            #[inline(always)]
            fn store(value: $T) -> Self::Stored { value.store() }
        }
    )*};
    ($format:ident: $($T:ty),*) => { as_they_are!($([] $format $T),*); };
}
as_they_are!([T: Native] Plain T);
as_they_are!(Bfloat16: f64, i64, u64, i32, u32, i16, u16, i8, u8, bool, Complex<f64>, Complex<f32>);

impl Format<f32> for Bfloat16 {
    type Stored = bf16;

    #[inline(always)]
    fn load(stored: bf16) -> f32 {
        f32::from_bits(u32::from(stored.to_bits()) << 16)
    }

    #[inline(always)]
    fn store(value: f32) -> bf16 {
        value.convert()
    }
}

/// A definition's inputs, held in the format `F`.
trait Inputs<F> {
    type Stored: blocks::Inputs;

    fn load(stored: Self::Stored) -> Self;
}

macro_rules! inputs {
    ($(($($T:ident $k:tt),*))*) => {$(
        impl<F: Sized $(+ Format<$T>)*, $($T),*> Inputs<F> for ($($T,)*) {
            type Stored = ($(<F as Format<$T>>::Stored,)*);

            #[inline(always)]
            fn load(stored: Self::Stored) -> Self {
                ($(<F as Format<$T>>::load(stored.$k),)*)
            }
        }
    )*};
}
inputs!((A 0) (A 0, B 1) (A 0, B 1, C 2));

/// # Safety
/// The runs have `len` elements, in the format `F`, of the definition's output and of its inputs.
unsafe fn run<D, T: Native, F>(level: Level, runs: &[*mut u8], len: usize)
where
    D: Definition<T, Inputs: Inputs<F>>,
    F: Format<D::Output>,
{
    // SAFETY: the caller's promise.
    unsafe {
        blocks::map_pure(
            level,
            runs,
            len,
            #[inline(always)]
            |stored| F::store(D::apply(Inputs::<F>::load(stored))),
        )
    }
}

/// # Safety
/// As for [`run`], in the format [`Plain`]. All the elements have one width.
unsafe fn run_maths<D, T: Native>(level: Level, runs: &[*mut u8], len: usize)
where
    D: Definition<T, Inputs: Inputs<Plain>, Output: Native>,
{
    let whole: Loop = |level, runs, blocks| {
        let load = <D::Inputs as Inputs<Plain>>::load;
        // SAFETY: the caller's promise, through `padded`.
        unsafe {
            whole_blocks(
                level,
                runs,
                blocks,
                #[inline(always)]
                |stored| D::apply(load(stored)).store(),
                (
                    #[inline(always)]
                    |stored| D::is_rare(load(stored)),
                    #[inline(always)]
                    |stored| D::apply_rare(load(stored)).store(),
                ),
            )
        }
    };
    // SAFETY: the caller's promise.
    unsafe { padded(level, whole, runs, len * size_of::<T>()) }
}

impl<D, T: Native> Instance<D, T> for Loops
where
    D: Definition<T, Inputs: Inputs<Plain> + Inputs<Bfloat16>, Output: Native>,
    Bfloat16: Format<D::Output>,
{
    #[inline]
    fn make() -> Loops {
        // Constant conditions keep the loops that are not chosen from being compiled.
        if const { D::IS_MATHS } {
            Loops { plain: run_maths::<D, T>, bfloat16: None }
        } else if const { matches!(T::Stored::DTYPE, Dtype::Float32) } {
            Loops { plain: run::<D, T, Plain>, bfloat16: Some(run::<D, T, Bfloat16>) }
        } else {
            Loops { plain: run::<D, T, Plain>, bfloat16: None }
        }
    }
}

/// Stores `op` of `operands[1..]`, which broadcast, in `operands[0]`.
#[inline]
pub fn elementwise(context: &Context, op: Op, operands: &[View]) -> Result<()> {
    let (dtype, level) = (operands[operands.len() - 1].dtype(), context.level);
    let (Typing { stored, computed, .. }, loops): (_, Loops) = op.at(dtype)?;
    assert!(op.takes(dtype, operands));
    let signature = op.signature();
    let work = if signature.is_maths { Work::Heavy } else { Work::Light };
    // The engine gives a sub-byte element a whole byte, which is its computed form.
    let direct = match stored {
        _ if computed.width() == stored.width() => Some(loops.plain),
        Dtype::Bfloat16 => loops.bfloat16,
        _ => None,
    };
    if let Some(direct) = direct {
        // SAFETY: the runs' elements are those that the loop was chosen for, as checked above.
        return context
            .each_run_of(work, operands, 1, &|runs, len| unsafe { direct(level, runs, len) });
    }
    let role = |k: usize| if k == 0 { signature.result } else { signature.inputs[k - 1] };
    // SAFETY: the runs are converted to the dtypes that the loop was chosen for.
    let body = |runs: &[*mut u8], len| unsafe { (loops.plain)(level, runs, len) };
    each_run_as::<{ 1 + MAX_INPUTS }>(
        (context, work),
        (operands, 1),
        |k| role(k).dtype(computed),
        &body,
    )
}
