//! `nx_array` of `nx_array.h`: one operand, as the door hands it to a kernel.

use crate::array::report;
use crate::buffer::Buffer;
use crate::ledger::{GpuWait, LEDGER, Span};
use crate::memory::{Claim, Memory};
use crate::site::Location;
use nx_array_core::abi::{OpaqueDescriptor, PublicFields};
use nx_array_core::error::OperandReport;
use nx_array_core::layout::EMPTY;
use nx_array_core::overlap::Footprint;
use nx_array_core::{Answer, Dtype, Layout, LayoutBuf, View};
use std::mem::{MaybeUninit, offset_of};

/// The public fields are the C kernel's to read. The door relies on them only until it returns.
#[repr(C)]
pub struct Descriptor {
    public: PublicFields,
    private: Private,
    spare: [MaybeUninit<u8>; SPARE_BYTES],
}

const SPARE_BYTES: usize =
    size_of::<OpaqueDescriptor>() - size_of::<PublicFields>() - size_of::<Private>();

const _: () = {
    assert!(align_of::<Descriptor>() == align_of::<OpaqueDescriptor>());
    // The first release of the crate `nx-array` declares the private fields too, though it reads
    // none. They must stay valid values of its types: two `bool`s here, in 56 written bytes.
    assert!(offset_of!(Private, written) == 4 && offset_of!(Private, writable) == 5);
    assert!(size_of::<Private>() >= 56);
};

impl std::ops::Deref for Descriptor {
    type Target = PublicFields;

    #[inline]
    fn deref(&self) -> &PublicFields {
        &self.public
    }
}

#[repr(C)]
struct Private {
    status: u32,
    written: bool,
    writable: bool,
    /// To the first release of the crate this is padding, which a move need not keep. So no
    /// function that takes a descriptor back from a kernel may read it.
    is_on_host: bool,
    memory: *const Memory,
    /// Whatever keeps `memory` reachable. Opaque here.
    root: usize,
    /// The buffer's first byte, and then the bytes that the layout spans, as offsets in `space`.
    /// See `Site`.
    origin: u64,
    start: u64,
    end: u64,
    space: u64,
}

const UNCLAIMED: u32 = 0;
/// A magic number, so that an uninitialised descriptor is unlikely to look claimed.
const CLAIMED: u32 = 0x6E78_A7C1;

// SAFETY: a memory is `Sync`.
unsafe impl Sync for Descriptor {}

impl Descriptor {
    /// Describes an array, and claims nothing.
    ///
    /// # Safety
    /// `dtype` and `layout` have passed [`Buffer::check`], and the buffer's memory stays reachable
    /// for as long as the descriptor is used.
    #[inline(always)]
    pub(crate) unsafe fn describe(
        slot: &mut MaybeUninit<Descriptor>,
        (dtype, layout, buffer): (Dtype, &Layout, &Buffer),
        written: bool,
        root: usize,
    ) {
        let site = buffer.memory().site();
        let origin = site.start + buffer.first() as u64;
        let (first, end) = layout.span();
        let bytes = dtype.byte_range(first..end);
        let private = Private {
            status: UNCLAIMED,
            written,
            writable: buffer.is_writable(),
            is_on_host: site.location == Location::Host,
            memory: std::sync::Arc::as_ptr(buffer.memory()),
            root,
            origin,
            start: origin + bytes.start,
            end: origin + bytes.end,
            space: site.space,
        };
        let base = if layout.numel() == 0 { 0 } else { buffer.address() };
        let this = slot.as_mut_ptr();
        // SAFETY: writes each field that is not `MaybeUninit`, and a layout's axes fit in `dim`.
        unsafe {
            (&raw mut (*this).public.base).write(base as *mut u8);
            (&raw mut (*this).public.dtype).write(dtype as i32);
            (&raw mut (*this).public.bits).write(dtype.bits() as i32);
            (&raw mut (*this).public.rank).write(layout.rank() as i32);
            (&raw mut (*this).public.flags).write(layout.flags());
            (&raw mut (*this).public.offset).write(layout.offset());
            (&raw mut (*this).public.alias).write(0);
            (&raw mut (*this).private).write(private);
            // Volatile, because a call to `memcpy` costs more than the usual two or four words.
            let (to, from) = ((&raw mut (*this).public.dim).cast::<i64>(), layout.dims().as_ptr());
            for first in (0..layout.rank()).map(|pair| 2 * pair) {
                to.add(first).write_volatile(from.add(first).read());
                to.add(first + 1).write_volatile(from.add(first + 1).read());
            }
        }
    }

