//! When to collect, judged by the library's own count of bytes over all domains.
//!
//! An array's handle is a few words in the minor heap, so the collector sees no reason to run. The
//! library asks for a minor collection each time arrays have grown by a *nursery's* worth. Most
//! temporaries are dead by then, and their blocks are reused while still in the processor's cache.
//! Only what survives speeds the major collector up.
//!
//! The figures are shared without a lock. A race only moves a collection a little.

use crate::caller::Caller;
use crate::major::{collect_gradually, hasten};
use nx_array_memory::{Descriptor, Memory, host, tidy};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

const MIB: usize = 1 << 20;
const LEAST_NURSERY: usize = MIB / 8;
/// About what finalising an array takes. No size of nursery spares it.
const FINALISING_NANOSECONDS: u64 = 100;
const MOST_NURSERY: usize = 64 * MIB;
/// The garbage that the major collector is paced to allow, beyond as much as is live.
pub(crate) const SLACK: usize = 256 * MIB;

static NURSERY: AtomicUsize = AtomicUsize::new(LEAST_NURSERY);
/// Counts the minor collections that were asked for. It starts at 1, so that a memory whose birth
/// was never recorded, such as one loaded from a file, has a birth of 0 and is never young.
static COLLECTIONS: AtomicU32 = AtomicU32::new(1);
/// When the last one ended, by [`nanoseconds`].
static LAST_ENDED: AtomicU64 = AtomicU64::new(0);
/// The fewest bytes that were held since the last minor collection. Those above it are young.
static OLD: AtomicUsize = AtomicUsize::new(0);
/// [`OLD`] as it was just before the last minor collection.
static EARLIER_OLD: AtomicUsize = AtomicUsize::new(0);
/// The old bytes that the major collector has been hastened for.
static PAID_FOR: AtomicUsize = AtomicUsize::new(0);
/// The bytes that survived the last full collection, on the host and on GPUs: a full card must not
/// excuse garbage on the host. Each sinks slowly while fewer are held, except in a tidy, whose next
/// round will likely need as many again.
static LIVE: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
/// While it is set, every domain that goes on allocating joins the full collection. Otherwise its
/// fresh garbage would be found live.
static IS_OVER_LIMIT: AtomicBool = AtomicBool::new(false);

fn nanoseconds() -> u64 {
    static START: OnceLock<Instant> = OnceLock::new();
    START.get_or_init(Instant::now).elapsed().as_nanos() as u64
}

#[inline]
fn held_by_kind() -> [usize; 2] {
    [host::live_bytes(), nx_array_gpu::live_bytes()]
}

#[inline]
fn held() -> usize {
    held_by_kind().iter().sum()
}

/// Call it before allocating `len` bytes for a result of `inputs`, so that what it frees can be
/// reused. It may collect and release the lock, but runs none of the runtime's code.
#[inline]
pub fn before_allocating(caller: &mut impl Caller, len: usize, inputs: &[Descriptor]) {
    match held().checked_sub(OLD.load(Relaxed)) {
        None => OLD.store(held(), Relaxed),
        Some(young) if young < NURSERY.load(Relaxed) || can_wait(young, len, inputs) => {}
        Some(young) => collect(caller, young, len),
    }
}

#[inline]
pub(crate) fn record_birth(memory: &Memory) {
    memory.birth.store(COLLECTIONS.load(Relaxed), Relaxed);
}

/// A young input is likely a temporary that this call uses last, and a collection now would leave
/// it to the major collector. So it waits a few outputs for a call that starts a new expression.
fn can_wait(young: usize, len: usize, inputs: &[Descriptor]) -> bool {
    let is_young = |input: &Descriptor| input.birth() == COLLECTIONS.load(Relaxed);
    let most = NURSERY.load(Relaxed).saturating_add(len.saturating_mul(8)).min(2 * MOST_NURSERY);
    young < most && inputs.iter().take(4).any(is_young)
}

