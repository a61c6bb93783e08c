use nx_array_core::Dtype;
use nx_array_core::fallible::try_collect;
use nx_array_dispatch::{Caller, files};
use nx_array_formats::{Checkpoint, Mode};
use nx_array_memory::Array;
use std::path::PathBuf;
use std::sync::Arc;

externals! {
    fn nx_ml_checkpoint_open(rt, mode: Mode, path: PathBuf)
        as "Checkpoint.open_" -> Arc<Checkpoint> {
        Arc::new(files::loading(rt, |loader| Checkpoint::open(&path, mode, loader))?)
    }

    fn nx_ml_checkpoint_names(rt, checkpoint: Arc<Checkpoint>) as "Checkpoint.names" -> Vec<&[u8]> {
        try_collect(checkpoint.names().map(str::as_bytes))?
    }

    fn nx_ml_checkpoint_metadata(rt, checkpoint: Arc<Checkpoint>)
        as "Checkpoint.metadata" -> Vec<(&[u8], &[u8])> {
        let entries = checkpoint.metadata().iter();
        try_collect(entries.map(|(key, value)| (key.as_bytes(), value.as_bytes())))?
    }

    fn nx_ml_checkpoint_describe(rt, checkpoint: Arc<Checkpoint>, name: String)
        as "Checkpoint.describe" -> (&[u8], Vec<i64>) {
        let (dtype, shape) = rt.released(|| checkpoint.describe(&name))?;
        (dtype.as_bytes(), shape)
    }

    fn nx_ml_checkpoint_find(rt, checkpoint: Arc<Checkpoint>, name: String, wanted: Option<Dtype>)
        as "Checkpoint.find" -> Array {
        if wanted.is_some() {
            rt.name = "Checkpoint.get";
        }
        files::loading(rt, |loader| checkpoint.find(&name, wanted, loader))?
    }
}
