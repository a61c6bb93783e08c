//! Deciding the order of the axes, the shape of a tile, and how much of a tile is one run.

use crate::blocks::block_len;
use crate::simd::CACHE_LINE;
use crate::{Place, Work};
use nx_array_core::axes::{Dim, merge_axes, ordered_axes};
use nx_array_core::{MAX_OPERANDS, View};

/// Bytes of the widest operand in a tile whose operands agree on the order of axes: it stays in L1.
const TILE_BYTES: i64 = 16 << 10;
/// Bytes of the widest operand in a tile that is transposed: it stays in L2.
const TRANSPOSED_TILE_BYTES: i64 = 256 << 10;
/// Bytes of the widest operand in a tile with nothing staged: few enough to share out between
/// threads.
const UNSTAGED_TILE_BYTES: i64 = 128 << 10;
/// A transposed tile reads and writes memory in runs this long, which keeps DRAM efficient.
const READ_RUN_BYTES: i64 = 512;
const WRITE_RUN_BYTES: i64 = 1024;
/// Stores of whole lines past the cache need no runs, so the reads can have longer ones.
const LONG_READ_RUN_BYTES: i64 = 4096;
/// A shorter run is not worth a call to the kernel.
const SHORTEST_RUN: i64 = 64;
/// Likewise, if a longer one costs only copies that are made once, or that the work hides.
const SHORTEST_CHEAPLY_LENGTHENED: i64 = 512;
/// A contiguous row of at most so many bytes is transposed as an element would be.
const SHORT_ROW_BYTES: i64 = 64;
const CACHE_WAYS: i64 = 8;
const CACHE_WAY_BYTES: i64 = 4096;

pub(crate) fn widest(operands: &[View]) -> usize {
    operands.iter().map(|operand| operand.dtype().width()).max().unwrap_or(1)
}

fn coarseness(dim: &Dim, k: usize) -> u64 {
    nx_array_core::axes::coarseness(dim.steps[k])
}

/// An input in whose order fewer bytes have to be transposed than in the output's.
fn better_leader(operands: &[View], dims: &[Dim]) -> Option<usize> {
    let finest = |k: usize| dims.iter().min_by_key(|dim| coarseness(dim, k)).expect("an axis");
    let transposed_bytes = |leader: usize| -> usize {
        let (along, own) = (finest(leader), |k: usize| finest(k).steps[k].abs());
        let crosses = |&k: &usize| along.steps[k] != 0 && own(k) < along.steps[k].abs();
        (0..operands.len()).filter(crosses).map(|k| operands[k].dtype().width()).sum()
    };
    let may_lead = |&k: &usize| finest(k).steps[k] == 1 && !operands[0].dtype().is_packed();
    let usual = transposed_bytes(0);
    (1..operands.len())
        .filter(|_| usual > 0)
        .filter(may_lead)
        .find(|&k| transposed_bytes(k) < usual)
}

pub(crate) struct Plan {
    pub dims: Vec<Dim>,
    pub firsts: [i64; MAX_OPERANDS],
    /// A whole tile's extent along each axis.
    pub tile: Vec<i64>,
    /// The kernel sees the axes from this one on as a single run.
    pub run_axis: usize,
    /// Whether the operands disagree on the order of the axes.
    pub transposes: bool,
}

impl Plan {
    /// Operand 0 gives the shape, which is not empty, and the others broadcast to it. It gives the
    /// order too, unless another `may_lead`.
    pub(crate) fn new(operands: &[View], work: Work, may_lead: bool) -> Plan {
        let mut firsts = [0; MAX_OPERANDS];
        let mut dims = ordered_axes(operands, &mut firsts);
        if may_lead && let Some(leader) = better_leader(operands, &dims) {
            dims.sort_by_key(|dim| std::cmp::Reverse(coarseness(dim, leader)));
            merge_axes(&mut dims, operands.len());
        }
        let mut plan =
            Plan { tile: vec![1; dims.len()], dims, firsts, run_axis: 0, transposes: false };
        plan.choose_tile(operands);
        plan.choose_run(operands, work);
        plan
    }

