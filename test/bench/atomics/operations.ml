(* The cost of one atomic addition. A second domain is alive throughout, since
   with only one, [Stdlib.Atomic] skips the locked instruction. *)

module Nx = Nx_array

let calls = 1_000_000
let[@inline] use (n : int) = ignore (Sys.opaque_identity n)

(* A loop for each type, as in a user's code: the compiler then inlines the
   call, and unboxes its result. *)

let stdlib counter () =
  for _ = 1 to calls do
    use (Atomic.fetch_and_add counter 1)
  done

let ints handle () =
  for _ = 1 to calls do
    use (Nx.Atomic.fetch_add handle 0 1)
  done

let int32s handle () =
  for _ = 1 to calls do
    use (Int32.to_int (Nx.Atomic.fetch_add handle 0 1l))
  done

let int64s handle () =
  for _ = 1 to calls do
    use (Int64.to_int (Nx.Atomic.fetch_add handle 0 1L))
  done

let floats handle () =
  for _ = 1 to calls do
    use (Float.to_int (Nx.Atomic.fetch_add handle 0 1.))
  done

(* Each sample is next to one of the standard library's, so drift cancels. *)
let compare dtype loop =
  Nx.Atomic.with_ (Nx.zeros dtype [| 256 |]) @@ fun handle ->
  let ours = loop handle in
  let stdlib = stdlib (Atomic.make_contended 0) in
  let pairs = List.init 41 (fun _ -> (Clock.time ours, Clock.time stdlib)) in
  let each side = Clock.percentile 50 (List.map side pairs) /. float calls in
  let before = Gc.minor_words () in
  ours ();
  let words = (Gc.minor_words () -. before) /. float calls in
  Printf.printf "%-8s %8.2f %10.2f %6.2f %13.2f\n%!" (Nx.Dtype.name dtype)
    (each fst) (each snd)
    (each fst /. each snd)
    words

let () =
  let is_over = Semaphore.Binary.make false in
  let other = Domain.spawn (fun () -> Semaphore.Binary.acquire is_over) in
  print_endline "fetch_add      ns  Stdlib ns  ratio  words a call";
  compare Uint8 ints;
  compare Int16 ints;
  compare Int32 int32s;
  compare Int64 int64s;
  compare Uint4 ints;
  compare Float32 floats;
  Semaphore.Binary.release is_over;
  Domain.join other
