//! Allocation, and what happens when memory runs out.

mod common;

use common::{Tester, every_device, simulated};
use nx_array_core::{Dtype, Error};
use nx_array_dispatch::{allocate, buffers};
use nx_array_memory::Location;

const MIB: i64 = 1 << 20;

#[test]
fn garbage_and_idle_blocks_make_room_before_memory_runs_out() {
    let (tester, gpu) = (&mut Tester::default(), simulated(8 << 20));
    let bytes = |tester: &mut Tester, len| allocate::array(tester, gpu, Dtype::Uint8, &[len]);
    let garbage = bytes(tester, 5 * MIB).unwrap();
    tester.garbage.push(garbage);
    let _kept = bytes(tester, 6 * MIB).unwrap();
    assert_eq!(tester.collections, 1);
    assert_eq!(bytes(tester, 3 * MIB).err(), Some(Error::OutOfMemory));
    assert_eq!(tester.collections, 2);
}

#[test]
fn a_buffer_has_the_alignment_that_was_asked_for() {
    for location in every_device() {
        for alignment in [1, 64, 4096, MIB] {
            let buffer = allocate::buffer(&mut Tester::default(), location, 10, alignment).unwrap();
            assert_eq!((buffer.size(), buffer.address() as i64 % alignment), (10, 0));
        }
    }
}

#[test]
fn the_bits_that_an_array_leaves_over_are_zero() {
    let (tester, gpu) = (&mut Tester::default(), simulated(32 << 20));
    let array = allocate::array(tester, gpu, Dtype::Uint4, &[3]).unwrap();
    let (bytes, _claim) = buffers::readable(tester, array.buffer().clone()).unwrap();
    // SAFETY: the buffer is claimed, on the host, and has two bytes.
    assert_eq!(unsafe { (bytes.address() as *const [u8; 2]).read() }, [0xFF, 0]);
}

#[test]
fn a_file_allocates_nothing() {
    let outcome = allocate::buffer(&mut Tester::default(), Location::File(1), 8, 8);
    assert!(matches!(outcome, Err(Error::Invalid(why)) if why.contains("a file has no memory")));
}
