//! Copying a few bytes, for which a call to `memcpy` would take longer than the copy.

use crate::simd::READ_AHEAD;

/// # Safety
/// Both sides have `N` bytes.
#[inline(always)]
pub unsafe fn copy_exactly<const N: usize>(dst: *mut u8, src: *const u8, _len: usize) {
    // SAFETY: the caller's promise.
    unsafe { dst.cast::<[u8; N]>().write(src.cast::<[u8; N]>().read()) };
}

/// Copies `N` to `2 * N` bytes as two moves that may overlap.
///
/// # Safety
/// Both sides have `len` bytes, and are apart.
#[inline(always)]
pub unsafe fn copy_ends<const N: usize>(dst: *mut u8, src: *const u8, len: usize) {
    // SAFETY: the caller's `len` bytes hold both moves.
    unsafe {
        dst.cast::<[u8; N]>().write(src.cast::<[u8; N]>().read());
        dst.add(len - N).cast::<[u8; N]>().write(src.add(len - N).cast::<[u8; N]>().read());
    }
}

/// Expands `$each!(copy)`, where `copy` is the function that best moves `$len` bytes.
#[macro_export]
macro_rules! by_length {
    ($len:expr, $each:ident) => {
        match $len {
            0 => {}
            1 => $each!($crate::copy_exactly::<1>),
            2 => $each!($crate::copy_exactly::<2>),
            3 => $each!($crate::copy_ends::<2>),
            4 => $each!($crate::copy_exactly::<4>),
            5..8 => $each!($crate::copy_ends::<4>),
            8 => $each!($crate::copy_exactly::<8>),
            9..16 => $each!($crate::copy_ends::<8>),
            16..=32 => $each!($crate::copy_ends::<16>),
            33..=64 => $each!($crate::copy_ends::<32>),
            65..=128 => $each!($crate::copy_ends::<64>),
            _ => $each!(<*mut u8>::copy_from_nonoverlapping),
        }
    };
}

/// `memcpy`, without the call for short lengths.
///
/// # Safety
/// Both ranges are valid and apart.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(crate) unsafe fn copy_bytes(dst: *mut u8, src: *const u8, len: usize) {
    macro_rules! once {
        ($copy:expr) => {
            $copy(dst, src, len)
        };
    }
    // SAFETY: the caller's promise.
    unsafe { by_length!(len, once) }
}

/// Fills `total` bytes with copies of `len`, by doubling what is there already.
///
/// # Safety
/// Both ranges are valid and apart, and `total` is a multiple of `len`.
pub(crate) unsafe fn repeat(dst: *mut u8, src: *const u8, len: usize, total: usize) {
    // SAFETY: the caller's promise. Each copy is from the part that is done, to what follows it.
    unsafe {
        dst.copy_from_nonoverlapping(src, len);
        let (mut done, mut most) = (len, len);
        while done < total {
            dst.add(done).copy_from_nonoverlapping(dst, most.min(total - done));
            done += most;
            // What is copied from stays in the first cache.
            most = if most < READ_AHEAD { done } else { most };
        }
    }
}
