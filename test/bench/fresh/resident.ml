(* Usage: resident.exe (small | worker | mixed SECONDS DOMAINS)
   The resident memory of programs that drop arrays, as Linux counts it. [mixed]
   fails if that passes its bound, or is still growing. *)

module Nx = Nx_array

let mib = 1 lsl 20
let resident () = 1024 * System.status "VmRSS"
let peak () = 1024 * System.status "VmHWM"

(* 50 MB: a cell and its boxed float take 40 bytes. *)
let own_data = List.init 1_250_000 float

let small () =
  let count = 1_000_000 and make _ = Nx.create Float32 [| 1 |] in
  let arrays = Array.make count (make 0) in
  Gc.full_major ();
  let before = resident () in
  Array.map_inplace make arrays;
  Gc.full_major ();
  Printf.printf "A live array of one element takes %d bytes.\n"
    ((resident () - before) / count);
  ignore (Sys.opaque_identity arrays)

let worker () =
  let a = Nx.full Uint8 [| 16 * mib |] 1 in
  let drop () =
    for _ = 1 to 200 do
      ignore (Nx.Ops.add a a)
    done
  in
  Domain.join (Domain.spawn drop);
  Printf.printf "A worker drops 200 outputs of 16 MiB: the peak is %d MiB.\n"
    (peak () / mib)

(* Replaces one of a few kept arrays at a time, by a computation with
   temporaries. Sizes are log-uniform from 4 bytes to 32 MiB. *)
let churn ~until ~live seed =
  let random = Random.State.make [| seed |] in
  let kept = Array.make 16 (Nx.zeros Float32 [| 0 |]) in
  let bytes a = 4 * (Nx.shape a).(0) in
  let add bytes = ignore (Atomic.fetch_and_add live bytes) in
  while Unix.gettimeofday () < until do
    let size = int_of_float (2. ** Random.State.float random 23.) in
    let compute () =
      let a = Nx.full Float32 [| size |] 2. in
      Nx.Ops.(sub (mul a a) a)
    in
    add (3 * 4 * size);
    let result = if Random.State.int random 4 = 0 then Nx.tidy compute else compute () in
    assert (Nx.get result [| size - 1 |] = 2.);
    let slot = Random.State.int random (Array.length kept) in
    add (-2 * 4 * size - bytes kept.(slot));
    kept.(slot) <- result
  done

let mixed seconds domains =
  let start = Unix.gettimeofday () and live = Atomic.make 0 in
  let until = start +. seconds in
  let workers =
    List.init domains (fun k -> Domain.spawn (fun () -> churn ~until ~live k))
  in
  let most_live = ref 0 and fifths = Array.make 5 [] in
  while Unix.gettimeofday () < until do
    let fifth = int_of_float ((Unix.gettimeofday () -. start) /. seconds *. 5.) in
    fifths.(min fifth 4) <- resident () :: fifths.(min fifth 4);
    most_live := max !most_live (Atomic.get live);
    Unix.sleepf 0.01
  done;
  List.iter Domain.join workers;
  let heap = 8 * (Gc.stat ()).live_words in
  let bound = (2 * (!most_live + heap)) + (512 * mib) in
  let mean samples = List.fold_left ( + ) 0 samples / List.length samples / mib in
  let means = Array.map mean fifths in
  Printf.printf
    "Mixed sizes, %d domains: the peak is %d MiB (the bound is %d). The means of each fifth: %s.\n"
    domains (peak () / mib) (bound / mib)
    (String.concat ", " (List.map string_of_int (Array.to_list means)));
  if peak () > bound then failwith "the peak is over its bound";
  if means.(4) > means.(1) + (means.(1) / 4) then failwith "memory is growing"

let () =
  Nx.set_threads 1;
  (match Sys.argv with
  | [| _; "small" |] -> small ()
  | [| _; "worker" |] -> worker ()
  | [| _; "mixed"; seconds; domains |] ->
      mixed (float_of_string seconds) (int_of_string domains)
  | _ -> invalid_arg "usage: resident.exe (small | worker | mixed SECONDS DOMAINS)");
  ignore (Sys.opaque_identity own_data)