    fn choose_tile(&mut self, operands: &[View]) {
        let widest = widest(operands) as i64;
        let last = self.dims.len() - 1;
        for (k, operand) in operands.iter().enumerate() {
            let step = |axis: usize| self.dims[axis].steps[k].abs();
            // An operand that is finest along another axis than the walk needs a long run there
            // too.
            let row_bytes = self.dims[last].extent * operand.dtype().width() as i64;
            let is_short = last > 0 && step(last) == 1 && row_bytes <= SHORT_ROW_BYTES;
            let walked = last - usize::from(is_short);
            if (0..walked).any(|axis| (1..step(walked)).contains(&step(axis))) {
                let mut own_order: Vec<usize> =
                    (0..=last).filter(|&axis| step(axis) != 0).collect();
                own_order.sort_by_key(|&axis| step(axis));
                self.grow(own_order.into_iter(), READ_RUN_BYTES / operand.dtype().width() as i64);
                self.transposes = true;
            }
        }
        let mut wanted =
            if self.transposes { WRITE_RUN_BYTES / widest } else { TILE_BYTES / widest };
        self.grow((0..=last).rev(), wanted);
        while self.volume() * widest < TILE_BYTES && self.tiles() > 1 {
            wanted *= 2;
            self.grow((0..=last).rev(), wanted);
        }
        while self.volume().saturating_mul(widest) > TRANSPOSED_TILE_BYTES {
            let longest =
                self.tile.iter_mut().rev().max_by_key(|extent| **extent).expect("an axis");
            *longest = (*longest + 1) / 2;
        }
    }

    /// Extends the tile along `axes`, in order, until they span `wanted` elements.
    fn grow(&mut self, axes: impl Iterator<Item = usize>, wanted: i64) {
        let mut spanned = 1;
        for axis in axes {
            let extent = self.dims[axis].extent;
            let needed =
                ((wanted + spanned - 1) / spanned).cast_unsigned().next_power_of_two() as i64;
            // Taking the whole axis when it is nearly needed spares a sliver of a tile.
            let taken = if extent < needed + needed / 4 { extent } else { needed };
            self.tile[axis] = self.tile[axis].max(taken);
            spanned *= self.tile[axis];
            if spanned >= wanted {
                return;
            }
        }
    }

    /// A run spans one more axis if it is short, or if that stages no further operand.
    fn choose_run(&mut self, views: &[View], work: Work) {
        let (operands, is_heavy) = (views.len(), work == Work::Heavy);
        let (width, start) = (|it: &View| it.dtype().width(), |it: &View| it.first_bit());
        // In place, the end of each row is done an element at a time.
        let is_by_rows =
            work == Work::LightByRows && views[1..].iter().all(|it| start(it) != start(&views[0]));
        let block = block_len(views.iter().map(width).min().unwrap_or(1));
        self.run_axis = self.dims.len() - 1;
        while self.run_axis > 0 && self.tile[self.run_axis] == self.dims[self.run_axis].extent {
            let (len, outer) = (self.run_len(&self.tile), &self.dims[self.run_axis - 1]);
            let stays_dense = |k: usize| match is_by_rows && self.is_repeated(k) {
                true => outer.steps[k] == 0,
                false => outer.steps[k] == len || !self.is_dense(k),
            };
            // A row that many tiles repeat is staged once.
            let is_reused = outer.extent >= 4 * self.tile[self.run_axis - 1];
            let is_cheap = |k: usize| stays_dense(k) || (k > 0 && is_reused && outer.steps[k] == 0);
            let shortest = match is_heavy || (0..operands).all(is_cheap) {
                true if !self.transposes => SHORTEST_CHEAPLY_LENGTHENED,
                // The last block of a row may be nearly all waste.
                false if is_by_rows && !self.transposes => match 5 * block as i64 / 2 {
                    few if (1..operands).any(|k| self.is_repeated(k) && !stays_dense(k)) => few,
                    few => few.min(SHORTEST_RUN),
                },
                _ => SHORTEST_RUN,
            };
            if len >= shortest && (self.transposes || !(0..operands).all(stays_dense)) {
                return;
            }
            self.run_axis -= 1;
        }
    }

    /// Lets runs span more axes, up to `wanted` elements, while operand 0's stay contiguous.
    pub(crate) fn lengthen_runs(&mut self, wanted: i64) {
        while self.run_axis > 0
            && self.tile[self.run_axis] == self.dims[self.run_axis].extent
            && self.run_len(&self.tile) == self.dims[self.run_axis - 1].steps[0]
            && self.run_len(&self.tile) < wanted
        {
            self.run_axis -= 1;
        }
    }

