//! Visiting the lines of several operands along one axis.
//!
//! A line is always a copy, in a buffer of its thread's. So a kernel may hold it as a plain slice,
//! whatever its layout and dtype, and whoever else writes the array meanwhile.

use crate::convert::Conversion;
use crate::cut::{Cut, Piece};
use crate::simd::{CACHE_LINE, READ_AHEAD, one_round_at_a_time, prefetch_bytes};
use crate::{Axis, Context, Level, Place, move_box};
use nx_array_core::axes::{Dim, order_axes, volume};
use nx_array_core::panics::lock;
use nx_array_core::{Dtype, MAX_OPERANDS, View};
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

/// The lines that are staged together stay in the first cache, beside their originals.
const TILE_BYTES: usize = 8 << 10;
/// Lines that cross memory are staged with their neighbours, up to a run this long...
const CROSSING_RUN_BYTES: usize = 256;
/// ... while they fit the second cache. They fill a cache line unless that takes far more.
const CROSSING_TILE_BYTES: usize = 256 << 10;
const MOST_TILE_BYTES: usize = 16 << 20;
/// A kernel's time for a byte, as a multiple of a copy's. It is a guess.
const WEIGHT: usize = 8;

/// An array, with what its lines are converted to. It is an output if it is writable.
pub struct Operand<'a> {
    pub view: View<'a>,
    pub seen_as: Dtype,
    /// To `seen_as` and back, unless that is the view's dtype.
    pub conversions: Option<[Conversion; 2]>,
}

/// One operand's lines in a tile.
#[derive(Clone, Copy)]
pub struct Staged {
    pub start: *mut u8,
    /// In elements, as is the distance from one line to the next.
    pub len: usize,
    pub pitch: usize,
}

pub enum Failure<E> {
    OutOfMemory,
    Kernel(E),
}

/// Is given each operand's lines, and how many there are.
pub type Kernel<'a, E> = Box<dyn FnMut(&[Staged], usize) -> Result<(), E> + 'a>;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Zeros {
    _bytes: [u8; CACHE_LINE],
}

struct Job<'a> {
    level: Level,
    operands: &'a [Operand<'a>],
    axis: usize,
    firsts: [i64; MAX_OPERANDS],
    tiles: Cut,
}

/// A long line starts on a cache line. Lines a large power of two apart would fall in a few sets of
/// the cache.
fn pitch(len: usize, width: usize) -> usize {
    let bytes = (len * width).next_multiple_of(CACHE_LINE);
    match bytes {
        ..=256 => len,
        _ if bytes.is_multiple_of(512) => (bytes + CACHE_LINE) / width,
        _ => bytes / width,
    }
}

/// Copies so many runs, each of a cache line or more, given the start and the pitch of the
/// destination and of the source. Unlike `memcpy`, it has the next tile fetched meanwhile.
///
/// # Safety
/// The runs are valid, and apart.
unsafe fn copy_runs(level: Level, sides: [(*mut u8, isize); 2], (count, bytes): (usize, usize)) {
    type Line = [u8; CACHE_LINE];
    level.run(
        #[inline(always)]
        move || {
            for run in 0..count as isize {
                let [to, from] = sides.map(|(start, pitch)| start.wrapping_offset(run * pitch));
                // SAFETY: the caller's promise. The last line steps back to stay inside the run.
                let copy = |at| unsafe {
                    to.add(at).cast::<Line>().write(from.add(at).cast::<Line>().read())
                };
                for at in (0..(bytes - 1) / CACHE_LINE).map(|k| k * CACHE_LINE) {
                    one_round_at_a_time();
                    prefetch_bytes(from.wrapping_add(at + READ_AHEAD), 1);
                    copy(at);
                }
                copy(bytes - CACHE_LINE);
            }
        },
    );
}

