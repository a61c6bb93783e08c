//! Closures over loops that the library owns.

use crate::threads::context;
use crate::{Answer, Element, Error, In, Out, Result};
use nx_array_core::View;
use nx_array_core::moves::broadcasts_to;
use nx_array_loops::blocks::{self, LANES};

/// A tuple of one to eight `&In<T>`, whose elements a closure gets as a tuple of `T`.
///
/// # Safety
/// Only this crate implements it.
pub unsafe trait Inputs {
    /// One element of each.
    type Item: blocks::Inputs;

    #[doc(hidden)]
    fn list<'a>(&'a self, views: &mut Vec<View<'a>>);

    #[doc(hidden)]
    fn clash_with<T>(&self, output: &Out<T>) -> bool;
}

macro_rules! tuples {
    ($(($($T:ident $k:tt),*))*) => {$(
        // SAFETY: it lists one view of each type of `Item`, in order.
        unsafe impl<$($T: Element),*> Inputs for ($(&In<'_, $T>,)*) {
            type Item = ($($T,)*);

            fn list<'a>(&'a self, views: &mut Vec<View<'a>>) {
                // SAFETY: not writable.
                views.extend(unsafe { [$(self.$k.0.view(false)),*] });
            }

            fn clash_with<T>(&self, output: &Out<T>) -> bool {
                $(self.$k.0.clashes_with(&output.0))||*
            }
        }
    )*};
}

nx_array_loops::for_each_arity!(tuples);

fn check_shapes(views: &[View]) -> Result<()> {
    let fits = views.iter().all(|view| broadcasts_to(view.shape(), views[0].shape()));
    if fits { Ok(()) } else { Err(Answer::ShapeMismatch.into()) }
}

impl<T: Element> Out<'_, T> {
    /// Stores `f` of each element of `input`: [`zip`](Self::zip) of one input.
    ///
    /// # Errors
    /// As for `zip`.
    #[inline]
    pub fn map<A: Element>(&self, input: &In<A>, f: impl Fn(A) -> T + Sync) -> Result<()> {
        self.zip(
            (input,),
            #[inline(always)]
            move |(x,)| f(x),
        )
    }

    /// Stores `f` of the inputs' elements at each index. The inputs broadcast to this shape, and
    /// one may be this very array.
    ///
    /// `f` runs in any order, on several threads if the array is large, and vectorised if the
    /// compiler can see through it. Let it `move` its scalars in.
    ///
    /// # Errors
    /// [`Answer::ShapeMismatch`] if an input does not broadcast, and [`Answer::Overlapping`] if
    /// one has some of these elements at other indices, as a shifted slice does when the kernel is
    /// called in place. This call has then written nothing, but the kernel's earlier writes stay.
    #[inline]
    pub fn zip<I: Inputs>(&self, inputs: I, f: impl Fn(I::Item) -> T + Sync) -> Result<()> {
        let mut views = Vec::with_capacity(9);
        // SAFETY: an `Out` was admitted as written.
        views.push(unsafe { self.0.view(true) });
        inputs.list(&mut views);
        check_shapes(&views)?;
        if inputs.clash_with(self) {
            return Err(Answer::Overlapping.into());
        }
        let context = context();
        // SAFETY: the engine's runs have the views' types, which are `T` and `I::Item`'s.
        let body = |runs: &[*mut u8], len| unsafe { blocks::map(context.level, runs, len, &f) };
        context.each_run(&views, 1, &body).map_err(|_| Error::OutOfMemory)
    }
}

/// Reduces the inputs' elements to one value. The others broadcast to the first.
///
/// Many accumulators start at `zero`, take elements by `step`, and are joined by `merge`. So the
/// order is not the indices', but it depends on the layouts alone: a float result has the same bits
/// for any number of threads and any instruction set.
///
/// ```no_run
/// use nx_array::{In, Out, fold};
///
/// nx_array::kernel! {
///     fn my_dot(total: Out<f64>, x: In<f64>, y: In<f64>) {
///         total.set([], fold((&x, &y), 0.0, |sum, (x, y)| sum + x * y, |a, b| a + b)?);
///         Ok(())
///     }
/// }
/// # fn main() {}
/// ```
///
/// # Errors
/// [`Answer::ShapeMismatch`] if an input does not broadcast.
#[inline]
pub fn fold<I: Inputs, A: Copy + Send + Sync>(
    inputs: I,
    zero: A,
    step: impl Fn(A, I::Item) -> A + Sync,
    merge: impl Fn(A, A) -> A,
) -> Result<A> {
    let mut views = Vec::new();
    inputs.list(&mut views);
    check_shapes(&views)?;
    let context = context();
    // SAFETY: the engine's runs have the views' types, which are `I::Item`'s.
    let body = |lanes: &mut _, runs: &[*mut u8], len| unsafe {
        blocks::fold(context.level, runs, len, lanes, &step)
    };
    let groups = context.fold(&views, || [zero; LANES], body).map_err(|_| Error::OutOfMemory)?;
    Ok(groups.into_iter().filter_map(|lanes| lanes.into_iter().reduce(&merge)).fold(zero, &merge))
}
