//! Lending an array to another library.

use super::abi::{DataType, ManagedTensor, READ_ONLY, Tensor, VERSION};
use crate::buffers::claim_and_wait;
use crate::caller::Caller;
use crate::gpus;
use nx_array_core::{Answer, Layout, Result, require};
use nx_array_memory::process::Lock;
use nx_array_memory::{Array, Claim, Location, Site};
use std::collections::BTreeMap;
use std::ptr::null_mut;

/// The tensor is first, so that the deleter is given the address of the whole.
#[repr(C)]
struct Export {
    managed: ManagedTensor,
    /// The extents, then the strides.
    dims: Box<[i64]>,
    claim: Claim,
}

/// Orders the lent memories, so that one that contains an address can be found.
///
/// Memories may nest, so the nearest start below the address is not enough. They are grouped by
/// `size_bits`: in each group, only the starts within `2^size_bits` of the address need a look.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    gpu: Option<u32>,
    /// How many bits it takes to write `size`.
    size_bits: u32,
    address: usize,
    size: usize,
    /// The address of the [`Export`], since one memory may be lent several times.
    export: usize,
}

/// The memories that are lent now.
static LENT: Lock<BTreeMap<Key, Site>> = Lock::new(BTreeMap::new());

impl Export {
    fn key(&self) -> Key {
        let (site, size) = (self.claim.memory().site(), self.claim.memory().size());
        Key {
            gpu: site.location.gpu(),
            size_bits: usize::BITS - size.leading_zeros(),
            address: site.address,
            size,
            export: std::ptr::from_ref(self) as usize,
        }
    }
}

/// The site of these bytes, if they are a lent memory's that have come back. By address alone, the
/// door would not know that they are a file's, or see the work that is pending on them.
pub(super) fn site_if_lent(location: Location, address: usize, len: usize) -> Option<Site> {
    let (lent, gpu) = (LENT.lock(), location.gpu());
    (0..usize::BITS).rev().find_map(|size_bits| {
        let lowest = address.saturating_sub(1 << size_bits);
        let first = Key { gpu, size_bits, address: lowest, size: 0, export: 0 };
        let last = Key { gpu, size_bits, address, size: usize::MAX, export: usize::MAX };
        let mut near = lent.range(first..=last);
        let (key, site) = near.rfind(|(key, _)| address + len <= key.address + key.size)?;
        Some(site.advanced(address - key.address))
    })
}

/// Any thread may call it, and it runs no OCaml code.
unsafe extern "C-unwind" fn delete(managed: *mut ManagedTensor) {
    // SAFETY: `export` boxed it, and DLPack calls a deleter once.
    let export = unsafe { Box::from_raw(managed.cast::<Export>()) };
    let key = export.key();
    LENT.lock().remove(&key);
    if let Some(number) = key.gpu {
        // A GPU that has failed runs nothing more, so an error does not matter.
        _ = gpus::get(number).follow_foreign_work(key.address as u64, key.size);
    }
}

/// A layout has stride 0 wherever the stride is never used. Some consumers would take that for a
/// broadcast, so they get what C order has there.
fn dims(layout: &Layout) -> Box<[i64]> {
    let mut dims: Box<[i64]> = layout.dims().into();
    let (shape, strides) = dims.split_at_mut(layout.rank());
    let mut next = 1;
    for (&extent, stride) in shape.iter().zip(strides).rev() {
        if extent == 1 || layout.numel() == 0 {
            *stride = next;
        }
        next = stride.abs().max(1) * extent.max(1);
    }
    dims
}

/// The tensor holds a claim until its deleter is called.
pub fn export(caller: &mut impl Caller, array: &Array) -> Result<*mut ManagedTensor> {
    let (dtype, layout, buffer) = (array.dtype(), array.layout(), array.buffer());
    let claim = buffer.export()?;
    if let Location::File(_) = buffer.location() {
        return Err(buffer.refusal(Answer::OffHost));
    }
    let first_bit = layout.offset() as usize * dtype.bits();
    require!(
        first_bit.is_multiple_of(8),
        "this view of {dtype} starts inside a byte, where no address points: copy it first"
    );
    claim_and_wait(caller, buffer, buffer.is_writable())?;
    let (device_type, device_id) = gpus::to_dlpack(buffer.location().gpu());
    let tensor = Tensor {
        // The offset is in the address, since some consumers ignore `byte_offset`.
        data: if layout.numel() == 0 { 0 } else { buffer.address() + first_bit / 8 } as *mut _,
        device_type,
        device_id,
        ndim: layout.rank() as i32,
        dtype: DataType::of(dtype),
        shape: null_mut(),
        strides: null_mut(),
        byte_offset: 0,
    };
    let flags = if buffer.is_writable() { 0 } else { READ_ONLY };
    let managed = ManagedTensor {
        version: VERSION,
        context: null_mut(),
        deleter: Some(delete),
        flags,
        tensor,
    };
    let export = Box::leak(Box::new(Export { managed, dims: dims(layout), claim }));
    export.managed.tensor.shape = export.dims.as_ptr();
    export.managed.tensor.strides = export.dims[layout.rank()..].as_ptr();
    LENT.lock().insert(export.key(), *export.claim.memory().site());
    Ok(std::ptr::from_mut(export).cast())
}
