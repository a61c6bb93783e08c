//! Waiting for pending work, while signal handlers and finalisers run.

use crate::caller::Caller;
use crate::major::FullCollection;
use nx_array_core::Result;
use nx_array_memory::Work;
use nx_array_memory::ledger::{GpuWait, LEDGER, Progress, Span};
use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a wait goes without looking for signals.
pub(crate) const PATIENCE: Duration = Duration::from_millis(25);

thread_local! {
    /// The works for which this thread is inside `Work.start`, outermost first.
    static STARTING: RefCell<Vec<Arc<Work>>> = const { RefCell::new(Vec::new()) };
}

/// Waits for the work that is now pending on the spans.
#[cold]
pub(crate) fn wait_for(caller: &mut impl Caller, spans: &[Span], gpu_wait: GpuWait) -> Result<()> {
    let mut wait = LEDGER.wait(spans, gpu_wait);
    outlast(caller, None, |patience| wait.advance(patience))
}

/// Waits until it is `work`'s turn. `false` if the work had to give its place up meanwhile.
pub(crate) fn wait_for_turn(caller: &mut impl Caller, work: &Arc<Work>) -> Result<bool> {
    struct Listed;
    impl Drop for Listed {
        fn drop(&mut self) {
            STARTING.with_borrow_mut(Vec::pop);
        }
    }
    STARTING.with_borrow_mut(|starting| starting.push(work.clone()));
    let (_listed, mut turn) = (Listed, work.turn(GpuWait::Await));
    outlast(caller, Some(work), |patience| match work.has_ended() {
        true => Ok(Progress::Over),
        false => work.advance(&mut turn, patience),
    })?;
    Ok(!work.has_ended())
}

/// Repeats `advance`, which may sleep as long as it is told to, until its wait is over. `own` is
/// the work whose turn is awaited, if any.
pub(crate) fn outlast(
    caller: &mut impl Caller,
    own: Option<&Arc<Work>>,
    mut advance: impl FnMut(Duration) -> Result<Progress>,
) -> Result<()> {
    // Even this first look releases the caller's lock, since another thread may hold the ledger's
    // for long.
    match caller.released(|| advance(Duration::ZERO))? {
        Progress::Over => return Ok(()),
        Progress::BehindWork => make_way(caller, own),
        Progress::BehindGpu => {}
    }
    let mut search = DroppedWorkSearch::new();
    loop {
        let progress = caller.released(|| advance(PATIENCE))?;
        if progress == Progress::Over {
            return Ok(());
        }
        caller.run_handlers()?;
        if progress == Progress::BehindWork {
            search.advance(caller);
        }
    }
}

/// Avoids a deadlock. A signal handler or a finaliser may start this wait while the thread is
/// inside `Work.start`, whose work cannot end until the handler returns. So that work gives its
/// place up, and takes a new one afterwards.
fn make_way(caller: &mut impl Caller, own: Option<&Arc<Work>>) {
    let mut interrupted = STARTING.with_borrow(Vec::clone);
    interrupted.retain(|work| own.is_none_or(|own| !Arc::ptr_eq(own, work)));
    caller.released(|| interrupted.iter().for_each(|work| work.finish()));
}

/// Work that its owner dropped fails only once it is collected, and a thread that waits allocates
/// nothing. So a long wait drives the collector: in short slices, since a whole collection of a
/// large heap would outlast the work and keep Ctrl-C waiting.
struct DroppedWorkSearch {
    resumes_at: Instant,
    rest: Duration,
    /// The collection under way, and the time that it has taken.
    round: Option<(FullCollection, Duration)>,
}

impl DroppedWorkSearch {
    const FIRST_REST: Duration = Duration::from_millis(250);
    const LONGEST_REST: Duration = Duration::from_secs(4);
    /// Spent collecting between two looks at the work.
    const STEP: Duration = Duration::from_millis(10);

    fn new() -> DroppedWorkSearch {
        let rest = Self::FIRST_REST;
        DroppedWorkSearch { resumes_at: Instant::now() + rest, rest, round: None }
    }

    fn advance(&mut self, caller: &mut impl Caller) {
        let start = Instant::now();
        while self.resumes_at <= start && start.elapsed() < Self::STEP {
            let slice = Instant::now();
            let (collection, spent) =
                self.round.get_or_insert_with(|| (FullCollection::begin(caller), Duration::ZERO));
            let is_over = !collection.advance(caller);
            *spent += slice.elapsed();
            if is_over {
                // Back off, and spend at most about a twentieth of the wait collecting.
                self.rest = (2 * self.rest).min(Self::LONGEST_REST).max(20 * *spent);
                (self.resumes_at, self.round) = (Instant::now() + self.rest, None);
            }
        }
    }
}
