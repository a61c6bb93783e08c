//! What a scatter does to each element that it picks, for each dtype.

use super::units::with_bits;
use nx_array_core::Dtype;
use nx_array_core::element::{
    Bit, Bool, Complex, F4E2M1, F8E4M3, F8E5M2, F8E8M0, I4, Scalar, U4, bf16, f16,
};
use nx_array_core::view::{load, store};
use nx_array_loops::Place;
use nx_array_ops::Op;
use nx_array_ops::native::Native;
use nx_array_ops::number::{Number, Ordered};

/// Updates the table at offsets from this place, by the values of the chosen units, or else of all.
pub(super) type Update = unsafe fn(Place, &[i64], Option<&[u16]>, *const u8);

/// The [`Update`] by a function of the element and the value.
macro_rules! update_by {
    ($T:ty, $f:expr) => {
        (|Place { base, position: first, .. }, offsets, chosen, values| {
            // SAFETY: the caller gives positions in the table, and a value for each.
            let update = move |unit: usize| unsafe {
                let (position, value) = (first + offsets[unit], values.cast::<$T>().add(unit));
                store::<$T>(base, position, $f(|| load::<$T>(base, position), value.read()));
            };
            match chosen {
                None => (0..offsets.len()).for_each(update),
                Some(chosen) => chosen.iter().map(|&unit| unit.into()).for_each(update),
            }
        }) as Update
    };
}

pub(super) fn setting(dtype: Dtype) -> Update {
    with_bits!(dtype.as_bits(), T => update_by!(T, |_, value| value))
}

#[inline(always)]
fn converted<A: Scalar, B: Scalar>(x: A) -> B {
    if A::DTYPE == B::DTYPE { bytemuck::cast(x) } else { x.convert() }
}

/// `f`, computed as `N` and rounded to `T`.
#[inline(always)]
fn rounded<T: Scalar, N: Native, F: Fn() -> T>(f: impl Fn(N, N) -> N) -> impl Fn(F, T) -> T {
    move |old, value| converted(f(N::load(converted(old())), N::load(converted(value))).store())
}

pub(super) fn combining(op: Op, dtype: Dtype) -> Update {
    macro_rules! by_dtype {
        ($($T:ty as $N:ty),*; $($C:ty),*) => {
            match (op, dtype) {
                $(
                    (Op::add, <$T>::DTYPE) => update_by!($T, rounded::<_, $N, _>(Number::plus)),
                    (Op::minimum, <$T>::DTYPE) => {
                        update_by!($T, rounded::<_, $N, _>(Ordered::lesser))
                    }
                    (Op::maximum, <$T>::DTYPE) => {
                        update_by!($T, rounded::<_, $N, _>(Ordered::greater))
                    }
                )*
                $((Op::add, <$C>::DTYPE) => update_by!($C, rounded::<_, $C, _>(Number::plus)),)*
                _ => panic!("a scatter cannot combine {dtype} by {op:?}"),
            }
        };
    }
    by_dtype!(
        f64 as f64, f32 as f32, f16 as f32, bf16 as f32, F8E4M3 as f32, F8E5M2 as f32,
        F8E8M0 as f32, F4E2M1 as f32, i64 as i64, u64 as u64, i32 as i32, u32 as u32, i16 as i16,
        u16 as u16, i8 as i8, u8 as u8, I4 as i8, U4 as u8, Bool as bool, Bit as bool;
        Complex<f64>, Complex<f32>
    )
}
