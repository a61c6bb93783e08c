//! Many states of a reducer, with each field in an array of its own, so that loops vectorise.

/// How many states a loop keeps side by side, for elements of this width: a register of AVX-512.
pub(super) const fn lanes_for(width: usize) -> usize {
    match width {
        ..=2 => 32,
        4 => 16,
        _ => 8,
    }
}

/// Evaluates `$body` with the constant `$L` as [`lanes_for`] the type.
macro_rules! with_lanes {
    ($T:ty, $L:ident => $body:expr) => {
        if const { $crate::rows::state::lanes_for(size_of::<$T>()) == 32 } {
            const $L: usize = 32;
            $body
        } else if const { $crate::rows::state::lanes_for(size_of::<$T>()) == 16 } {
            const $L: usize = 16;
            $body
        } else {
            const $L: usize = 8;
            $body
        }
    };
}
pub(super) use with_lanes;

/// States in memory.
#[derive(Clone, Copy)]
pub(super) struct Vector {
    pub start: *mut u8,
    /// From the array of one field to that of the next.
    pub field_bytes: usize,
}

impl Vector {
    #[inline(always)]
    fn slot<T>(self, field: usize, i: usize) -> *mut T {
        self.start.wrapping_add(field * self.field_bytes).cast::<T>().wrapping_add(i)
    }
}

pub(super) trait State: Copy {
    /// `L` of them, for the registers.
    type Lanes<const L: usize>: Copy;
    /// Of each field, in bytes.
    const WIDTHS: &[usize];

    fn in_every_lane<const L: usize>(self) -> Self::Lanes<L>;
    fn get<const L: usize>(lanes: &Self::Lanes<L>, lane: usize) -> Self;
    fn set<const L: usize>(self, lanes: &mut Self::Lanes<L>, lane: usize);

    /// # Safety
    /// State `i` of the vector has been written.
    unsafe fn read(vector: Vector, i: usize) -> Self;

    /// # Safety
    /// The vector has room for state `i`.
    unsafe fn write(self, vector: Vector, i: usize);
}

macro_rules! states {
    ($(($($T:ident $k:tt),*))*) => {$(
        impl<$($T: Copy),*> State for ($($T,)*) {
            type Lanes<const L: usize> = ($([$T; L],)*);
            const WIDTHS: &[usize] = &[$(size_of::<$T>()),*];

            #[inline(always)]
            fn in_every_lane<const L: usize>(self) -> Self::Lanes<L> {
                ($([self.$k; L],)*)
            }

            #[inline(always)]
            fn get<const L: usize>(lanes: &Self::Lanes<L>, lane: usize) -> Self {
                ($(lanes.$k[lane],)*)
            }

            #[inline(always)]
            fn set<const L: usize>(self, lanes: &mut Self::Lanes<L>, lane: usize) {
                $(lanes.$k[lane] = self.$k;)*
            }

            #[inline(always)]
            unsafe fn read(vector: Vector, i: usize) -> Self {
                // SAFETY: the caller's promise.
                unsafe { ($(vector.slot::<$T>($k, i).read(),)*) }
            }

            #[inline(always)]
            unsafe fn write(self, vector: Vector, i: usize) {
                // SAFETY: the caller's promise.
                unsafe { $(vector.slot::<$T>($k, i).write(self.$k);)* }
            }
        }
    )*};
}
states!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));
