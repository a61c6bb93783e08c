//! Casts between all dtypes, on every instruction set, against the rule written naively.

mod common;

use common::layouts::{self, element, set_element};
use common::{Bytes, contexts, rule};
use fastrand::Rng;
use nx_array_core::Dtype::{self, *};
use nx_array_core::dtype::DTYPES;
use nx_array_core::{Layout, LayoutBuf, View};
use nx_array_cpu::cast;

fn pairs() -> impl Iterator<Item = (Dtype, Dtype)> {
    DTYPES.into_iter().flat_map(|from| DTYPES.map(|to| (from, to)))
}

/// Inputs in order, each with an output that the rule allows and that every context gives.
struct Table {
    from: Dtype,
    to: Dtype,
    entries: Vec<(u128, u128)>,
}

impl Table {
    fn new(rng: &mut Rng, (from, to): (Dtype, Dtype), mut codes: Vec<u128>) -> Table {
        codes.sort_unstable();
        let row = LayoutBuf::contiguous(&[codes.len() as i64]).unwrap();
        let (mut input, blank) = (Bytes::random(rng, from, &row), Bytes::random(rng, to, &row));
        (0..).zip(&codes).for_each(|(p, &code)| set_element(input.get_mut(), from.bits(), p, code));
        let run = |context| {
            let mut output = blank.clone();
            let dst = View::of_bytes_mut(output.get_mut(), to, &row);
            cast(context, dst, View::of_bytes(input.get(), from, &row)).unwrap();
            output
        };
        let outputs: Vec<Bytes> = contexts().iter().map(run).collect();
        let entry = |(p, code): (i64, u128)| {
            let results = outputs.iter().map(|output| element(output.get(), to.bits(), p));
            let results: Vec<u128> = results.collect();
            let is_right = results.iter().all(|&result| result == results[0])
                && rule::allows((from, code), (to, results[0]));
            assert!(is_right, "{from} {code:#x} to {to} gave {results:x?}");
            (code, results[0])
        };
        Table { from, to, entries: (0..).zip(codes).map(entry).collect() }
    }

    fn sample(rng: &mut Rng, (from, to): (Dtype, Dtype)) -> Table {
        let edges = rule::edge_codes(from);
        let codes = (0..32).map(|_| edges[rng.usize(..edges.len())]).collect();
        Table::new(rng, (from, to), codes)
    }

    fn assert_casts(&self, rng: &mut Rng, dst: &Layout, src: &Layout) {
        let mut input = Bytes::random(rng, self.from, src);
        for p in 0..src.span().1 {
            let (code, _) = self.entries[rng.usize(..self.entries.len())];
            set_element(input.get_mut(), self.from.bits(), p, code);
        }
        common::assert_maps(rng, cast, (self.to, dst), (self.from, src, &input), |code| {
            self.entries[self.entries.partition_point(|entry| entry.0 < code)].1
        });
    }
}

#[test]
fn every_pair_follows_the_rule() {
    let rng = &mut Rng::with_seed(1);
    for (from, to) in pairs() {
        let mut codes = rule::edge_codes(from);
        codes.extend((0..500).map(|_| rng.u128(..) >> (128 - from.bits())));
        Table::new(rng, (from, to), codes);
    }
}

#[test]
fn every_pair_on_short_runs_and_random_layouts() {
    let rng = &mut Rng::with_seed(2);
    for pair in pairs() {
        let table = Table::sample(rng, pair);
        for len in (1..=66).chain([255, 256, 257, 515]) {
            let [dst, src] = [(); 2].map(|()| layouts::placed(rng.i64(0..9), &[len], &[1]));
            table.assert_casts(rng, &dst, &src);
        }
        for (axes, longest) in [[(4, 7); 24].as_slice(), &[(3, 40), (2, 300)]].concat() {
            let shape = layouts::shape(rng, axes, longest);
            let (dst, src) = (layouts::distinct(rng, &shape), layouts::any(rng, &shape));
            table.assert_casts(rng, &dst, &src);
        }
    }
}

#[test]
fn in_place_between_dtypes_of_one_width() {
    let rng = &mut Rng::with_seed(3);
    for (from, to) in pairs().filter(|(from, to)| from.bits() == to.bits()) {
        for context in contexts().repeat(4) {
            let shape = layouts::shape(rng, 2, 300);
            let layout = layouts::distinct(rng, &shape);
            let input = Bytes::random(rng, from, &layout);
            let (mut apart, mut in_place) = (input.clone(), input.clone());
            let src = View::of_bytes(input.get(), from, &layout);
            cast(&context, View::of_bytes_mut(apart.get_mut(), to, &layout), src).unwrap();
            let both = View::of_bytes_mut(in_place.get_mut(), to, &layout);
            // SAFETY: the same bytes, which are aligned for any dtype.
            let src = unsafe { View::of_layout(both.base(), from, &layout, false) };
            cast(&context, both, src).unwrap();
            assert!(apart == in_place, "{from} to {to} with {}", &*layout);
        }
    }
}

#[test]
fn large_enough_for_threads_and_streaming() {
    let rng = &mut Rng::with_seed(4);
    for (pair, cols) in [
        ((Bfloat16, Float32), 4099),
        ((Int4, Float64), 2051),
        ((Bit, Complex128), 1027),
        ((Float32, Float4E2m1fn), 1027),
        ((Bool, Bit), 1027),
    ] {
        let (table, shape) = (Table::sample(rng, pair), &[1031, cols]);
        for (pitch, strides) in [(cols, [cols, 1]), (cols + 1, [1, 1031])] {
            let dst = layouts::placed(3, shape, &[pitch, 1]);
            table.assert_casts(rng, &dst, &layouts::placed(1, shape, &strides));
        }
    }
}
