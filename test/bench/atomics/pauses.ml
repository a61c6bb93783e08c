(* How long a minor collection takes while another domain is in the library. *)

module Nx = Nx_array

let mib = 1 lsl 20
let microseconds nanoseconds = nanoseconds /. 1e3

let touched size =
  let bytes = Bigarray.(Array1.create Char C_layout size) in
  Bigarray.Array1.fill bytes 'x';
  bytes

(* The median of one core's copies, each of a MiB that is not in its cache. *)
let copy_time () =
  let src = touched (256 * mib) and dst = touched (256 * mib) in
  let copy k =
    let part all = Bigarray.Array1.sub all (k * mib) mib in
    let src = part src and dst = part dst in
    Clock.time (fun () -> Bigarray.Array1.blit src dst)
  in
  Clock.percentile 50 (List.init 256 copy)

(* Collects every 200 us, while the other domain repeats [job]. *)
let pauses_during job =
  let has_begun = Atomic.make false and is_over = Atomic.make false in
  let other =
    Domain.spawn (fun () ->
        Atomic.set has_begun true;
        let deadline = Clock.now () + 1_500_000_000 in
        while Clock.now () < deadline do
          job ()
        done;
        Atomic.set is_over true)
  in
  let pauses = ref [] in
  while not (Atomic.get is_over) do
    Unix.sleepf 2e-4;
    if Atomic.get has_begun then pauses := Clock.time Gc.minor :: !pauses
  done;
  Domain.join other;
  !pauses

let report ~copy name job =
  Gc.full_major ();
  let pauses = pauses_during job in
  let at p = microseconds (Clock.percentile p pauses) in
  Printf.printf "%-36s %7d %7.0f %7.0f %8.0f %9.2f\n%!" name
    (List.length pauses) (at 50) (at 99) (at 100)
    (at 99 /. microseconds copy)

(* What the runtime and the system cost, with no call to the library. *)
let controls report =
  let src = touched (64 * mib) and dst = touched (64 * mib) in
  report "control: a loop in OCaml" ignore;
  report "control: Bigarray.blit, unlocked" (fun () ->
      Bigarray.Array1.blit src dst)

let many_operands report =
  let pieces = List.init 100_000 (fun _ -> Nx.zeros Int16 [| 1 |]) in
  let operands = List.map (fun piece -> Nx.Any piece) pieces in
  let table = Array.of_list operands in
  report "100,000 operands, from C" (fun () ->
      assert (C_services.try_read_each table = Total 0));
  report "100,000 written operands, door" (fun () ->
      Nx.check "door" (Nx.door ~written:operands ~read:[] ignore) []);
  report "100,000 operands, concat" (fun () ->
      ignore (Nx.Ops.concat ~axis:0 pieces))

let large_arrays report =
  let large () = Nx.full Uint8 [| 1024 * mib |] 1 in
  let free a = Nx.Buffer.free (Nx.buffer a) in
  let src = large () and dst = large () in
  report "copy 1 GiB" (fun () -> Nx.transfer ~src ~dst);
  free dst;
  report "fill and free 1 GiB" (fun () -> free (large ()));
  Check.with_folder (fun folder ->
      let path = Filename.concat folder "large.safetensors" in
      let part = Nx.slice ~axis:0 ~stop:(256 * mib) src in
      Nx.Safetensors.save path [ ("a", Any part) ];
      report "load and free 256 MiB" (fun () ->
          List.iter (fun (_, Nx.Any a) -> free a) (Nx.Safetensors.load path)));
  free src

(* Each output outlives a minor collection, so only major ones find it dead. *)
let old_garbage report =
  let own_data = List.init 5_000_000 float and recent = Queue.create () in
  report "old outputs beside 200 MB of data" (fun () ->
      Queue.push (Nx.zeros Uint8 [| 16 * mib |]) recent;
      if Queue.length recent > 4 then ignore (Queue.pop recent));
  ignore (Sys.opaque_identity own_data)

let () =
  let copy = copy_time () in
  (* Leaves the collecting domain a core. *)
  Nx.set_threads (max 1 (Nx.threads () - 1));
  Printf.printf "\nOne core copies 1 MiB in %.0f us.\n" (microseconds copy);
  Printf.printf "%-36s %7s %7s %7s %8s %9s\n" "Minor collections (us), during"
    "count" "median" "p99" "longest" "p99/copy";
  let report = report ~copy in
  controls report;
  many_operands report;
  large_arrays report;
  old_garbage report
