//! Running a plan's tiles: staging, calling the kernel, and storing.

use crate::bypass::{self, Bypass, PIECE_BYTES, Upcoming};
use crate::grid::{Grid, Kernel};
use crate::plan::{Plan, widest};
use crate::simd::{Aligned, CACHE_LINE, prefetch_bytes};
use crate::{Axis, Level, Place, Work, move_box, uncached};
use nx_array_core::{Dtype, MAX_OPERANDS, MAX_RANK, Result, View};
use std::ops::Range;
use std::ptr::null;

/// The runs of an output that bypasses the cache are at least this long, if they can be.
const LONG_RUN_BYTES: usize = 2048;
/// A grid of fewer rows would not pay for its call, so a longer axis then gives the rows.
const FEWEST_GRID_ROWS: i64 = 8;

/// An operand's staging buffer.
struct Stage {
    /// In bytes, in a task's scratch memory.
    offset: usize,
    steps: [i64; MAX_RANK],
}

type Task<'a> = (Kernel<'a>, &'a Upcoming);

pub(crate) struct Job<'a> {
    level: Level,
    plan: Plan,
    operands: &'a [View<'a>],
    outputs: usize,
    stages: Vec<Option<Stage>>,
    scratch_bytes: usize,
    bypass: Option<Bypass>,
    /// As in a [`Grid`].
    repeated: u32,
    /// Whether the kernel gets all the runs along one axis of a tile at once.
    gives_planes: bool,
    /// For a transposition that goes from registers past the cache: see [`Plan::tile_by_lines`].
    lines_axis: Option<usize>,
}

/// Where the kernel finds each operand's part of the current tile, and whether that is its staging
/// buffer.
type Sources = [(Place, bool); MAX_OPERANDS];

