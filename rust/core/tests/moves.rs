//! Movements and coalescing against lists of positions.

mod common;

use common::positions;
use fastrand::Rng;
use nx_array_core::coalesce::coalesce_layouts;
use nx_array_core::moves::{Move, Range, Window};
use nx_array_core::{Layout, LayoutBuf};
use std::collections::HashSet;

fn for_layouts(mut property: impl FnMut(&mut Rng, &Layout)) {
    let mut rng = Rng::with_seed(7);
    for _ in 0..5000 {
        let shape = common::shape(&mut rng, 4, 6);
        let layout = common::any(&mut rng, &shape);
        property(&mut rng, &layout);
    }
}

fn indices(shape: &[i64]) -> Vec<Vec<i64>> {
    shape.iter().fold(vec![vec![]], |outer, &extent| {
        outer.iter().flat_map(|i| (0..extent).map(move |j| [&i[..], &[j]].concat())).collect()
    })
}

/// Checks that each index of `moved` is at the index of `layout` that `source` gives.
fn assert_maps(layout: &Layout, moved: &Layout, source: impl Fn(&[i64]) -> Vec<i64>) {
    let at = |index: &Vec<i64>| layout.position(source(index).into_iter()).unwrap();
    let expected: Vec<i64> = indices(moved.shape()).iter().map(at).collect();
    assert_eq!(positions(moved), expected, "{layout} to {moved}");
}

#[test]
fn the_header_describes_the_positions() {
    for_layouts(|_, layout| {
        let all = positions(layout);
        let (least, greatest) = (*all.iter().min().unwrap(), *all.iter().max().unwrap());
        assert_eq!((layout.span(), layout.numel()), ((least, greatest + 1), all.len() as i64));
        assert_eq!(layout.is_contiguous(), all.windows(2).all(|pair| pair[1] == pair[0] + 1));
        assert!(!layout.is_distinct() || all.iter().collect::<HashSet<_>>().len() == all.len());
    });
}

#[test]
fn slices_and_permutations_of_a_contiguous_layout_are_distinct() {
    for_layouts(|rng, layout| {
        let mut moved = LayoutBuf::contiguous(layout.shape()).unwrap();
        for _ in 0..3 {
            let axes = common::permutation(rng, layout.rank());
            moved = common::slice(rng, &moved).permute(&axes).unwrap();
            assert!(moved.is_distinct(), "{}", &*moved);
        }
    });
}

#[test]
fn permute_slice_and_broadcast() {
    for_layouts(|rng, layout| {
        let axes = common::permutation(rng, layout.rank());
        let place_of = |axis: usize| axes.iter().position(|&a| a == axis as i64).unwrap();
        let permuted = layout.permute(&axes).unwrap();
        assert_eq!(permuted.numel(), layout.numel());
        assert_maps(layout, &permuted, |i| (0..i.len()).map(|axis| i[place_of(axis)]).collect());

        let ranges: Vec<Range> = layout.shape().iter().map(|&n| common::range(rng, n)).collect();
        let sliced = layout.slice(&ranges).unwrap();
        assert!(sliced.shape().iter().eq(ranges.iter().map(|range| &range.count)));
        assert_maps(layout, &sliced, |i| {
            i.iter().zip(&ranges).map(|(i, range)| range.start + i * range.step).collect()
        });

        let widened = layout.shape().iter().map(|&n| if n == 1 { rng.i64(0..4) } else { n });
        let shape: Vec<i64> = [2].into_iter().chain(widened).collect();
        assert_maps(layout, &layout.broadcast(&shape).unwrap(), |i| {
            i[1..].iter().zip(layout.shape()).map(|(i, n)| i % n).collect()
        });
    });
}

