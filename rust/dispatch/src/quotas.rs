//! When to collect for the sake of mappings, open files and compiled kernels, which dropped values
//! hold until they are finalised.

use crate::caller::Caller;
use crate::major::collect_gradually;
use crate::pace::{SLACK, before_allocating};
use nx_array_memory::quota::{COMPILED_KERNELS, MAPPINGS, OPEN_FILES, PRIVATE_BYTES, Quota};

/// Collects if dropped values may hold much of a quota. Each comes with its slack.
fn relieve(caller: &mut impl Caller, quotas: &[(&Quota, usize)]) {
    let is_below = |part| quotas.iter().all(|(quota, slack)| quota.fullness(*slack) < part);
    if !is_below(1.0) {
        caller.collect_young();
        caller.reap();
        if !collect_gradually(caller, || is_below(0.5)) {
            quotas.iter().for_each(|(quota, _)| quota.count_as_live());
        }
    }
}

/// Call it before opening or mapping a file, or loading one.
pub(crate) fn before_opening(caller: &mut impl Caller) {
    before_allocating(caller, 0, &[]);
    // The program's own files and sockets are not counted, so few descriptors may be left.
    relieve(caller, &[(&MAPPINGS, SLACK), (&OPEN_FILES, 64), (&PRIVATE_BYTES, SLACK)]);
}

/// Call it before making a kernel or a map.
pub(crate) fn before_defining(caller: &mut impl Caller) {
    relieve(caller, &[(&COMPILED_KERNELS, 256)]);
}
