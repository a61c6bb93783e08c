//! Checking indices, and reading the elements that they pick.

use crate::built_in::{Arguments, Array, At, Given, c_order};
use crate::gpu::{Gpu, private_view};
use crate::scratch::Scratch;
use nx_array_core::axes::order_axes;
use nx_array_core::{Dtype, LayoutBuf, Result, View};
use nx_array_device::Queue;
use nx_array_kernel::body::{Body, add, cast, either, le, lt, mul, number, only_when, sub};
use nx_array_kernel::ir::{Atomic, Expr, I64};
use nx_array_kernel::traced::{Symbolic, Traced, trace};
use nx_array_ops::indexing::{Bounds, INDICES, Lookup, TABLE, WALKED, coordinate};

pub(super) const TURNS: i64 = 4;

/// The coordinate that an index stands for, of the type of `extent`.
pub(super) fn coordinate_of(body: &mut Body, index: &Expr, extent: &Expr) -> Result<Expr> {
    let [index, wide] = [index, extent].map(|it| body.bind("index", cast(it, Dtype::Int64)));
    trace(body, || coordinate(Traced::<i64>::of_expr(&index), Traced::of_expr(&wide)).to_expr())
        .cast(&extent.ty)
}

fn is_outside(index: &Expr, [least, extent]: [&Expr; 2]) -> Expr {
    let [index, least, extent] = [index, least, extent].map(|it| cast(it, Dtype::Int64));
    either(&lt(&index, &least), &le(&extent, &index))
}

/// If each index picks aligned rows, rewrites the lookup to move them in the largest pieces that it
/// can, and returns a piece's bytes.
fn in_pieces(lookup: &mut Lookup) -> Option<i64> {
    let (dtype, (row, outer)) = (lookup.views[TABLE].dtype(), lookup.dims.split_last_mut()?);
    if row.steps[..3] != [1, 0, 1] {
        return None;
    }
    let steps = outer.iter().flat_map(|dim| [dim.steps[WALKED], dim.steps[TABLE]]);
    let counts =
        steps.chain([row.extent, lookup.step, lookup.firsts[WALKED], lookup.firsts[TABLE]]);
    let common = counts.fold(0, |all, count| all | count);
    let bases = lookup.views[WALKED].base() as i64 | lookup.views[TABLE].base() as i64;
    let elements = |bytes: i64| 8 * bytes / dtype.bits() as i64;
    let fits =
        |&bytes: &i64| elements(bytes) > 1 && common % elements(bytes) == 0 && bases % bytes == 0;
    let bytes = [16, 8, 4, 2].into_iter().find(fits)?;
    for side in [WALKED, TABLE] {
        outer.iter_mut().for_each(|dim| dim.steps[side] /= elements(bytes));
        lookup.firsts[side] /= elements(bytes);
    }
    row.extent /= elements(bytes);
    lookup.step /= elements(bytes);
    Some(bytes)
}

impl Gpu {
    /// Whether the kernels of `ask` store anything but 0 in the `Int64` that it is given. That is
    /// in the host's memory, so it costs no command to clear it or to fetch it. It waits for them.
    fn answer(&self, ask: impl FnOnce(View) -> Result<()>) -> Result<bool> {
        let (idle, layout) = (self.idle_answers.lock().pop(), LayoutBuf::contiguous(&[])?);
        let fresh = || self.device.allocate_staging(8).map(<*mut u8>::expose_provenance);
        let address = idle.map_or_else(fresh, Ok)?;
        let word = std::ptr::with_exposed_provenance_mut::<i64>(address);
        // SAFETY: it is a word of staging memory. Only these kernels have it, until they have run.
        let answer = unsafe {
            word.write_volatile(0);
            let asked = ask(private_view(word.cast(), Dtype::Int64, &layout));
            self.device.finish(Queue::MAIN)?;
            asked.map(|()| word.read_volatile() != 0)
        };
        self.idle_answers.lock().push(address);
        answer
    }

