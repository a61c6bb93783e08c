(* The crate's kernels along an axis, its maths, and its other parameters and
   results. *)

module N = Nx_array
module Ops = N.Ops
module K = Rust_kernels

let ok answer = N.check "kernel" answer []
let answers expected answer = Check.that "the answer" (answer = expected)
let same ~expected a = Check.that "the elements" (N.equal expected a)
let reversed axis = N.slice ~axis ~step:(-1)

let () =
  Check.test "lines along any axis of any layout and dtype" @@ fun () ->
  Sample.repeat 300 @@ fun random ->
  let shape =
    Array.append [| 1 + Random.State.int random 300 |]
      (Sample.shape ~axes:3 ~longest:9 random)
  in
  let axis = Random.State.int random (Array.length shape) in
  let check dtype =
    let x = Sample.array random dtype (Sample.layout random shape) in
    let y = Sample.array random dtype (Sample.distinct random shape) in
    let expected = Sample.after_storing (Sample.codes (reversed axis x)) y in
    let least =
      Ops.cast Float32
        (Ops.min ~axes:[ axis ] ~keep_dims:(Random.State.bool random) x)
    in
    let found = N.zeros Float32 (N.shape least) in
    ok (K.reverse_and_least (Any y) (Any found) (Any x) axis);
    Check.that "only its elements" (expected = N.Buffer.to_string (N.buffer y));
    same ~expected:least found
  in
  check Int16;
  check Int4

let () =
  Check.test "in place, and on several threads" @@ fun () ->
  [ 0; 1; -1 ]
  |> List.iter @@ fun axis ->
     let x = Arrays.noise ~seed:1 [| 701; 701 |] in
     let expected = N.copy (reversed axis x)
     and least = N.zeros Float32 [| 701 |] in
     Arrays.with_threads 3 (fun () ->
         ok (K.reverse_and_least (Any x) (Any least) (Any x) axis));
     same ~expected x

let () =
  Check.test "a failure is that of the first line that has one" @@ fun () ->
  let x = Sample.iota Float32 [| 4000; 100 |]
  and least = N.zeros Float32 [| 4000 |] in
  List.iter (fun i -> N.set x [| i; 5 |] nan) [ 3999; 2100; 1999 ];
  let y = N.copy x in
  [ 1; 2; 5 ]
  |> List.iter @@ fun threads ->
     Check.invalid ~saying:[ "starts with 199900 " ] @@ fun () ->
     Arrays.with_threads threads (fun () ->
         K.reverse_and_least (Any y) (Any least) (Any x) 1)

let () =
  Check.test "what is wrong with the lines" @@ fun () ->
  let ints shape = N.Any (N.zeros Int32 shape) in
  answers N.Shape_mismatch (K.median (ints [| 3 |]) (ints [| 4; 5 |]) 1);
  Check.invalid ~saying:[ "axis 2" ] (fun () ->
      K.median (ints [| 4 |]) (ints [| 4; 5 |]) 2);
  ok (K.median (ints [| 0 |]) (ints [| 0; 5 |]) 1);
  answers N.Wrong_dtype (K.softmax (ints [| 4 |]) (ints [| 4 |]) 0)

let () =
  Check.test "a state for each thread" @@ fun () ->
  let x =
    Sample.array (Random.State.make [| 1 |]) Int32
      (N.Layout.contiguous [| 301; 900 |])
  in
  let y = N.zeros Int32 [| 900 |] in
  Arrays.with_threads 3 (fun () -> ok (K.median (Any y) (Any x) 0));
  same ~expected:(N.index ~axis:0 150 (Ops.sort ~axis:0 x)) y

let () =
  Check.test "one softmax for every float dtype" @@ fun () ->
  let check dtype bound =
    let x = Ops.cast dtype (Arrays.noise ~seed:2 [| 70; 33 |])
    and y = N.zeros dtype [| 70; 33 |] in
    ok (K.softmax (Any y) (Any x) 0);
    let is_near a b = Float.abs (a -. b) <= bound *. b in
    Check.that "near"
      (Array.for_all2 is_near (Arrays.floats y)
      (Arrays.floats (Ops.softmax ~axis:0 x)))
  in
  check Float64 1e-14;
  check Float32 1e-6;
  check Bfloat16 0x1p-7

let () =
  Check.test "the maths have the bits of Ops, in two outputs" @@ fun () ->
  let x =
    Ops.mul (Arrays.noise ~seed:3 [| 500; 3 |])
      (Arrays.vector Float32 [| 1.; 9.; 1e20 |])
  in
  let sines = N.copy x and gelus = N.zeros Bfloat16 [| 500; 3 |] in
  ok (K.sin_and_gelu (Any sines) (Any gelus) (Any sines));
  same ~expected:(Ops.sin x) sines;
  same ~expected:(Ops.cast Bfloat16 (Ops.gelu x)) gelus

let () =
  Check.test "an Apart is no output" @@ fun () ->
  let x = Sample.iota Float32 [| 4; 4 |] in
  answers N.Overlapping (K.stencil (Any x) (Any x));
  same ~expected:(Sample.iota Float32 [| 4; 4 |]) x

let () =
  Check.test "fresh arrays as results" @@ fun () ->
  let unique values =
    N.expect Int32 (Result.get_ok (K.unique (Any (Arrays.vector Int32 values))))
  in
  same ~expected:(Arrays.vector Int32 [| -1l; 3l |]) (unique [| 3l; -1l; 3l |]);
  Check.ints ~expected:[| 0 |] (N.shape (unique [||]));
  answers (Error N.Wrong_dtype) (K.unique (Any (N.zeros Int8 [| 1 |])));
  let x = Sample.iota Int4 [| 3; 1; 2 |] in
  same ~expected:(N.permute [| 2; 0; 1 |] x)
    (N.expect Int4 (Result.get_ok (K.permuted (Any x) [| 2; 0; 1 |])));
  Check.failure ~saying:[ "permutation" ] (fun () -> K.permuted (Any x) [||])

let () =
  Check.test "text in, numbers out, and parts of views" @@ fun () ->
  let x = N.Any (Arrays.vector Float64 [| 2.5; 0. |]) in
  answers (Ok 2.5) (K.statistic x "first");
  Check.invalid ~saying:[ {|"mode"|} ] (fun () -> K.statistic x "mode");
  Check.invalid ~saying:[ "UTF-8" ] (fun () -> K.statistic x "\xff");
  let y = N.zeros Int32 [| 3; 2 |] in
  answers (Ok 2) (K.set_row (Any y) (Any (N.full Int32 [||] 7l)) 1);
  Arrays.holds [| 3; 2 |] [| 0; 0; 7; 7; 0; 1 |] y;
  answers (Error N.Shape_mismatch)
    (K.set_row (Any y) (Any (N.zeros Int32 [| 3 |])) 1)

let () = Check.run ()
