(* Kernels over more than 2^31 elements of real memory: about 4 GB at most. *)

module Nx = Nx_array
module Ops = Nx.Ops

let total a = Int64.to_int (Nx.get (Ops.sum Int64 a) [||])
let free a = Nx.Buffer.free (Nx.buffer a)

let () =
  Check.test "2^32 bits and a few" @@ fun () ->
  let n = (1 lsl 32) + 11 in
  let a = Nx.zeros Bit [| n |] in
  List.iter (fun i -> Nx.set a [| i |] true) [ 1; 1 lsl 31; n - 1 ];
  Check.int ~expected:3 (total a);
  let mirrored = Ops.add a (Nx.slice ~axis:0 ~step:(-1) a) in
  Check.int ~expected:6 (total mirrored);
  Check.that "the last bit is mirrored" (Nx.get mirrored [| 0 |]);
  free mirrored;
  let last = Nx.slice ~axis:0 ~start:(-3) a in
  let joined = Ops.concat ~axis:0 [ last; a; last ] in
  Check.int ~expected:5 (total joined);
  Check.that "the last piece is last" (Nx.get joined [| n + 5 |]);
  List.iter free [ a; joined ]

let () =
  Check.test "2^31 bytes and a few" @@ fun () ->
  let rows = 32_771 and columns = 65_537 in
  let ramp shape axis = Nx.init Uint8 shape (fun i -> i.(axis) mod 100) in
  let column = ramp [| rows; 1 |] 0 and row = ramp [| columns |] 0 in
  let a = Ops.add column row in
  Check.int ~expected:((total column * columns) + (total row * rows)) (total a);
  let least = Ops.min ~axes:[ 1 ] ~keep_dims:true a in
  Check.that "each row starts at its least" (Nx.equal column least);
  ignore (Ops.sub ~out:a a column);
  Nx.set a [| rows - 1; columns - 1 |] 255;
  Nx.set row [| columns - 1 |] 255;
  Check.that "the last element is seen" (Nx.equal row (Ops.max ~axes:[ 0 ] a));
  free a

let () =
  Check.test "2^33 broadcast float32 ones" @@ fun () ->
  let ones = Nx.broadcast [| 1 lsl 33 |] (Nx.full Float32 [||] 1.) in
  Check.floats ~expected:[| 0x1p33 |] (Nx.to_array (Ops.sum Float32 ones))

let () =
  Check.test "indexing and sorting past 2^31" @@ fun () ->
  let n = (1 lsl 31) + 77 in
  let a = Nx.zeros Uint4 [| n |] in
  let places = [| 5L; 0x8000_0001L; -1L |] in
  let indices = Nx.of_array Int64 [| 3 |] places in
  let src = Nx.of_array Uint4 [| 3 |] [| 1; 9; 2 |] in
  Ops.scatter ~combine:`Add ~axis:0 ~indices ~src a;
  Check.that "take" (Nx.equal src (Ops.take ~axis:0 ~indices a));
  places.(2) <- Int64.of_int (n - 1);
  Check.that "nonzero" (Nx.to_array (Ops.nonzero a) = places);
  let mask = Ops.cast Bit a in
  Check.that "compress" (Nx.equal src (Ops.compress ~axis:0 ~mask a));
  Check.that "top_k" (Nx.to_array (snd (Ops.top_k 2 a)) = Array.sub places 1 2);
  Check.int ~expected:3 (total (Nx.slice ~axis:0 ~start:(-3) (Ops.sort mask)));
  let found =
    Ops.search_sorted ~sorted:(Ops.sort ~out:a a) (Nx.scalar Uint4 9)
  in
  Check.int ~expected:(n - 1) (total found);
  free a

let () = Check.run ()
