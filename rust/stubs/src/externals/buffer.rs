use crate::ffi::anchor::remove_dropped;
use crate::ffi::records::Device;
use crate::ffi::value::alloc_string;
use crate::ffi::{FromValue, Root, Runtime};
use nx_array_dispatch::{Caller, allocate, buffers, files};
use nx_array_memory::{Buffer, Location};
use std::path::PathBuf;

/// Bytes that are copied to or from an OCaml string between two chances to collect.
const STRING_PIECE: usize = 128 << 10;

/// Copies between a string and a buffer of its length.
///
/// # Safety
/// The buffer is on the host, and claimed or private. If it is the target, it is writable.
unsafe fn copy(rt: &mut Runtime, string: &Root, buffer: &Buffer, is_into_string: bool) {
    for first in (0..buffer.size()).step_by(STRING_PIECE) {
        let (text, bytes) = (string.get(rt) as *mut u8, buffer.address() as *mut u8);
        let (to, from) = if is_into_string { (text, bytes) } else { (bytes, text) };
        // SAFETY: the caller's promise, and the string has not moved since its address was read.
        unsafe {
            to.add(first).copy_from(from.add(first), STRING_PIECE.min(buffer.size() - first))
        };
        rt.let_collect();
    }
}

externals! {
    fn nx_ml_buffer_create(rt, location: Location, alignment: i64, len: i64)
        as "Buffer.create" -> Buffer {
        allocate::buffer(rt, location, len, alignment)?
    }

    fn nx_ml_buffer_map_file(rt, writable: bool, path: PathBuf) as "Buffer.map_file" -> Buffer {
        files::map(rt, &path, writable)?
    }

    fn nx_ml_buffer_open_file(rt, writable: bool, path: PathBuf) as "Buffer.open_file" -> Buffer {
        files::open(rt, &path, writable)?
    }

    fn nx_ml_buffer_of_string(rt, string: Root) as "Buffer.of_string" -> Buffer {
        // SAFETY: the root holds a string, and the buffer is fresh.
        unsafe {
            let len = <&[u8]>::from_value(rt, string.get(rt)).len();
            let buffer = allocate::on_host(rt, len)?;
            copy(rt, &string, &buffer, false);
            buffer
        }
    }

    fn nx_ml_buffer_to_string(rt, buffer: Buffer) as "Buffer.to_string" -> Root {
        let (on_host, _claim) = buffers::readable(rt, buffer)?;
        let string = rt.retrying(|rt| alloc_string(rt, on_host.size()))?;
        // SAFETY: the string was just made, and the buffer is claimed.
        unsafe {
            let string = Root::new(rt, string);
            copy(rt, &string, &on_host, true);
            string
        }
    }

    fn nx_ml_buffer_address(rt, buffer: &Buffer) as "Buffer.address" -> i64 {
        buffers::address(buffer)? as i64
    }

    fn nx_ml_buffer_length(rt, buffer: &Buffer) as "Buffer.length" -> i64 {
        buffer.size() as i64
    }

    fn nx_ml_buffer_device(rt, buffer: &Buffer) as "Buffer.device" -> Device {
        let path = buffers::path(buffer).map(|path| path.display().to_string());
        Device(buffer.location(), path.unwrap_or_default())
    }

    fn nx_ml_buffer_is_writable(rt, buffer: &Buffer) as "Buffer.access" -> bool {
        buffer.is_writable()
    }

    fn nx_ml_buffer_read_only(rt, buffer: &Buffer) as "Buffer.read_only" -> Buffer {
        buffer.read_only()
    }

    fn nx_ml_buffer_view(rt, buffer: &Buffer, first: i64, len: i64) as "Buffer.view" -> Buffer {
        buffer.view(first, len)?
    }

    fn nx_ml_buffer_overlaps(rt, a: &Buffer, b: &Buffer) as "Buffer.overlaps" -> bool {
        a.overlaps(b)
    }

    fn nx_ml_buffer_wait(rt, buffer: Buffer, written: bool) as "Buffer.wait" -> () {
        buffers::claim_and_wait(rt, &buffer, written)?;
    }

    fn nx_ml_buffer_dead(rt, buffer: &Buffer) as "Buffer.dead" -> Option<String> {
        buffer.memory().death().map(String::from)
    }

    fn nx_ml_buffer_forget_imports(rt, _unit: ()) as "Buffer" -> () {
        remove_dropped(rt);
    }

    fn nx_ml_buffer_free(rt, buffer: Buffer) as "Buffer.free" -> () {
        buffers::free(rt, &buffer)?;
        remove_dropped(rt);
    }
}
