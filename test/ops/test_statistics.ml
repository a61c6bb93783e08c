(* The cases that other libraries get wrong, and the edges of each contract.
   test/oracles/reductions.py has the random ones. *)

module Nx = Nx_array
module Ops = Nx.Ops

let test = Check.test
let vector = Arrays.vector Float32
let holds expected a = Check.floats ~expected (Nx.to_array a)

let near expected a =
  Array.iter2
    (fun x y ->
      Check.that (Printf.sprintf "%h is near %h" y x)
        (Float.abs (x -. y) <= 0x1p-21 *. Float.abs x))
    expected (Nx.to_array a)

let is_all_nan a =
  Check.that "all are NaN" (Array.for_all Float.is_nan (Nx.to_array a))
let position expected a = Check.int ~expected (Int64.to_int (Nx.get a [||]))

let () =
  test "argmin finds the first NaN, or the first of the least" @@ fun () ->
  position 1 (Ops.argmin (vector [| 3.; nan; 9.; nan |]));
  position 1 (Ops.argmin (vector [| 3.; 0.; -0.; 1. |]));
  [ 5; 100; 70_000 ]
  |> List.iter @@ fun length ->
     let highest = Nx.full Float32 [| length |] infinity in
     position 0 (Ops.argmin highest);
     position 0 (Ops.argmax (Nx.zeros Uint8 [| length |]));
     List.iter (fun i -> Nx.set highest [| i |] 1.) [ 1; length - 3 ];
     position 2 (Ops.argmin (Nx.slice ~axis:0 ~step:(-1) highest))

let () =
  test "softmax and logsumexp do not overflow" @@ fun () ->
  holds [| 0.5; 0.5; 0. |]
    (Ops.softmax (vector [| 1000.; 1000.; neg_infinity |]));
  holds [| 0.; neg_infinity |] (Ops.log_softmax (vector [| 3e38; -3e38 |]));
  near [| 1000. +. log 2. |] (Ops.logsumexp (vector [| 1000.; 1000. |]));
  [ 2; 100; 70_000 ]
  |> List.iter @@ fun length ->
     let masked = Nx.full Float32 [| length |] neg_infinity in
     holds [| neg_infinity |] (Ops.logsumexp masked);
     is_all_nan (Ops.softmax masked);
     is_all_nan (Ops.log_softmax masked);
     Nx.set masked [| length - 1 |] (-1e30);
     holds (Array.init length (fun i -> if i = length - 1 then 1. else 0.))
       (Ops.softmax masked);
     Nx.set masked [| 0 |] infinity;
     holds [| infinity |] (Ops.logsumexp masked);
     is_all_nan (Ops.softmax masked)

let () =
  test "var neither cancels nor overflows" @@ fun () ->
  [ 3; 300; 300_000 ]
  |> List.iter @@ fun length ->
     let cycle f = vector (Array.init length (fun i -> f (float (i mod 3)))) in
     near [| 2. /. 3. |] (Ops.var (cycle (fun k -> 1e7 +. 1. +. k)));
     holds [| 0. |] (Ops.var (cycle (Fun.const 3e38)));
     near [| 0x1p124 *. 2. /. 3. |] (Ops.var (cycle (( *. ) 0x1p62)))

let () =
  test "a correction" @@ fun () ->
  let a = vector [| 1.; 3. |] in
  holds [| 2. |] (Ops.var ~correction:1 a);
  holds [| infinity |] (Ops.var ~correction:5 a);
  is_all_nan (Ops.var ~correction:1 (vector [| 1. |]))

let () =
  test "of nothing" @@ fun () ->
  let nothing = vector [||] and no_mask = Nx.zeros Bit [| 0 |] in
  is_all_nan (Ops.mean nothing);
  is_all_nan (Ops.var nothing);
  holds [| neg_infinity |] (Ops.logsumexp nothing);
  holds [| 1. |] (Ops.prod Float32 nothing);
  Check.that "all, and not any"
    (Nx.get (Ops.all no_mask) [||] && not (Nx.get (Ops.any no_mask) [||]));
  holds [||] (Ops.softmax nothing);
  holds [||] (Ops.cumsum ~axis:0 Float32 nothing)

let () =
  test "cumsum goes on counting" @@ fun () ->
  let count = 1 lsl 25 in
  let last dtype x =
    Nx.get (Ops.cumsum ~axis:0 dtype (Nx.broadcast [| count |] x))
      [| count - 1 |]
  in
  Check.floats ~expected:[| float count |]
    [| last Float32 (Nx.scalar Float32 1.) |];
  Check.int ~expected:(255 * count)
    (Int64.to_int (last Int64 (Nx.scalar Uint8 255)))

let () =
  test "cumsum of positive floats never decreases" @@ fun () ->
  let random = Random.State.make [| 1 |] in
  let terms =
    vector (Array.init 300_000 (fun _ -> exp (Random.State.float random 20.)))
  in
  let sums = Ops.cumsum ~axis:0 Float32 terms in
  let rises =
    Ops.less_equal (Nx.slice ~axis:0 ~stop:(-1) sums)
      (Nx.slice ~axis:0 ~start:1 sums)
  in
  Check.that "each is at most the next" (Nx.get (Ops.all rises) [||])

let () =
  test "a scale broadcasts against the input, whatever the axis" @@ fun () ->
  let a = Nx.of_array Float32 [| 2; 3 |] [| 1.; 5.; 2.; 3.; 1.; 4. |] in
  let scale = vector [| 1.; 2.; 3. |] and bias = Nx.scalar Float32 10. in
  holds [| 9.; 12.; 7.; 11.; 8.; 13. |]
    (Ops.layer_norm ~axis:0 ~scale ~bias ~epsilon:0. a)

let () =
  test "what is refused" @@ fun () ->
  let a = Nx.zeros Float32 [| 2; 3 |] and short = vector [| 1.; 2. |] in
  Check.refused ~saying:[ "Ops.layer_norm"; "~bias is float32 [2]"; "[2; 3]" ]
    Shape_mismatch
    (fun () -> Ops.layer_norm ~bias:short ~epsilon:0. a);
  Check.refused ~saying:[ "~out is float32 [2]"; "shape [2; 3]" ] Shape_mismatch
    (fun () -> Ops.cumsum ~out:short ~axis:0 Float32 a);
  Check.refused ~saying:[ "piece 2 is float32 [2]"; "[_; 3]" ] Shape_mismatch
    (fun () -> Ops.concat ~axis:0 [ a; a; short ]);
  Check.refused Overlapping (fun () ->
      Ops.softmax ~out:a (Nx.slice ~axis:1 ~step:(-1) a));
  Check.invalid ~saying:[ "Ops.softmax"; "no axis 2" ] (fun () ->
      Ops.softmax ~axis:2 a);
  Check.invalid ~saying:[ "epsilon" ] (fun () -> Ops.rms_norm ~epsilon:nan a);
  Check.invalid ~saying:[ "Ops.logand"; "float32" ] (fun () -> Ops.logand a a)

let () = Check.run ()
