//! Launching a kernel that is written for its arguments' types, the first time that they are seen.

use crate::gpu::Gpu;
use crate::hardware::GROUP;
use crate::launch::{BuiltIn, Generated, Submission};
use crate::parameters::{AxisParameters, NARROW_LIMIT, Parameters, axis_words, first_index, walk};
use crate::rounding::parts;
use nx_array_core::axes::{Dim, merge_axes, volume};
use nx_array_core::{Dtype, Result, View};
use nx_array_device::Queue;
use nx_array_kernel::body::{Body, add, lt, min, number, only_when, position, sub};
use nx_array_kernel::ir::{Expr, I32, I64, Position, Type};
use nx_array_memory::ledger::Touch;
use std::collections::HashMap;

/// Positions are `i64` if any of a kernel's numbers is too large for `i32`. A kernel that always
/// needs that is given this number, which it does not read.
pub(crate) const FORCES_WIDE_POSITIONS: i64 = i64::MAX;

/// An array that a kernel indexes by position.
#[derive(Clone, Copy)]
pub(crate) struct Array<'a> {
    view: View<'a>,
    is_written: bool,
    /// What the kernel sees at each position: a dtype, and more than one of it for a vector.
    element: (Dtype, usize),
}

impl<'a> Array<'a> {
    pub(crate) fn read(view: View<'a>) -> Array<'a> {
        assert!(!view.is_on_host());
        Array { view, is_written: false, element: (view.dtype(), 1) }
    }

    pub(crate) fn written(view: View<'a>) -> Array<'a> {
        assert!(view.is_writable());
        Array { is_written: true, ..Array::read(view) }
    }

    /// The kernel sees pieces of 2, 4, 8 or 16 bytes, which are aligned to that.
    pub(crate) fn in_pieces(self, piece: Option<i64>) -> Array<'a> {
        match piece {
            None => self,
            Some(2) => self.in_vectors(Dtype::Uint16, 1),
            Some(bytes) => self.in_vectors(Dtype::Uint32, bytes as usize / 4),
        }
    }

    /// The kernel sees vectors of `len`, which are aligned to their size.
    pub(crate) fn in_vectors(self, dtype: Dtype, len: usize) -> Array<'a> {
        Array { element: (dtype, len), ..self }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Arguments<'a> {
    pub name: &'a str,
    /// Whatever else the code depends on.
    pub variant: &'a [i64],
    pub arrays: &'a [Array<'a>],
    /// Axes to walk, and the first position of each operand that has steps along them.
    pub dims: &'a [Dim],
    pub firsts: &'a [i64],
    pub numbers: &'a [i64],
    /// Whether it computes for long, however few bytes it touches.
    pub is_long: bool,
}

/// The arguments, inside the kernel. The numbers are of the type of positions.
pub(crate) struct Given {
    pub arrays: Vec<Expr>,
    pub numbers: Vec<Expr>,
    firsts: Vec<Expr>,
    axes: Vec<AxisParameters>,
    /// How many indices the axes span.
    pub count: Expr,
}

impl Given {
    /// A constant of the type of positions.
    pub(crate) fn n(&self, value: i64) -> Expr {
        number(&self.count, value)
    }

    pub(crate) fn group(&self) -> Expr {
        position(Position::Group, &self.count.ty)
    }

    /// The first of this thread's indices, when each thread takes `turns` of them.
    pub(crate) fn start(&self, body: &mut Body, turns: i64) -> Expr {
        body.bind("start", first_index(&self.count.ty, turns))
    }

    /// Each operand's position at the index that has so many before it.
    pub(crate) fn positions(&self, body: &mut Body, before: &Expr) -> Vec<Expr> {
        walk(body, before, &self.axes, &self.firsts)
    }
}

/// The positions at one index of the axes, and how many indices come before it.
pub(crate) struct At {
    pub before: Expr,
    pub positions: Vec<Expr>,
}

