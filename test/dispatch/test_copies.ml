(* copy, transfer, Ops.cast and Ops.fill, on any layout. *)

module Nx = Nx_array
module Dtype = Nx.Dtype

let leaves expected (a : _ Nx.t) =
  Check.that
    (Format.asprintf "%a with %a holds the result, and no other bit changed"
       Dtype.pp a.dtype Nx.Layout.pp a.layout)
    (Nx.Buffer.to_string a.buffer = expected)

let copies (Dtype.Any dtype) =
  Check.test ("copies and fills of " ^ Dtype.name dtype) @@ fun () ->
  let check random (src : _ Nx.t) =
    let shape = Nx.shape src and codes = Sample.codes src in
    let copy = Nx.copy src in
    Check.that "copy" (Sample.codes copy = codes && Nx.equal copy src);
    Check.that "fresh"
      (Nx.Layout.equal copy.layout (Nx.Layout.contiguous shape));
    Check.that "to_device" (Nx.equal copy (Nx.to_device Nx.Device.host src));
    let dst = Sample.array random dtype (Sample.distinct random shape) in
    let expected = Sample.after_storing codes dst in
    Nx.transfer ~src ~dst;
    leaves expected dst;
    let one =
      (Sample.codes (Nx.of_array dtype [||] [| Dtype.one dtype |])).(0)
    in
    let expected = Sample.after_storing (Array.map (fun _ -> one) codes) dst in
    Nx.Ops.fill dst (Dtype.one dtype);
    leaves expected dst
  in
  Sample.repeat 100 (fun random ->
      check random
        (Sample.array random dtype
           (Sample.layout random (Sample.shape random))));
  Sample.repeat 1 (fun random ->
      [ [| 131; 257 |]; [| 0; 3 |] ]
      |> List.iter @@ fun shape ->
         let a = Sample.array random dtype (Nx.Layout.contiguous shape) in
         check random (Nx.transpose a))

let casts (Dtype.Any from) =
  Check.test ("casts from " ^ Dtype.name from) @@ fun () ->
  Sample.repeat 6 @@ fun random ->
  Dtype.all
  |> List.iter @@ fun (Dtype.Any into) ->
     let shape = Sample.shape ~axes:3 random in
     let src = Sample.array random from (Sample.layout random shape) in
     let alone offset =
       let cell =
         Nx.v from (Nx.Layout.v ~offset ~strides:[||] [||]) src.buffer
       in
       (Sample.codes (Nx.Ops.cast into cell)).(0)
     in
     let codes = Array.map alone (Sample.positions src.layout) in
     Check.that "each element as if alone"
       (Sample.codes (Nx.Ops.cast into src) = codes);
     let out = Sample.array random into (Sample.distinct random shape) in
     let expected = Sample.after_storing codes out in
     Check.that "the result is out" (Nx.Ops.cast ~out into src == out);
     leaves expected out;
     let bits =
       Nx.Ops.cast into
         (Nx.of_array from [| 2 |] Dtype.[| zero from; one from |])
     in
     if List.for_all Arrays.has_zero [ Any from; Any into ] then
       Check.that "0 and 1" (Nx.to_array bits = Dtype.[| zero into; one into |])

let () =
  List.iter copies Dtype.all;
  List.iter casts Dtype.all

let () =
  Check.test "refusals name their cause, and write nothing" @@ fun () ->
  let a = Sample.iota Int8 [| 6 |] and short = Nx.zeros Int8 [| 2 |] in
  let reversed = Nx.slice ~axis:0 ~step:(-1) a in
  let frozen = Nx.v Int8 a.layout (Nx.Buffer.read_only a.buffer) in
  Check.refused Overlapping ~saying:[ "transfer: "; "int8 [6]" ] (fun () ->
      Nx.transfer ~src:reversed ~dst:a);
  Check.refused Overlapping (fun () -> Nx.Ops.cast ~out:a Int8 reversed);
  Check.refused Shape_mismatch ~saying:[ "~dst"; "[6]"; "[2]" ] (fun () ->
      Nx.transfer ~src:short ~dst:a);
  Check.refused Shape_mismatch ~saying:[ "Ops.cast" ] (fun () ->
      Nx.Ops.cast ~out:a Int8 short);
  Check.refused Read_only (fun () -> Nx.Ops.fill frozen 1);
  Check.refused Repeated_elements (fun () ->
      Nx.Ops.fill (Nx.broadcast [| 3; 6 |] a) 1);
  Nx.transfer ~src:frozen ~dst:a;
  Check.ints ~expected:[| 0; 1; 2; 3; 4; 5 |] (Nx.to_array a);
  Check.unclaimed a;
  Check.unclaimed short

let () =
  Check.test "a cast in place" @@ fun () ->
  let a = Nx.transpose (Sample.iota Float32 [| 70; 90 |]) in
  let expected = Nx.Ops.cast Int32 a and out = Nx.bitcast Int32 a in
  Check.that "same result" (Nx.equal expected (Nx.Ops.cast ~out Int32 a))

let () =
  Check.test "large complex arrays that are aligned only as their parts"
  @@ fun () ->
  let shifted () =
    Nx.create Float64 [| (2 * 1100 * 1100) + 1 |]
    |> Nx.slice ~axis:0 ~start:1
    |> Nx.reshape [| 1100; 1100; 2 |]
    |> Nx.bitcast Complex128
  in
  let real = Sample.iota Float32 [| 1100; 1100 |] in
  let a = Nx.Ops.cast ~out:(shifted ()) Complex128 real and dst = shifted () in
  Nx.transfer ~src:(Nx.transpose a) ~dst;
  Check.that "equal" (Nx.equal (Nx.transpose real) (Nx.Ops.cast Float32 dst))

(* Only while the lock is released can another thread see a kernel's claim. *)
let () =
  Check.test "long kernels release the domain lock" @@ fun () ->
  let a = Nx.zeros Float32 [| 1 lsl 22 |] in
  let is_seen_in kernel =
    let seen = ref false and stop = ref false and runs = ref 0 in
    let watch () =
      while not (!stop || !seen) do
        seen := Probe.claims a.buffer > 0;
        Thread.delay 0.0002
      done
    in
    let watcher = Thread.create watch () in
    while (not !seen) && !runs < 2000 do
      kernel ();
      incr runs
    done;
    stop := true;
    Thread.join watcher;
    !seen
  in
  Check.that "copy" (is_seen_in (fun () -> ignore (Nx.copy a)));
  Check.that "cast" (is_seen_in (fun () -> ignore (Nx.Ops.cast Bfloat16 a)));
  Check.that "fill" (is_seen_in (fun () -> Nx.Ops.fill a 1.))

let () = Check.run ()
