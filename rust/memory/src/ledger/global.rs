//! The process's ledger.

use super::bell::Bell;
use super::book::Book;
use super::shared::Ledger;
use crate::process::{Lock, PerProcess};
use std::sync::atomic::AtomicU32;

static BELL: PerProcess<Bell> = PerProcess::new();

pub static LEDGER: Ledger = Ledger {
    book: Lock::new(Book::new()),
    busy: [const { AtomicU32::new(0) }; _],
    bell: || BELL.get(),
};

#[cfg(test)]
mod tests {
    use super::LEDGER;
    use crate::ledger::{Account, GpuWait, Progress, Span, Ticket};
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    use std::time::Duration;

    fn enqueue(span: Span) -> Ticket {
        LEDGER.enqueue(Arc::new(vec![span]), || Ok(())).unwrap()
    }

    /// Follows the work ahead until none is left, as a background copy does.
    fn follow_to_the_end(span: Span, ticket: Ticket, wakings: Arc<AtomicU64>) {
        let was_woken = wakings.fetch_add(1, Relaxed) > 0;
        let progress = LEDGER.wait(&[span], GpuWait::Skip).ahead_of(ticket).advance(Duration::ZERO);
        if progress == Ok(Progress::BehindWork) {
            let again = move || follow_to_the_end(span, ticket, wakings);
            LEDGER.follow(&[span], ticket, was_woken, Box::new(again));
        }
    }

    #[test]
    fn a_follower_is_woken_few_times_in_whatever_order_work_ends() {
        const ROWS: u64 = 2000;
        let orders: [fn(&u64) -> u64; 4] = [
            |&row| row,
            |&row| ROWS - row,
            |&row| row.abs_diff(ROWS / 2),
            |&row| ROWS - row.abs_diff(ROWS / 2),
        ];
        for order in orders {
            let column =
                Span { account: Account::fresh(), gpu: None, start: 0, end: ROWS, written: false };
            let row = |k: u64| Span { start: k, end: k + 1, written: true, ..column };
            let mut rows: Vec<_> = (0..ROWS).map(|k| (k, enqueue(row(k)))).collect();
            let (reader, wakings) = (enqueue(column), Arc::new(AtomicU64::new(0)));
            follow_to_the_end(column, reader, wakings.clone());
            rows.sort_by_key(|(k, _)| order(k));
            rows.into_iter().for_each(|(_, ticket)| LEDGER.retire(ticket, None));
            assert!((2..50).contains(&wakings.load(Relaxed)), "{wakings:?}");
            LEDGER.retire(reader, None);
        }
    }
}
