//! Counts of what arrays and kernels hold that is scarce, and that is not allocated bytes.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub static MAPPINGS: Quota = Quota::new(most_mappings);
pub static OPEN_FILES: Quota = Quota::new(most_open_files);
/// The bytes of private mappings. Any of them may have been written, and so be resident.
pub static PRIVATE_BYTES: Quota = Quota::new(|| usize::MAX);
/// Compiled variants of the kernels that are reachable, or not yet collected.
pub static COMPILED_KERNELS: Quota = Quota::new(|| usize::MAX);

pub struct Quota {
    held: AtomicUsize,
    /// The least that was held since the last collection for its sake.
    survivors: AtomicUsize,
    limit: fn() -> usize,
}

/// A part of a quota, which goes back when this drops.
pub struct Share(&'static Quota, usize);

impl Quota {
    const fn new(limit: fn() -> usize) -> Quota {
        Quota { held: AtomicUsize::new(0), survivors: AtomicUsize::new(0), limit }
    }

    pub fn take(&'static self, amount: usize) -> Share {
        self.held.fetch_add(amount, Relaxed);
        Share(self, amount)
    }

    pub fn limit(&self) -> usize {
        (self.limit)()
    }

    pub fn is_spent(&self) -> bool {
        self.held.load(Relaxed) >= self.limit()
    }

    /// What is new, as a fraction of the garbage that is tolerated. That is a quarter of what the
    /// limit leaves, and at most `slack` more than is live.
    pub fn fullness(&self, slack: usize) -> f32 {
        let held = self.held.load(Relaxed);
        let survivors = self.survivors.fetch_min(held, Relaxed).min(held);
        let allowed = (self.limit().saturating_sub(survivors) / 4).min(survivors + slack);
        (held - survivors) as f32 / allowed.max(1) as f32
    }

    /// Says that all that is held has just survived a full collection.
    pub fn count_as_live(&self) {
        self.survivors.store(self.held.load(Relaxed), Relaxed);
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.held.fetch_sub(self.1, Relaxed);
    }
}

/// An eighth of the process's mappings are left for `malloc`, threads and OCaml's heap, which abort
/// if they get none. Only Linux has a limit.
fn most_mappings() -> usize {
    static MOST: AtomicUsize = AtomicUsize::new(0);
    if !cfg!(target_os = "linux") {
        return usize::MAX;
    }
    if MOST.load(Relaxed) == 0 {
        let text = std::fs::read_to_string("/proc/sys/vm/max_map_count");
        // With no descriptor to read it by, the next call tries again.
        let Some(limit) = text.ok().and_then(|text| text.trim().parse::<usize>().ok()) else {
            return usize::MAX;
        };
        MOST.store(limit - limit / 8, Relaxed);
    }
    MOST.load(Relaxed)
}

fn most_open_files() -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: it writes only `limit`.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    limit.rlim_cur as usize
}
