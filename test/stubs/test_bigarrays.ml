module Nx = Nx_array
module Genarray = Bigarray.Genarray

let shares kind dtype =
  Check.test ("sharing " ^ Nx.Dtype.name dtype) @@ fun () ->
  let a = Nx.slice ~axis:0 ~start:1 (Sample.iota dtype [| 3; 2 |]) in
  let b = Nx.to_bigarray kind a and value = Nx.Dtype.of_float dtype in
  Check.ints ~expected:[| 2; 2 |] (Genarray.dims b);
  Check.that "exported" (Genarray.get b [| 1; 0 |] = value 4.);
  Genarray.set b [| 0; 1 |] (value 9.);
  Check.that "written through" (Nx.get a [| 0; 1 |] = value 9.);
  Check.that "and back" (Nx.equal a (Nx.of_bigarray b));
  let own = Genarray.create kind C_layout [| 2; 2 |] in
  Nx.transfer ~src:a ~dst:(Nx.of_bigarray own);
  Check.that "imported" (own = b)

let () =
  shares Float64 Float64;
  shares Float32 Float32;
  shares Float16 Float16;
  shares Int64 Int64;
  shares Int32 Int32;
  shares Int16_signed Int16;
  shares Int16_unsigned Uint16;
  shares Int8_signed Int8;
  shares Int8_unsigned Uint8;
  shares Complex32 Complex64;
  shares Complex64 Complex128

let export a = Nx.to_bigarray Int8_unsigned a
let zeros = Nx.zeros Uint8

let () =
  Check.test "what cannot be shared" @@ fun () ->
  let import kind = Nx.of_bigarray (Genarray.create kind C_layout [| 1 |]) in
  Check.invalid ~saying:[ "char" ] (fun () -> import Char);
  Check.invalid ~saying:[ "int" ] (fun () -> import Int);
  Check.invalid ~saying:[ "nativeint" ] (fun () -> import Nativeint);
  let a = zeros [| 2; 3 |] in
  Check.invalid ~saying:[ "contiguous" ] (fun () -> export (Nx.transpose a));
  Check.invalid ~saying:[ "16" ] (fun () -> export (zeros (Array.make 17 1)));
  Check.invalid (fun () -> Nx.to_bigarray Char (Obj.magic a));
  Check.refused Read_only (fun () ->
      Nx.Buffer.(to_bigstring (read_only a.buffer)));
  Check.unclaimed a;
  System.with_file "abc" @@ fun path ->
  Check.refused Off_host (fun () ->
      Nx.Buffer.(to_bigstring (open_file ~access:Read_write path)))

let () =
  Check.test "no element, no axis and sixteen axes" @@ fun () ->
  [ [| 0; 3 |]; [||]; Array.make 16 1 ]
  |> List.iter @@ fun shape ->
     let a = zeros shape in
     Check.that "round trip" (Nx.equal a (Nx.of_bigarray (export a)));
     Check.ints ~expected:shape
       (Nx.shape (Nx.of_bigarray (Genarray.create Float32 C_layout shape)))

let size = 8 lsl 20

(* Runs in a frame of its own, so that only [slot] keeps anything. *)
let[@inline never] keep slot derive =
  let a = Nx.full Uint8 [| 2; size / 2 |] 7 in
  slot := Some (derive (export a));
  Nx.Buffer.free a.buffer

let[@inline never] last_element slot =
  let b = Option.get !slot in
  Genarray.get b (Array.map pred (Genarray.dims b))

let () =
  Check.test "a part of an exported array keeps the bytes, until it goes"
  @@ fun () ->
  let fortran b = Genarray.change_layout b Fortran_layout in
  [
    (fun b -> Genarray.sub_left b 1 1);
    (fun b -> Genarray.slice_left b [| 1 |]);
    (fun b -> Bigarray.reshape b [| size |]);
    (fun b -> Genarray.change_layout (fortran b) C_layout);
    (fun b -> export (Nx.of_bigarray (Genarray.sub_left b 1 1)));
  ]
  |> List.iter @@ fun derive ->
     System.collect ();
     let before = Probe.live_bytes () and slot = ref None in
     keep slot derive;
     System.collect ();
     Check.that "kept" (Probe.live_bytes () >= before + size);
     Check.int ~expected:7 (last_element slot);
     slot := None;
     System.collect ();
     Check.int ~expected:before (Probe.live_bytes ())

let () =
  Check.test "an imported Bigarray lives as long as its array" @@ fun () ->
  let collected = ref false in
  let[@inline never] import () =
    let b = Genarray.init Int8_unsigned C_layout [| size |] (fun _ -> 5) in
    Gc.finalise_last (fun () -> collected := true) b;
    Nx.of_bigarray b
  in
  let a = import () in
  System.collect ();
  Gc.compact ();
  Check.that "kept" ((not !collected) && Nx.get a [| size - 1 |] = 5);
  Nx.Buffer.free a.buffer;
  System.collect ();
  Check.that "let go" !collected

let () =
  Check.test "an exported array is an ordinary Bigarray" @@ fun () ->
  let b = export (Sample.iota Uint8 [| 2; 3 |]) in
  let copy = Marshal.from_string (Marshal.to_string b []) 0 in
  Check.that "Marshal, = and hash"
    (copy = b && Hashtbl.hash copy = Hashtbl.hash b);
  Check.that "the copy imports"
    (Nx.equal (Nx.of_bigarray copy) (Nx.of_bigarray b))

let () =
  Check.test "an array imported again shares its pending work" @@ fun () ->
  let a = zeros [| 4 |] in
  let again = Nx.of_bigarray (export a) in
  Check.that "overlaps" (Nx.Buffer.overlaps a.buffer again.buffer);
  Nx.Work.fail (Nx.Work.start ~written:[ Any a ] ~read:[]) "fire";
  Check.lost (fun () -> Nx.get again [| 0 |])

let () =
  Check.test "bytes go out and in any number of times" @@ fun () ->
  System.passes_in_child @@ fun () ->
  let a = ref (zeros [| 4 |]) in
  for _ = 1 to 300_000 do
    a := Nx.of_bigarray (export !a)
  done;
  System.collect ();
  Nx.Buffer.free !a.buffer

let () = Check.run ()
