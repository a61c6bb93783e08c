use crate::ffi::ArrayRef;
use crate::listed::{Arrays, with_all};
use crate::rooted::door;
use nx_array_core::Dtype;
use nx_array_dispatch::{Scope, Scoped, files};
use nx_array_formats::{Mode, Writer, npy};
use nx_array_memory::Array;
use std::path::PathBuf;
use std::sync::Arc;

externals! {
    fn nx_ml_npy_load(rt, mode: Mode, dtype: Option<Dtype>, path: PathBuf) as "Npy.load" -> Array {
        files::loading(rt, |loader| npy::load(&path, mode, dtype, loader))?
    }

    fn nx_ml_npy_save(rt, path: PathBuf, array: ArrayRef) as "Npy.save" -> () {
        door!(door = rt, None, array);
        files::save_npy(rt, &mut door, &path)?;
    }

    fn nx_ml_npy_begin(rt, scope: Arc<Scope>, path: PathBuf, dtype: Dtype, shape: Vec<i64>)
        as "Npy.write" -> (Arc<Scoped<Writer>>, Array) {
        let (writer, mut arrays) = files::begin(rt, &scope, || npy::writer(&path, dtype, &shape))?;
        (writer, arrays.remove(0))
    }

    fn nx_ml_npy_commit(rt, writer: Arc<Scoped<Writer>>) as "Npy.write" -> () {
        writer.commit(rt)?;
    }

    fn nx_ml_npz_load(rt, path: PathBuf) as "Npy.load_npz" -> Vec<(String, Array)> {
        files::loading(rt, |loader| npy::archive::load(&path, loader))?
    }

    fn nx_ml_npz_save(rt, compress: bool, path: PathBuf, names: Vec<String>, arrays: Arrays)
        as "Npy.save_npz" -> () {
        with_all(rt, &[(&arrays, 0)], |rt, door| {
            files::save_npz(rt, door, &path, &names, compress)
        })?;
    }
}
