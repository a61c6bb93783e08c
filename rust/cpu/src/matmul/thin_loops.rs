//! The innermost loops of a thin product, which decode weights as they multiply by them.
//!
//! A *line* is a run of the right matrix in memory. The loops take four at a time.

use super::decode::Chunk;
use super::register::{Baseline, Fused, InstructionSet, Register};
use nx_array_core::Dtype;
use nx_array_core::element::Scalar;
use nx_array_loops::Level;
use nx_array_loops::simd::{CACHE_LINE, one_round_at_a_time, prefetch, prefetch_near};
use nx_array_ops::number::Number;

pub(super) const GROUP: usize = 4;
pub(super) const CHUNK_BYTES: usize = 64;

/// Which way the lines run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// Along the depth. Term `i` of a sum goes into lane `i % lanes`, and the lanes join pairwise.
    Dots,
    /// Along the columns. Each sum takes its terms in order.
    Scaled,
    /// Along the columns, if a line is at most a chunk and needs no decoding. The sums stay in
    /// registers. Line `i` goes into set `i % GROUP` of them, and the sets join pairwise.
    Narrow,
}

/// The scales or the zero points of some lines, as floats.
#[derive(Clone, Copy)]
pub(super) struct Entries {
    pub start: *const u8,
    /// An entry's place is the sum of its line's and its chunk's.
    pub of_lines: *const u32,
    pub of_chunks: *const u32,
    /// Whether each element of a chunk has its own.
    pub are_many: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Lines {
    /// The start and the pitch, in bytes.
    pub weights: (*const u8, isize),
    /// For `Dots` there must be room for the sums of whole groups.
    pub count: usize,
    pub chunks: usize,
    /// The elements of a line after its chunks. Only a [`plain`] loop takes any, and only it takes
    /// part of a group along the columns.
    pub rest: usize,
    /// How many bytes further on to prefetch.
    pub ahead: isize,
    pub scales: Option<Entries>,
    /// Only with scales.
    pub zero_points: Option<Entries>,
    /// The start and the pitch of the rows, in elements.
    pub left: (*const u8, usize),
    /// These are added to. Along the columns, a row has room for whole chunks.
    pub sums: (*mut u8, usize),
    pub rows: usize,
}

/// How much of a quantisation a loop is compiled for.
const PLAIN: u8 = 0;
/// The usual one: scales alone, whose blocks lie along the depth. For `Dots`, each pair of chunks
/// has one. For `Scaled`, each element has its own, and a group's lines share them.
const SIMPLE: u8 = 1;
const ANY: u8 = 2;

struct Group<V: Chunk> {
    lines: [*const u8; GROUP],
    /// Where each line's scales start, and its zero points.
    entries: [[*const V::Element; GROUP]; 2],
}

impl Lines {
    /// Lines from `first` on, `apart` from each other. One past the last repeats that one.
    #[inline(always)]
    unsafe fn group<V: Chunk, const Q: u8>(&self, first: usize, apart: usize) -> Group<V> {
        let mut group =
            Group { lines: [self.weights.0; GROUP], entries: [[std::ptr::null(); GROUP]; 2] };
        for l in 0..GROUP {
            let line = (first + l * apart).min(self.count - 1);
            group.lines[l] = self.weights.0.wrapping_offset(line as isize * self.weights.1);
            for (starts, entries) in group.entries.iter_mut().zip([self.scales, self.zero_points]) {
                if let Some(it) = entries.filter(|_| Q != PLAIN) {
                    // SAFETY: there is a place for each line.
                    starts[l] = unsafe {
                        it.start.cast::<V::Element>().add(it.of_lines.add(line).read() as usize)
                    };
                }
            }
        }
        group
    }

    /// Chunk `i` of a group's lines. Unless `Q` is `ANY`, their lanes are [`Chunk::shuffled`].
    /// `scales` has those of a `SIMPLE` loop.
    #[inline(always)]
    unsafe fn chunk<V: Chunk, W: Scalar, const Q: u8>(
        &self,
        group: &Group<V>,
        i: usize,
        scales: Option<[V; GROUP]>,
    ) -> [V; GROUP] {
        // SAFETY: the caller's lines and entries.
        unsafe {
            let mut all = [V::zero(); GROUP];
            for (l, line) in group.lines.into_iter().enumerate() {
                all[l] = match Q {
                    ANY => V::decode::<W>(line, i),
                    _ => V::decode_shuffled::<W>(line, i, scales.map(|it| it[l])),
                };
            }
            macro_rules! adjust {
                ($entries:expr, $kind:literal, $by:ident) => {
                    let place = $entries.of_chunks.add(i).read() as usize;
                    for (own, start) in all.iter_mut().zip(group.entries[$kind]) {
                        *own = own.$by(match $entries.are_many {
                            true => V::load(start.add(place)),
                            false => V::splat(start.add(place).read()),
                        });
                    }
                };
            }
            if let (ANY, Some(zero_points)) = (Q, self.zero_points) {
                adjust!(zero_points, 1, minus);
            }
            if Q == ANY {
                adjust!(self.scales.unwrap_unchecked(), 0, times);
            }
            all
        }
    }