#[test]
fn windows() {
    for_layouts(|rng, layout| {
        let mut windows = Vec::new();
        for axis in 0..layout.rank() as i64 {
            let [size, stride, dilation] = [(); 3].map(|()| rng.i64(1..4));
            windows.extend(rng.bool().then_some(Window { axis, size, stride, dilation }));
        }
        let moved = layout.windows(&windows).unwrap();
        for w in &windows {
            let extent = layout.shape()[w.axis as usize];
            let fits = |k: &i64| k * w.stride + (w.size - 1) * w.dilation < extent;
            assert_eq!(moved.shape()[w.axis as usize], (0..extent).filter(fits).count() as i64);
        }
        assert_maps(layout, &moved, |i| {
            let mut source = i[..layout.rank()].to_vec();
            for (w, within) in windows.iter().zip(&i[layout.rank()..]) {
                source[w.axis as usize] = i[w.axis as usize] * w.stride + within * w.dilation;
            }
            source
        });
    });
}

#[test]
fn a_reshape_is_a_view_exactly_when_one_exists() {
    let mut outcomes = [0; 2];
    for_layouts(|rng, layout| {
        let (mut shape, mut left) = (Vec::new(), layout.numel());
        while left > 1 {
            let extent = rng.choice((1..=left).filter(|n| left % n == 0).collect::<Vec<_>>());
            shape.extend(extent);
            left /= extent.unwrap();
        }
        // The only strides that could do are those between the first element and its neighbours.
        let (all, c_order) = (positions(layout), LayoutBuf::contiguous(&shape).unwrap());
        let strides: Vec<i64> =
            c_order.strides().iter().map(|&k| all[k as usize] - all[0]).collect();
        let expected =
            LayoutBuf::new(all[0], &shape, &strides).ok().filter(|l| positions(l) == all);
        let reshaped = layout.reshape(&shape).unwrap();
        assert!(reshaped.as_deref() == expected.as_deref(), "{layout} to {shape:?}");
        outcomes[usize::from(reshaped.is_some())] += 1;
    });
    assert!(outcomes.iter().all(|&count| count > 500), "{outcomes:?}");
}

#[test]
fn extreme_arguments_are_refused_or_stay_inside() {
    const EXTREMES: [i64; 11] =
        [-(1 << 62), -(1 << 53), -2, -1, 0, 1, 2, 3, 1 << 32, 1 << 53, (1 << 62) - 1];
    for_layouts(|rng, layout| {
        let mut any = || rng.choice(EXTREMES).unwrap();
        let rank = layout.rank();
        let movements = [
            Move::Reshape(vec![any(), any()]),
            Move::Broadcast((0..=rank).map(|_| any()).collect()),
            Move::Permute((0..rank).map(|_| any()).collect()),
            Move::Slice(
                (0..rank).map(|_| Range { start: any(), count: any(), step: any() }).collect(),
            ),
            Move::Window(vec![Window { axis: 0, size: any(), stride: any(), dilation: any() }]),
        ];
        let others = [
            layout.slice_axis(-1, Some(any()), Some(any()), any()),
            layout.index(any(), any()),
            layout.reshape_inferring(&[any(), -1]),
        ];
        let moved = movements.iter().filter_map(|movement| layout.moved(movement).ok()?);
        for moved in moved.chain(others.into_iter().flatten()).filter(|moved| moved.numel() > 0) {
            assert!(moved.span().0 >= layout.span().0 && moved.span().1 <= layout.span().1);
        }
    });
}

#[test]
fn coalescing_keeps_the_order_and_leaves_nothing_to_merge() {
    let mut merged = 0;
    for_layouts(|rng, layout| {
        let other = common::any(rng, layout.shape());
        let loops: Vec<_> = coalesce_layouts(&[layout, &other]).unwrap().collect();
        assert_eq!([positions(&loops[0]), positions(&loops[1])], [layout, &other].map(positions));
        let shape = loops[0].shape();
        assert!(shape == loops[1].shape() && !shape.is_empty());
        assert!(shape == [1] || !shape.contains(&1));
        for (axis, extent) in shape.iter().enumerate().skip(1) {
            assert!(loops.iter().any(|l| l.strides()[axis - 1] != l.strides()[axis] * extent));
        }
        merged += usize::from(shape.len() < layout.shape().iter().filter(|&&n| n > 1).count());
    });
    assert!(merged > 100);
}