    /// With nothing staged, a tile need not fit the cache, and fewer tiles cost less.
    pub(crate) fn enlarge_tile(&mut self, widest: usize) {
        self.grow((0..self.dims.len()).rev(), UNSTAGED_TILE_BYTES / widest as i64);
    }

    pub(crate) fn run_len(&self, tile: &[i64]) -> i64 {
        tile[self.run_axis..].iter().product()
    }

    /// Whether a tile has many of operand 0's rows, which all fall in a few sets of the cache.
    pub(crate) fn crowds_the_cache(&self, width: usize) -> bool {
        // Every third row, or every fourth, is within a line of the same place in a way.
        let comes_back = |bytes: i64| {
            let far = bytes + CACHE_LINE as i64;
            far > CACHE_WAY_BYTES && far % CACHE_WAY_BYTES < 2 * CACHE_LINE as i64
        };
        let shares_sets = |axis: usize| {
            let pitch = self.dims[axis].steps[0].abs() * width as i64;
            self.tile[axis] > 1 && (comes_back(3 * pitch) || comes_back(4 * pitch))
        };
        self.volume() > CACHE_WAYS * self.run_len(&self.tile) && (0..self.run_axis).any(shares_sets)
    }

    /// If a copy is a transposition into rows of whole cache lines, this makes each tile one plane
    /// with long runs of the source, and returns the axis of those.
    pub(crate) fn tile_by_lines(&mut self, dst: Place) -> Option<usize> {
        let (last, width) = (self.dims.len() - 1, dst.dtype.width() as i64);
        let (side, (cols, outer)) = (CACHE_LINE as i64 / width, self.dims.split_last()?);
        let axis = outer.iter().position(|dim| dim.steps[1] == 1 && dim.extent >= side)?;
        let has_whole_lines = dst.address().addr().is_multiple_of(CACHE_LINE)
            && (cols.steps[0], cols.extent % side) == (1, 0)
            && outer.iter().all(|dim| dim.steps[0] % side == 0);
        if !has_whole_lines || cols.steps[1].abs() <= 1 {
            return None;
        }
        self.tile.fill(1);
        self.grow([axis].into_iter(), LONG_READ_RUN_BYTES / width);
        let squares = (TRANSPOSED_TILE_BYTES / (self.tile[axis] * CACHE_LINE as i64)).max(1);
        (self.tile[last], self.run_axis) = (self.dims[last].extent.min(squares * side), last);
        Some(axis)
    }

    pub(crate) fn volume(&self) -> i64 {
        self.tile.iter().product()
    }

    pub(crate) fn tiles_along(&self, axis: usize) -> i64 {
        (self.dims[axis].extent + self.tile[axis] - 1) / self.tile[axis]
    }

    pub(crate) fn tiles(&self) -> i64 {
        (0..self.dims.len()).map(|axis| self.tiles_along(axis)).product()
    }

    /// Whether operand k's runs are contiguous in its own memory.
    pub(crate) fn is_dense(&self, k: usize) -> bool {
        let mut expected = 1;
        (self.run_axis..self.dims.len()).rev().all(|axis| {
            let fits = self.tile[axis] == 1 || self.dims[axis].steps[k] == expected;
            expected *= self.tile[axis];
            fits
        })
    }

    /// Whether each of operand k's runs is one element again and again.
    pub(crate) fn is_repeated(&self, k: usize) -> bool {
        self.dims[self.run_axis..].iter().all(|dim| dim.steps[k] == 0)
    }

    /// The steps of a tile in a staging buffer, and the buffer's size in elements.
    pub(crate) fn staging_steps(&self, width: usize, steps: &mut [i64]) -> i64 {
        let mut size = 1;
        for axis in (0..self.dims.len()).rev() {
            // Rows a large power of two apart would fall in a few sets of the cache.
            if axis + 1 == self.run_axis && self.transposes && (size * width as i64) % 512 == 0 {
                size += (CACHE_LINE / width) as i64;
            }
            steps[axis] = size;
            size *= self.tile[axis];
        }
        size
    }
}
