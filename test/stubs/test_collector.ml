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

let () =
  Check.test "views cost the collector nothing" @@ fun () ->
  let a = Nx.create Uint8 [| 64 * mib |] in
  System.collect ();
  let majors () = (Gc.quick_stat ()).major_collections in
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

let () = Check.run ()
