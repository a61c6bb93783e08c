//! Waiting for tickets and for fences.

mod common;

use common::{Tester, every_device, simulated};
use nx_array_core::{AnyElement, Error};
use nx_array_dispatch::{buffers, gpus, ops, work};
use nx_array_memory::{Array, Location};

fn fill(tester: &mut Tester, array: &Array, value: i32) -> Result<(), Error> {
    tester.call(Some(array), &[], |it, door| ops::fill(it, door, AnyElement::of(value)))
}

#[test]
fn a_signal_ends_a_wait_before_anything_is_written() {
    for location in every_device() {
        let tester = &mut Tester::default();
        let array = tester.array(location, &[2], &[1, 2]);
        let work = tester.call(None, &[&array], work::start).unwrap();
        tester.has_signal = true;
        assert_eq!(fill(tester, &array, 9), Err(Error::Interrupted));
        work.finish();
        assert_eq!(
            (tester.values::<i32>(&array), array.buffer().memory().claims()),
            (vec![1, 2], 0)
        );
    }
}

#[test]
fn a_pending_kernel_keeps_only_its_own_buffer_from_being_donated() {
    let (tester, gpu) = (&mut Tester::default(), simulated(32 << 20));
    let (busy, idle) = (tester.array(gpu, &[1], &[1]), tester.array(gpu, &[1], &[2]));
    fill(tester, &busy, 3).unwrap();
    let donate = |tester: &mut Tester, array: &Array| {
        buffers::donate(tester, array.buffer(), "given".into()).unwrap().is_some()
    };
    assert_eq!((donate(tester, &busy), donate(tester, &idle)), (false, true));
    buffers::claim_and_wait(tester, busy.buffer(), true).unwrap();
    assert!(donate(tester, &busy));
}

#[test]
fn a_copy_follows_a_kernel_that_the_ledger_no_longer_lists() {
    let (tester, gpu) = (&mut Tester::default(), simulated(32 << 20));
    let (early, late) = (tester.array(gpu, &[1], &[0]), tester.array(gpu, &[1], &[0]));
    fill(tester, &early, 5).unwrap();
    (0..300).for_each(|k| fill(tester, &late, k).unwrap());
    assert_eq!((tester.values::<i32>(&early), tester.values::<i32>(&late)), (vec![5], vec![299]));
}

#[test]
fn a_failed_gpu_loses_its_arrays_and_no_others() {
    let (tester, gpus) = (&mut Tester::default(), [(); 2].map(|()| simulated(32 << 20)));
    let [lost, spared] = gpus.map(|gpu| tester.array(gpu, &[1], &[4]));
    let Location::Gpu(number) = gpus[0] else { unreachable!() };
    gpus::get(number).trap().unwrap();
    assert!(matches!(buffers::claim_and_wait(tester, lost.buffer(), false), Err(Error::Lost(_))));
    assert_eq!(tester.values::<i32>(&spared), [4]);
}
