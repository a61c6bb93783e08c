//! The host's cache of blocks. It is one test, since the cache is the process's.

use nx_array_memory::host::{Contents, DEFAULT_ALIGNMENT, HostBlock, stop_caching};
use std::time::Duration;

const LEN: usize = 3 << 20;
/// A thread keeps four of these.
const MIDDLE: usize = 256 << 10;

fn block(len: usize, alignment: usize) -> HostBlock {
    HostBlock::new(len, alignment, Contents::Unspecified).unwrap()
}

fn reused(len: usize) -> Option<HostBlock> {
    HostBlock::reused(len, DEFAULT_ALIGNMENT, Contents::Unspecified)
}

fn a_thread_keeps_only_its_last_middle_sized_blocks() {
    let address = |block: HostBlock| block.as_ptr().addr();
    let drain = move || {
        let blocks = Vec::from_iter(std::iter::from_fn(|| reused(MIDDLE)));
        Vec::from_iter(blocks.into_iter().rev().map(address))
    };
    let freed = Vec::from_iter([(); 6].map(|()| block(MIDDLE, 1)).map(address));
    assert_eq!(std::thread::spawn(drain).join().unwrap(), freed[..2]);
    assert_eq!(drain(), freed[2..]);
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

    a_thread_keeps_only_its_last_middle_sized_blocks();

    // Taking a block would refresh it, so each look at the cache ends with a longer wait.
    let has_gone = [3, 6, 24].into_iter().any(|seconds| {
        std::thread::sleep(Duration::from_secs(seconds));
        reused(LEN).is_none()
    });
    assert!(has_gone);

    drop((block(LEN, 1), block(MIDDLE, 1)));
    stop_caching();
    assert!(reused(LEN).is_none() && reused(MIDDLE).is_none());
    drop(block(LEN, 1));
    assert!(reused(LEN).is_none());
}