impl Job<'_> {
    /// Copies a tile between operand k and a buffer.
    ///
    /// # Safety
    /// The buffer has room for the lines, in the operand's own dtype.
    unsafe fn transfer(&self, k: usize, tile: &Piece, lines: Staged, is_store: bool) {
        let (view, mut inside) = (self.operands[k].view, tile.len);
        let position = self.firsts[k] + tile.moved[k];
        let own = Place::of(&view, position);
        let buffer = Place::staging(lines.start, view.dtype());
        if let Some(step) = self.tiles.steps[k]
            && view.strides()[self.axis] == 1
            && !view.dtype().is_packed()
        {
            let (width, is_one_run) =
                (view.dtype().width(), step == lines.len as i64 && lines.pitch == lines.len);
            let count = if lines.pitch == 0 || is_one_run { 1 } else { tile.len };
            let bytes = lines.len * width * if is_one_run { tile.len } else { 1 };
            if bytes >= CACHE_LINE {
                let mut sides = [
                    (lines.start, (lines.pitch * width) as isize),
                    (own.address(), step as isize * width as isize),
                ];
                sides.rotate_left(is_store.into());
                // SAFETY: those runs are the tile's lines on both sides.
                return unsafe { copy_runs(self.level, sides, (count, bytes)) };
            }
        }
        let across = self.tiles.axes(tile, k).filter(|_| lines.pitch > 0).map(|(extent, step)| {
            inside /= extent as usize;
            (extent as usize, step, inside * lines.pitch)
        });
        let axes = across.chain([(lines.len, view.strides()[self.axis], 1)]);
        let axes = axes.map(|(extent, own, staged)| match is_store {
            true => Axis { extent, dst: own as isize, src: staged as isize },
            false => Axis { extent, dst: staged as isize, src: own as isize },
        });
        let (dst, src) = if is_store { (own, buffer) } else { (buffer, own) };
        // SAFETY: the tile is inside the operand; the rest is the caller's promise.
        unsafe { move_box(self.level, dst, src, axes) };
    }

    /// Loads or stores a tile of operand k, by way of `unconverted` if need be.
    ///
    /// # Safety
    /// Both are what [`Job::buffers`] gave for that operand.
    unsafe fn exchange(
        &self,
        k: usize,
        tile: &Piece,
        (lines, unconverted): (Staged, *mut u8),
        is_store: bool,
    ) {
        let elements = (tile.len - 1) * lines.pitch + lines.len;
        let own = Staged { start: unconverted, ..lines };
        // SAFETY: the caller's promise. Every byte of a buffer has a value.
        unsafe {
            match self.operands[k].conversions {
                _ if lines.len == 0 => {}
                None => self.transfer(k, tile, lines, is_store),
                Some([_, back]) if is_store => {
                    back.run(self.level, own.start, lines.start, elements);
                    self.transfer(k, tile, own, true);
                }
                Some([forth, _]) => {
                    self.transfer(k, tile, own, false);
                    forth.run(self.level, lines.start, own.start, elements);
                }
            }
        }
    }

    /// Each operand's lines, and room for any of them before its conversion. All are in `room`.
    fn buffers(&self, room: &mut Vec<Zeros>) -> Option<(Vec<Staged>, *mut u8)> {
        let (mut end, mut unconverted) = (0usize, 0);
        let mut lines = Vec::new();
        for (k, Operand { view, seen_as, conversions }) in self.operands.iter().enumerate() {
            let len = view.shape()[self.axis] as usize;
            // Lines that are all one are staged once.
            let is_repeated = self.tiles.steps[k] == Some(0);
            let pitch = if is_repeated { 0 } else { pitch(len, seen_as.width()) };
            let elements = (self.tiles.longest() - 1) * pitch + len;
            lines.push(Staged { start: std::ptr::without_provenance_mut(end), len, pitch });
            end += (elements * seen_as.width()).next_multiple_of(CACHE_LINE) + 3 * CACHE_LINE;
            let own_width = if conversions.is_some() { view.dtype().width() } else { 0 };
            unconverted = unconverted.max(elements * own_width);
        }
        let count = (end + unconverted).div_ceil(CACHE_LINE);
        room.try_reserve_exact(count).ok()?;
        room.resize(count, Zeros { _bytes: [0; CACHE_LINE] });
        let start = room.as_mut_ptr().cast::<u8>();
        lines.iter_mut().for_each(|it| it.start = start.wrapping_add(it.start.addr()));
        Some((lines, start.wrapping_add(end)))
    }

    /// Runs the tiles that `next` gives. A failure comes with the number of its tile.
    fn work<E>(
        &self,
        mut kernel: Kernel<E>,
        next: impl Iterator<Item = i64>,
    ) -> Result<(), (i64, Failure<E>)> {
        let mut room = Vec::new();
        let (lines, unconverted) = self.buffers(&mut room).ok_or((-1, Failure::OutOfMemory))?;
        for number in next {
            let tile = self.tiles.piece(number);
            // SAFETY: those are the buffers, and only writable operands are stored.
            let exchange = |k: usize, is_store| unsafe {
                self.exchange(k, &tile, (lines[k], unconverted), is_store)
            };
            (0..lines.len()).for_each(|k| exchange(k, false));
            kernel(&lines, tile.len).map_err(|error| (number, Failure::Kernel(error)))?;
            let outputs = (0..lines.len()).filter(|&k| self.operands[k].view.is_writable());
            outputs.for_each(|k| exchange(k, true));
        }
        Ok(())
    }
}

