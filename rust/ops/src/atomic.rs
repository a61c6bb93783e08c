//! Sequentially consistent operations on one element.
//!
//! Integers of a byte or more use the hardware's own instructions, except for `Min` and `Max`. Most
//! other updates are a compare-and-swap loop on the element's word, or on the byte that it shares
//! with its neighbours.

use crate::number::{Arithmetic, Ordered};
use bytemuck::{bytes_of, pod_read_unaligned};
use nx_array_core::element::{Hub, Scalar};
use nx_array_core::{Dtype, Kind, subbyte};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::SeqCst};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Get,
    Exchange,
    CompareAndSwap,
    Add,
    Sub,
    Min,
    Max,
    And,
    Or,
    Xor,
}

pub const OPS: [Op; 10] = [
    Op::Get,
    Op::Exchange,
    Op::CompareAndSwap,
    Op::Add,
    Op::Sub,
    Op::Min,
    Op::Max,
    Op::And,
    Op::Or,
    Op::Xor,
];

impl Op {
    pub fn is_defined_for(self, dtype: Dtype) -> bool {
        match dtype.kind() {
            Kind::Complex => false,
            Kind::Float => !matches!(self, Op::And | Op::Or | Op::Xor),
            _ => true,
        }
    }
}

#[inline(always)]
fn arithmetic<H: Hub>(op: Op, a: H, b: H) -> H {
    #[inline(always)]
    fn at<N: Scalar + Arithmetic + Ordered, H: Hub>(op: Op, a: H, b: H) -> H {
        let (a, b): (N, N) = (a.narrow(), b.narrow());
        let result = match op {
            Op::Add => a.plus(b),
            Op::Sub => a.minus(b),
            Op::Min => a.lesser(b),
            _ => a.greater(b),
        };
        result.convert()
    }
    // `Hub` is defined in the core crate, so it cannot require `Arithmetic` or `Ordered`. Naming
    // each hub supplies them. `N` is then `H`, so the conversions in `at` do nothing.
    match H::DTYPE {
        Dtype::Float32 => at::<f32, H>(op, a, b),
        Dtype::Float64 => at::<f64, H>(op, a, b),
        Dtype::Int32 => at::<i32, H>(op, a, b),
        Dtype::Int64 => at::<i64, H>(op, a, b),
        _ => at::<u64, H>(op, a, b),
    }
}

/// What replaces `old`, if anything does.
#[inline(always)]
fn successor<T: Scalar>(op: Op, old: T, operand: T, seen: T) -> Option<T> {
    let (a, b) = (old.widen(), operand.widen());
    let bitwise = |join: fn(i64, i64) -> i64| T::from_i64(join(old.convert(), operand.convert()));
    Some(match op {
        Op::Get => return None,
        // Widened, so that every true byte is true, and a NaN that was read can be matched.
        Op::CompareAndSwap if bytes_of(&a) != bytes_of(&seen.widen()) => return None,
        Op::Exchange | Op::CompareAndSwap => operand,
        Op::Add | Op::Sub | Op::Min | Op::Max => arithmetic(op, a, b).convert(),
        Op::And => bitwise(|a, b| a & b),
        Op::Or => bitwise(|a, b| a | b),
        Op::Xor => bitwise(|a, b| a ^ b),
    })
}

/// Applies `op` to element `position`, and returns the element as it was. Only
/// [`Op::CompareAndSwap`] looks at `seen`.
///
/// # Safety
/// The element is valid, aligned and writable host memory, and `op` is defined for its dtype.
#[inline(always)]
pub unsafe fn apply<T: Scalar>(op: Op, base: *mut u8, position: i64, operand: T, seen: T) -> T {
    fn recast<A: bytemuck::Pod, B: bytemuck::Pod>(value: A) -> B {
        pod_read_unaligned(bytes_of(&value))
    }
    let bits = T::DTYPE.bits();
    if T::DTYPE.is_packed() {
        let (byte, shift, mask) = subbyte::locate(bits, position);
        // SAFETY: the caller's promise.
        let cell = unsafe { AtomicU8::from_ptr(base.add(byte)) };
        let element = |byte: u8| recast::<u8, T>((byte >> shift) & mask);
        let (Ok(old) | Err(old)) = cell.fetch_update(SeqCst, SeqCst, |byte| {
            let code = subbyte::code(bits, recast(successor(op, element(byte), operand, seen)?));
            Some((byte & !(mask << shift)) | (code << shift))
        });
        return element(old);
    }
    macro_rules! in_word {
        ($atomic:ty, $word:ty) => {{
            let word = base.cast::<$word>().wrapping_offset(position as isize);
            // SAFETY: the caller's promise.
            let cell = unsafe { <$atomic>::from_ptr(word) };
            let is_integer = T::DTYPE.is_integer();
            let (Ok(old) | Err(old)) = match op {
                Op::Exchange => Ok(cell.swap(recast(operand), SeqCst)),
                Op::Add if is_integer => Ok(cell.fetch_add(recast(operand), SeqCst)),
                Op::Sub if is_integer => Ok(cell.fetch_sub(recast(operand), SeqCst)),
                Op::And if is_integer => Ok(cell.fetch_and(recast(operand), SeqCst)),
                Op::Or if is_integer => Ok(cell.fetch_or(recast(operand), SeqCst)),
                Op::Xor if is_integer => Ok(cell.fetch_xor(recast(operand), SeqCst)),
                Op::CompareAndSwap if is_integer => {
                    cell.compare_exchange(recast(seen), recast(operand), SeqCst, SeqCst)
                }
                _ => cell.fetch_update(SeqCst, SeqCst, |old| {
                    successor(op, recast(old), operand, seen).map(recast)
                }),
            };
            recast(old)
        }};
    }
    match bits {
        8 => in_word!(AtomicU8, u8),
        16 => in_word!(AtomicU16, u16),
        32 => in_word!(AtomicU32, u32),
        _ => in_word!(AtomicU64, u64),
    }
}

/// [`Op::CompareAndSwap`] for a float that was seen as the NaN `seen`. A narrow NaN does not
/// survive the trip through an `f64`, so each element is compared as it would be read.
///
/// # Safety
/// As for [`apply`].
pub unsafe fn swap_if_nan<T: Scalar>(base: *mut u8, position: i64, operand: T, seen: f64) -> T {
    let as_read = |element: T| element.convert::<f64>().to_bits();
    // SAFETY: the caller's promise.
    let run = |op, seen| unsafe { apply(op, base, position, operand, seen) };
    let mut current = run(Op::Get, operand);
    while [seen.to_bits(), as_read(T::from_f64(seen))].contains(&as_read(current)) {
        let old = run(Op::CompareAndSwap, current);
        if bytes_of(&old.widen()) == bytes_of(&current.widen()) {
            break;
        }
        current = old;
    }
    current
}
