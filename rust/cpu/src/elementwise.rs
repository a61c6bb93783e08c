//! The host's loop for each elementwise definition, at each type.

use crate::format::{Bfloat16, Format, Plain};
use crate::remainder;
use nx_array_core::element::Scalar;
use nx_array_core::{Dtype, Result, View};
use nx_array_loops::maths_loop::{padded, whole_blocks};
use nx_array_loops::row_loop::{self, Loop, Row};
use nx_array_loops::staged::each_run_as;
use nx_array_loops::{Context, Level, Work, blocks};
use nx_array_ops::elementwise::{Definition, MAX_INPUTS};
use nx_array_ops::family::Instance;
use nx_array_ops::native::Native;
use nx_array_ops::{Op, Typing};

struct Loops {
    /// On elements of the computed dtype.
    plain: Loop,
    /// On `bfloat16`, if the computed dtype is `float32`. Widening that is one shift, so doing it
    /// in the loop itself is much faster than converting blocks. Beside maths it makes no
    /// difference.
    bfloat16: Option<Loop>,
    /// Likewise on `float16`, where the processor converts that.
    float16: Option<Loop>,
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
/// The row has elements, in the format `F`, of the definition's output and of its inputs.
unsafe fn run<D, T: Native, F>(level: Level, row: &Row)
where
    D: Definition<T, Inputs: Inputs<F>>,
    F: Format<D::Output>,
{
    // SAFETY: the caller's promise.
    unsafe {
        row_loop::map(
            level,
            row,
            #[inline(always)]
            |stored| F::store(D::apply(Inputs::<F>::load(stored))),
        )
    }
}

/// # Safety
/// As for [`run`], in the format [`Plain`]. All the elements have one width.
unsafe fn run_maths<D, T: Native>(level: Level, row: &Row)
where
    D: Definition<T, Inputs: Inputs<Plain>, Output: Native>,
{
    let (runs, len) = row.as_runs();
    let runs = &runs[..=<<D::Inputs as Inputs<Plain>>::Stored as blocks::Inputs>::COUNT];
    let whole: unsafe fn(Level, &[*mut u8], usize) = |level, runs, blocks| {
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

/// `T` is `f32`, and so is each input: `where`, whose mask is not, takes floats as mere bits.
fn loop_on_halves<D, T: Native>() -> Option<Loop>
where
    D: Definition<T, Inputs: Inputs<Plain>, Output: Native>,
{
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it is chosen for runs of `float16`, at a vector level.
    return Some(|level, row| unsafe {
        nx_array_loops::half_loop::map(
            level,
            row,
            #[inline(always)]
            |stored| D::apply(Inputs::<Plain>::load(stored)).store(),
        )
    });
    #[cfg(not(target_arch = "x86_64"))]
    None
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
            Loops { plain: run_maths::<D, T>, bfloat16: None, float16: None }
        } else if const { matches!(T::Stored::DTYPE, Dtype::Float32) } {
            let (bfloat16, float16) = (run::<D, T, Bfloat16>, loop_on_halves::<D, T>());
            Loops { plain: run::<D, T, Plain>, bfloat16: Some(bfloat16), float16 }
        } else {
            Loops { plain: run::<D, T, Plain>, bfloat16: None, float16: None }
        }
    }
}

impl Loops {
    /// The one that takes elements as they are stored, if there is one. The engine gives a sub-byte
    /// element a whole byte, which is its computed form.
    #[inline(always)]
    fn direct(&self, level: Level, Typing { stored, computed, .. }: Typing) -> Option<Loop> {
        match stored {
            _ if computed.width() == stored.width() => Some(self.plain),
            Dtype::Bfloat16 => self.bfloat16,
            Dtype::Float16 if level.is_vector() => self.float16,
            _ => None,
        }
    }
}

/// For a caller that has runs of that dtype already, and would call [`elementwise`] on each.
pub(crate) fn loop_on_runs(level: Level, op: Op, dtype: Dtype) -> Option<Loop> {
    let (typing, loops): (_, Loops) = op.at(dtype).ok()?;
    loops.direct(level, typing)
}

/// Stores `op` of `operands[1..]`, which broadcast, in `operands[0]`.
#[inline]
pub fn elementwise(context: &Context, op: Op, operands: &[View]) -> Result<()> {
    let (dtype, level) = (operands[operands.len() - 1].dtype(), context.level);
    let (typing @ Typing { computed, .. }, mut loops): (_, Loops) = op.at(dtype)?;
    assert!(op.takes(dtype, operands));
    let signature = op.signature();
    let mut work = if signature.is_maths { Work::Heavy } else { Work::Light };
    if let Some(plain) = remainder::of_floats(computed).filter(|_| op == Op::rem) {
        (loops, work) = (Loops { plain, bfloat16: None, float16: None }, Work::Heavy);
    }
    // SAFETY: the elements are those that the loop was chosen for, as checked above.
    let on_runs =
        |own: Loop, runs: &[*mut u8], len| unsafe { own(level, &Row::of_runs(runs, len)) };
    if let Some(direct) = loops.direct(level, typing) {
        return match work == Work::Heavy {
            true => context.each_run_of(work, operands, 1, &|runs, len| on_runs(direct, runs, len)),
            // SAFETY: as above.
            false => unsafe { context.each_row(operands, direct) },
        };
    }
    let role = |k: usize| if k == 0 { signature.result } else { signature.inputs[k - 1] };
    let body = |runs: &[*mut u8], len| on_runs(loops.plain, runs, len);
    each_run_as::<{ 1 + MAX_INPUTS }>(
        (context, work),
        (operands, 1),
        |k| role(k).dtype(computed),
        &body,
    )
}
