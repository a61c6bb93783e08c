(* Maps with reductions, an index or several outputs, against Ops on the host.
   The elements are small integers, so that sums are exact in any order. *)

module Nx = Nx_array
module Ops = Nx.Ops
module K = Nx_array_kernel
module Layout = Nx.Layout

let device = Target.device
let up a = K.Array (Twin.up a)
let single a = Ops.cast Float32 a

(* Three reductions, one of which uses another, and both kinds of output. *)
let centred =
  let open K in
  map "centred" (element "x" f32 @-> element "w" f32 @-> value "k" f32 @-> nil)
  @@ fun x w k ->
  let* d = x -. Along.max x in
  Maps.pair (d +. (k *. Along.sum (d *. w))) (Along.argmax (x *. w))

let argmax ~axes a =
  let rank = Array.length (Nx.shape a) in
  let is_kept k = not (List.mem k axes || List.mem (k - rank) axes) in
  let kept, reduced = List.partition is_kept (List.init rank Fun.id) in
  let extents = List.map (Array.get (Nx.shape a)) kept in
  Nx.copy (Nx.permute (Array.of_list (kept @ reduced)) a)
  |> Nx.reshape (Array.of_list (extents @ [ -1 ]))
  |> Ops.argmax ~axis:(-1)

let expected_of_centred ~axes x w =
  let d = Ops.sub x (Ops.max ~axes ~keep_dims:true x) in
  let total = Ops.sum ~axes ~keep_dims:true Float32 (Ops.mul d w) in
  (Ops.add d (Ops.add total total), argmax ~axes (Ops.mul x w))

(* Short and long rows, along memory and across it, few and many. *)
let cases =
  [
    ([| 1 |], [ 0 ]);
    ([| 7; 3 |], [ 1 ]);
    ([| 33; 70 |], [ -1 ]);
    ([| 33; 70 |], [ 0 ]);
    ([| 3; 5000 |], [ 1 ]);
    ([| 5000; 3 |], [ 0 ]);
    ([| 700; 300 |], [ 0 ]);
    ([| 2; 150_001 |], [ 1 ]);
    ([| 300; 1000 |], [ 0; 1 ]);
    ([| 9; 4; 11; 6 |], [ 1; 3 ]);
    ([| 5; 6 |], []);
  ]

let rows (shape, axes) =
  let listed a = String.concat "," (List.map string_of_int a) in
  Target.sampled
    (Printf.sprintf "rows of %s along %s" (listed (Array.to_list shape))
    (listed axes))
  @@ fun random ->
  let run dtype layout =
    let x = Inputs.small_integers random dtype (layout shape) in
    let last = [| shape.(Array.length shape - 1) |] in
    let w = Inputs.small_integers random Int4 (layout last) in
    let values, places = expected_of_centred ~axes (single x) (single w) in
    let before = Sample.array random Float32 (Inputs.writable (layout shape)) in
    let out = Twin.up before
    and at = Nx.zeros ~device Int64 (Nx.shape places) in
    K.Maps.apply centred ~axes ~out:[ Any out; Any at ]
      [ up x; up w; Float 2. ];
    Twin.written ~rule:(Within (fun _ -> 0.)) ~before ~expected:values out;
    Twin.same ~expected:places at
  in
  run Float32 Layout.contiguous;
  for _ = 1 to if Target.is_gpu then 1 else 6 do
    run Bfloat16 (Sample.layout random)
  done

let softmax =
  let open K in
  map "softmax" (element "x" f32 @-> nil) @@ fun x ->
  let* e = exp (x -. Along.max x) in
  e /. Along.sum e

let softmax_in_place random =
  [ ([| 40; 513 |], 1); ([| 513; 40 |], 0); ([| 2; 70_001 |], 1) ]
  |> List.iter @@ fun (shape, axis) ->
     let x = Inputs.between random (-9.) 9. Float32 (Layout.contiguous shape) in
     let y = Twin.up x in
     K.Maps.apply softmax ~axes:[ axis ] ~out:[ Any y ] [ Array y ];
     Twin.same ~rule:(Within (fun x -> 1e-5 *. x.re))
       ~expected:(Ops.softmax ~axis x) y

let affine =
  let open K in
  map "affine" (element "a" f32 @-> element "x" f32 @-> element "b" f32 @-> nil)
  @@ fun a x b -> Along.sum (a *. x) +. b

