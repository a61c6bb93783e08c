//! Idle blocks and garbage go back. Only one test uses the host, whose count is the process's.

mod common;

use common::{Tester, simulated};
use nx_array_core::Dtype;
use nx_array_dispatch::{allocate, gpus};
use nx_array_memory::{Array, Location, host};
use std::time::{Duration, Instant};

const MIB: usize = 1 << 20;

fn bytes(tester: &mut Tester, location: Location, len: usize) -> Array {
    allocate::array(tester, location, Dtype::Uint8, &[len as i64]).unwrap()
}

/// Whether another library could allocate so many bytes on the GPU.
fn has_room(gpu: Location, len: usize) -> bool {
    let device = gpus::get(gpu.gpu().unwrap()).device;
    // SAFETY: nothing uses the allocation.
    device.allocate(len).is_ok_and(|address| unsafe { device.free(address) }.is_ok())
}

#[test]
fn a_gpu_gives_idle_blocks_back() {
    let (tester, gpu) = (&mut Tester::default(), simulated(16 * MIB));
    let (_kept, garbage) = (bytes(tester, gpu, MIB), bytes(tester, gpu, 4 * MIB));
    tester.garbage.push(garbage);
    allocate::release_cache(tester, gpu).unwrap();
    assert!(has_room(gpu, 15 * MIB) && !has_room(gpu, 16 * MIB));

    drop(bytes(tester, gpu, 8 * MIB));
    let start = Instant::now();
    while !has_room(gpu, 15 * MIB) {
        assert!(start.elapsed() < Duration::from_secs(60), "an idle block stayed");
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[test]
fn only_garbage_is_limited() {
    let tester = &mut Tester::default();
    tester.has_small_heap = true;
    for _ in 0..200 {
        let garbage = bytes(tester, Location::Host, 16 * MIB);
        tester.garbage.push(garbage);
        assert!(host::live_bytes() <= 400 * MIB);
    }
    let before = tester.collections;
    let _live: Vec<Array> = (0..200).map(|_| bytes(tester, Location::Host, 16 * MIB)).collect();
    assert!(tester.collections - before <= 20, "each search of the heap allows twice as much");
}