/// How many lines to stage together, when one of each operand takes so many bytes.
fn lines_in_a_tile(operands: &[Operand], axis: usize, finest: &Dim, bytes: usize) -> usize {
    let crosses = |(k, it): &(usize, &Operand)| {
        it.view.shape()[axis] > 1
            && (1..it.view.strides()[axis].abs()).contains(&finest.steps[*k].abs())
    };
    let narrowest =
        operands.iter().enumerate().filter(crosses).map(|(_, it)| it.view.dtype().width());
    let neighbours = narrowest.min().map_or(1, |width| {
        let fitting = (CROSSING_TILE_BYTES / bytes).min(CROSSING_RUN_BYTES / width);
        let line = CACHE_LINE / width;
        (fitting / line * line).max(line).min(MOST_TILE_BYTES / bytes)
    });
    neighbours.max(TILE_BYTES / bytes).max(1)
}

impl Context<'_> {
    /// Runs a kernel, of which `start` makes one for each thread, on every line along `axis`. The
    /// failure is that of the first line in memory that has one, for any number of threads.
    ///
    /// The operands are on the host, and their shapes differ only along `axis`. An output's
    /// elements are distinct, and are no other operand's at another line.
    pub fn each_line<'k, E: Send>(
        &self,
        operands: &[Operand],
        axis: usize,
        start: &(dyn Fn() -> Kernel<'k, E> + Sync),
    ) -> Result<(), Failure<E>> {
        let (shape, count) = (operands[0].view.shape(), operands.len());
        let others = || (0..shape.len()).filter(|&k| k != axis);
        for Operand { view, .. } in operands {
            assert!(view.is_on_host() && others().all(|k| view.shape()[k] == shape[k]));
        }
        assert!(count <= MAX_OPERANDS);
        let dim = |k| Dim::new(shape[k], operands.iter().map(|it| it.view.strides()[k]));
        let (mut dims, mut firsts): (Vec<Dim>, _) =
            (others().map(dim).collect(), [0; MAX_OPERANDS]);
        firsts.iter_mut().zip(operands).for_each(|(first, it)| *first = it.view.offset());
        let lines = volume(&dims) as usize;
        if lines == 0 {
            return Ok(());
        }
        order_axes(&mut dims, &mut firsts[..count]);
        let line_bytes = |it: &Operand| it.view.shape()[axis] as usize * it.seen_as.width();
        let bytes = operands.iter().map(line_bytes).sum::<usize>().max(1);
        let tasks = self.tasks_for(bytes.saturating_mul(lines).saturating_mul(WEIGHT));
        let together = lines_in_a_tile(operands, axis, &dims[dims.len() - 1], bytes);
        let tiles = Cut::new(dims, count, together.min(lines.div_ceil(tasks)) as i64, true);
        let job = Job { level: self.level, operands, axis, firsts, tiles };

        // Threads take shares in order, so all that comes before a failure is sure to run.
        let (total, taken, failure) = (job.tiles.pieces(), AtomicI64::new(0), Mutex::new(None));
        let share = (total / (4 * tasks as i64)).max(1);
        let take = || Some(taken.fetch_add(share, Relaxed)).filter(|&first| first < total);
        let threads = tasks.min(self.workers.threads()).min(total as usize);
        let work = |_| {
            let next = std::iter::from_fn(take).flat_map(|first| first..total.min(first + share));
            if let Err(own) = job.work(start(), next) {
                taken.fetch_max(total, Relaxed);
                let first: &mut Option<(i64, _)> = &mut lock(&failure);
                if first.as_ref().is_none_or(|first| own.0 < first.0) {
                    *first = Some(own);
                }
            }
            Ok(())
        };
        self.run_tasks(threads, &work).expect("the tasks report through `failure`");
        lock(&failure).take().map_or(Ok(()), |(_, failure)| Err(failure))
    }
}
