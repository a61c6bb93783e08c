//! What a pass reads or writes.

use crate::block::Block;
use crate::gpu::Gpu;
use crate::hardware::VECTOR_BYTES;
use crate::host_scalar;
use nx_array_core::{Dtype, Result, View};
use nx_array_device::ALIGNMENT;
use nx_array_memory::ledger::Touch;
use nx_array_ops::reduced_axes::ReducedAxes;

#[derive(Clone, Copy)]
pub(super) enum Side<'a> {
    /// An array, and the dtypes that an input is converted to in turn. On the host, it has rank 0.
    Array(View<'a>, &'a [Dtype]),
    States(&'a States),
}

/// States between two passes, with an array for each field. That of a segment of an output is at
/// `segment * outputs + output`.
pub(super) struct States {
    pub fields: &'static [Dtype],
    addresses: Vec<u64>,
    end: u64,
    _block: Block,
}

impl States {
    pub(super) fn new(gpu: &'static Gpu, fields: &'static [Dtype], count: i64) -> Result<States> {
        let sizes = fields.iter().map(|it| it.bytes(count).next_multiple_of(ALIGNMENT));
        let block = gpu.block(sizes.clone().sum())?;
        let (mut end, mut addresses) = (block.address, Vec::new());
        for size in sizes {
            addresses.push(end);
            end += size as u64;
        }
        Ok(States { fields, addresses, end, _block: block })
    }
}

impl Side<'_> {
    /// Whether each `len` neighbours along the last reduced axis are one aligned vector.
    pub(super) fn has_vectors(self, axes: &ReducedAxes, side: usize, len: i64) -> bool {
        let (Side::Array(view, _), Some((last, outer))) = (self, axes.reduced.split_last()) else {
            return false;
        };
        let bytes = (len * view.dtype().width() as i64).min(VECTOR_BYTES);
        let mut starts = outer.iter().chain(&axes.kept).map(|dim| dim.steps[side]);
        len > 1
            && !view.is_on_host()
            && !view.dtype().is_packed()
            && (last.steps[side], last.extent % len, axes.firsts[side] % len) == (1, 0, 0)
            && view.base() as i64 % bytes == 0
            && starts.all(|step| step % len == 0)
    }

    /// All that its code depends on.
    pub(super) fn push_key(self, key: &mut Vec<i64>) {
        match self {
            Side::Array(view, conversions) => {
                key.extend([
                    view.is_on_host().into(),
                    view.dtype() as i64,
                    conversions.len() as i64,
                ]);
                key.extend(conversions.iter().map(|&dtype| dtype as i64));
            }
            Side::States(_) => key.push(-1),
        }
    }

    pub(super) fn push_words(self, words: &mut Vec<u64>) {
        match self {
            Side::Array(view, _) if view.is_on_host() => host_scalar::push_words(&view, words),
            Side::Array(view, _) => words.extend([view.base() as u64, 0]),
            Side::States(states) => words.extend(states.addresses.iter().flat_map(|&it| [it, 0])),
        }
    }

    pub(super) fn touch(self, written: bool) -> Option<Touch> {
        match self {
            Side::Array(view, _) => {
                (!view.is_on_host()).then(|| Touch { written, ..Touch::of(&view) })
            }
            Side::States(states) => {
                Some(Touch { start: states.addresses[0], end: states.end, written })
            }
        }
    }
}