    /// Stores 1 in `answer` if an index is out of range. With `finds_first`, it raises `answer` to
    /// how far from the end the first one is.
    fn look_for_bad_indices(
        &'static self,
        (indices, bounds): (View, Bounds),
        answer: View,
        finds_first: bool,
    ) -> Result<()> {
        let arguments = Arguments {
            name: "check_indices",
            variant: &[finds_first.into()],
            arrays: &[Array::read(indices), Array::written(answer)],
            dims: &c_order(&indices),
            firsts: &[indices.offset()],
            numbers: &[bounds.least, bounds.extent],
            is_long: false,
        };
        let check = |given: &Given, body: &mut Body, at: At| {
            let wide = |it: &Expr| cast(it, Dtype::Int64);
            let index = body.bind("index", wide(&given.arrays[0].at(&at.positions[0])?));
            let (answer, own) = (given.arrays[1].at(&given.n(0))?, sub(&given.count, &at.before));
            let report = match finds_first {
                true => answer.atomic(Atomic::Max, vec![wide(&own)])?.then(&Expr::unit())?,
                false => answer.assign(&wide(&given.n(1)))?,
            };
            only_when(&is_outside(&index, [&given.numbers[0], &given.numbers[1]]), &report)
        };
        // SAFETY: the kernel walks only the indices, and the answer has an element.
        unsafe { self.each_index(arguments, TURNS, &check) }
    }

    /// It waits for the answer.
    pub fn check_indices(&'static self, indices: View, bounds: Bounds) -> Result<()> {
        if !self.answer(|answer| self.look_for_bad_indices((indices, bounds), answer, false))? {
            return Ok(());
        }
        let answer = Scratch::new(self, Dtype::Int64, &[])?;
        // SAFETY: the answer is 8 bytes.
        unsafe { self.clear(answer.view().base() as u64, 8) }?;
        self.look_for_bad_indices((indices, bounds), answer.view(), true)?;
        let before = indices.numel() - answer.last(self)?;
        let Some(position) = indices.positions_from(before).next() else { return Ok(()) };
        // SAFETY: it is one of the view's elements.
        self.cast(answer.view(), unsafe { indices.with_dims(position, &[], &[]) })?;
        Err(bounds.error(answer.last(self)?, before, indices.shape()))
    }

    /// The indices have been checked.
    pub fn gather(&'static self, lookup: Lookup) -> Result<()> {
        self.gather_and_answer(lookup, None)
    }

    /// For an output that nobody will see if an index is bad, so that one kernel can do both. It
    /// waits for the answer.
    pub fn gather_and_check(&'static self, lookup: Lookup, bounds: Bounds) -> Result<()> {
        let indices = lookup.views[INDICES];
        match self.answer(|answer| self.gather_and_answer(lookup, Some((bounds, answer))))? {
            true => self.check_indices(indices, bounds),
            false => Ok(()),
        }
    }

    /// Given bounds, it stores 1 in the answer if an index is outside them.
    fn gather_and_answer(
        &'static self,
        lookup: Lookup,
        check: Option<(Bounds, View)>,
    ) -> Result<()> {
        let mut lookup = lookup.as_bits();
        order_axes(&mut lookup.dims, &mut lookup.firsts);
        let (piece, [walked, indices, table]) = (in_pieces(&mut lookup), lookup.views);
        let [walked, table] =
            [Array::written(walked), Array::read(table)].map(|it| it.in_pieces(piece));
        let mut arrays = vec![walked, Array::read(indices), table];
        arrays.extend(check.map(|(_, answer)| Array::written(answer)));
        let arguments = Arguments {
            name: "gather",
            arrays: &arrays,
            dims: &lookup.dims,
            firsts: &lookup.firsts,
            numbers: &[lookup.extent, lookup.step, check.map_or(0, |(bounds, _)| bounds.least)],
            ..Default::default()
        };
        let gather = |Given { arrays, numbers, .. }: &Given,
                      body: &mut Body,
                      At { positions, .. }| {
            let index = body.bind("index", arrays[INDICES].at(&positions[INDICES])?);
            let skipped = mul(&coordinate_of(body, &index, &numbers[0])?, &numbers[1]);
            let element = body.bind("x", arrays[TABLE].at(&add(&positions[TABLE], &skipped))?);
            let store = arrays[WALKED].at(&positions[WALKED])?.assign(&element)?;
            let Some(answer) = arrays.get(3) else { return Ok(store) };
            let report = answer.at(&number(&numbers[0], 0))?.assign(&Expr::integer(&I64, 1)?)?;
            is_outside(&index, [&numbers[2], &numbers[0]]).select(&report, &store)
        };
        // SAFETY: the axes are the lookup's, and each coordinate is in range.
        unsafe { self.each_index(arguments, TURNS, &gather) }
    }
}
