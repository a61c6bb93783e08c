//! When to collect, judged by the library's own count of bytes over all domains.
//!
//! An array's handle is a few words in the minor heap, so the collector sees no reason to run. The
//! library asks for a minor collection each time arrays have grown by a *nursery's* worth. Most
//! temporaries are dead by then, and their blocks are reused while still in the processor's cache.
//! Only what survives speeds the major collector up.
//!
//! The figures are shared without a lock. A race only moves a collection a little.

use crate::caller::Caller;
use nx_array_core::Result;
use nx_array_memory::quota::{MAPPINGS, OPEN_FILES, PRIVATE_BYTES};
use nx_array_memory::{host, tidy};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

const MIB: usize = 1 << 20;
const LEAST_NURSERY: usize = MIB / 2;
const MOST_NURSERY: usize = 64 * MIB;
/// The garbage that the major collector is paced to allow, beyond as much as is live.
const SLACK: usize = 256 * MIB;

static NURSERY: AtomicUsize = AtomicUsize::new(LEAST_NURSERY);
/// The fewest bytes that were held since the last minor collection. Those above it are young.
static OLD: AtomicUsize = AtomicUsize::new(0);
/// [`OLD`] as it was just before the last minor collection.
static EARLIER_OLD: AtomicUsize = AtomicUsize::new(0);
/// The bytes that survived the last full collection, on the host and on GPUs: a full card must not
/// excuse garbage on the host. Each sinks slowly while fewer are held.
static LIVE: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
/// The size of the runtime's heap when it was last asked for.
static HEAP: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static LAST_COLLECTED: std::cell::Cell<Option<Instant>> = const { std::cell::Cell::new(None) };
}

#[inline]
fn held_by_kind() -> [usize; 2] {
    [host::live_bytes(), nx_array_gpu::live_bytes()]
}

#[inline]
fn held() -> usize {
    held_by_kind().iter().sum()
}

/// Call it before allocating, so that what it frees can be reused.
#[inline]
pub(crate) fn before_allocating(caller: &mut impl Caller) -> Result<()> {
    match held().checked_sub(OLD.load(Relaxed)) {
        None => OLD.store(held(), Relaxed),
        Some(young) if young >= NURSERY.load(Relaxed) => return collect(caller, young),
        Some(_) => {}
    }
    Ok(())
}

#[cold]
fn collect(caller: &mut impl Caller, young: usize) -> Result<()> {
    let (old, started) = (OLD.load(Relaxed), Instant::now());
    caller.collect_young();
    let (held, ended) = (held(), Instant::now());
    OLD.store(held, Relaxed);
    let survivors = held.saturating_sub(old);
    let since_last = LAST_COLLECTED.replace(Some(ended)).map(|last| ended - last);
    let share_of_time = since_last.map_or(0.0, |all| (ended - started).div_duration_f32(all));
    NURSERY.store(next_nursery(young, survivors, share_of_time), Relaxed);

    // Other domains finalise a moment later, so `survivors` may count their garbage. The major
    // collector is told one collection late, of what stayed. A tidy needs no help from it.
    let stayed = old.saturating_sub(EARLIER_OLD.swap(old, Relaxed));
    if stayed > 0 && !tidy::is_entered() {
        // Garbage may wait for nearly three cycles, and should stay short of the limit.
        caller.hasten_major(stayed, (SLACK + LIVE[0].load(Relaxed)) / 4);
    }
    enforce_limit(caller)
}

/// A small nursery keeps blocks warm. A large one promotes less, and stops other domains less.
fn next_nursery(young: usize, survivors: usize, share_of_time: f32) -> usize {
    let nursery = NURSERY.load(Relaxed);
    let wanted = if survivors > young / 8 || share_of_time > 1.0 / 8.0 {
        young.saturating_mul(2)
    } else if survivors == 0 && share_of_time < 1.0 / 24.0 {
        nursery - nursery / 8
    } else {
        nursery
    };
    wanted.clamp(LEAST_NURSERY, MOST_NURSERY)
}

/// The runtime paces by the calling domain's heap, so a domain with a small one can outrun the
/// cycle. A full collection then bounds the garbage, at a cost in proportion to it.
fn enforce_limit(caller: &mut impl Caller) -> Result<()> {
    let beyond_twice_live = |(held, live): (usize, &AtomicUsize)| {
        let before = live.load(Relaxed);
        let now = before.min(held).max(before - before / 64);
        live.store(now, Relaxed);
        held.saturating_sub(2 * now)
    };
    let excess = held_by_kind().into_iter().zip(&LIVE).map(beyond_twice_live).max().unwrap_or(0);
    let is_over = || excess > HEAP.load(Relaxed) + SLACK;
    if is_over() {
        HEAP.store(caller.heap_bytes()?, Relaxed);
    }
    if is_over() {
        caller.collect()?;
        LIVE.iter().zip(held_by_kind()).for_each(|(live, held)| live.store(held, Relaxed));
        [&OLD, &EARLIER_OLD].iter().for_each(|old| old.store(held(), Relaxed));
    }
    Ok(())
}

/// Collects if dropped arrays may hold many mappings, descriptors or private pages.
pub(crate) fn before_opening(caller: &mut impl Caller) -> Result<()> {
    let quotas = [&MAPPINGS, &OPEN_FILES, &PRIVATE_BYTES];
    let is_beyond = |part| quotas.iter().any(|quota| quota.fullness(SLACK) >= part);
    if is_beyond(1.0) {
        caller.collect_young();
        caller.reap();
        if is_beyond(0.5) {
            caller.collect()?;
            caller.reap();
            quotas.iter().for_each(|quota| quota.count_as_live());
        }
    }
    Ok(())
}
