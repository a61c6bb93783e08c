//! The runtime's functions that `ocaml-sys` lacks, as OCaml 5.3 and 5.4 declare them.

pub(crate) use ocaml_sys::*;

unsafe extern "C" {
    pub(crate) fn caml_enter_blocking_section_no_pending();
    pub(crate) fn caml_process_pending_actions_exn() -> Value;
    pub(crate) fn caml_check_urgent_gc(keep: Value) -> Value;
    /// `ocaml-sys` declares a 32-bit result, which is wrong from 4 GiB on.
    pub(crate) fn caml_ba_byte_size(header: *const std::ffi::c_void) -> usize;
    pub(crate) fn caml_alloc_shr_noexc(words: usize, tag: u32) -> Value;
    pub(crate) fn caml_minor_collection();
    pub(crate) fn caml_adjust_gc_speed(resource: usize, per_cycle: usize);
    pub(crate) fn caml_custom_get_max_major() -> usize;
    /// `Gc.control.custom_major_ratio`.
    pub(crate) safe static caml_custom_major_ratio: std::sync::atomic::AtomicUsize;
    /// `Gc.quick_stat`, which makes only small values.
    pub(crate) fn caml_gc_quick_stat(unit: Value) -> Value;
}

/// `Max_young_wosize`. Allocating up to this many words never raises.
pub(crate) const MAX_YOUNG_WORDS: usize = 256;
