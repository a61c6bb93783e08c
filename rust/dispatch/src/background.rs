//! Background copies, and the few threads that do them.
//!
//! The ledger orders the jobs. One that is not yet free to run follows the work ahead of it, and
//! takes no thread meanwhile, so it holds up nothing that does not depend on it.

use crate::copies::wrong_dst;
use crate::transfer::transfer;
use nx_array_core::panics::{lock, panic_message};
use nx_array_core::{Error, Result};
use nx_array_memory::door::{Reach, slots};
use nx_array_memory::ledger::{GpuWait, Progress};
use nx_array_memory::process::{PerProcess, spawn};
use nx_array_memory::{Array, Door, Memory, Work};
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

/// A fetch and a write-back for each of two streams.
const MAX_THREADS: usize = 4;

struct Job {
    work: Work,
    dst: Array,
    src: Array,
}

#[derive(Default)]
struct Board {
    jobs: VecDeque<Arc<Job>>,
    threads: usize,
    idle: usize,
}

#[derive(Default)]
struct Copiers {
    board: Mutex<Board>,
    posted: Condvar,
}

static COPIERS: PerProcess<Copiers> = PerProcess::new();

/// Passes the door, and leaves the copy as pending work. If it fails, `dst` is lost.
pub fn transfer_async(dst: Array, src: Array) -> Result<()> {
    let mut slots = slots::<2>();
    let mut door = Door::new(&mut slots);
    door.push(&dst, true);
    door.push(&src, false);
    door.admit_or_refuse(Reach::AnyDevice)?;
    if dst.layout().shape() != src.layout().shape() {
        return Err(wrong_dst(&door));
    }
    if dst.layout().numel() == 0 {
        return Ok(());
    }
    COPIERS.get().require_thread()?;
    let work = Work::start(&door)?;
    drop(door);
    Arc::new(Job { work, dst, src }).schedule(false);
    Ok(())
}

impl Job {
    fn schedule(self: Arc<Job>, was_woken: bool) {
        let job = self.clone();
        self.work.follow(was_woken, move || COPIERS.get().post(job));
    }

    fn attempt(self: Arc<Job>) {
        let progress = self.work.advance(&mut self.work.turn(GpuWait::Skip), Duration::ZERO);
        match progress {
            Ok(Progress::BehindWork | Progress::BehindGpu) => self.schedule(true),
            Ok(Progress::Over) => match catch_unwind(AssertUnwindSafe(|| self.copy())) {
                Ok(Ok(())) => self.work.finish(),
                Ok(Err(error)) => self.work.fail(&error.to_string()),
                Err(payload) => self.work.fail(&format!("panic: {}", panic_message(&*payload))),
            },
            // Work ahead of this one was lost, and `advance` has already failed this one too.
            Err(_) => {}
        }
    }

    fn copy(&self) -> Result<()> {
        // SAFETY: the work claims both memories, even dead ones, and only this job ends it.
        let claim =
            |array: &Array| unsafe { Memory::claim_again(Arc::as_ptr(array.buffer().memory())) };
        transfer(self.dst.view(&claim(&self.dst)), self.src.view(&claim(&self.src)))
    }
}

impl Copiers {
    fn add_thread(&'static self, board: &mut Board) {
        if spawn("nx-copy", || self.serve()) {
            board.threads += 1;
            board.idle += 1;
        }
    }

    /// Makes sure that there is a thread. They never exit, so one is enough for every job to run in
    /// the end.
    fn require_thread(&'static self) -> Result<()> {
        let mut board = lock(&self.board);
        if board.threads == 0 {
            self.add_thread(&mut board);
        }
        match board.threads {
            0 => Err(Error::System("the system has no thread for background copies".into())),
            _ => Ok(()),
        }
    }

    fn post(&'static self, job: Arc<Job>) {
        let mut board = lock(&self.board);
        board.jobs.push_back(job);
        if board.jobs.len() > board.idle && board.threads < MAX_THREADS {
            self.add_thread(&mut board);
        }
        drop(board);
        self.posted.notify_one();
    }

    fn serve(&self) {
        let mut board = lock(&self.board);
        loop {
            board = (self.posted.wait_while(board, |board| board.jobs.is_empty()))
                .unwrap_or_else(PoisonError::into_inner);
            let job = board.jobs.pop_front().expect("the wait ended on a job");
            board.idle -= 1;
            drop(board);
            job.attempt();
            board = lock(&self.board);
            board.idle += 1;
        }
    }
}