#[cold]
fn collect(caller: &mut impl Caller, young: usize, len: usize) {
    // Setting it first keeps other domains from asking for the same collection.
    let (old, started) = (OLD.swap(held(), Relaxed), nanoseconds());
    caller.collect_young();
    let ended = nanoseconds();
    OLD.store(held(), Relaxed);
    COLLECTIONS.fetch_add(1, Relaxed);
    // Other domains finalise a moment later, so what is held now may count their garbage. What
    // stayed is therefore known one collection late.
    let stayed = old.saturating_sub(EARLIER_OLD.swap(old, Relaxed));
    // A collection stops every domain, so its share is of the time since anybody's last one.
    let last_ended = LAST_ENDED.swap(ended, Relaxed);
    let since_last = ended.saturating_sub(last_ended).max(1);
    // Estimates how many arrays were finalised, by taking each to be as large as the next one.
    let finalising = young.checked_div(len).unwrap_or(0) as u64 * FINALISING_NANOSECONDS;
    let share_of_time = (ended - started).saturating_sub(finalising) as f32 / since_last as f32;
    // Two domains that ask at once share one collection, which says nothing of its cost.
    if last_ended <= started {
        NURSERY.store(next_nursery(young, stayed, share_of_time), Relaxed);
    }

    // `old` wavers by up to a nursery, as other domains finalise sooner or later. A rise that only
    // undoes such a dip is not paid for again.
    let paid_for = PAID_FOR.load(Relaxed);
    PAID_FOR.store(paid_for.clamp(old, old + MOST_NURSERY), Relaxed);
    // A tidy needs no help from the major collector.
    if old > paid_for && !tidy::is_entered() {
        // Garbage may wait for nearly three cycles, and should stay short of the limit.
        let allowed = SLACK + LIVE[0].load(Relaxed) + caller.heap().bytes;
        hasten(caller, 3.5 * (old - paid_for) as f64 / allowed as f64);
    }
    enforce_limit(caller, if tidy::is_entered() { 0 } else { young / 8 });
}

/// A small nursery keeps blocks warm. A large one promotes less, and stops other domains less.
/// Cold blocks about double a light call's time, so collections may take a large share first.
/// It grows by steps, since a program that has just made its inputs would otherwise have to fault
/// in as much again for its temporaries.
fn next_nursery(young: usize, stayed: usize, share_of_time: f32) -> usize {
    let nursery = NURSERY.load(Relaxed);
    let wanted = if stayed > young / 8 || share_of_time > 0.4 {
        nursery * 2
    } else if stayed <= young / 16 && share_of_time < 0.25 {
        nursery - nursery / if share_of_time < 1.0 / 64.0 { 2 } else { 4 }
    } else {
        nursery
    };
    wanted.clamp(LEAST_NURSERY, MOST_NURSERY)
}

/// Bytes held beyond twice what was last found live.
fn excess() -> usize {
    let beyond = |(held, live): (usize, &AtomicUsize)| held.saturating_sub(2 * live.load(Relaxed));
    held_by_kind().into_iter().zip(&LIVE).map(beyond).max().unwrap_or(0)
}

/// Keeps a domain that outruns the major collector waiting, until the garbage has gone or has
/// turned out to be live.
fn enforce_limit(caller: &mut impl Caller, sinking: usize) {
    for (held, live) in held_by_kind().into_iter().zip(&LIVE) {
        let before = live.load(Relaxed);
        live.store(before.min(held).max(before.saturating_sub(sinking)), Relaxed);
    }
    if excess() <= SLACK && !IS_OVER_LIMIT.load(Relaxed) {
        return;
    }
    let most = SLACK + caller.heap().bytes;
    if excess() > most {
        IS_OVER_LIMIT.store(true, Relaxed);
    }
    if IS_OVER_LIMIT.load(Relaxed) {
        if !collect_gradually(caller, || !IS_OVER_LIMIT.load(Relaxed) || excess() < most / 2) {
            LIVE.iter().zip(held_by_kind()).for_each(|(live, held)| live.store(held, Relaxed));
        }
        IS_OVER_LIMIT.store(false, Relaxed);
        [&OLD, &EARLIER_OLD].iter().for_each(|old| old.store(held(), Relaxed));
    }
}
