//! A reducer's steps at one type, each as a loop over a strip's outputs.

use super::at_level::{each, run_for};
use super::fold_loops::{Batches, FoldLoops};
use super::map_loops::{MapLoops, Mapper};
use super::scratch::Room;
use super::state::{State, Vector};
use crate::format::{Bfloat16, Format, Narrower, Plain};
use nx_array_core::Dtype;
use nx_array_core::element::{Bool, Scalar};
use nx_array_loops::Level;
use nx_array_loops::maths_loop::whole_blocks;
use nx_array_ops::family::Instance;
use nx_array_ops::fold::Fold;
use nx_array_ops::native::Native;
use nx_array_ops::reduction::Reducer;
use std::marker::PhantomData;

/// Each function writes its second argument, and its last is the count of outputs.
#[derive(Clone, Copy)]
pub(super) struct ReducerLoops {
    pub terms: FoldLoops,
    /// Loops to use instead of `terms`, which read that narrower dtype directly.
    pub widening: fn(Dtype) -> Option<FoldLoops>,
    pub pivoted: Option<Pivoted>,
    /// From the fold of the terms, unless that is the state already.
    pub summarise: Option<Summarise>,
    /// Joins the states of the second vector into the first.
    pub join: unsafe fn(Level, Vector, Vector, usize),
    /// It is given the divisor.
    pub finish: unsafe fn(Level, *mut u8, Vector, i64, usize),
    /// For its state, and those of its folds.
    pub room: Room,
    /// Of an element.
    pub width: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Pivoted {
    pub search: FoldLoops,
    /// Turns what the search found into pivots.
    pub pivot: unsafe fn(Level, Vector, Batches, usize),
    /// Centres the elements, and then makes terms of them, as for `maths_loop::padded`.
    pub make_terms: Option<(MapLoops, WholeBlocks)>,
}

impl ReducerLoops {
    /// As [`FoldLoops::are_decided`], for the reducer's own states.
    pub(super) fn are_decided(&self) -> Option<unsafe fn(Vector, usize) -> bool> {
        self.terms.are_decided.filter(|_| self.summarise.is_none())
    }
}

type Summarise = unsafe fn(Level, Vector, Vector, Batches, usize);
type WholeBlocks = unsafe fn(Level, &[*mut u8], usize);

/// A reducer that the host can run.
pub(super) trait OnHost<T: Native>:
    Reducer<T, State: State, Output: Native, Terms: Fold<T, State: State>>
{
}

impl<R, T: Native> OnHost<T> for R where
    R: Reducer<T, State: State, Output: Native, Terms: Fold<T, State: State>>
{
}

impl<R: OnHost<T>, T: Native> Instance<R, T> for ReducerLoops
where
    Bfloat16: Format<T>,
{
    fn make() -> ReducerLoops {
        let terms = FoldLoops::of::<R::Terms, T, Plain>();
        // Constant conditions keep the loops that are not chosen from being compiled.
        let make_terms = match const { R::MAKES_TERMS } {
            true => Some((MapLoops::of::<Loops<R, T>, T>(), Loops::<R, T>::terms as WholeBlocks)),
            false => None,
        };
        let pivoted = match const { R::HAS_PIVOT } {
            true => Some(Pivoted {
                search: FoldLoops::of::<R::Search, T, Plain>(),
                pivot: Loops::<R, T>::pivot,
                make_terms,
            }),
            false => None,
        };
        let summarise = match const { R::HAS_PIVOT || R::USES_INDEX } {
            true => Some(Loops::<R, T>::summarise as Summarise),
            false => None,
        };
        let folded = <R::Terms as Fold<T>>::State::WIDTHS;
        let room = Room::for_any(&[R::State::WIDTHS, folded, &[size_of::<T>()]]);
        let (join, finish) = (join::<R, T>, Loops::<R, T>::finish);
        ReducerLoops {
            terms,
            widening: widening::<R, T>,
            pivoted,
            summarise,
            join,
            finish,
            room,
            width: size_of::<T>(),
        }
    }
}

/// Each of these widenings is one instruction, so a fold that does it is much faster than a pass
/// through a buffer.
fn widening<R: OnHost<T>, T: Native>(from: Dtype) -> Option<FoldLoops>
where
    Bfloat16: Format<T>,
{
    if const { matches!(T::Stored::DTYPE, Dtype::Float32) && !R::HAS_PIVOT && !R::USES_INDEX } {
        (from == Dtype::Bfloat16).then(FoldLoops::of::<R::Terms, T, Bfloat16>)
    } else if const { matches!(T::Stored::DTYPE, Dtype::Uint64) && R::OF_NOTHING.is_some() } {
        // These are `sum` and `prod`, whose loops for `uint64` serve `int64` too.
        Some(match from {
            Dtype::Bool => FoldLoops::of::<R::Terms, T, Narrower<Bool>>(),
            Dtype::Uint8 => FoldLoops::of::<R::Terms, T, Narrower<u8>>(),
            Dtype::Int8 => FoldLoops::of::<R::Terms, T, Narrower<i8>>(),
            Dtype::Int16 => FoldLoops::of::<R::Terms, T, Narrower<i16>>(),
            Dtype::Int32 => FoldLoops::of::<R::Terms, T, Narrower<i32>>(),
            _ => return None,
        })
    } else {
        None
    }
}

/// # Safety
/// Both vectors have `len` states.
pub(super) unsafe fn join<R: Reducer<T, State: State>, T: Native>(
    level: Level,
    totals: Vector,
    other: Vector,
    len: usize,
) {
    each(
        level,
        len,
        #[inline(always)]
        // SAFETY: the caller's promise.
        move |i| unsafe { R::join(State::read(totals, i), State::read(other, i)).write(totals, i) },
    );
}

struct Loops<R, T>(PhantomData<(R, T)>);

impl<R: OnHost<T>, T: Native> Mapper<T> for Loops<R, T> {
    type Factors = (T,);