let reduced_outputs random =
  [ (37, 129); (3, 40_000); (2000, 5); (203, 301); (4, 0); (0, 4) ]
  |> List.iter @@ fun (m, n) ->
     let sample shape =
       Inputs.small_integers random Float32 (Layout.contiguous shape)
     in
     let a = sample [| m; n |] and x = sample [| n |]
     and b = sample [| m; 1 |] in
     let products = Ops.sum ~axes:[ 1 ] ~keep_dims:true Float32 (Ops.mul a x) in
     [ a; Nx.transpose (Nx.copy (Nx.transpose a)) ]
     |> List.iter @@ fun a ->
     let y = Twin.up b in
     K.Maps.apply affine ~axes:[ 1 ] ~out:[ Any y ] [ up a; up x; Array y ];
     Twin.same ~rule:(Within (fun _ -> 0.)) ~expected:(Ops.add products b) y

let every_reduction random =
  let x =
    Inputs.small_integers random Float64 (Layout.contiguous [| 19; 23 |])
  in
  let axes = [ 1 ] in
  let check name term expected =
    let map = K.(map name (element "x" f64 @-> nil)) term in
    let out = Nx.zeros ~device Float64 [| 19 |] in
    K.Maps.apply map ~axes ~out:[ Any out ] [ up x ];
    Twin.same ~rule:(Within (fun _ -> 0.)) ~expected:(Ops.cast Float64 expected)
      out
  in
  check "prod" K.Along.prod (Ops.prod ~axes Float64 x);
  check "min" K.Along.min (Ops.min ~axes x);
  check "mean" K.Along.mean (Ops.mean ~axes x);
  check "argmin" K.Along.argmin (Ops.argmin ~axis:1 x);
  check "integers" (fun x ->
      K.(Along.sum (cast i32 x))) (Ops.sum ~axes Int32 x);
  check "halves" (fun x -> K.(Along.sum (cast f16 x))) (Ops.sum ~axes Float16 x)

let indices random =
  let coordinates =
    let open K in
    map "coordinates"
      (Maps.index ~axis:0 "i" @-> element "x" i32 @-> Maps.index ~axis:(-1) "k"
       @-> nil)
    @@ fun i x k -> Maps.pair ((int 1000 * i) + k + x) (i < k)
  in
  [ [| 5; 3; 7 |]; [| 300; 1; 700 |]; [| 1; 1; 1 |]; [| 2; 0; 3 |] ]
  |> List.iter @@ fun shape ->
     let before = Sample.array random Int32 (Sample.distinct random shape) in
     let out = Twin.up before and is_above = Nx.zeros ~device Bit shape in
     let five = Nx.full Int8 [||] 5 in
     K.Maps.apply coordinates ~out:[ Any out; Any is_above ] [ Array five ];
     let value i = Int32.of_int ((1000 * i.(0)) + i.(2) + 5) in
     Twin.written ~before ~expected:(Nx.init Int32 shape value) out;
     Twin.same ~expected:(Nx.init Bit shape (fun i -> i.(0) < i.(2))) is_above

let causal_sum _ =
  let sum =
    let open K in
    map "causal"
      (element "x" i32 @-> Maps.index ~axis:0 "i" @-> Maps.index ~axis:1 "j"
      @-> nil)
    @@ fun x i j -> Along.sum (if_ (j <= i) x (int 0))
  in
  let x = Nx.slice ~axis:1 ~step:(-1) (Nx.full Int32 [| 50; 50 |] 2l) in
  let out = Nx.zeros ~device Int32 [| 50 |] in
  K.Maps.apply sum ~axes:[ 1 ] ~out:[ Any out ] [ up x ];
  Twin.same
    ~expected:(Nx.init Int32 [| 50 |] (fun i -> Int32.of_int (2 * (i.(0) + 1))))
    out

let private_fault _ =
  let lookup =
    let open K in
    map "lookup" (element "i" i32 @-> nil) @@ fun i ->
    Along.sum (private_array "table" i32 4 (fun table -> table.%(i)))
  in
  let run i =
    K.apply lookup ~out:(Nx.zeros ~device Int32 [||])
      [ up (Nx.of_array Int32 [| 2 |] [| 0l; i |]) ]
  in
  run 3l;
  Check.invalid ~saying:[ "table"; "index 4" ] (fun () -> run 4l)

let register () =
  List.iter rows cases;
  Target.always "a softmax in the language, in place" softmax_in_place;
  Target.always "outputs with an element for each row" reduced_outputs;
  Target.sampled "each reduction in a map" every_reduction;
  Target.always "a map with its index and two outputs" indices;
  Target.sampled "an index inside a reduction" causal_sum;
  Target.sampled "a private array inside a reduction" private_fault
