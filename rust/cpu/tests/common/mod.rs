//! Running a kernel on every instruction set, against a naive loop.
#![allow(dead_code, reason = "each suite uses a part")]

#[path = "../../../core/tests/common/mod.rs"]
pub mod layouts;
pub mod rule;

use fastrand::Rng;
use layouts::{element, positions, set_element};
use nx_array_core::{Dtype, Layout, Result, View};
use nx_array_loops::{Context, Level, Workers};
use std::io::Write;
use std::sync::Once;

/// Bytes that start on a cache line, as a fresh array's do.
#[derive(Clone, PartialEq)]
pub struct Bytes(Vec<Line>);

#[derive(Clone, Copy, PartialEq)]
#[repr(C, align(64))]
struct Line([u128; 4]);

// SAFETY: it is integers, with no padding.
unsafe impl bytemuck::Zeroable for Line {}
// SAFETY: as above.
unsafe impl bytemuck::Pod for Line {}

impl Bytes {
    /// Room for `layout`, and a margin in which a stray store would show.
    pub fn random(rng: &mut Rng, dtype: Dtype, layout: &Layout) -> Bytes {
        let line = |_| Line([(); 4].map(|()| rng.u128(..)));
        Bytes((0..dtype.bytes(layout.span().1) / 64 + 2).map(line).collect())
    }

    pub fn get(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }

    pub fn get_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// Asks for an odd number of tasks and runs them last first, whatever this machine's cores.
struct Backwards;

// SAFETY: it calls each task once, and outlasts them.
unsafe impl Workers for Backwards {
    fn threads(&self) -> usize {
        7
    }

    fn run(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        (0..tasks).rev().for_each(task);
    }
}

/// Each instruction set, on the real pool and cut into many tasks.
pub fn contexts() -> Vec<Context<'static>> {
    static REPORTED: Once = Once::new();
    // Not by `eprintln`, whose output the harness hides.
    #[allow(clippy::explicit_write)]
    let report =
        |name| writeln!(std::io::stderr(), "skipped: this processor has no {name}").unwrap();
    REPORTED.call_once(|| Level::missing().iter().for_each(report));
    let workers = [nx_array_cpu::context().workers, &Backwards];
    let of_level = |level| workers.map(|workers| Context { level, workers });
    Level::available().into_iter().flat_map(of_level).collect()
}

pub type Kernel = fn(&Context, View, View) -> Result<()>;

/// Checks that `kernel` stores `map` of each element of `input`, and changes no other bit.
pub fn assert_maps(
    rng: &mut Rng,
    kernel: Kernel,
    (to, dst): (Dtype, &Layout),
    (from, src, input): (Dtype, &Layout, &Bytes),
    map: impl Fn(u128) -> u128,
) {
    let before = Bytes::random(rng, to, dst);
    let mut expected = before.clone();
    for (p, q) in positions(dst).into_iter().zip(positions(src)) {
        set_element(expected.get_mut(), to.bits(), p, map(element(input.get(), from.bits(), q)));
    }
    for context in contexts() {
        let mut actual = before.clone();
        let output = View::of_bytes_mut(actual.get_mut(), to, dst);
        kernel(&context, output, View::of_bytes(input.get(), from, src)).unwrap();
        assert!(actual == expected, "{}: {from} {src} to {to} {dst}", context.level.name());
    }
}
