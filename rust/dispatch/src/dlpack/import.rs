//! Taking another library's tensor over.

use super::abi::{DataType, ManagedTensor, PADDED, READ_ONLY, Tensor, VERSION};
use super::deleters::{self, Finished};
use super::export::site_if_lent;
use crate::caller::Caller;
use crate::{gpus, pace};
use nx_array_core::layout::{check_rank, count};
use nx_array_core::{Dtype, Error, LayoutBuf, MAX_NUMEL, Result, Shape, invalid, require};
use nx_array_memory::host::Counted;
use nx_array_memory::{Array, Backing, Buffer, Memory, Site};
use std::sync::{Arc, OnceLock};

/// Until this is completed, the tensor is its owner's, and dropping the array calls no deleter.
#[must_use]
pub struct Takeover {
    managed: usize,
    taken: Arc<OnceLock<usize>>,
}

impl Takeover {
    /// Call it while the array is alive, once nothing can fail any more.
    pub fn complete(self) {
        self.taken.get_or_init(|| self.managed);
    }
}

struct Imported {
    /// The address of the tensor.
    taken: Arc<OnceLock<usize>>,
    gpu: Option<u32>,
    _counted: Counted,
}

impl Backing for Imported {
    fn is_slow_to_drop(&self) -> bool {
        false
    }
}

impl Drop for Imported {
    fn drop(&mut self) {
        if let Some((&managed, thread)) = self.taken.get().zip(deleters::thread()) {
            _ = thread.send(Finished { managed, gpu: self.gpu });
        }
    }
}

/// The extents and the strides.
///
/// # Safety
/// Each pointer is null, or points to `ndim` integers.
unsafe fn dims(tensor: &Tensor) -> Result<(Vec<i64>, Vec<i64>)> {
    let rank = usize::try_from(tensor.ndim).map_err(|_| invalid!("ndim is {}", tensor.ndim))?;
    check_rank(rank)?;
    require!(rank == 0 || !tensor.shape.is_null(), "ndim is {rank}, but the shape is null");
    // SAFETY: the caller's promise, and neither is null when it is read.
    let read =
        |list: *const i64| (0..rank).map(|k| unsafe { list.add(k).read_unaligned() }).collect();
    let shape: Vec<i64> = read(tensor.shape);
    // Before DLPack 1.2, a null pointer for the strides meant C order.
    let strides = match tensor.strides.is_null() {
        true => LayoutBuf::contiguous(&shape)?.strides().to_vec(),
        false => read(tensor.strides),
    };
    Ok((shape, strides))
}

/// The layout over just the bytes that the tensor reaches, and how many of those come before its
/// first element. A vector's lanes become a last axis, and each takes `spacing` positions.
fn layout(
    dtype: Dtype,
    (mut shape, mut strides): (Vec<i64>, Vec<i64>),
    lanes: i64,
    spacing: i64,
) -> Result<(LayoutBuf, usize)> {
    let described = format!("shape {} with strides {}", Shape(&shape), Shape(&strides));
    strides.iter_mut().for_each(|stride| *stride = stride.saturating_mul(lanes * spacing));
    if lanes > 1 {
        shape.push(lanes);
        strides.push(spacing);
    }
    if count(&shape)? == 0 {
        return Ok((LayoutBuf::contiguous(&shape)?, 0));
    }
    let reaches =
        shape.iter().zip(&strides).map(|(extent, stride)| stride.saturating_mul(extent - 1));
    let behind = reaches.fold(0, |behind: i64, reach| behind.saturating_sub(reach.min(0)));
    require!(behind < MAX_NUMEL, "{described} spans more than 2^53 elements");
    let bytes_behind = dtype.bytes(behind);
    let offset = (bytes_behind * 8 / dtype.bits()) as i64;
    Ok((LayoutBuf::new(offset, &shape, &strides)?, bytes_behind))
}

/// The address of the first of `len` bytes, of which `behind` come before the first element.
fn start(tensor: &Tensor, behind: usize, len: usize) -> Result<usize> {
    if len == 0 {
        return Ok(0);
    }
    require!(!tensor.data.is_null(), "the tensor has elements, but its data is null");
    let start = (tensor.data as usize).checked_add(tensor.byte_offset as usize);
    let start = start.and_then(|it| it.checked_sub(behind));
    start
        .filter(|&start| start > 0 && start.saturating_add(len) <= isize::MAX as usize)
        .ok_or_else(|| invalid!("the tensor's offset or strides leave the address space"))
}

/// # Safety
/// `managed` is null, or is a tensor of some version whose pointers are null or valid. Its bytes
/// stay until its deleter is called, which any thread may do.
pub unsafe fn import(
    caller: &mut impl Caller,
    managed: *mut ManagedTensor,
) -> Result<(Array, Takeover)> {
    require!(!managed.is_null() && managed.is_aligned(), "no tensor is at the address {managed:p}");
    // SAFETY: every version starts with its number.
    let [major, minor] = unsafe { managed.cast::<[u32; 2]>().read() };
    require!(
        major == VERSION[0],
        "the tensor's version is {major}.{minor}, but only a DLManagedTensorVersioned of version \
         {}.x can be read",
        VERSION[0]
    );
    // SAFETY: the caller's promise, and the version is ours.
    let (flags, tensor) = unsafe { ((*managed).flags, (*managed).tensor) };
    let DataType { code, bits, lanes } = tensor.dtype;
    let dtype = tensor.dtype.dtype().filter(|_| lanes > 0).ok_or_else(|| {
        invalid!("nx_array has no dtype for type code {code}, of {bits} bits and {lanes} lanes")
    })?;
    let is_padded = flags & PADDED != 0 && dtype.is_packed();
    require!(!is_padded || lanes == 1, "DLPack does not say how {lanes} lanes are padded");
    let spacing = if is_padded { 8 / i64::from(bits) } else { 1 };
    // SAFETY: the caller's promise.
    let (layout, behind) = layout(dtype, unsafe { dims(&tensor) }?, lanes.into(), spacing)?;
    let len = dtype.bytes(layout.span().1);
    let address = start(&tensor, behind, len)?;
    let location = caller.released(|| gpus::from_dlpack(tensor.device_type, tensor.device_id))?;
    deleters::thread().ok_or(Error::OutOfMemory)?;
    pace::before_allocating(caller, len, &[]);

    let site = site_if_lent(location, address, len);
    let (taken, gpu) = (Arc::default(), location.gpu());
    let _counted = Counted::new(if site.is_some() { 0 } else { len });
    let backing = Box::new(Imported { taken: Arc::clone(&taken), gpu, _counted });
    let site = site.unwrap_or_else(|| Site::foreign(location, address));
    // SAFETY: the bytes stay until the deleter is called, which is after the backing drops.
    let memory = unsafe { Memory::imported(site, len, backing) };
    // A write to a padded element would leave the padding as it was, which may be a sign's copies.
    let is_writable = flags & READ_ONLY == 0 && !is_padded;
    let array = Array::new(dtype, layout, Buffer::whole(memory, is_writable))?;
    if let Some(number) = gpu {
        caller.released(|| gpus::get(number).follow_foreign_work(address as u64, len))?;
    }
    Ok((array, Takeover { managed: managed as usize, taken }))
}
