use super::scope::Scope;
use super::writer::{Handle, begin, saving};
use crate::ffi::records::Arrays;
use crate::ffi::value::Text;
use crate::wait::loading;
use nx_array_core::{Array, Descriptor, Dtype};
use nx_array_io::load::MODES;
use nx_array_io::npy;
use std::path::PathBuf;
use std::sync::Arc;

externals! {
    fn nx_ml_npy_load(rt, mode: i64, dtype: Option<Dtype>, path: PathBuf) as "Npy.load" -> Array {
        loading(rt, |wait| npy::load(&path, MODES[mode as usize], dtype, wait))?
    }

    /// `arrays` has one.
    fn nx_ml_npy_save(rt, path: PathBuf, arrays: Arrays) as "Npy.save" -> () {
        saving(rt, &arrays, |operands| {
            let array = operands[0].view();
            npy::writer(&path, array.dtype(), array.shape())?.save([array])
        })?;
    }

    fn nx_ml_npy_begin(rt, scope: Arc<Scope>, path: PathBuf, dtype: Dtype, shape: Vec<i64>)
        as "Npy.write" -> (Handle, Array) {
        let (handle, mut arrays) = begin(rt, &scope, || npy::writer(&path, dtype, &shape))?;
        (handle, arrays.remove(0))
    }

    fn nx_ml_npy_commit(rt, handle: Handle) as "Npy.write" -> () {
        super::writer::commit(rt, &handle)?;
    }

    fn nx_ml_npz_load(rt, path: PathBuf) as "Npy.load_npz" -> Vec<(String, Array)> {
        loading(rt, |wait| npy::archive::load(&path, wait))?
    }

    fn nx_ml_npz_save(rt, compress: bool, path: PathBuf, names: Vec<Text>, arrays: Arrays) as "Npy.save_npz" -> () {
        let names: Vec<String> = names.into_iter().map(Text::utf8).collect::<Result<_, _>>()?;
        saving(rt, &arrays, |operands| {
            let named: Vec<_> = names.iter().zip(operands.iter().map(Descriptor::view)).collect();
            npy::archive::save(&path, compress, &named)
        })?;
    }
}
