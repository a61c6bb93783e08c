//! Waiting for pending work, while signal handlers and finalisers run.

use crate::ffi::{Failure, Outcome, Runtime, sys};
use nx_array_core::ledger::{self, Span};
use nx_array_core::work::Work;
use nx_array_core::{Error, Result};
use nx_array_io::file::Wait;
use std::cell::{OnceCell, RefCell};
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
pub(crate) fn wait_for(rt: &mut Runtime, spans: &[Span]) -> Outcome<()> {
    // Even the ledger's lock is taken with OCaml's released, since a long holder would stall it.
    let ticket = OnceCell::new();
    wait_in_ledger(rt, None, |patience| {
        ledger::wait(spans, *ticket.get_or_init(ledger::now), patience)
    })
}

/// Waits until it is `work`'s turn, and then runs `settle`, which may wait too. `false` if the work
/// had to give its place up meanwhile.
pub(crate) fn wait_for_turn(
    rt: &mut Runtime,
    work: &Arc<Work>,
    settle: impl FnOnce(&mut Runtime) -> Outcome<()>,
) -> Outcome<bool> {
    struct Listed;
    impl Drop for Listed {
        fn drop(&mut self) {
            STARTING.with_borrow_mut(Vec::pop);
        }
    }
    STARTING.with_borrow_mut(|starting| starting.push(work.clone()));
    let _listed = Listed;
    wait_in_ledger(rt, Some(work), |patience| {
        Ok(work.has_ended() || work.wait_for_turn(patience)?)
    })?;
    settle(rt)?;
    Ok(!work.has_ended())
}

/// Repeats `is_over`, which may sleep as long as it is told to, until it says so.
fn wait_in_ledger(
    rt: &mut Runtime,
    own: Option<&Arc<Work>>,
    is_over: impl Fn(Duration) -> Result<bool>,
) -> Outcome<()> {
    if rt.released(|| is_over(Duration::ZERO))? {
        return Ok(());
    }
    // This may be a handler or a finaliser inside `Work.start`, whose work cannot end before it
    // returns. So that work gives its place up, and takes a new one afterwards.
    let interrupted = STARTING.with_borrow(Vec::clone);
    let is_own = |work: &Arc<Work>| own.is_some_and(|own| Arc::ptr_eq(own, work));
    rt.released(|| interrupted.iter().filter(|work| !is_own(work)).for_each(|work| work.finish()));
    let mut search = DroppedWorkSearch::new();
    while !rt.released(|| is_over(PATIENCE))? {
        rt.run_signal_handlers()?;
        search.advance(rt)?;
    }
    Ok(())
}

/// [`wait_in_ledger`] for what ends by itself, with no help from the collector.
pub(crate) fn wait_until(
    rt: &mut Runtime,
    is_over: impl Fn(Duration) -> Result<bool>,
) -> Outcome<()> {
    while !rt.released(|| is_over(PATIENCE))? {
        rt.run_signal_handlers()?;
    }
    Ok(())
}

/// [`Runtime::acquire`] for a function that loads a file, and must first wait for its writes.
pub(crate) fn loading<T>(rt: &mut Runtime, load: impl Fn(Wait) -> Result<T>) -> Outcome<T> {
    let (name, failure) = (rt.name, RefCell::<Option<Failure>>::new(None));
    let began = OnceCell::new();
    let wait = |span: Span| {
        let mut failure = failure.borrow_mut();
        if failure.is_none() && span.queue.may_be_busy() {
            // Older losses do not count, since the file may have been written again by other means.
            let now = *began.get_or_init(ledger::now);
            let is_over = |patience| ledger::wait_heeding(&[span], now, patience, now);
            // SAFETY: `acquire` has released the lock, and a `Wait` cannot go to another thread.
            *failure =
                unsafe { Runtime::retaken(name, |rt| wait_in_ledger(rt, None, is_over)) }.err();
        }
        // The loader cannot carry an OCaml exception, so it is only told to stop.
        if failure.is_some() { Err(Error::System("the wait has failed".into())) } else { Ok(()) }
    };
    let loaded = rt.acquire(|| load(&wait));
    failure.take().map_or(loaded, Err)
}

/// Work that its owner dropped fails only once it is collected, and a thread that waits allocates
/// nothing. So a long wait drives the collector: in short slices, since a whole collection of a
/// large heap would outlast the work and keep Ctrl-C waiting.
struct DroppedWorkSearch {
    resumes_at: Instant,
    rest: Duration,
    /// The count of major cycles at which this round ends, and the time that it has taken.
    round: Option<(i64, Duration)>,
}

impl DroppedWorkSearch {
    const FIRST_REST: Duration = Duration::from_millis(250);
    const LONGEST_REST: Duration = Duration::from_secs(4);
    /// Spent collecting between two looks at the work.
    const STEP: Duration = Duration::from_millis(10);
    /// As many as `Gc.full_major` takes to finalise all that was unreachable.
    const CYCLES: i64 = 3;
    const SLICES_PER_CYCLE: usize = 1000;

    fn new() -> DroppedWorkSearch {
        let rest = Self::FIRST_REST;
        DroppedWorkSearch { resumes_at: Instant::now() + rest, rest, round: None }
    }

    fn advance(&mut self, rt: &mut Runtime) -> Outcome<()> {
        let start = Instant::now();
        while self.resumes_at <= start && start.elapsed() < Self::STEP {
            let slice = Instant::now();
            // Other domains do their share of a cycle only as far as the pace asks them to.
            // SAFETY: the lock is held. It only adds to a counter.
            unsafe { sys::caml_adjust_gc_speed(1, Self::SLICES_PER_CYCLE) };
            let cycles = rt.call(c"nx_array.collect_a_slice")?;
            let (last, spent) = self.round.get_or_insert((cycles + Self::CYCLES, Duration::ZERO));
            *spent += slice.elapsed();
            if cycles >= *last {
                self.rest = (2 * self.rest).min(Self::LONGEST_REST).max(20 * *spent);
                (self.resumes_at, self.round) = (Instant::now() + self.rest, None);
            }
        }
        Ok(())
    }
}
