//! What the test suites need to see. The OCaml library declares none of these.

use crate::c_api::loops::Loop;
use crate::ffi::records::Device;
use crate::ffi::{anchor, enumerations};
use nx_array_core::abi::{OpaqueDescriptor, Operand};
use nx_array_core::dtype::DTYPES;
use nx_array_core::{MAX_NUMEL, MAX_OPERANDS, MAX_RANK, invalid, layout};
use nx_array_dispatch::{Caller, gpus};
use nx_array_memory::{Buffer, Location};
use std::mem::offset_of;

macro_rules! shape_of {
    ($record:ty: $($($field:ident).+),*) => {
        [size_of::<$record>(), align_of::<$record>(), $(offset_of!($record, $($field).+)),*]
    };
}

externals! {
    fn nx_ml_probe_claims(rt, buffer: &Buffer) as "claims" -> i64 {
        buffer.memory().claims() as i64
    }

    fn nx_ml_probe_live_bytes(rt, _unit: ()) as "live_bytes" -> i64 {
        anchor::remove_dropped(rt);
        rt.reap();
        nx_array_memory::host::live_bytes() as i64
    }

    fn nx_ml_probe_simulated_gpu(rt, capacity: i64) as "simulated_gpu" -> Device {
        Device(Location::Gpu(rt.released(|| gpus::simulate(capacity as usize))?), String::new())
    }

    fn nx_ml_probe_gpu_fault(rt, location: Location) as "gpu_fault" -> () {
        let number = location.gpu().ok_or_else(|| invalid!("{location} is not a GPU"))?;
        rt.released(|| gpus::get(number).trap())?;
    }

    fn nx_ml_probe_enumerations(rt, _unit: ())
        as "enumerations" -> Vec<(String, Vec<(String, i64)>)> {
        enumerations::listed()
    }

    /// Sizes, alignments, offsets and constants, to compare with the C header's.
    fn nx_ml_probe_abi(rt, _unit: ()) as "abi" -> Vec<i64> {
        let flags = [layout::CONTIGUOUS, layout::DISTINCT, layout::EMPTY].map(|flag| flag as usize);
        let facts: [&[usize]; 5] = [
            &shape_of!(Operand: array, dtype, written),
            &shape_of!(OpaqueDescriptor: public.base, public.dtype, public.bits, public.rank,
                public.flags, public.offset, public.dim, public.alias),
            &shape_of!(Loop: rank, extent, step, first),
            &[MAX_RANK, MAX_OPERANDS, MAX_NUMEL as usize, DTYPES.len()],
            &flags,
        ];
        facts.concat().into_iter().map(|fact| fact as i64).collect()
    }
}
