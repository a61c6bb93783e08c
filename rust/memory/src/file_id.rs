//! One identity for each file in use, however it was reached.

use crate::ledger::{Account, LEDGER};
use crate::process::Lock;
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;

struct Known {
    users: usize,
    number: u64,
    account: Account,
}

/// The files in use, by device and inode.
struct Files {
    known: BTreeMap<(u64, u64), Known>,
    issued: u64,
}

static FILES: Lock<Files> = Lock::new(Files { known: BTreeMap::new(), issued: 0 });

/// A file's identity. Keep it only alongside an open descriptor or a mapping of the file, which
/// stops the system from reusing the inode.
pub struct FileId {
    inode: (u64, u64),
    number: u64,
    account: Account,
}

impl FileId {
    pub fn of(metadata: &std::fs::Metadata) -> FileId {
        let inode = (metadata.dev(), metadata.ino());
        let mut files = FILES.lock();
        files.issued += 1;
        let number = files.issued;
        let fresh = || Known { users: 0, number, account: Account::fresh() };
        let known = files.known.entry(inode).or_insert_with(fresh);
        known.users += 1;
        FileId { inode, number: known.number, account: known.account }
    }

    pub fn number(&self) -> u64 {
        self.number
    }

    pub(crate) fn account(&self) -> Account {
        self.account
    }
}

impl Drop for FileId {
    fn drop(&mut self) {
        let mut files = FILES.lock();
        let known = files.known.get_mut(&self.inode).expect("a file in use is known");
        known.users -= 1;
        if known.users == 0 {
            files.known.remove(&self.inode);
            drop(files);
            LEDGER.forget_losses(self.account);
        }
    }
}
