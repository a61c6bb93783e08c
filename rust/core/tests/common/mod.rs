//! Seeded layouts, and the naive reading of one.
#![allow(dead_code, reason = "each suite uses a part")]

use fastrand::Rng;
use nx_array_core::moves::Range;
use nx_array_core::{Layout, LayoutBuf};

/// Every position, in C order.
pub fn positions(layout: &Layout) -> Vec<i64> {
    layout.axes().fold(vec![layout.offset()], |outer, (extent, stride)| {
        outer.iter().flat_map(|&first| (0..extent).map(move |i| first + i * stride)).collect()
    })
}

pub fn shape(rng: &mut Rng, most_axes: usize, longest: i64) -> Vec<i64> {
    (0..rng.usize(..=most_axes)).map(|_| rng.i64(1..=longest)).collect()
}

/// At least one index of an axis.
pub fn range(rng: &mut Rng, extent: i64) -> Range {
    let (start, step) = (rng.i64(0..extent), rng.i64(1..=4));
    let (step, room) = if rng.bool() { (step, extent - 1 - start) } else { (-step, start) };
    Range { start, count: rng.i64(1..=room / step.abs() + 1), step }
}

pub fn slice(rng: &mut Rng, layout: &Layout) -> LayoutBuf {
    let ranges: Vec<Range> = layout.shape().iter().map(|&extent| range(rng, extent)).collect();
    layout.slice(&ranges).unwrap()
}

pub fn permutation(rng: &mut Rng, rank: usize) -> Vec<i64> {
    let mut axes: Vec<i64> = (0..rank as i64).collect();
    rng.shuffle(&mut axes);
    axes
}

/// `shape` with these strides, whose lowest position is `lowest`.
pub fn placed(lowest: i64, shape: &[i64], strides: &[i64]) -> LayoutBuf {
    let below: i64 = shape.iter().zip(strides).map(|(n, stride)| (n - 1) * stride.min(&0)).sum();
    LayoutBuf::new(lowest - below, shape, strides).unwrap()
}

/// A layout that could be written: permuted, padded, stepped and reversed, each now and then.
pub fn distinct(rng: &mut Rng, shape: &[i64]) -> LayoutBuf {
    let mut order: Vec<usize> = (0..shape.len()).rev().collect();
    if rng.bool() {
        rng.shuffle(&mut order);
    }
    let (mut strides, mut pitch) = (vec![0; shape.len()], 1);
    for axis in order {
        pitch *= if rng.u8(..8) == 0 { rng.i64(2..=3) } else { 1 };
        strides[axis] = if rng.u8(..5) == 0 { -pitch } else { pitch };
        pitch = pitch * shape[axis] + if rng.u8(..4) == 0 { rng.i64(1..4) } else { 0 };
    }
    placed(rng.i64(0..9), shape, &strides)
}

/// As [`distinct`], but an axis may also be broadcast, or overlap another as a window does.
pub fn any(rng: &mut Rng, shape: &[i64]) -> LayoutBuf {
    let mut strides = distinct(rng, shape).strides().to_vec();
    for stride in &mut strides {
        *stride = if rng.u8(..6) == 0 { rng.i64(0..3) } else { *stride };
    }
    placed(rng.i64(0..9), shape, &strides)
}

/// Element `p` of `bits` bits.
pub fn element(bytes: &[u8], bits: usize, p: i64) -> u128 {
    let (byte, shift) = (p as usize * bits / 8, p as usize * bits % 8);
    if bits < 8 {
        return u128::from(bytes[byte] >> shift) & ((1 << bits) - 1);
    }
    bytes[byte..byte + bits / 8].iter().rev().fold(0, |all, &byte| all << 8 | u128::from(byte))
}

pub fn set_element(bytes: &mut [u8], bits: usize, p: i64, code: u128) {
    let (byte, shift) = (p as usize * bits / 8, p as usize * bits % 8);
    if bits < 8 {
        let mask = ((1 << bits) - 1) << shift;
        bytes[byte] = bytes[byte] & !mask | (code as u8) << shift & mask;
    } else {
        bytes[byte..byte + bits / 8].copy_from_slice(&code.to_le_bytes()[..bits / 8]);
    }
}
