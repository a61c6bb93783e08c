//! Kernels over whole lines.

use crate::elements::Elements;
use crate::seen::Seen;
use crate::threads::context;
use crate::{Answer, Apart, Dtype, Element, Error, In, InAs, Out, OutAs, Result};
use nx_array_core::MAX_OPERANDS;
use nx_array_core::layout::resolve_axis;
use nx_array_core::moves::broadcast_shapes;
use nx_array_loops::Level;
use nx_array_loops::convert::Conversion;
use nx_array_loops::lines::{Failure, Kernel, Operand, Staged};
use std::slice;

/// What [`along`] takes: a reference to an [`Input`](crate::Input) or an [`Output`](crate::Output),
/// or a tuple of up to eight of them.
///
/// # Safety
/// Only this crate implements it.
#[diagnostic::on_unimplemented(
    message = "`along` cannot take `{Self}`",
    note = "pass references to views, as in `(&y, &x)`; cast one of `Any` first, by `x.cast::<T>()`"
)]
pub unsafe trait Lines {
    /// The same structure, with `&[T]` for each input and `&mut [T]` for each output.
    type Slices<'l>;

    #[doc(hidden)]
    fn list<'a>(&'a self, listed: &mut Vec<Listed<'a>>);

    /// # Safety
    /// From `*next` on, `staged` has the lines of what `list` listed, and nothing else uses line
    /// `i` for `'l`.
    #[doc(hidden)]
    unsafe fn slices<'l>(staged: &[Staged], next: &mut usize, i: usize) -> Self::Slices<'l>;
}

#[doc(hidden)]
pub struct Listed<'a> {
    elements: Elements<'a>,
    is_written: bool,
    seen_as: Dtype,
    conversions: Option<[Conversion; 2]>,
}

macro_rules! views {
    ($($view:ident $written:literal $slice:ty = $from_parts:ident;)*) => {$(
        // SAFETY: it lists one operand, whose lines are converted to the slice's type if need be.
        unsafe impl<T: Element> Lines for &$view<'_, T> {
            type Slices<'l> = $slice;

            fn list<'a>(&'a self, listed: &mut Vec<Listed<'a>>) {
                let (elements, seen_as) = (self.elements().clone(), T::DTYPE);
                let own = elements.dtype;
                let conversions = (<$view<T>>::CONVERTS && own != seen_as)
                    .then(|| [Conversion::new(own, seen_as), Conversion::new(seen_as, own)]);
                listed.push(Listed { elements, is_written: $written, seen_as, conversions });
            }

            #[inline(always)]
            unsafe fn slices<'l>(staged: &[Staged], next: &mut usize, i: usize) -> $slice {
                let Staged { start, len, pitch } = staged[*next];
                *next += 1;
                // SAFETY: the caller's promise.
                unsafe { slice::$from_parts(start.cast::<T>().add(i * pitch), len) }
            }
        }
    )*};
}

views! {
    In false &'l [T] = from_raw_parts;
    Apart false &'l [T] = from_raw_parts;
    InAs false &'l [T] = from_raw_parts;
    OutAs true &'l mut [T] = from_raw_parts_mut;
    Out true &'l mut [T] = from_raw_parts_mut;
}

macro_rules! tuples {
    ($(($($T:ident $k:tt),*))*) => {$(
        // SAFETY: both methods go through the fields in order.
        unsafe impl<$($T: Lines),*> Lines for ($($T,)*) {
            type Slices<'l> = ($($T::Slices<'l>,)*);

            fn list<'a>(&'a self, listed: &mut Vec<Listed<'a>>) {
                $(self.$k.list(listed);)*
            }

            #[inline(always)]
            unsafe fn slices<'l>(
                staged: &[Staged],
                next: &mut usize,
                i: usize,
            ) -> Self::Slices<'l> {
                // SAFETY: the caller's promise.
                unsafe { ($($T::slices(staged, next, i),)*) }
            }
        }
    )*};
}

nx_array_loops::for_each_arity!(tuples);

/// Gives all the operands one shape, but for their lengths along the axis, which it returns.
fn align(listed: &mut [Listed], axis: i64) -> Result<usize> {
    let rank = listed.iter().map(|it| it.elements.shape.len()).max().unwrap_or(0);
    let axis = resolve_axis(axis, rank).map_err(|why| Error::Invalid(format!("along: {why}")))?;
    let mut shapes = Vec::new();
    for Listed { elements, is_written, .. } in listed.iter_mut() {
        if *is_written && elements.shape.len() + 1 == rank {
            *elements = elements.moved(|layout| layout.unsqueeze(axis as i64));
        }
        let mut shape = [&vec![1; rank - elements.shape.len()], &*elements.shape].concat();
        let len = std::mem::replace(&mut shape[axis], 1);
        shapes.push((shape, len));
    }
    let mut shape =
        broadcast_shapes(shapes.iter().map(|it| &it.0[..])).ok_or(Answer::ShapeMismatch)?;
    for (operand, (_, len)) in listed.iter_mut().zip(shapes) {
        shape[axis] = len;
        if *operand.elements.shape != *shape {
            if operand.is_written {
                return Err(Answer::ShapeMismatch.into());
            }
            operand.elements = operand.elements.broadcast(&shape)?;
        }
    }
    Ok(axis)
}

