//! Closures over loops that the library owns.

use crate::elements::Elements;
use crate::threads::context;
use crate::{Answer, Dtype, Element, Error, In, Input, Out, OutAs, Output, Result};
use nx_array_core::View;
use nx_array_core::element::Scalar;
use nx_array_core::moves::broadcasts_to;
use nx_array_loops::blocks::{self, LANES};
use nx_array_loops::staged::each_run_as;
use nx_array_loops::{Body, Level, Work};

/// A tuple of references to one to eight [`Input`]s, such as `(&x, &y)`. A closure gets a tuple of
/// their elements.
///
/// # Safety
/// Only this crate implements it.
pub unsafe trait Inputs {
    /// One element of each.
    type Item: blocks::Inputs;

    #[doc(hidden)]
    const DTYPES: &'static [Dtype];
    #[doc(hidden)]
    const CONVERTS: bool;

    #[doc(hidden)]
    fn list<'a>(&'a self, views: &mut Vec<View<'a>>);

    #[doc(hidden)]
    fn clash_with(&self, output: &Elements) -> bool;
}

macro_rules! tuples {
    ($(($($T:ident $k:tt),*))*) => {$(
        // SAFETY: it lists one view for each type of `Item`, in order. That is the view's own type
        // unless it converts.
        unsafe impl<$($T: Input),*> Inputs for ($(&$T,)*) {
            type Item = ($($T::Element,)*);
            const DTYPES: &'static [Dtype] = &[$($T::Element::DTYPE),*];
            const CONVERTS: bool = $($T::CONVERTS)||*;

            fn list<'a>(&'a self, views: &mut Vec<View<'a>>) {
                // SAFETY: not writable.
                views.extend(unsafe { [$(self.$k.elements().view(false)),*] });
            }

            fn clash_with(&self, output: &Elements) -> bool {
                $(self.$k.elements().clashes_with(output))||*
            }
        }
    )*};
}

nx_array_loops::for_each_arity!(tuples);

fn check_shapes(views: &[View]) -> Result<()> {
    let fits = views.iter().all(|view| broadcasts_to(view.shape(), views[0].shape()));
    if fits { Ok(()) } else { Err(Answer::ShapeMismatch.into()) }
}

/// Runs `body` on runs of the outputs and then of the inputs, each in the type that it is seen as.
#[inline(always)]
fn each_run<I: Inputs>(
    outputs: &[(&Elements, Dtype)],
    inputs: &I,
    converts: bool,
    body: &Body,
) -> Result<()> {
    const MOST: usize = 2 + 8;
    let mut views = Vec::with_capacity(MOST);
    // SAFETY: an `Out` was admitted as written.
    views.extend(outputs.iter().map(|output| unsafe { output.0.view(true) }));
    if views.iter().any(|output| output.shape() != views[0].shape()) {
        return Err(Answer::ShapeMismatch.into());
    }
    inputs.list(&mut views);
    check_shapes(&views)?;
    if outputs.iter().any(|output| inputs.clash_with(output.0)) {
        return Err(Answer::Overlapping.into());
    }
    let wanted = |k: usize| outputs.get(k).map_or_else(|| I::DTYPES[k - outputs.len()], |it| it.1);
    // It is a constant, so a kernel that converts nothing links no conversion.
    let outcome = match converts {
        true => {
            each_run_as::<MOST>((&context(), Work::Light), (&views, outputs.len()), wanted, body)
        }
        false => context().each_run(&views, outputs.len(), body),
    };
    outcome.map_err(|_| Error::OutOfMemory)
}

#[inline]
fn zip<T: Output, I: Inputs>(
    output: &T,
    inputs: I,
    f: impl Fn(I::Item) -> T::Element + Sync,
) -> Result<()> {
    let level = Level::best();
    // SAFETY: the runs have the types that the views are seen as.
    let body = |runs: &[*mut u8], len| unsafe { blocks::map(level, runs, len, &f) };
    each_run(&[(output.elements(), T::Element::DTYPE)], &inputs, T::CONVERTS || I::CONVERTS, &body)
}

/// [`Out::zip`] for two outputs of one shape.
///
/// ```no_run
/// use nx_array::{In, Out, zip2};
///
/// nx_array::kernel! {
///     fn my_butterfly(sum: Out<f32>, difference: Out<f32>, x: In<f32>, y: In<f32>) {
///         zip2((&sum, &difference), (&x, &y), |(x, y)| (x + y, x - y))
///     }
/// }
/// # fn main() {}
/// ```
///
/// # Errors
/// As for `zip`.
#[inline]
pub fn zip2<A: Output, B: Output, I: Inputs>(
    (first, second): (&A, &B),
    inputs: I,
    f: impl Fn(I::Item) -> (A::Element, B::Element) + Sync,
) -> Result<()> {
    let level = Level::best();
    // SAFETY: the runs have the types that the views are seen as.
    let body = |runs: &[*mut u8], len| unsafe { blocks::map_to_two(level, runs, len, &f) };
    let outputs = [(first.elements(), A::Element::DTYPE), (second.elements(), B::Element::DTYPE)];
    each_run(&outputs, &inputs, A::CONVERTS || B::CONVERTS || I::CONVERTS, &body)
}

impl<T: Element> OutAs<'_, T> {
    /// As for an `Out<T>`.
    #[inline]
    pub fn map<A: Input>(&self, input: &A, f: impl Fn(A::Element) -> T + Sync) -> Result<()> {
        self.zip(
            (input,),
            #[inline(always)]
            move |(x,)| f(x),
        )
    }

    /// As for an `Out<T>`.
    #[inline]
    pub fn zip<I: Inputs>(&self, inputs: I, f: impl Fn(I::Item) -> T + Sync) -> Result<()> {
        zip(self, inputs, f)
    }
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
        zip(self, inputs, f)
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
    const { assert!(!I::CONVERTS, "`fold` takes no `InAs`: use `along`") };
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
