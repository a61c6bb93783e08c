//! Many states of a reducer, with each field in an array of its own, so that loops vectorise.

/// States that a loop keeps side by side.
pub(super) const LANES: usize = 32;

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
    /// [`LANES`] of them, for the registers.
    type Lanes: Copy;
    /// Of each field, in bytes.
    const WIDTHS: &[usize];

    fn in_every_lane(self) -> Self::Lanes;
    fn get(lanes: &Self::Lanes, lane: usize) -> Self;
    fn set(self, lanes: &mut Self::Lanes, lane: usize);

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
            type Lanes = ($([$T; LANES],)*);
            const WIDTHS: &[usize] = &[$(size_of::<$T>()),*];

            #[inline(always)]
            fn in_every_lane(self) -> Self::Lanes {
                ($([self.$k; LANES],)*)
            }

            #[inline(always)]
            fn get(lanes: &Self::Lanes, lane: usize) -> Self {
                ($(lanes.$k[lane],)*)
            }

            #[inline(always)]
            fn set(self, lanes: &mut Self::Lanes, lane: usize) {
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
states!((A 0) (A 0, B 1) (A 0, B 1, C 2));
