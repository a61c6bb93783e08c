//! The shipped claim state, under every interleaving of its users.
//!
//! Loom reports two accesses to a cell that nothing orders. So a use after the bytes have gone
//! back, or during someone else's exclusive hold, fails the model even if this run got away with
//! it.

use loom::cell::UnsafeCell;
use nx_array_core::Answer;
use state::{ClaimState, Last};
use std::sync::Arc;

#[path = "../src/memory/state.rs"]
mod state;

mod sync {
    pub use loom::sync::atomic::AtomicU64;
}

struct Memory {
    state: ClaimState,
    /// Read by every holder, and written by whoever gives the bytes back.
    times_given_back: UnsafeCell<u32>,
    /// Read under a claim, and written by whoever has the memory to itself.
    elements: UnsafeCell<u32>,
}

// SAFETY: loom runs one thread at a time, and checks each access to the cells.
unsafe impl Sync for Memory {}

fn read(cell: &UnsafeCell<u32>) -> u32 {
    // SAFETY: loom has just checked the access.
    cell.with(|value| unsafe { *value })
}

fn increment(cell: &UnsafeCell<u32>) {
    // SAFETY: loom has just checked the access.
    cell.with_mut(|value| unsafe { *value += 1 });
}

impl Memory {
    fn settle(&self, last: Last) {
        if last.0 {
            increment(&self.times_given_back);
        }
    }

    fn touch(&self) {
        assert_eq!(read(&self.times_given_back), 0, "a holder found the bytes gone");
    }

    fn read(&self) {
        self.touch();
        read(&self.elements);
    }

    fn write_alone(&self) {
        self.touch();
        increment(&self.elements);
    }
}

/// One use of a memory, in the steps that `Memory` takes for it.
#[derive(Clone, Copy, Debug)]
enum User {
    Kernel,
    Export,
    AtomicHandle,
    Exclusive,
    /// A kernel is still running on the lent buffer when the hold ends.
    OutlivedExclusive,
    /// `keep`, which looks for the memory's lender.
    Keep,
    Donate,
    Free,
    EndOfScope,
}

use User::*;

const USERS: [User; 9] =
    [Kernel, Export, AtomicHandle, Exclusive, OutlivedExclusive, Keep, Donate, Free, EndOfScope];

impl User {
    /// Whether it was this user that killed the memory.
    fn run(self, memory: &Memory) -> Result<bool, Answer> {
        let state = &memory.state;
        let was_dead = state.is_dead();
        match self {
            Kernel | Export | AtomicHandle | Free => state.claim()?,
            Exclusive | OutlivedExclusive => state.begin_exclusive()?,
            Keep => state.pin_unless_dead()?,
            Donate => state.donate()?,
            EndOfScope => memory.settle(state.kill()?),
        }
        assert!(!was_dead, "{self:?} was admitted to a dead memory");
        let release = || memory.settle(state.release());
        let mut has_killed = matches!(self, Donate | EndOfScope);
        match self {
            Kernel => {
                memory.read();
                release();
            }
            Export => {
                state.claim_again();
                release();
                memory.read();
                release();
            }
            AtomicHandle => {
                state.pin();
                release();
                memory.touch();
                memory.settle(state.unpin());
            }
            Exclusive => {
                memory.write_alone();
                release();
                memory.settle(state.end_exclusive());
            }
            OutlivedExclusive => {
                memory.write_alone();
                memory.settle(state.end_exclusive());
                memory.read();
                release();
            }
            Keep => {
                memory.touch();
                memory.settle(state.unpin());
            }
            Donate => {
                memory.write_alone();
                memory.settle(state.unpin());
            }
            Free => {
                has_killed = state.free().map(|last| memory.settle(last)).is_ok();
                memory.touch();
                release();
            }
            EndOfScope => {}
        }
        Ok(has_killed)
    }
}

fn check(users: Vec<User>, preemptions: Option<usize>) {
    println!("{users:?}");
    let mut model = loom::model::Builder::new();
    model.preemption_bound = preemptions;
    model.check(move || {
        let memory = Arc::new(Memory {
            state: ClaimState::new(),
            times_given_back: UnsafeCell::new(0),
            elements: UnsafeCell::new(0),
        });
        let start = |&user: &User| {
            let memory = memory.clone();
            loom::thread::spawn(move || user.run(&memory))
        };
        let others: Vec<_> = users[1..].iter().map(start).collect();
        let mut outcomes = vec![users[0].run(&memory)];
        outcomes.extend(others.into_iter().map(|thread| thread.join().unwrap()));

        assert!(outcomes.iter().any(Result::is_ok), "everybody was refused");
        let killers = outcomes.iter().filter(|outcome| **outcome == Ok(true)).count() as u32;
        assert_eq!(killers, u32::from(memory.state.is_dead()), "a memory dies once");
        assert_eq!(read(&memory.times_given_back), killers, "the dead go back once");
        assert_eq!(memory.state.claims(), 0);
        assert_eq!(memory.state.begin_exclusive().is_ok(), killers == 0, "a hold is left");
    });
}

#[test]
fn any_two_users() {
    for (i, &a) in USERS.iter().enumerate() {
        USERS[i..].iter().for_each(|&b| check(vec![a, b], None));
    }
}

#[test]
fn a_user_a_sole_owner_and_a_killer() {
    for (user, owner, killer) in [
        (Kernel, Exclusive, Free),
        (Kernel, Donate, Free),
        (AtomicHandle, Donate, EndOfScope),
        (Kernel, OutlivedExclusive, EndOfScope),
    ] {
        check(vec![user, owner, killer], Some(2));
    }
}