impl<'a> Job<'a> {
    pub(crate) fn new(level: Level, operands: &'a [View<'a>], outputs: usize, work: Work) -> Self {
        let mut plan = Plan::new(operands, work, outputs == 1 && work != Work::Copy);
        let is_direct =
            |plan: &Plan, k: usize| plan.is_dense(k) && !operands[k].dtype().is_packed();
        let dtype = operands[0].dtype();
        let bytes = operands.iter().map(|operand| operand.dtype().bytes(operand.numel())).sum();
        let may_bypass = outputs == 1
            && uncached::pays(level, bytes, PIECE_BYTES)
            && work != Work::Heavy
            && is_direct(&plan, 0)
            && bypass::gains(&plan, operands);
        let may_stream_lines = may_bypass
            && work == Work::Copy
            && level.is_wide()
            && operands.iter().all(|it| (8..=64).contains(&it.dtype().bits()));
        let first = Place::of(&operands[0], plan.firsts[0]);
        let lines_axis = may_stream_lines.then(|| plan.tile_by_lines(first)).flatten();
        let may_bypass = may_bypass && lines_axis.is_none();
        if may_bypass {
            // The partial cache lines at a run's two ends are stored in the usual way, so long runs
            // gain most.
            plan.lengthen_runs((LONG_RUN_BYTES / dtype.width()) as i64);
        }
        let bypasses_cache =
            may_bypass && uncached::pays(level, bytes, dtype.bytes(plan.run_len(&plan.tile)));
        // A copy needs a buffer only for uncached stores, to pack whole bytes from, or to keep a
        // transposition from storing to rows that would evict each other from the cache.
        let packs = dtype.is_packed() && !plan.is_dense(1);
        let evicts = plan.transposes && is_direct(&plan, 0) && plan.crowds_the_cache(dtype.width());
        let is_by_rows = work == Work::LightByRows;
        let repeated = (outputs..operands.len())
            .filter(|&k| is_by_rows && plan.is_repeated(k) && !operands[k].dtype().is_packed())
            .fold(0, |bits, k| bits | 1 << k);
        let is_staged = |k: usize| match work == Work::Copy {
            false => !is_direct(&plan, k) && repeated >> k & 1 == 0,
            true if lines_axis.is_some() => false,
            true => k == 1 && (packs || ((bypasses_cache || evicts) && !is_direct(&plan, 1))),
        };
        let mut scratch_bytes = 0;
        let stages = (0..operands.len()).map(|k| {
            is_staged(k).then(|| {
                let (width, offset, mut steps) =
                    (operands[k].dtype().width(), scratch_bytes, [0; MAX_RANK]);
                let elements = plan.staging_steps(width, &mut steps) as usize;
                scratch_bytes += (elements * width).next_multiple_of(CACHE_LINE);
                Stage { offset, steps }
            })
        });
        let stages: Vec<_> = stages.collect();
        if scratch_bytes == 0 && outputs > 0 && !plan.transposes {
            plan.enlarge_tile(widest(operands));
        }
        let bypass =
            bypasses_cache.then(|| Bypass::new(&plan, operands, repeated, |k| stages[k].is_some()));
        let gives_planes = is_by_rows && !bypasses_cache && !plan.transposes;
        Job {
            level,
            plan,
            operands,
            outputs,
            stages,
            scratch_bytes,
            bypass,
            repeated,
            gives_planes,
            lines_axis,
        }
    }

    pub(crate) fn tiles(&self) -> usize {
        self.plan.tiles() as usize
    }

    pub(crate) fn run_tiles(&self, tiles: Range<usize>, kernel: Kernel) -> Result<()> {
        let mut scratch: Vec<Aligned<CACHE_LINE>> = Vec::new();
        scratch.try_reserve_exact(self.scratch_bytes / CACHE_LINE)?;
        let scratch = scratch.as_mut_ptr().cast::<u8>();
        let _fence = (self.bypass.is_some() || self.lines_axis.is_some()).then(|| uncached::Fence);
        let Plan { dims, tile, firsts, .. } = &self.plan;
        let (rank, count) = (dims.len(), self.operands.len());

        let (mut corner, mut rest) = ([0; MAX_RANK], tiles.start as i64);
        for axis in (0..rank).rev() {
            corner[axis] = rest % self.plan.tiles_along(axis) * tile[axis];
            rest /= self.plan.tiles_along(axis);
        }
        let mut extents = [0; MAX_RANK];
        let mut places = [Place::staging(scratch, Dtype::Uint8); MAX_OPERANDS];
        let mut sources: Sources = places.map(|place| (place, false));
        // The offset that each buffer was last filled from, so that a broadcast operand is staged
        // once and not for each tile.
        let mut staged_from = [None; MAX_OPERANDS];
        let mut runs = [std::ptr::null_mut(); MAX_OPERANDS];
        let mut upcoming: Upcoming = [(null(), null()); MAX_OPERANDS];
        let moved_to = |corner: &[i64], k: usize| -> i64 {
            dims.iter().zip(corner).map(|(dim, i)| dim.steps[k] * i).sum()
        };
        for _ in tiles {
            for axis in 0..rank {
                let extent = tile[axis].min(dims[axis].extent - corner[axis]);
                // A buffer that was filled for a smaller tile does not cover this one.
                if std::mem::replace(&mut extents[axis], extent) < extent {
                    staged_from = [None; MAX_OPERANDS];
                }
            }
            let extents = &extents[..rank];
            for (k, operand) in self.operands.iter().enumerate() {
                let moved = moved_to(&corner, k);
                places[k] = Place::of(operand, firsts[k] + moved);
                sources[k] = (places[k], false);
                let Some(stage) = &self.stages[k] else { continue };
                sources[k] =
                    (Place::staging(scratch.wrapping_add(stage.offset), operand.dtype()), true);
                if k >= self.outputs && staged_from[k].replace(moved) != Some(moved) {
                    self.transfer(extents, (k, sources[k]), (k, (places[k], false)));
                }
            }
            for axis in (0..rank).rev() {
                corner[axis] += tile[axis];
                if corner[axis] < dims[axis].extent {
                    break;
                }
                corner[axis] = 0;
            }
            for k in (1..count).filter(|&k| self.bypass.is_some() && sources[k].1) {
                let next = Place::of(&self.operands[k], firsts[k] + moved_to(&corner, k));
                let is_new = next.position != places[k].position;
                upcoming[k] =
                    (sources[k].0.address(), if is_new { next.address() } else { null() });
            }
            if kernel.is_none() && self.bypass.is_none() {
                if !self.stream_lines(extents, places[0], places[1]) {
                    self.transfer(extents, (0, sources[0]), (1, sources[1]));
                }
            } else {
                runs.iter_mut()
                    .zip(&sources[..count])
                    .for_each(|(run, (place, _))| *run = place.address());
                self.each_run((kernel, &upcoming), 0, extents, &mut runs[..count]);
            }
            for k in (0..self.outputs).filter(|&k| sources[k].1) {
                self.transfer(extents, (k, (places[k], false)), (k, sources[k]));
            }
        }
        Ok(())
    }

    #[inline]
    fn step(&self, k: usize, is_staged: bool, axis: usize) -> isize {
        match &self.stages[k] {
            Some(stage) if is_staged => stage.steps[axis] as isize,
            _ => self.plan.dims[axis].steps[k] as isize,
        }
    }

    /// Copies a tile. Each side is an operand, its place, and whether that is its buffer.
    fn transfer(&self, extents: &[i64], dst: (usize, (Place, bool)), src: (usize, (Place, bool))) {
        let ((to, (dst, to_stage)), (from, (src, from_stage))) = (dst, src);
        let axes = extents.iter().enumerate().map(|(axis, &extent)| Axis {
            extent: extent as usize,
            dst: self.step(to, to_stage, axis),
            src: self.step(from, from_stage, axis),
        });
        // SAFETY: the tile is inside each view and each buffer, and the sides are apart.
        unsafe { move_box(self.level, dst, src, axes) };
    }

    /// Copies a tile past the cache, if it is a plane that suits that.
    fn stream_lines(&self, extents: &[i64], dst: Place, src: Place) -> bool {
        #[cfg(target_arch = "x86_64")]
        if let Some(axis) = self.lines_axis {
            let [rows, cols] = [axis, extents.len() - 1].map(|axis| Axis {
                extent: extents[axis] as usize,
                dst: self.step(0, false, axis),
                src: self.step(1, false, axis),
            });
            let plane = crate::place::Plane { dst: dst.address(), src: src.address(), rows, cols };
            if crate::transpose_lines::suits(dst.dtype.width(), &plane) {
                // SAFETY: the level is wide, the tile is that plane, its rows are whole lines, and
                // `run_tiles` has a fence.
                unsafe { crate::transpose_lines::copy(dst.dtype.width(), &plane, true) };
                return true;
            }
        }
        let _ = (extents, dst, src);
        false
    }

    /// Does the runs of a tile from `axis` inwards, and leaves `runs` as it found them.
    fn each_run(&self, task: Task, axis: usize, extents: &[i64], runs: &mut [*mut u8]) {
        if axis == self.plan.run_axis {
            return self.one_run(task, runs, self.plan.run_len(extents) as usize);
        }
        if let Some(body) = task.0.filter(|_| self.gives_planes && axis + 2 >= self.plan.run_axis) {
            return self.each_grid(body, axis, extents, runs);
        }
        let (pitches, len) = (self.pitches(axis), self.plan.run_len(extents));
        let (pitch, is_plane) = (|k: usize| pitches[k], axis + 1 == self.plan.run_axis);
        let looks_ahead = self.plan.transposes && is_plane;
        // With so few rows, the next tile goes on along each of them.
        let has_few_rows = self.plan.dims[axis].extent <= 8;
        for _ in 0..extents[axis] {
            for k in (0..runs.len()).filter(|&k| looks_ahead && self.is_streamed(k)) {
                // The hardware does not foresee a jump to the next short row.
                let bytes = self.operands[k].dtype().bytes(len);
                let ahead = if has_few_rows { bytes as isize } else { 4 * pitch(k) };
                let ahead = runs[k].wrapping_offset(ahead);
                if k > 0 || self.bypass.is_none() {
                    prefetch_bytes(ahead, bytes);
                } else if !ahead.addr().is_multiple_of(CACHE_LINE) {
                    // Only the partial lines at the row's ends go through the cache.
                    prefetch_bytes(ahead.wrapping_add(bytes), 1);
                    prefetch_bytes(ahead, 1);
                }
            }
            match is_plane {
                true => self.one_run(task, runs, len as usize),
                false => self.each_run(task, axis + 1, extents, runs),
            }
            runs.iter_mut().enumerate().for_each(|(k, run)| *run = run.wrapping_offset(pitch(k)));
        }
        for (k, run) in runs.iter_mut().enumerate() {
            *run = run.wrapping_offset(-pitch(k) * extents[axis] as isize);
        }
    }

    /// As [`Job::each_run`], for the last one or two axes before the runs.
    fn each_grid(&self, body: &dyn Fn(&Grid), axis: usize, extents: &[i64], runs: &[*mut u8]) {
        let last = self.plan.run_axis - 1;
        let is_few = extents[last] < extents[axis].min(FEWEST_GRID_ROWS);
        let (outer, inner) = if is_few { (last, axis) } else { (axis, last) };
        let (pitches, steps) = (&self.pitches(inner), self.pitches(outer));
        let (len, rows) = (self.plan.run_len(extents) as usize, extents[inner] as usize);
        let moved = &mut [std::ptr::null_mut(); MAX_OPERANDS][..runs.len()];
        for i in 0..if outer == inner { 1 } else { extents[outer] as isize } {
            for (k, run) in runs.iter().enumerate() {
                moved[k] = run.wrapping_offset(i * steps[k]);
            }
            body(&Grid { runs: moved, len, rows, pitches, repeated: self.repeated });
        }
    }

    /// Each operand's step along an axis, in bytes.
    #[inline]
    fn pitches(&self, axis: usize) -> [isize; MAX_OPERANDS] {
        let mut pitches = [0; MAX_OPERANDS];
        for (k, operand) in self.operands.iter().enumerate() {
            pitches[k] = self.step(k, true, axis) * operand.dtype().width() as isize;
        }
        pitches
    }

    /// Whether the kernel goes along operand k's own memory.
    #[inline]
    fn is_streamed(&self, k: usize) -> bool {
        self.stages[k].is_none() && self.repeated >> k & 1 == 0
    }

    #[inline(always)]
    fn one_run(&self, task: Task, runs: &[*mut u8], len: usize) {
        match (&self.bypass, task.0) {
            // SAFETY: they are this job's runs, and `run_tiles` has a fence.
            (Some(bypass), _) => unsafe { bypass.run(task, runs, len) },
            (None, body) => {
                body.expect("a plain copy has no runs")(&Grid::of_one_row(runs, len, self.repeated))
            }
        }
    }
}
