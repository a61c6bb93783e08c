//! Sharing bytes with Bigarray, both ways.
//!
//! An exported Bigarray has a finaliser of ours and a proxy that holds a claim. `Bigarray.sub` and
//! `reshape` copy the finaliser and share the proxy, as they do for `Unix.map_file`.

use crate::ffi::anchor::Anchor;
use crate::ffi::custom::{Operations, payload};
use crate::ffi::{Root, Runtime, Value, sys};
use nx_array_core::{Answer, Dtype, Error, LayoutBuf, Result, invalid, require};
use nx_array_dispatch::buffers;
use nx_array_memory::{Array, Backing, Buffer, Claim, Location, Memory, Site};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::AcqRel};

const MAX_RANK: usize = 16;
const KIND_MASK: isize = 0xFF;
const MAPPED_FILE: i32 = 0x400;

/// In the order of `enum caml_ba_kind`, with a name for those that are no dtype.
const KINDS: [Result<Dtype, &str>; 14] = [
    Ok(Dtype::Float32),
    Ok(Dtype::Float64),
    Ok(Dtype::Int8),
    Ok(Dtype::Uint8),
    Ok(Dtype::Int16),
    Ok(Dtype::Uint16),
    Ok(Dtype::Int32),
    Ok(Dtype::Int64),
    Err("int"),
    Err("nativeint"),
    Ok(Dtype::Complex64),
    Ok(Dtype::Complex128),
    Err("char"),
    Ok(Dtype::Float16),
];
const CHAR: i32 = 12;

/// `struct caml_ba_array`. The extents follow it.
#[repr(C)]
struct Header {
    data: *mut u8,
    rank: usize,
    flags: isize,
    proxy: *mut Proxy,
}

/// `struct caml_ba_proxy`, and then what only ours have.
#[repr(C)]
struct Proxy {
    references: AtomicUsize,
    data: *mut u8,
    size: usize,
    claim: Claim,
}

/// Bigarray's own operations, but for the finaliser.
static EXPORTED: OnceLock<Operations> = OnceLock::new();

unsafe extern "C" fn finalize(bigarray: Value) {
    // SAFETY: a block with these operations counts as one reference to a proxy that `export` boxed.
    unsafe {
        let proxy = (*payload::<Header>(bigarray)).proxy;
        if !proxy.is_null() && (*proxy).references.fetch_sub(1, AcqRel) == 1 {
            drop(Box::from_raw(proxy));
        }
    }
}

fn export(rt: &mut Runtime, buffer: &Buffer, kind: i32, shape: &[i64]) -> Result<Root> {
    let claim = buffers::export(rt, buffer).map_err(|error| match error {
        Error::Refused(refusal) if refusal.0 == Answer::ReadOnly => {
            let message = "it is read-only, and a Bigarray never is. Copy it, or load or map its \
                file with Map_private.";
            Error::refusal(Answer::ReadOnly, message)
        }
        other => other,
    })?;
    // Given NULL, Bigarray would allocate.
    let data = buffer.address().max(1) as *mut u8;
    let proxy =
        Box::new(Proxy { references: AtomicUsize::new(1), data, size: buffer.size(), claim });
    // SAFETY: the buffer holds the shape; with data given, the allocation is small and cannot
    // raise.
    unsafe {
        let bigarray = sys::bigarray::caml_ba_alloc(
            kind | MAPPED_FILE,
            shape.len() as i32,
            data.cast(),
            shape.as_ptr().cast(),
        );
        let operations = bigarray as *mut *const sys::custom_operations;
        let ours = EXPORTED.get_or_init(|| {
            Operations(sys::custom_operations { finalize: Some(finalize), ..**operations })
        });
        operations.write(&ours.0);
        (*payload::<Header>(bigarray)).proxy = Box::into_raw(proxy);
        Ok(Root::new(rt, bigarray))
    }
}

struct Imported {
    _bigarray: Anchor,
}

impl Backing for Imported {
    fn is_slow_to_drop(&self) -> bool {
        false
    }
}

/// The bytes, the kind and the shape.
fn import(rt: &Runtime, bigarray: Root) -> (Buffer, usize, Vec<i64>) {
    let value = bigarray.get(rt);
    // SAFETY: the root holds a Bigarray, whose data lasts as long as it does, and whose proxy is
    // ours if its operations are.
    unsafe {
        let header = payload::<Header>(value);
        let (data, len) = ((*header).data as usize, sys::caml_ba_byte_size(header.cast()));
        let shape =
            std::slice::from_raw_parts(header.add(1).cast::<i64>(), (*header).rank).to_vec();
        let is_ours = EXPORTED.get().is_some_and(|ours| ours.are_those_of(value));
        let memory = if is_ours && len > 0 {
            let claim = (*(*header).proxy).claim.clone();
            let first = data - claim.memory().site().address;
            claim.reimport(first, len)
        } else {
            let imported = Imported { _bigarray: Anchor::new(rt, value) };
            Memory::imported(Site::foreign(Location::Host, data), len, Box::new(imported))
        };
        (Buffer::whole(memory, true), ((*header).flags & KIND_MASK) as usize, shape)
    }
}

externals! {
    fn nx_ml_of_bigstring(rt, bigstring: Root) as "Buffer.of_bigstring" -> Buffer {
        import(rt, bigstring).0
    }

    fn nx_ml_to_bigstring(rt, buffer: Buffer) as "Buffer.to_bigstring" -> Root {
        export(rt, &buffer, CHAR, &[buffer.size() as i64])?
    }

    fn nx_ml_of_bigarray(rt, bigarray: Root) as "Nx_array.of_bigarray" -> Array {
        let (buffer, kind, shape) = import(rt, bigarray);
        let dtype = KINDS.get(kind).unwrap_or(&Err("of this Bigarray"));
        let dtype = dtype.map_err(|name| invalid!("the kind {name} is no dtype"))?;
        Array::new(dtype, LayoutBuf::contiguous(&shape)?, buffer)?
    }

    fn nx_ml_to_bigarray(rt, kind: i64, array: Array) as "Nx_array.to_bigarray" -> Root {
        let (dtype, layout) = (array.dtype(), array.layout());
        require!(KINDS.get(kind as usize) == Some(&Ok(dtype)), "the kind is not {dtype}'s");
        let rank = layout.rank();
        require!(rank <= MAX_RANK, "rank {rank} is above Bigarray's {MAX_RANK}");
        require!(layout.is_contiguous(), "{layout} is not contiguous: copy the array first");
        let (first, len) = (dtype.bytes(layout.offset()), dtype.bytes(layout.numel()));
        export(rt, &array.buffer().view(first as i64, len as i64)?, kind as i32, layout.shape())?
    }
}