    #[inline(always)]
    fn result(element: T, (pivot,): (T,), _: T, _: T) -> T {
        R::centre(element, pivot)
    }
}

/// Each function needs vectors of `len` states, which have been written if it reads them.
impl<R: OnHost<T>, T: Native> Loops<R, T> {
    unsafe fn pivot(level: Level, found: Vector, batches: Batches, len: usize) {
        each(
            level,
            len,
            #[inline(always)]
            // SAFETY: the caller's promise.
            move |i| unsafe {
                let batch = batches.at(i as isize * batches.pivot_pitch);
                (R::pivot(<(T,)>::read(found, i).0, batch),).write(found, i);
            },
        );
    }

    unsafe fn terms(level: Level, runs: &[*mut u8], blocks: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            whole_blocks(
                level,
                runs,
                blocks,
                #[inline(always)]
                |(centred,): (T::Stored,)| R::term(T::load(centred)).store(),
                (|_| false, |(centred,)| centred),
            );
        }
    }

    unsafe fn summarise(level: Level, states: Vector, terms: Vector, batches: Batches, len: usize) {
        run_for::<T>(
            level,
            #[inline(always)]
            // SAFETY: the caller's promise.
            move || unsafe {
                for i in 0..len {
                    let batch = batches.at(if R::HAS_PIVOT { i as isize } else { 0 });
                    R::summarise(State::read(terms, i), batch).write(states, i);
                }
            },
        );
    }

    unsafe fn finish(level: Level, results: *mut u8, totals: Vector, divisor: i64, len: usize) {
        let results = results.cast::<<R::Output as Native>::Stored>();
        each(
            level,
            len,
            #[inline(always)]
            // SAFETY: the caller's promise.
            move |i| unsafe {
                results.add(i).write(R::finish(State::read(totals, i), divisor).store())
            },
        );
    }
}