    /// Calls `fetch` on the addresses that a descriptor of low rank uses. `this` may dangle.
    #[inline(always)]
    pub fn prefetch(this: *const Descriptor, fetch: impl Fn(*const u8)) {
        let private = offset_of!(Descriptor, private);
        for offset in [0, 48, private, private + size_of::<Private>() - 1] {
            fetch(this.cast::<u8>().wrapping_add(offset));
        }
    }

    /// The extents and the strides.
    #[inline]
    pub fn dims(&self) -> (&[i64], &[i64]) {
        // SAFETY: only `describe` makes a descriptor.
        unsafe { self.public.dims() }
    }

    #[inline]
    pub fn shape(&self) -> &[i64] {
        self.dims().0
    }

    pub fn layout(&self) -> LayoutBuf {
        let (shape, strides) = self.dims();
        LayoutBuf::new(self.offset, shape, strides).expect("the door wrote a layout")
    }

    #[inline]
    pub fn element_type(&self) -> Dtype {
        Dtype::from_code(self.dtype.into()).expect("the door wrote a dtype")
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.flags & EMPTY != 0
    }

    #[inline]
    pub fn is_written(&self) -> bool {
        self.private.written
    }

    #[inline]
    pub fn is_claimed(&self) -> bool {
        self.private.status == CLAIMED
    }

    #[inline]
    pub(crate) fn root(&self) -> usize {
        self.private.root
    }

    #[inline]
    fn memory(&self) -> &Memory {
        // SAFETY: the promise made to `describe`.
        unsafe { &*self.private.memory }
    }

    #[inline]
    pub fn location(&self) -> Location {
        self.memory().site().location
    }

    /// Unlike [`Descriptor::location`], it reads nothing but the descriptor.
    #[inline]
    pub fn is_on_host(&self) -> bool {
        self.private.is_on_host
    }

    /// See [`Memory::birth`].
    pub fn birth(&self) -> u32 {
        self.memory().birth.load(std::sync::atomic::Ordering::Relaxed)
    }

    /// `false` means that a wait for it would end at once.
    #[inline]
    pub fn may_have_work(&self, gpu_wait: GpuWait) -> bool {
        LEDGER.may_be_busy(self.memory().site().account)
            || (gpu_wait == GpuWait::Await && self.location().gpu().is_some())
    }

    pub fn span(&self) -> Span {
        let Private { start, end, written, .. } = self.private;
        Span { start, end, ..self.memory().site().span(0, written) }
    }

    /// The space, and the first and last-plus-one bytes spanned in it.
    #[inline]
    pub(crate) fn byte_range(&self) -> (u64, u64, u64) {
        (self.private.space, self.private.start, self.private.end)
    }

    pub(crate) fn footprint(&self) -> Footprint<'_> {
        let (shape, strides) = self.dims();
        let (origin, bits) = (self.private.origin, self.bits as usize);
        Footprint { origin, bits, offset: self.offset, shape, strides }
    }

    pub fn report(&self) -> OperandReport {
        report(self.element_type(), self.shape(), self.memory())
    }

    /// After `ReadOnly` the claim is held, and has to be released like any other.
    #[inline]
    pub(crate) fn claim(&mut self) -> Result<(), Answer> {
        self.memory().claim_raw()?;
        self.private.status = CLAIMED;
        if self.private.written && !self.private.writable { Err(Answer::ReadOnly) } else { Ok(()) }
    }

    /// Marks the read operand `read` as identical to `written`. If they are two mappings of one
    /// file, it also takes the other's addresses, so that a kernel can tell by comparing pointers.
    pub(crate) fn alias(operands: &mut [Descriptor], read: usize, written: usize) {
        let [read, written] = operands.get_disjoint_mut([read, written]).expect("two operands");
        read.public.alias = 1;
        if read.is_on_host() && written.is_on_host() {
            let distance = read.private.origin.wrapping_sub(written.private.origin);
            read.public.base = written.base.wrapping_offset(distance as isize);
        }
    }

    /// Ends the claim, if there is one.
    #[inline]
    pub(crate) fn release(&mut self) {
        if std::mem::replace(&mut self.private.status, UNCLAIMED) == CLAIMED {
            // SAFETY: the status stood for one claim, and `&mut self` ends every view.
            unsafe { self.memory().release_raw() };
        }
    }

    /// A claim that outlives the descriptor.
    pub fn claim_again(&self) -> Claim {
        assert!(self.is_claimed());
        // SAFETY: claimed, and `describe` took the pointer from an `Arc`.
        unsafe { Memory::claim_again(self.private.memory) }
    }

    #[inline]
    pub fn view(&self) -> View<'_> {
        assert!(self.is_claimed());
        // SAFETY: the array has passed `Buffer::check`, and the claim lasts while `self` is
        // borrowed.
        unsafe {
            View::new(self.base, self.element_type(), self.offset, self.dims(), self.is_written())
                .in_memory(self.memory(), self.is_on_host())
        }
    }
}
