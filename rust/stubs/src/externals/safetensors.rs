use crate::listed::{Arrays, with_all};
use nx_array_core::Dtype;
use nx_array_core::fallible::try_collect;
use nx_array_dispatch::{Scope, Scoped, files};
use nx_array_formats::{Mode, Writer, safetensors};
use nx_array_memory::Array;
use std::path::PathBuf;
use std::sync::Arc;

type Metadata = Vec<(String, String)>;

externals! {
    fn nx_ml_safetensors_load(rt, mode: Mode, path: PathBuf)
        as "Safetensors.load" -> Vec<(String, Array)> {
        files::loading(rt, |loader| safetensors::load(&path, mode, loader))?
    }

    fn nx_ml_safetensors_metadata(rt, path: PathBuf) as "Safetensors.metadata" -> Metadata {
        files::loading(rt, |loader| safetensors::metadata(&path, loader))?.0
    }

    fn nx_ml_safetensors_save(
        rt, metadata: Metadata, path: PathBuf, names: Vec<String>, arrays: Arrays,
    ) as "Safetensors.save" -> () {
        with_all(rt, &[(&arrays, 0)], |rt, door| {
            files::save_safetensors(rt, door, &path, &names, &metadata)
        })?;
    }

    fn nx_ml_safetensors_begin(
        rt, scope: Arc<Scope>, metadata: Metadata, path: PathBuf,
        tensors: Vec<(String, Dtype, Vec<i64>)>,
    ) as "Safetensors.write" -> (Arc<Scoped<Writer>>, Vec<(String, Array)>) {
        let described = tensors.iter().map(|(name, dtype, shape)| (name, *dtype, &shape[..]));
        let start = || safetensors::writer(&path, &metadata, described.clone());
        let (writer, arrays) = files::begin(rt, &scope, start)?;
        (writer, try_collect(tensors.into_iter().map(|(name, ..)| name).zip(arrays))?)
    }

    fn nx_ml_safetensors_commit(rt, writer: Arc<Scoped<Writer>>) as "Safetensors.write" -> () {
        writer.commit(rt)?;
    }
}
