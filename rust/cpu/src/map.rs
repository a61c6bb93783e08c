//! Users' plain maps, on the loop engine.

use crate::rows::Rows;
use crate::stage_loop::{StageLoop, Which};
use nx_array_core::{MAX_OPERANDS, Result, View};
use nx_array_device::Map;
use nx_array_loops::staged::each_run_as;
use nx_array_loops::{Context, Work};

/// A compiled loop counts in an `i32`.
const LONGEST_RUN: usize = 1 << 30;

/// `operands` are the output, and then the inputs, which broadcast to it. `words` are the scalars.
pub fn map(context: &Context, map: &Map, operands: &[View], words: &[u64]) -> Result<()> {
    assert!(map.is_plain() && operands.len() == 1 + map.operands.len());
    assert!(words.len() == map.scalars.len());
    let own = StageLoop::new(Which { map, stage: 0, is_along: true, is_partial: false })?;
    let own_dtype = |k: usize| match k {
        0 => map.results[0],
        _ => map.operands[k - 1].0.ty.dtype().expect("a map's types are scalars"),
    };
    let compute = |runs: &[*mut u8], len: usize| {
        for done in (0..len).step_by(LONGEST_RUN) {
            let len = LONGEST_RUN.min(len - done);
            let start = |k: usize| runs[k].wrapping_add(done * own_dtype(k).width());
            let rows = |k: usize| Rows { start: start(k), count: 1, len, pitch: 0 };
            let words = StageLoop::words((1..runs.len()).chain([0]).map(rows), words);
            // SAFETY: each run has those elements, of the map's type for it.
            unsafe { own.run(&words, [len, 1]) };
        }
    };
    let work = if map.is_light[0] { Work::Light } else { Work::Heavy };
    own.with_stack(|| {
        each_run_as::<MAX_OPERANDS>((context, work), (operands, 1), own_dtype, &compute)
    })?;
    own.finish()
}