/// An error on its way from a thread of the pool.
struct Sent(Error);

// SAFETY: only an exception is bound to a thread. Making one takes the OCaml runtime, which the
// pool's threads lack, so one that is here is the caller's, and goes back to it.
unsafe impl Send for Sent {}

fn run<'k>(
    mut listed: Vec<Listed>,
    axis: i64,
    start: &(dyn Fn() -> Kernel<'k, Sent> + Sync),
) -> Result<()> {
    if listed.len() > MAX_OPERANDS {
        return Err(Error::Invalid(format!("along takes at most {MAX_OPERANDS} operands")));
    }
    let axis = align(&mut listed, axis)?;
    for output in listed.iter().filter(|it| it.is_written) {
        if listed.iter().any(|input| input.elements.clashes_with(&output.elements)) {
            return Err(Answer::Overlapping.into());
        }
    }
    let mut operands = Vec::new();
    for &Listed { ref elements, is_written, seen_as, conversions } in &listed {
        // SAFETY: an `Out` was admitted as written.
        operands.push(Operand { view: unsafe { elements.view(is_written) }, seen_as, conversions });
    }
    context().each_line(&operands, axis, start).map_err(|failure| match failure {
        Failure::OutOfMemory => Error::OutOfMemory,
        Failure::Kernel(Sent(error)) => error,
    })
}

/// Calls `f` on each line along `axis`, with every operand's line as a slice. A negative axis
/// counts from the last.
///
/// ```no_run
/// use nx_array::{Answer, Any, In, Out, along, slices, with_float};
///
/// nx_array::kernel! {
///     fn my_softmax(y: Out<Any>, x: In<Any>, axis: i64) {
///         if y.shape() != x.shape() { return Err(Answer::ShapeMismatch.into()); }
///         with_float!(x.dtype(), T => along(axis, (&y.cast::<T>(), &x.cast::<T>()), |(y, x)| {
///             let top = slices::max(x);
///             y.iter_mut().zip(x).for_each(|(y, x)| *y = x - top);
///             slices::exp(y);
///             let scale = 1.0 / slices::sum(y);
///             y.iter_mut().for_each(|y| *y *= scale);
///             Ok(())
///         }))
///     }
/// }
/// # fn main() {}
/// ```
///
/// Each operand has its own length along the axis, so compare the shapes if `f` needs them equal.
/// Along the others, the inputs broadcast to the outputs. An output may lack the axis, and its
/// lines then have one element.
///
/// The slices are copies that only `f` can reach. So the arrays may have any layouts, and an output
/// may be an input. An output's line starts with the elements that it has, and is stored once `f`
/// has returned. `f` runs on several threads if the arrays are large.
///
/// # Errors
/// [`Error::Invalid`] if there is no such axis; [`Answer::ShapeMismatch`]; and
/// [`Answer::Overlapping`] if an input has some of an output's elements at other indices. This call
/// has then written nothing. If `f` fails, some lines may have been stored, and the error is the
/// same for any number of threads.
#[inline]
pub fn along<L: Lines>(
    axis: i64,
    operands: L,
    f: impl Fn(L::Slices<'_>) -> Result<()> + Sync,
) -> Result<()> {
    along_with(
        axis,
        operands,
        || (),
        #[inline(always)]
        move |(), lines| f(lines),
    )
}

/// [`along`], with a state for each thread, such as scratch memory. `start` makes one.
///
/// # Errors
/// As for `along`.
#[inline]
pub fn along_with<L: Lines, S>(
    axis: i64,
    operands: L,
    start: impl Fn() -> S + Sync,
    f: impl Fn(&mut S, L::Slices<'_>) -> Result<()> + Sync,
) -> Result<()> {
    let (mut listed, level, f) = (Vec::new(), Level::best(), &f);
    operands.list(&mut listed);
    run(listed, axis, &|| {
        let mut state = start();
        Box::new(move |staged, count| {
            level.run(
                #[inline(always)]
                || {
                    for i in 0..count {
                        // SAFETY: the engine staged those operands, and the slices end with the
                        // call.
                        f(&mut state, unsafe { L::slices(staged, &mut 0, i) }).map_err(Sent)?;
                    }
                    Ok(())
                },
            )
        })
    })
}
