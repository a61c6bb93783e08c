//! Surviving a store into a mapped file that has been cut short, or whose disk is full.
//!
//! The system reports both by `SIGBUS`, which ends the process. While a [`Guard`] exists, a handler
//! puts scratch pages in place of the mapping that faulted, so that the stores run to their end and
//! the caller can report an error. Any other `SIGBUS` goes to the action that was there before.

use memmap2::MmapRaw;
use nx_array_memory::process::Lock;
use std::cell::{Cell, UnsafeCell};
use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::mem::{MaybeUninit, transmute, zeroed};
use std::ptr::{null, null_mut};
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

/// The handler is installed while this is above 0.
static GUARDS: Lock<usize> = Lock::new(0);

struct DisplacedAction(UnsafeCell<MaybeUninit<libc::sigaction>>);

// SAFETY: it is written only under `GUARDS`, before the handler can run.
unsafe impl Sync for DisplacedAction {}

static DISPLACED: DisplacedAction = DisplacedAction(UnsafeCell::new(MaybeUninit::uninit()));

thread_local! {
    /// The first page that this thread is storing into, and the end. The handler empties it.
    static WATCHED: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

/// # Safety
/// A guard has been made.
unsafe fn displaced() -> libc::sigaction {
    // SAFETY: the first guard filled it.
    unsafe { DISPLACED.0.get().read().assume_init() }
}

/// Does what would have been done with no guard, which stays in place if the process goes on.
///
/// # Safety
/// These are the arguments of the handler.
unsafe fn pass_on(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    type WithInfo = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    // SAFETY: the handler runs only under a guard, and an action's flags give its function's type.
    unsafe {
        let action = displaced();
        match action.sa_sigaction {
            libc::SIG_IGN if (*info).si_code <= 0 => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            own if action.sa_flags & libc::SA_SIGINFO != 0 => {
                transmute::<usize, WithInfo>(own)(signal, info, context);
            }
            own => transmute::<usize, extern "C" fn(c_int)>(own)(signal),
        }
    }
}

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let (start, end) = WATCHED.get();
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let kind = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANON;
    // SAFETY: the system fills `info`. The watched pages are a mapping that only this thread uses,
    // and `mmap` is a bare system call, which a handler may make.
    unsafe {
        let is_ours = (*info).si_code > 0 && (start..end).contains(&(*info).si_addr().addr());
        if is_ours && libc::mmap(start as _, end - start, access, kind, -1, 0) != libc::MAP_FAILED {
            WATCHED.set((0, 0));
        } else {
            pass_on(signal, info, context);
        }
    }
}

/// Lets this thread call [`Guard::survives`].
pub(crate) struct Guard {
    /// A thread that blocks `SIGBUS`, as a stream's team does, would be killed by it.
    old_mask: libc::sigset_t,
    _this_thread: PhantomData<*const ()>,
}

impl Guard {
    pub(crate) fn new() -> Guard {
        let mut guards = GUARDS.lock();
        *guards += 1;
        // SAFETY: zeros are a valid action and a valid set, and the calls fill what they are given.
        unsafe {
            if *guards == 1 {
                let mut action: libc::sigaction = zeroed();
                action.sa_sigaction = handle as *const () as usize;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
                libc::sigaction(libc::SIGBUS, null(), DISPLACED.0.get().cast());
                libc::sigaction(libc::SIGBUS, &action, null_mut());
            }
            let (mut only_sigbus, mut old_mask) = (zeroed(), zeroed());
            libc::sigemptyset(&mut only_sigbus);
            libc::sigaddset(&mut only_sigbus, libc::SIGBUS);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &only_sigbus, &mut old_mask);
            Guard { old_mask, _this_thread: PhantomData }
        }
    }

    /// Runs `store`, which writes `mapping` on this thread alone. `None` if a page of the file
    /// could not be had, in which case only some of the stores have reached it.
    pub(crate) fn survives<T>(&self, mapping: MmapRaw, store: impl FnOnce() -> T) -> Option<T> {
        // SAFETY: it takes no pointer.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let first = mapping.as_ptr().addr();
        WATCHED.set((first - first % page, first + mapping.len()));
        compiler_fence(SeqCst);
        let result = store();
        compiler_fence(SeqCst);
        (WATCHED.replace((0, 0)) != (0, 0)).then_some(result)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        WATCHED.set((0, 0));
        let mut guards = GUARDS.lock();
        *guards -= 1;
        // SAFETY: `new` filled the mask, and zeros are a valid action.
        unsafe {
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.old_mask, null_mut());
            let mut current: libc::sigaction = zeroed();
            libc::sigaction(libc::SIGBUS, null(), &mut current);
            // An action that the program has set meanwhile stays.
            if *guards == 0 && current.sa_sigaction == handle as *const () as usize {
                libc::sigaction(libc::SIGBUS, &displaced(), null_mut());
            }
        }
    }
}
