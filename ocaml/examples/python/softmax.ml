(* OCaml code that Python calls on one of its own tensors: see softmax.py. *)

module Nx = Nx_array

let in_place (Nx.Any any as tensor) =
  (* Freeing it gives Python's tensor back now, and not at some collection. *)
  Fun.protect ~finally:(fun () -> Nx.Buffer.free (Nx.buffer any)) @@ fun () ->
  let a = Nx.expect Float32 tensor in
  ignore (Nx.Ops.softmax ~axis:(-1) ~out:a a);
  Nx.Buffer.wait (Nx.buffer a) Read

let () = Callback.register "softmax" in_place
