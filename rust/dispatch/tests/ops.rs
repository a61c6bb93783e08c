//! Broadcasting, refusals and the choice of a device.

mod common;

use common::{Tester, every_device, simulated};
use nx_array_core::{Answer, Dtype, Error, Result};
use nx_array_dispatch::{allocate, ops};
use nx_array_memory::{Array, Location};
use nx_array_ops::{Op, Reduction};

fn add(tester: &mut Tester, out: Option<&Array>, a: &Array, b: &Array) -> Result<Option<Array>> {
    tester.call(out, &[a, b], |it, door| ops::elementwise(it, door, Op::add))
}

fn answer<T>(outcome: Result<T>) -> Option<Answer> {
    if let Err(Error::Refused(refusal)) = outcome { Some(refusal.0) } else { None }
}

#[test]
fn inputs_broadcast_to_a_fresh_output_on_their_device() {
    for location in every_device() {
        let tester = &mut Tester::default();
        let column = tester.array(location, &[2, 1], &[10, 20]);
        let row = tester.array(location, &[3], &[1, 2, 3]);
        let sum = add(tester, None, &column, &row).unwrap().expect("a fresh array");
        assert_eq!((sum.layout().shape(), sum.buffer().location()), (&[2, 3][..], location));
        assert_eq!(tester.values::<i32>(&sum), [11, 12, 13, 21, 22, 23]);
    }
}

#[test]
fn an_output_does_not_broadcast_and_is_untouched_by_a_refusal() {
    for location in every_device() {
        let tester = &mut Tester::default();
        let (one, two) =
            (tester.array(location, &[1], &[7]), tester.array(location, &[2], &[1, 2]));
        let three = tester.array(location, &[3], &[0; 3]);
        assert_eq!(answer(add(tester, Some(&one), &two, &two)), Some(Answer::ShapeMismatch));
        assert_eq!(answer(add(tester, None, &two, &three)), Some(Answer::ShapeMismatch));
        assert_eq!((tester.values::<i32>(&one), one.buffer().memory().claims()), (vec![7], 0));
        assert!(add(tester, Some(&two), &two, &one).unwrap().is_none());
        assert_eq!(tester.values::<i32>(&two), [8, 9]);
    }
}

#[test]
fn operands_on_two_devices_are_both_named() {
    let (tester, gpu) = (&mut Tester::default(), simulated(32 << 20));
    let (here, there) = (tester.array(Location::Host, &[1], &[1]), tester.array(gpu, &[1], &[1]));
    let expected = format!("operands are on {gpu} and on the host: move one with to_device");
    assert_eq!(add(tester, None, &here, &there).err(), Some(Error::Invalid(expected.into())));
}

#[test]
fn only_a_long_kernel_releases_the_lock() {
    for (len, releases) in [(100, 0), (100_000, 1)] {
        let a = Tester::default().array(Location::Host, &[len], &vec![1u8; len as usize]);
        let tester = &mut Tester::default();
        add(tester, Some(&a), &a, &a).unwrap();
        assert_eq!(tester.releases, releases);
    }
}

#[test]
fn a_reduction_of_nothing_is_its_constant_or_an_error() {
    for location in every_device() {
        let tester = &mut Tester::default();
        let empty = allocate::array(tester, location, Dtype::Float32, &[2, 0]).unwrap();
        let mut reduce = |reduction| {
            tester.call(None, &[&empty], |it, door| {
                ops::reduce(it, door, reduction, Dtype::Float32, (Some(&[1]), false), 0)
            })
        };
        assert!(matches!(reduce(Reduction::max), Err(Error::Invalid(_))));
        let sums = reduce(Reduction::sum).unwrap().expect("a fresh array");
        assert_eq!(tester.values::<f32>(&sums).iter().map(|x| x.to_bits()).max(), Some(0));
    }
}
