use crate::ffi::records::Device;
use nx_array_dispatch::{Caller, allocate, gpus};
use nx_array_memory::Location;

externals! {
    fn nx_ml_cuda_count(rt, _unit: ()) as "Device.cuda_count" -> i64 {
        rt.released(gpus::cuda_count) as i64
    }

    fn nx_ml_cuda(rt, index: i64) as "Device.cuda" -> Device {
        Device(Location::Gpu(rt.released(|| gpus::cuda(index))?), String::new())
    }

    fn nx_ml_cuda_index(rt, location: Location) as "Device.cuda_index" -> Option<i64> {
        location.gpu().and_then(gpus::cuda_index).map(i64::from)
    }

    fn nx_ml_release_cache(rt, location: Location) as "Device.release_cache" -> () {
        allocate::release_cache(rt, location)?;
    }

    fn nx_ml_gpu_name(rt, location: Location) as "Device.name" -> String {
        rt.released(|| gpus::name(location))
    }
}