    /// What a group's lines have after their chunks, and then zeros.
    #[inline(always)]
    unsafe fn ends<V: Chunk>(&self, group: &Group<V>) -> [V; GROUP] {
        // SAFETY: the caller's lines, which are of the computed dtype and have some.
        unsafe {
            let mut all = [V::zero(); GROUP];
            for (own, line) in all.iter_mut().zip(group.lines) {
                *own = V::load_first(line.add(self.chunks * CHUNK_BYTES).cast(), self.rest);
            }
            all
        }
    }

    /// The first scale of chunk `i`, for each of a group's lines.
    #[inline(always)]
    unsafe fn scales_at<V: Chunk>(&self, group: &Group<V>, i: usize) -> [*const V::Element; GROUP] {
        // SAFETY: the caller's lines have scales, and that chunk.
        unsafe {
            let place = self.scales.unwrap_unchecked().of_chunks.add(i).read() as usize;
            group.entries[0].map(|start| start.add(place))
        }
    }
}

const fn is_plain<V: Chunk, W: Scalar, const Q: u8>() -> bool {
    Q == PLAIN && size_of::<W>() == size_of::<V::Element>()
}

/// The bytes of so many chunks.
#[inline(always)]
fn bytes<V: Chunk, W: Scalar>(chunks: usize) -> usize {
    chunks * (V::LANES * W::DTYPE.bits() / 8)
}

/// A group has a line from each quarter, since memory serves several streams faster than one.
///
/// It takes `ROWS` at a time. A row past the last repeats that one, and is not stored.
unsafe fn dots<I: InstructionSet, V: Chunk, W: Scalar, const Q: u8, const ROWS: usize>(
    lines: &Lines,
) {
    let lines = *lines;
    let Lines { left, sums, rows, count, chunks, .. } = lines;
    // The passes over a group share the prefetching of a later one.
    let slower = rows.div_ceil(ROWS).ilog2();
    let share = bytes::<V, W>(chunks) >> slower;
    let quarter = count.div_ceil(GROUP);
    // SAFETY: the caller's lines.
    unsafe {
        I::run(
            #[inline(always)]
            move || {
                for first in 0..quarter {
                    let group = lines.group::<V, Q>(first, quarter);
                    for (pass, row) in (0..rows).step_by(ROWS).enumerate() {
                        let start = |r: usize| {
                            left.0.cast::<V::Element>().add((row + r).min(rows - 1) * left.1)
                        };
                        let (starts, ahead): ([_; ROWS], _) =
                            (std::array::from_fn(start), lines.ahead + (pass * share) as isize);
                        let mut totals = [[V::zero(); GROUP]; ROWS];
                        macro_rules! steps {
                            ($i:expr, $count:literal) => {
                                one_round_at_a_time();
                                let byte = bytes::<V, W>($i);
                                if byte.is_multiple_of(CACHE_LINE) {
                                    for more in 0..bytes::<V, W>($count).div_ceil(CACHE_LINE) {
                                        let past = (byte + more * CACHE_LINE) >> slower;
                                        let ahead = ahead + past as isize;
                                        for line in group.lines {
                                            prefetch_near(line.wrapping_offset(ahead));
                                        }
                                    }
                                }
                                let mut scales = None;
                                if Q == SIMPLE {
                                    let all = scales.insert([V::zero(); GROUP]);
                                    let places = lines.scales_at(&group, $i);
                                    for (own, at) in all.iter_mut().zip(places) {
                                        *own = V::splat(at.read());
                                    }
                                }
                                for i in $i..$i + $count {
                                    let weights = lines.chunk::<V, W, Q>(&group, i, scales);
                                    for r in 0..ROWS {
                                        let own = V::load(starts[r].add(i * V::LANES));
                                        let own = if Q == ANY { own } else { own.shuffled::<W>() };
                                        totals[r] = totals[r].plus_product([own; GROUP], weights);
                                    }
                                }
                            };
                        }
                        for pair in 0..chunks / 2 {
                            steps!(2 * pair, 2);
                        }
                        if chunks % 2 == 1 {
                            steps!(chunks - 1, 1);
                        }
                        if const { is_plain::<V, W, Q>() } && lines.rest > 0 {
                            let ends = lines.ends(&group);
                            for r in 0..ROWS {
                                let own = V::load(starts[r].add(chunks * V::LANES));
                                totals[r] = totals[r].plus_product([own; GROUP], ends);
                            }
                        }
                        for total in totals.as_flattened_mut().iter_mut().filter(|_| Q != ANY) {
                            *total = total.unshuffled::<W>();
                        }
                        for (r, totals) in
                            totals.into_iter().enumerate().filter(|it| row + it.0 < rows)
                        {
                            let place = sums.0.cast::<V::Element>().add((row + r) * sums.1 + first);
                            for (l, total) in V::totals(totals).into_iter().enumerate() {
                                let place = place.add(l * quarter);
                                place.write(place.read().plus(total));
                            }
                        }
                    }
                }
            },
        );
    }
}

/// Adds the products of a group's lines, of which only so many may be real.
#[inline(always)]
unsafe fn plus_terms<V: Chunk>(mut total: V, [a, b]: [[V; GROUP]; 2], real: usize) -> V {
    // SAFETY: the caller has the registers.
    unsafe {
        if real >= GROUP {
            for l in 0..GROUP {
                total = total.plus_product(a[l], b[l]);
            }
            return total;
        }
        for l in 0..GROUP - 1 {
            if l < real {
                total = total.plus_product(a[l], b[l]);
            }
        }
    }
    total
}

unsafe fn scaled<I: InstructionSet, V: Chunk, W: Scalar, const Q: u8>(lines: &Lines) {
    let lines = *lines;
    let Lines { left, sums, rows, count, chunks, ahead, .. } = lines;
    // SAFETY: the caller's lines.
    unsafe {
        I::run(
            #[inline(always)]
            move || {
                for first in (0..count).step_by(GROUP) {
                    let group = lines.group::<V, Q>(first, 1);
                    let real = if const { is_plain::<V, W, Q>() } { count - first } else { GROUP };
                    for row in 0..rows {
                        let (mut factors, sums) =
                            ([V::zero(); GROUP], sums.0.cast::<V::Element>().add(row * sums.1));
                        for (l, factor) in factors.iter_mut().enumerate() {
                            *factor = V::splat(
                                left.0.cast::<V::Element>().add(row * left.1 + first + l).read(),
                            );
                        }
                        for i in 0..chunks {
                            one_round_at_a_time();
                            let (byte, place) = (bytes::<V, W>(i), sums.add(i * V::LANES));
                            if byte.is_multiple_of(CACHE_LINE) {
                                for line in group.lines {
                                    prefetch(line.wrapping_offset(ahead).wrapping_add(byte));
                                }
                            }
                            let mut weights = lines.chunk::<V, W, Q>(&group, i, None);
                            if Q == SIMPLE {
                                let scales = V::load(lines.scales_at(&group, i)[0]);
                                weights = weights.times([scales.shuffled::<W>(); GROUP]);
                            }
                            let total = V::load(place);
                            let total = if Q == ANY { total } else { total.shuffled::<W>() };
                            let total = plus_terms(total, [factors, weights], real);
                            if Q == ANY { total } else { total.unshuffled::<W>() }.store(place);
                        }
                        if const { is_plain::<V, W, Q>() } && lines.rest > 0 {
                            let (place, ends) = (sums.add(chunks * V::LANES), lines.ends(&group));
                            plus_terms(V::load(place), [factors, ends], real).store(place);
                        }
                    }
                }
            },
        );
    }
}

unsafe fn narrow<I: InstructionSet, V: Chunk>(lines: &Lines) {
    let Lines { weights: (start, pitch), left, sums, rows, count, chunks, rest, ahead, .. } =
        *lines;
    let len = chunks * V::LANES + rest;
    // Not every processor can load a part of a chunk quickly. If lines are end to end, a whole one
    // reaches into later lines, whose lanes are never written out.
    let is_dense = pitch == (len * size_of::<V::Element>()) as isize;
    let early = if is_dense { count.saturating_sub(V::LANES / len) / GROUP * GROUP } else { 0 };
    debug_assert!(early == 0 || (early - 1) * len + V::LANES <= count * len);
    // SAFETY: the caller's lines.
    unsafe {
        I::run(
            #[inline(always)]
            move || {
                for row in 0..rows {
                    let factors = left.0.cast::<V::Element>().add(row * left.1);
                    let mut totals = [V::zero(); GROUP];
                    macro_rules! add_lines {
                        ($lines:expr, $load:ident($($len:ident)?)) => {
                            for first in $lines.step_by(GROUP) {
                                let sets = totals.iter_mut().zip(first..);
                                for (total, i) in sets.filter(|it| it.1 < count) {
                                    let line = start.offset(i as isize * pitch);
                                    prefetch(line.wrapping_offset(ahead));
                                    let factor = V::splat(factors.add(i).read());
                                    *total =
                                        total.plus_product(factor, V::$load(line.cast(), $($len)?));
                                }
                            }
                        };
                    }
                    add_lines!(0..early, load());
                    add_lines!(early..count, load_first(len));
                    let ([a, b, c, d], place) =
                        (totals, sums.0.cast::<V::Element>().add(row * sums.1));
                    V::load(place).plus(a.plus(b).plus(c.plus(d))).store(place);
                }
            },
        );
    }
}

pub(super) type Loop = unsafe fn(&Lines);

fn of_form<I: InstructionSet, V: Chunk, W: Scalar, const Q: u8>(
    (form, rows): (Form, usize),
) -> Loop {
    // A constant test of its own keeps the other loops from being compiled.
    if const { I::HOLDS_MANY_CHUNKS && Q != ANY } {
        let is_tall = form == Form::Dots && rows > 2;
        if is_tall {
            return dots::<I, V, W, Q, 4>;
        }
    }
    match form {
        Form::Dots => dots::<I, V, W, Q, 1>,
        Form::Scaled => scaled::<I, V, W, Q>,
        Form::Narrow => {
            assert!(is_plain::<V, W, Q>());
            narrow::<I, V>
        }
    }
}

/// The loop for so many rows, by weights of the computed dtype with no scales.
pub(super) fn plain(level: Level, computed: Dtype, form: (Form, usize)) -> Loop {
    #[cfg(target_arch = "aarch64")]
    use std::arch::aarch64::{float32x4_t, float64x2_t};
    #[cfg(target_arch = "x86_64")]
    use {
        super::register::{Avx2, Avx512},
        std::arch::x86_64::{__m256, __m256d, __m512, __m512d},
    };
    match (computed == Dtype::Float32, level.is_vector(), level.is_wide()) {
        #[cfg(target_arch = "x86_64")]
        (true, _, true) => of_form::<Avx512, __m512, f32, PLAIN>(form),
        #[cfg(target_arch = "x86_64")]
        (false, _, true) => of_form::<Avx512, __m512d, f64, PLAIN>(form),
        #[cfg(target_arch = "x86_64")]
        (true, true, _) => of_form::<Avx2, [__m256; 2], f32, PLAIN>(form),
        #[cfg(target_arch = "x86_64")]
        (false, true, _) => of_form::<Avx2, [__m256d; 2], f64, PLAIN>(form),
        #[cfg(target_arch = "aarch64")]
        (true, true, _) => of_form::<Baseline, [float32x4_t; 4], f32, PLAIN>(form),
        #[cfg(target_arch = "aarch64")]
        (false, true, _) => of_form::<Baseline, [float64x2_t; 4], f64, PLAIN>(form),
        (true, ..) => of_form::<Baseline, [Fused<f32>; 16], f32, PLAIN>(form),
        _ => of_form::<Baseline, [Fused<f64>; 8], f64, PLAIN>(form),
    }
}

/// The loop that decodes weights of this dtype into `f32`, if there is one. With scales,
/// `is_simple` says whether they are [`SIMPLE`].
#[cfg(target_arch = "x86_64")]
pub(super) fn decoding(
    level: Level,
    dtype: Dtype,
    form: (Form, usize),
    is_simple: Option<bool>,
) -> Option<Loop> {
    use super::decode::among_decoded;
    use super::register::{Avx2, Avx512};
    use std::arch::x86_64::{__m256, __m512};

    fn of<I: InstructionSet, V: Chunk<Element = f32>>(
        dtype: Dtype,
        form: (Form, usize),
        is_simple: Option<bool>,
    ) -> Option<Loop> {
        among_decoded!(dtype, W => match is_simple {
            None => of_form::<I, V, W, PLAIN>(form),
            Some(true) => of_form::<I, V, W, SIMPLE>(form),
            Some(false) => of_form::<I, V, W, ANY>(form),
        })
    }
    match (level.is_vector(), level.is_wide()) {
        (_, true) => of::<Avx512, __m512>(dtype, form, is_simple),
        (true, _) => of::<Avx2, [__m256; 2]>(dtype, form, is_simple),
        _ => None,
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn decoding(_: Level, _: Dtype, _: (Form, usize), _: Option<bool>) -> Option<Loop> {
    None
}
