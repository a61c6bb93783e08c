module A = Nx_array
module Genarray = Bigarray.Genarray

external atomic_updates : int -> unit = "bench_atomic_updates" [@@noalloc]
external door : A.any -> A.any -> A.any -> A.answer = "bench_door"

let keep x = ignore (Sys.opaque_identity x)
let floats_in_4_mb = 1_000_000

let door_loop n =
  let matrix () = A.Any (A.zeros Float32 [| 4; 4 |]) in
  let z = matrix () and x = matrix () and y = matrix () in
  let words = Gc.minor_words () in
  for _ = 1 to n do
    if door z x y <> Done then failwith "the door refused"
  done;
  if Gc.minor_words () <> words then failwith "the door allocated"

let loop name n =
  let one = [| 1 |] and index = [| 1; 2 |] and large = [| floats_in_4_mb |] in
  let matrix = A.full Float32 [| 4; 4 |] 1. in
  match name with
  | "door" -> door_loop n
  | "six_atomics" | "two_atomics" ->
      let operands = if name = "six_atomics" then 3 else 1 in
      for _ = 1 to n do
        atomic_updates operands
      done
  | "add" ->
      let x = A.full Float32 one 1. and y = A.full Float32 one 2. in
      let out = A.zeros Float32 one in
      for _ = 1 to n do
        keep (A.Ops.add ~out x y)
      done;
      assert (A.to_array out = [| 3. |])
  | "get" ->
      for _ = 1 to n do
        assert (A.get matrix index = 1.)
      done
  | "set" ->
      for _ = 1 to n do
        A.set matrix index 2.
      done;
      assert (A.get matrix index = 2.)
  | "create" ->
      for _ = 1 to n do
        keep (A.create Float32 one)
      done
  | "bigarray_create" ->
      for _ = 1 to n do
        keep (Genarray.create Float32 C_layout one)
      done
  | "create_filled" ->
      for _ = 1 to n do
        let a = A.create Float32 large in
        A.Ops.fill a 1.;
        assert (A.get a [| floats_in_4_mb - 1 |] = 1.)
      done
  | "bigarray_create_filled" ->
      for _ = 1 to n do
        let a = Genarray.create Float32 C_layout large in
        Genarray.fill a 1.;
        assert (Genarray.get a [| floats_in_4_mb - 1 |] = 1.)
      done
  | _ -> invalid_arg ("there is no call named " ^ name)
