(* What arrays cost the collector, and OCaml's polymorphic functions on them. *)

module Nx = Nx_array

let mib = 1 lsl 20

let () =
  Check.test "dropped arrays are collected before they pile up" @@ fun () ->
  let peak = ref 0 in
  for i = 1 to 500 do
    Nx.Ops.fill (Nx.create Uint8 [| 16 * mib |]) (i land 255);
    peak := max !peak (Probe.live_bytes ())
  done;
  Check.that (Printf.sprintf "a peak of %d MiB is low" (!peak / mib))
    (!peak <= 100 * mib)

let () =
  Check.test "dropped small arrays are collected too" @@ fun () ->
  let peak = ref 0 in
  for _ = 1 to 100_000 do
    ignore (Sys.opaque_identity (Nx.create Uint8 [| 8192 |]));
    peak := max !peak (Probe.live_bytes ())
  done;
  Check.that (Printf.sprintf "a peak of %d MiB is low" (!peak / mib))
    (!peak <= 100 * mib)

let majors () = (Gc.quick_stat ()).major_collections

let () =
  Check.test "temporaries cost no major collection" @@ fun () ->
  let a = Nx.zeros Uint8 [| mib |] in
  let chain () = Nx.Ops.(ignore (neg (add a (neg a)))) in
  System.collect ();
  let before = majors () in
  for _ = 1 to 1000 do
    ignore (Nx.Ops.neg a)
  done;
  for _ = 1 to 300 do
    Nx.tidy_all chain
  done;
  Check.that "at most the cycle under way ends" (majors () <= before + 1)

let () =
  Check.test "release_cache collects what was dropped" @@ fun () ->
  let before = System.live_bytes () in
  let held = ref (Some (Nx.create Uint8 [| 8 * mib |])) in
  Gc.minor ();
  Check.that "it is counted" (Probe.live_bytes () >= before + (8 * mib));
  Sys.opaque_identity held := None;
  Nx.Device.release_cache Nx.Device.host;
  Check.int ~expected:before (Probe.live_bytes ())

let () =
  Check.test "a worker domain's old garbage is bounded" @@ fun () ->
  let own_data = List.init 500_000 float and before = System.live_bytes () in
  let drop_after_a_while () =
    let recent = Array.make 4 None and peak = ref 0 in
    for i = 1 to 200 do
      recent.(i land 3) <- Some (Nx.create Uint8 [| 16 * mib |]);
      Gc.minor ();
      peak := max !peak (Probe.live_bytes () - before)
    done;
    !peak
  in
  let peak = Domain.join (Domain.spawn drop_after_a_while) in
  ignore (Sys.opaque_identity own_data);
  Check.that (Printf.sprintf "a peak of %d MiB is low" (peak / mib))
    (peak <= 640 * mib)

let () =
  Check.test "a reused block is zeroed on request" @@ fun () ->
  [ 40_000; 3 * mib ]
  |> List.iter @@ fun size ->
     Nx.Buffer.free (Nx.full Uint8 [| size |] 7).buffer;
     Check.int ~expected:0
       (Nx.get (Nx.Ops.max (Nx.zeros Uint8 [| size |])) [||])

let () =
  Check.test "views cost the collector nothing" @@ fun () ->
  let a = Nx.create Uint8 [| 64 * mib |] in
  System.collect ();
  let before = majors () in
  for i = 1 to 100_000 do
    ignore (Sys.opaque_identity (Nx.slice ~axis:0 ~start:i a));
    ignore (Sys.opaque_identity (Nx.bitcast Int8 a));
    ignore (Sys.opaque_identity (Nx.Buffer.view a.buffer ~first:i ~length:mib))
  done;
  Check.int ~expected:before (majors ())

let () =
  Check.test "polymorphic functions work or raise" @@ fun () ->
  let a = Nx.zeros Int8 [| 2 |] and b = Nx.zeros Int8 [| 2 |] in
  Check.invalid (fun () -> Marshal.to_string a []);
  Check.invalid (fun () -> compare a b);
  Check.invalid (fun () -> a = b);
  let hash = Hashtbl.hash a in
  Gc.compact ();
  Nx.Buffer.free a.buffer;
  Check.int ~expected:hash (Hashtbl.hash a);
  let work = Nx.Work.start ~written:[] ~read:[] in
  Check.invalid (fun () -> Marshal.to_string work []);
  let layout = Marshal.from_string (Marshal.to_string b.layout []) 0 in
  Check.that "a layout is plain data" (Nx.equal b (Nx.v Int8 layout b.buffer))

let () =
  Check.test "large steps inside tidy cost none after the first" @@ fun () ->
  let own_data = List.init 500_000 float in
  let step () =
    Nx.tidy_all @@ fun () ->
    ignore (List.init 64 (fun _ -> Nx.create Uint8 [| 16 * mib |]))
  in
  step ();
  System.collect ();
  let before = majors () in
  for _ = 1 to 30 do
    step ()
  done;
  Check.that "at most the cycle under way ends" (majors () <= before + 1);
  ignore (Sys.opaque_identity own_data);
  Nx.Device.release_cache Nx.Device.host

let () = Check.run ()
