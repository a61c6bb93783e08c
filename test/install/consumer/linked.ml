(* What must work however the program was linked: a built-in kernel, the
   starter's two, the thread pool, finalisers, and an exception from Rust. *)

module Nx = Nx_array

let () =
  let x = Nx.Ops.cast Float32 (Nx.full Bfloat16 [| 1000; 1000 |] 1.5) in
  let z = Nx.create Float32 [| 1000; 1000 |] in
  Starter.axpy ~out:z 2. x (Nx.transpose x);
  Starter.relu ~out:x z;
  Gc.compact ();
  assert (Nx.equal x (Nx.full Float32 [| 1000; 1000 |] 4.5));
  match Nx.transfer ~src:x ~dst:(Nx.transpose x) with
  | () -> assert false
  | exception Nx.Refused { answer = Overlapping; _ } -> print_endline "works"
