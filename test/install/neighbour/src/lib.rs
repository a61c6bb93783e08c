use ocaml_interop::{BoxRoot, OCaml, OCamlRuntime, ToOCaml};

/// Keeps a fresh string in a root of its own while `callback` runs, and returns it.
#[ocaml_interop::export]
pub fn neighbour_keep_during(
    cr: &mut OCamlRuntime,
    callback: BoxRoot<fn(()) -> ()>,
) -> OCaml<String> {
    let kept: BoxRoot<String> = "kept".to_boxroot(cr);
    assert!(callback.try_call(cr, &()).is_ok(), "the callback raised");
    kept.get(cr)
}
