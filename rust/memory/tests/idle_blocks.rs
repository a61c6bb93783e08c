//! The host's cache of blocks. It is one test, since the cache is the process's.

use nx_array_memory::host::{Contents, DEFAULT_ALIGNMENT, HostBlock, stop_caching};
use std::time::Duration;

const LEN: usize = 3 << 20;

fn block(len: usize, alignment: usize) -> HostBlock {
    HostBlock::new(len, alignment, Contents::Unspecified).unwrap()
}

fn reused(len: usize) -> Option<HostBlock> {
    HostBlock::reused(len, DEFAULT_ALIGNMENT, Contents::Unspecified)
}

#[test]
fn blocks_are_reused_until_they_are_stale_or_memory_is_scarce() {
    let (first, last) = (block(LEN, 1), block(LEN - 100, 64));
    let addresses = [last.as_ptr(), first.as_ptr()];
    drop((first, last));
    assert!(HostBlock::reused(LEN, 4096, Contents::Unspecified).is_none());
    assert!(HostBlock::reused(LEN, 1, Contents::Zeros).is_none());
    assert!(reused(LEN + 1).is_none());
    let small = block(LEN / 8, 1).as_ptr();
    assert_eq!(HostBlock::new(LEN / 8, 1, Contents::Zeros).unwrap().as_ptr(), small);
    assert_eq!([reused(LEN), reused(LEN)].map(|block| block.unwrap().as_ptr()), addresses);

    // Taking a block would refresh it, so each look at the cache ends with a longer wait.
    let has_gone = [3, 6, 24].into_iter().any(|seconds| {
        std::thread::sleep(Duration::from_secs(seconds));
        reused(LEN).is_none()
    });
    assert!(has_gone);

    drop(block(LEN, 1));
    stop_caching();
    assert!(reused(LEN).is_none());
    drop(block(LEN, 1));
    assert!(reused(LEN).is_none());
}
