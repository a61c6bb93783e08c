//! The GPUs that have been started, by number. This is where each kind of device is registered.

use nx_array_core::{Result, invalid};
use nx_array_cuda::Cuda;
use nx_array_device::Device;
use nx_array_gpu::Gpu;
use nx_array_memory::Location;
use nx_array_memory::process::Lock;
use nx_array_simulator::Simulator;
use std::collections::BTreeMap;
use std::sync::atomic::{
    AtomicBool,
    Ordering::{Acquire, Release},
};

/// CUDA's GPUs have their own numbers, which are below this.
const FIRST_SIMULATED: u32 = 1 << 16;

static STARTED: Lock<BTreeMap<u32, &'static Gpu>> = Lock::new(BTreeMap::new());
static IS_IN_USE: AtomicBool = AtomicBool::new(false);

/// Until a GPU has been started, no array is on one.
#[inline]
pub(crate) fn is_in_use() -> bool {
    IS_IN_USE.load(Acquire)
}

/// The GPU must have been started, as that of any memory has.
pub fn get(number: u32) -> &'static Gpu {
    STARTED.lock()[&number]
}

/// Starts the GPU if need be: a location may have been unmarshalled from another process.
pub fn start(number: u32) -> Result<&'static Gpu> {
    let started = STARTED.lock().get(&number).copied();
    started.map_or_else(|| cuda(number.into()).map(get), Ok)
}

/// It starts nothing.
pub fn name(location: Location) -> String {
    match location.gpu().and_then(cuda_index) {
        Some(index) => nx_array_cuda::name(index.into()),
        None => location.to_string(),
    }
}

fn register(number: u32, device: impl FnOnce() -> &'static dyn Device) -> u32 {
    let start = || &*Box::leak(Box::new(Gpu::new(number, device())));
    STARTED.lock().entry(number).or_insert_with(start);
    IS_IN_USE.store(true, Release);
    number
}

pub fn cuda_count() -> usize {
    nx_array_cuda::count()
}

/// Starts one of CUDA's GPUs if need be, and returns its number.
pub fn cuda(index: i64) -> Result<u32> {
    let is_started =
        |number: &u32| cuda_index(*number).is_some() && STARTED.lock().contains_key(number);
    if let Some(number) = u32::try_from(index).ok().filter(is_started) {
        return Ok(number);
    }
    // Not under `STARTED`'s lock, since it takes long. A race is harmless: both threads get the
    // same context, and `register` keeps one device.
    let device = Cuda::open(index)?;
    Ok(register(index as u32, || Box::leak(Box::new(device))))
}

pub fn cuda_index(number: u32) -> Option<u32> {
    (number < FIRST_SIMULATED).then_some(number)
}

/// Values of DLPack's `DLDeviceType`.
const DL_CPU: i32 = 1;
const DL_CUDA: i32 = 2;
const DL_PINNED_ON_HOST: i32 = 3;
const DL_EXTENSION: i32 = 12;
const DL_MANAGED: i32 = 13;

/// DLPack's type and id for the host, or for a GPU.
pub(crate) fn to_dlpack(gpu: Option<u32>) -> (i32, i32) {
    match gpu {
        None => (DL_CPU, 0),
        Some(number @ ..FIRST_SIMULATED) => (DL_CUDA, number as i32),
        Some(simulated) => (DL_EXTENSION, simulated as i32),
    }
}

/// It starts the GPU if need be.
pub(crate) fn from_dlpack(kind: i32, id: i32) -> Result<Location> {
    let is_simulated =
        || cuda_index(id as u32).is_none() && STARTED.lock().contains_key(&(id as u32));
    match kind {
        DL_CPU | DL_PINNED_ON_HOST => Ok(Location::Host),
        DL_CUDA | DL_MANAGED => cuda(id.into()).map(Location::Gpu),
        DL_EXTENSION if is_simulated() => Ok(Location::Gpu(id as u32)),
        _ => Err(invalid!("the device type {kind} is neither the CPU nor CUDA")),
    }
}

/// Starts a new simulated GPU with so many bytes of memory, and returns its number.
pub fn simulate(capacity: usize) -> Result<u32> {
    static COUNT: Lock<u32> = Lock::new(0);
    let mut count = COUNT.lock();
    let device = Simulator::start(format!("simulated:{}", *count), capacity)?;
    *count += 1;
    Ok(register(FIRST_SIMULATED + *count - 1, || device))
}
