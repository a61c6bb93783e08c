use nx_array_dispatch::stream::{self, Kind, Pass};
use nx_array_dispatch::{Scope, Scoped};
use nx_array_memory::{Array, Location};
use std::sync::Arc;

/// A pass, and the function that its errors name.
type Handle = Arc<(Arc<Scoped<Pass>>, &'static str)>;

externals! {
    /// The pass, and how many members it has work for.
    fn nx_ml_stream_begin(
        rt, scope: Arc<Scope>, options: (i64, i64, Location), src: Array, dst: Option<Array>,
        updates: bool,
    ) as "Stream" -> (Handle, i64) {
        let (kind, name) = match dst {
            Some(dst) => (Kind::MapInto(dst), "Stream.map"),
            None if updates => (Kind::Update, "Stream.update"),
            None => (Kind::Iter, "Stream.iter"),
        };
        rt.name = name;
        let (chunk_bytes, team, location) = options;
        let (pass, members) = stream::begin(rt, &scope, (src, kind), chunk_bytes, team, location)?;
        (Arc::new((pass, name)), members)
    }

    fn nx_ml_stream_advance(rt, handle: Handle, chunk: i64, member: i64) as "Stream" -> bool {
        rt.name = handle.1;
        handle.0.advance(rt, chunk, member)?
    }

    fn nx_ml_stream_share(rt, scope: Arc<Scope>, handle: Handle, chunk: i64, member: i64)
        as "Stream" -> Option<(i64, Array, Array)> {
        rt.name = handle.1;
        handle.0.share(&scope, chunk, member)?
    }

    fn nx_ml_stream_stop(rt, handle: &Handle) as "Stream" -> () {
        handle.0.stop();
    }
}
