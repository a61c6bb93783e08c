//! The shipped ledger, under every interleaving of its users.
//!
//! The elements are a cell of loom's, so two accesses that the ledger does not order fail the
//! model. So does a waiter that is never woken, since loom's waits have no timeout.

use ledger::bell::Bell;
use ledger::book::Book;
use ledger::fences::{Fence, Timeline, Touch};
use ledger::shared::Ledger;
use ledger::span::{Account, Span, Ticket};
use ledger::wait::{GpuWait, Progress};
use loom::cell::UnsafeCell;
use loom::thread::spawn;
use nx_array_core::{Error, Result};
use nx_array_memory::headroom;
use std::sync::Arc;
use std::time::Duration;

#[path = "../src/ledger"]
#[allow(dead_code, reason = "the models use a part")]
mod ledger {
    pub mod bell;
    pub mod book;
    pub mod fences;
    pub mod shared;
    pub mod span;
    mod span_set;
    pub mod wait;
}

mod sync {
    pub use loom::sync::atomic::AtomicU32;
    pub use loom::sync::{Condvar, Mutex, MutexGuard as Locked};

    pub struct Lock<T>(pub Mutex<T>);

    impl<T> Lock<T> {
        pub fn lock(&self) -> Locked<'_, T> {
            self.0.lock().unwrap()
        }
    }

    pub fn forks() -> u64 {
        0
    }
}

const FOREVER: Duration = Duration::from_secs(1 << 20);

loom::lazy_static! {
    static ref BELL: Bell = Bell::default();
    static ref GPU: Gpu = Gpu::default();
}

struct World {
    ledger: Box<Ledger>,
    account: Account,
    elements: UnsafeCell<u32>,
}

// SAFETY: loom runs one thread at a time, and checks each access to the cell.
unsafe impl Sync for World {}

impl World {
    fn span(&self, start: u64, end: u64, written: bool) -> Span {
        Span { account: self.account, gpu: None, start, end, written }
    }

    fn enqueue(&self, span: Span) -> Ticket {
        self.ledger.enqueue(Arc::new(vec![span]), || Ok(())).unwrap()
    }

    /// What the door does before a kernel.
    fn enter(&self, span: Span) -> Result<()> {
        if span.gpu.is_some() || self.ledger.may_be_busy(span.account) {
            let progress = self.ledger.wait(&[span], GpuWait::Await).advance(FOREVER)?;
            assert_eq!(progress, Progress::Over);
        }
        Ok(())
    }

    /// Waits for a ticket's turn, appends a digit to the elements, and gives the ticket up.
    fn append(&self, span: Span, ticket: Ticket, digit: u32) {
        let progress = self.ledger.wait(&[span], GpuWait::Skip).ahead_of(ticket).advance(FOREVER);
        assert_eq!(progress, Ok(Progress::Over));
        self.write(digit);
        self.ledger.retire(ticket, None);
    }

    fn write(&self, digit: u32) {
        // SAFETY: loom has just checked the access.
        self.elements.with_mut(|value| unsafe { *value = 10 * *value + digit });
    }

    fn read(&self) -> u32 {
        // SAFETY: loom has just checked the access.
        self.elements.with(|value| unsafe { *value })
    }
}

fn model(scenario: fn(Arc<World>)) {
    // Printing a backtrace from one of loom's small stacks would hang.
    std::panic::set_hook(Box::new(|failure| eprintln!("{failure}")));
    let mut builder = loom::model::Builder::new();
    // Making each of the ledger's counters is a step of its own.
    builder.max_branches = 10_000;
    builder.preemption_bound = Some(3);
    builder.check(move || {
        // The first use of a static of loom's would order the threads.
        let _ = (&*BELL, &*GPU);
        let ledger = Box::new(Ledger {
            book: sync::Lock(sync::Mutex::new(Book::new())),
            busy: std::array::from_fn(|_| sync::AtomicU32::new(0)),
            bell: || &BELL,
        });
        scenario(Arc::new(World {
            ledger,
            account: Account::fresh(),
            elements: UnsafeCell::new(0),
        }));
    });
}

#[test]
fn a_kernel_sees_the_work_before_it_whether_or_not_it_waits() {
    model(|world| {
        let (span, worker) = (world.span(0, 8, true), world.clone());
        let ticket = world.enqueue(span);
        let worker = spawn(move || worker.append(span, ticket, 1));
        world.enter(world.span(4, 6, false)).unwrap();
        assert_eq!(world.read(), 1);
        worker.join().unwrap();
        assert!(!world.ledger.may_be_busy(world.account));
    });
}

#[test]
fn overlapping_works_take_turns_in_the_order_of_their_tickets() {
    model(|world| {
        let start = |span: Span, digit| {
            let (ticket, worker) = (world.enqueue(span), world.clone());
            spawn(move || worker.append(span, ticket, digit))
        };
        let workers = [start(world.span(0, 8, true), 1), start(world.span(6, 9, true), 2)];
        workers.into_iter().for_each(|worker| worker.join().unwrap());
        assert_eq!(world.read(), 12);
    });
}

#[test]
fn works_that_start_at_once_exclude_each_other() {
    model(|world| {
        let run = |world: &World, digit| {
            let span = world.span(0, 8, true);
            world.append(span, world.enqueue(span), digit);
        };
        let other = world.clone();
        let other = spawn(move || run(&other, 1));
        run(&world, 2);
        other.join().unwrap();
        assert!([12, 21].contains(&world.read()));
    });
}

#[test]
fn a_failure_reaches_whoever_waits_and_spares_other_bytes() {
    model(|world| {
        let (ticket, worker) = (world.enqueue(world.span(0, 8, true)), world.clone());
        let worker = spawn(move || worker.ledger.retire(ticket, Some("unplugged")));
        assert_eq!(world.enter(world.span(8, 9, true)), Ok(()));
        assert_eq!(world.enter(world.span(7, 9, false)), Err(Error::Lost("unplugged".into())));
        worker.join().unwrap();
    });
}

#[test]
fn a_follower_is_called_once_and_after_the_work_ahead() {
    model(|world| {
        let (span, worker, follower) = (world.span(0, 8, true), world.clone(), world.clone());
        let (ahead, own) = (world.enqueue(span), world.enqueue(span));
        let worker = spawn(move || worker.append(span, ahead, 1));
        world.ledger.follow(&[span], own, false, Box::new(move || follower.write(2)));
        worker.join().unwrap();
        assert_eq!(world.read(), 12);
    });
}

/// It has passed whichever fence it is asked to wait for, and remembers the latest.
#[derive(Default)]
struct Gpu(sync::Mutex<u64>);

impl Timeline for Gpu {
    fn name(&self) -> &str {
        "model"
    }

    fn has_passed(&self, fence: Fence, _: Duration) -> Result<bool> {
        *self.0.lock().unwrap() = fence.0;
        Ok(true)
    }
}

#[test]
fn a_wait_includes_the_kernels_that_pending_work_goes_on_to_launch() {
    model(|world| {
        world.ledger.add_gpu(0, &*GPU);
        let span = Span { gpu: Some(0), ..world.span(0, 8, true) };
        let (ticket, worker) = (world.enqueue(span), world.clone());
        let worker = spawn(move || {
            worker.ledger.record(0, Fence(1), &[Touch::from(&span)]);
            worker.ledger.record(0, Fence(2), &[Touch { start: 8, end: 9, written: true }]);
            worker.ledger.retire(ticket, None);
        });
        world.enter(Span { written: false, ..span }).unwrap();
        assert_eq!(*GPU.0.lock().unwrap(), 1);
        worker.join().unwrap();
    });
}
