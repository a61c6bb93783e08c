//! The ledger's basic types: accounts, spans and tickets.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A part of the ledger. Memories that can share bytes share an account.
#[derive(Clone, Copy, PartialEq)]
pub struct Account {
    pub(crate) id: u64,
    /// Tells apart the memories that share an `id`. `forget_losses` forgets only the losses that
    /// were recorded under the same keeper.
    pub(super) keeper: u64,
}

impl Account {
    /// All foreign memory shares an account, since any two may be the same bytes.
    const FOREIGN: u64 = 1 << 63;

    /// The account of the allocation at this address.
    #[inline]
    pub(crate) fn at(address: usize) -> Account {
        Account { id: address as u64, keeper: 0 }
    }

    pub(crate) fn fresh() -> Account {
        static NEXT: AtomicU64 = AtomicU64::new(Account::FOREIGN + 1);
        Account { id: NEXT.fetch_add(1, Relaxed), keeper: 0 }
    }

    pub(crate) fn foreign() -> Account {
        Account { id: Account::FOREIGN, keeper: 0 }.with_new_keeper()
    }

    pub(crate) fn with_new_keeper(self) -> Account {
        Account { keeper: Account::fresh().id, ..self }
    }

    pub(crate) fn is_foreign(self) -> bool {
        self.id == Account::FOREIGN
    }
}

/// One use of the bytes from `start` up to `end`.
#[derive(Clone, Copy)]
pub struct Span {
    pub account: Account,
    /// The GPU whose addresses these are, if any.
    pub gpu: Option<u32>,
    pub start: u64,
    pub end: u64,
    pub written: bool,
}

/// A place in the order of all the host's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub(super) u64);

impl Ticket {
    /// Ahead of all work.
    pub(super) const FIRST: Ticket = Ticket(0);
    /// Behind all work, present and future.
    pub(super) const LAST: Ticket = Ticket(u64::MAX);
}
