(* Usage: bench.exe MEGABYTES DOMAINS
   Each figure is a mean over a second, so that it includes the collections. *)

module Nx = Nx_array
module Ops = Nx.Ops

let megabytes = int_of_string Sys.argv.(1)
let domains = int_of_string Sys.argv.(2)

(* A cell and its boxed float take 40 bytes. *)
let own_data = List.init (megabytes * 25_000) float

(* The microseconds of a call, with each domain repeating what [prepare] gives
   it. *)
let time prepare =
  let repeat () =
    let call = prepare () in
    let calls_in seconds =
      let start = Unix.gettimeofday () and count = ref 0 in
      while Unix.gettimeofday () -. start < seconds do
        call ();
        incr count
      done;
      (Unix.gettimeofday () -. start) *. 1e6 /. float !count
    in
    ignore (calls_in 0.2);
    calls_in 1.
  in
  let others = List.init (domains - 1) (fun _ -> Domain.spawn repeat) in
  let own = repeat () in
  List.fold_left ( +. ) own (List.map Domain.join others) /. float domains

let row size =
  let make value = Nx.full Float32 [| size |] value in
  let time call =
    time (fun () ->
        let a = make 2. and b = make 3. and out = make 0. in
        fun () -> ignore (Sys.opaque_identity (call a b out)))
  in
  let chain ?out a b = Ops.(sub ?out (add ?out (mul ?out a b) a) b) in
  let add = time (fun a _ out -> Ops.add ~out a a) in
  let fresh_add = time (fun a _ _ -> Ops.add a a) in
  let three = time (fun a b out -> chain ~out a b) in
  let fresh = time (fun a b _ -> chain a b) in
  let tidied = time (fun a b _ -> Nx.tidy_all (fun () -> chain a b)) in
  Printf.printf "%9d %9.1f %9.2f %11.1f %9.2f %9.2f\n%!" size add
    (fresh_add /. add) three (fresh /. three) (tidied /. three)

let () =
  Nx.set_threads 1;
  Gc.full_major ();
  Printf.printf "%d MB of OCaml data, %d domains\n" megabytes domains;
  print_endline " float32s   add, us   fresh/~   chain, us   fresh/~    tidy/~";
  List.iter row [ 20_000; 300_000; 5_000_000 ];
  ignore (Sys.opaque_identity own_data)