impl Gpu {
    /// # Safety
    /// The code that `write` gives touches only the arrays' elements, whatever they hold.
    pub(crate) unsafe fn launch_groups(
        &'static self,
        arguments: Arguments,
        groups: i64,
        write: &dyn Fn(&Given, &mut Body) -> Result<()>,
    ) -> Result<()> {
        let Arguments { name, variant, arrays, dims, firsts, numbers, is_long } = arguments;
        let ends = arrays.iter().map(|array| array.view.span_end());
        let sizes = ends.chain(numbers.iter().copied()).chain([volume(dims), groups * GROUP]);
        let is_wide = sizes.map(i64::abs).any(|size| size > NARROW_LIMIT);
        let mut key = vec![BuiltIn::Named as i64, is_wide.into()];
        key.extend([name.len(), variant.len(), dims.len(), numbers.len()].map(|len| len as i64));
        key.extend(name.bytes().map(i64::from).chain(variant.iter().copied()));
        key.extend(arrays.iter().map(|it| (it.element.1 << 8) as i64 + it.element.0 as i64));
        let generate = || {
            let (mut parameters, mut body) = (Parameters::default(), Body::default());
            let ty = &if is_wide { I64 } else { I32 };
            // Two vector types are never the same, so arrays that could share one do.
            let (mut types, mut declared) = (HashMap::new(), Vec::new());
            for &Array { element: (dtype, len), is_written, .. } in arrays {
                let own = if len == 1 { Type::Scalar(dtype) } else { Type::vector(dtype, len)? };
                let shared = types.entry((dtype, len)).or_insert(own).clone();
                declared.push(parameters.array(shared, is_written));
            }
            let given = Given {
                arrays: declared,
                numbers: parameters.values("number", ty, numbers.len()),
                firsts: parameters.values("first", ty, firsts.len()),
                axes: parameters.axes(ty, dims.len(), firsts.len()),
                count: parameters.value("count", ty),
            };
            write(&given, &mut body)?;
            parameters.program(name, body)
        };
        let mut words: Vec<u64> = arrays.iter().flat_map(|it| [it.view.base() as u64, 0]).collect();
        words.extend(numbers.iter().chain(firsts).map(|&number| number as u64));
        words.extend(axis_words(dims, firsts.len()).chain([volume(dims) as u64]));
        let touch = |array: &Array| Touch { written: array.is_written, ..Touch::of(&array.view) };
        let touches: Vec<Touch> = arrays.iter().map(touch).collect();
        let kernel = Generated { variants: &self.built_ins, key, generate: &generate };
        let submission = if is_long { Submission::Long } else { Submission::In(Queue::MAIN) };
        // SAFETY: the caller's promise.
        unsafe { self.launch_generated(kernel, groups, &words, &touches, submission) }
    }

    /// Launches a kernel in which each thread takes `turns` indices of the axes. `write` gives what
    /// is loaded for one, and returns what is then stored. All of a thread's loads come first, so
    /// that they overlap.
    ///
    /// # Safety
    /// As for [`Gpu::launch_groups`].
    pub(crate) unsafe fn each_index(
        &'static self,
        arguments: Arguments,
        turns: i64,
        write: &dyn Fn(&Given, &mut Body, At) -> Result<Expr>,
    ) -> Result<()> {
        let in_turns = |given: &Given, body: &mut Body| {
            let start = given.start(body, turns);
            let wanted = |turn: i64| add(&start, &given.n(turn * GROUP));
            let mut load = |turn: i64| {
                // A thread past the end repeats the last index's loads, and so needs no branch.
                let before =
                    body.bind("before", min(&wanted(turn), &sub(&given.count, &given.n(1))));
                let positions = given.positions(body, &before);
                write(given, body, At { before, positions })
            };
            let stores = (0..turns).map(&mut load).collect::<Result<Vec<Expr>>>()?;
            for (store, turn) in stores.iter().zip(0..) {
                body.run(only_when(&lt(&wanted(turn), &given.count), store)?);
            }
            Ok(())
        };
        // SAFETY: the caller's promise.
        unsafe {
            self.launch_groups(arguments, parts(volume(arguments.dims), turns * GROUP), &in_turns)
        }
    }
}

/// The view's axes, in C order.
pub(crate) fn c_order(view: &View) -> Vec<Dim> {
    let axes = view.shape().iter().zip(view.strides()).filter(|(extent, _)| **extent > 1);
    let mut dims = axes.map(|(&extent, &stride)| Dim::new(extent, [stride])).collect();
    merge_axes(&mut dims, 1);
    dims
}
