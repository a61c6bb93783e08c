(* Matrix products, against sums in float64 that plain OCaml takes. *)

module Nx = Nx_array
module Ops = Nx.Ops
module Dtype = Nx.Dtype
module Layout = Nx.Layout

let wide a = Ops.cast Float64 a

(* The simulated GPU is slow, and a real one compiles for each new dtype. *)
let few n =
  match Target.kind with "host" -> n | "cuda" -> max 2 (n / 5) | _ -> 2

(* Of matrices, by the definition. *)
let reference a b =
  let rows = Nx.dim a 0 and depth = Nx.dim a 1 and columns = Nx.dim b 1 in
  let a = Nx.to_array (wide a) and b = Nx.to_array (wide b) in
  Array.init (rows * columns) (fun at ->
      let i = at / columns and j = at mod columns and sum = ref 0. in
      for k = 0 to depth - 1 do
        sum := !sum +. (a.((i * depth) + k) *. b.((k * columns) + j))
      done;
      !sum)
  |> Nx.of_array Float64 [| rows; columns |]

(* A sum of k products is within (k + 2) epsilon of the sum of their sizes. *)
let is_near ~epsilon a b actual =
  let a = wide a and b = wide b in
  let errors = Ops.(abs (sub (wide (Twin.down actual)) (reference a b))) in
  let bounds =
    Ops.Infix.(reference (Ops.abs a) (Ops.abs b) *$
      (float (Stdlib.( + ) (Nx.dim a 1) 2) *. epsilon))
  in
  if not (Nx.get (Ops.all (Ops.less_equal errors bounds)) [||]) then
    Check.fail "%s by %s is out of its bound" (Twin.describe (Any a))
      (Twin.describe (Any b))

(* Around the edges of strips, slivers, chunks, blocks and tiles. *)
let extent random ~most =
  let edges =
    [ 1; 2; 4; 8; 16; 24; 32; 48; 64; 96; 192; 384; 768; 1024; 4096 ]
  in
  let edges = Array.of_list (List.filter (fun n -> n <= most) edges) in
  max 1 (Inputs.pick random edges + Random.State.int random 3 - 1)

let oriented random shape =
  match Random.State.int random 3 with
  | 0 -> Layout.contiguous shape
  | 1 -> Layout.v ~strides:[| 1; shape.(0) |] shape
  | _ -> Sample.layout random shape

let shapes random =
  let most =
    Inputs.pick random
      [| (16, 4096, 48); (16, 48, 4096); (96, 768, 96); (1024, 32, 16);
      (24, 32, 1024) |]
  in
  let m, k, n = most in
  (extent random ~most:m, extent random ~most:k, extent random ~most:n)

let floats dtype epsilon =
  Target.always ("products in " ^ Dtype.name dtype) @@ fun random ->
  for _ = 1 to few 300 do
    let m, k, n = shapes random in
    let sample shape =
      Inputs.between random (-1.) 1. dtype (oriented random shape)
    in
    let a = sample [| m; k |] and b = sample [| k; n |] in
    let before =
      Sample.array random dtype (Inputs.writable (oriented random [| m; n |]))
    in
    let out = Ops.matmul ~out:(Twin.up before) dtype (Twin.up a) (Twin.up b) in
    is_near ~epsilon a b out;
    (* The output's layout decides whether a GPU's BLAS takes the product. *)
    let again = if Target.kind = "cuda" then out else Ops.matmul dtype (Twin.up a) (Twin.up b) in
    Twin.written ~before ~expected:(Twin.down again) out
  done

let exact (Dtype.Any dtype) =
  Target.sampled ("exact products in " ^ Dtype.name dtype) @@ fun random ->
  for _ = 1 to few 20 do
    let m, k, n = shapes random in
    let a = Inputs.small_integers random Int8 (oriented random [| m; k |]) in
    let b = Inputs.small_integers random Int4 (oriented random [| k; n |]) in
    let expected = Ops.cast dtype (Ops.cast Int64 (reference a b)) in
    Twin.fresh ~expected (Ops.matmul dtype (Twin.up a) (Twin.up b))
  done

(* A GPU's own library takes these. A narrow sum would stop at 256 or 2048. *)
let halves (Dtype.Any dtype) =
  Target.sampled ("long products of " ^ Dtype.name dtype) @@ fun _ ->
  let ones shape = Twin.up (Ops.cast dtype (Nx.full Float32 shape 1.)) in
  let a = ones [| 2; 3; 5; 8192 |] and b = ones [| 3; 8192; 8 |] in
  let expected = Nx.full Float32 [| 2; 3; 5; 8 |] 8192. in
  Twin.fresh ~expected (Ops.matmul Float32 a b);
  Twin.fresh ~expected:(Ops.cast dtype expected) (Ops.matmul dtype a b)

let complex _ =
  let a = Nx.of_array Complex64 [| 2 |] [| { re = 1.; im = 2. }; Complex.i |] in
  let expected = Nx.scalar Complex128 { re = -4.; im = 4. } in
  Twin.fresh ~expected (Ops.matmul Complex128 (Twin.up a) (Twin.up a))

(* Each entry, repeated over its block. *)
let spread entries shape =
  let blocks = Array.mapi (fun k n -> n / Nx.dim entries k) shape
  and entries = wide entries in
  Nx.init Float64 shape (fun i -> Nx.get entries (Array.map2 ( / ) i blocks))

let quantised (Dtype.Any dtype) =
  Target.sampled ("weights of " ^ Dtype.name dtype) @@ fun random ->
  for _ = 1 to few 60 do
    let blocks =
      Inputs.pick random
        [| (32, 1); (1, 32); (16, 48); (1, 1); (3, 5); (7, 1); (1, 7);
        (128, 4) |]
    in
    let counts = [| extent random ~most:32; extent random ~most:16 |] in
    let shape = [| fst blocks * counts.(0); snd blocks * counts.(1) |] in
    let b = Inputs.between random (-7.) 7. dtype (oriented random shape) in
    let entries dtype low high =
      let counts =
        Array.map (fun n ->
            if Random.State.int random 4 = 0 then 1 else n) counts
      in
      if Random.State.int random 3 = 0 then
        None else Some
          (Inputs.between random low high dtype (oriented random counts))
    in
    let scales = entries Float8_e8m0fnu 0.1 9.
    and zero_points = entries Uint4 0. 9. in
    let adjust op entries b =
      Option.fold ~none:b ~some:(fun it -> op b (spread it shape)) entries
    in
    let values =
      wide b |> adjust (fun a b -> Ops.sub a b) zero_points
      |> adjust (fun a b -> Ops.mul a b) scales
    in
    let a =
      Inputs.between random (-1.) 1. Bfloat16
        (oriented random [| extent random ~most:24; shape.(0) |])
    in
    let up entries = Option.map (fun it -> Nx.Any (Twin.up it)) entries in
    Ops.matmul ?scales:(up scales) ?zero_points:(up zero_points) Float32
      (Twin.up a) (Twin.up b)
    |> is_near ~epsilon:0x1p-24 a values
  done

(* A product by the identity reads each code of a dtype. *)
let every_code (Dtype.Any dtype) =
  Target.sampled ("a product reads every code of " ^ Dtype.name dtype)
  @@ fun _ ->
  let codes = Nx.slice ~axis:0 ~stop:65536 (Inputs.for_casts dtype) in
  let one = Twin.up (Nx.of_array Float32 [| 4 |] [| 1.; 0.; 0.; 0. |]) in
  let b =
    Ops.pad [| (0, 3); (0, 0) |] (Dtype.of_float dtype 0.)
      (Nx.unsqueeze ~axis:0 codes)
  in
  Twin.same ~rule:Any_nan ~expected:Ops.Infix.(Ops.cast Float32 codes +$ 0.)
    (Ops.matmul Float32 one (Twin.up b))

(* Whole, aligned runs, which the loops for a few rows read in wide loads. The
   deepest sums are shared out, and added up afterwards. *)
let few_rows (Dtype.Any dtype) =
  Target.sampled ("few rows by aligned " ^ Dtype.name dtype) @@ fun random ->
  for round = 1 to few 40 do
    let depth, columns =
      Inputs.pick random [| (576, 80); (96, 1056); (12288, 16); (64, 48) |]
    in
    let is_by_depth = round mod 2 = 0 in
    let stored dtype low high rows columns =
      let strides = if is_by_depth then [| 1; rows |] else [| columns; 1 |] in
      Layout.v ~strides [| rows; columns |]
      |> Inputs.between random low high dtype
    in
    let b = stored dtype (-7.) 7. depth columns in
    let tall, wide =
      Inputs.pick random [| (32, 1); (32, 1); (1, 16); (1, 1); (depth, 1) |]
    in
    let scales = stored Bfloat16 0.1 2. (depth / tall) (columns / wide) in
    let rows = Inputs.pick random [| 1; 1; 2; 3; 7; 13; 40 |] in
    let a = Layout.contiguous [| rows; depth |] in
    let a = Inputs.between random (-1.) 1. Float32 a in
    let values = Ops.mul (Ops.cast Float64 b) (spread scales (Nx.shape b)) in
    Ops.matmul ~scales:(Any (Twin.up scales)) Float32 (Twin.up a) (Twin.up b)
    |> is_near ~epsilon:0x1p-24 a values;
    is_near ~epsilon:0x1p-24 a b (Ops.matmul Float32 (Twin.up a) (Twin.up b))
  done

(* A product counts positions from near each matrix, wherever that is. *)
let far_into_buffers random =
  let sample dtype offset strides shape =
    Inputs.small_integers random dtype (Layout.v ~offset ~strides shape)
  in
  [ (8191, 8193); (4096 + 2400, 12_289); (4096 + 2399, 4096) ]
  |> List.iter @@ fun (left, right) ->
     let a = sample Float32 left [| -1200; 1 |] [| 3; 40 |] in
     let b = sample Int4 right [| -20; 1 |] [| 40; 20 |] in
     let expected = Ops.cast Float32 (reference a b) in
     Twin.fresh ~expected (Ops.matmul Float32 (Twin.up a) (Twin.up b))

let batches random =
  [ ([| 3; 1; 5; 7 |], [| 4; 7; 2 |]); ([| 2; 3; 5; 7 |], [| 7; 20 |]);
    ([| 20; 30; 2; 3 |], [| 20; 30; 3; 2 |]); ([| 301; 3; 3 |], [| 301; 3; 5 |]);
    ([| 41; 1; 9; 7 |], [| 3; 7; 11 |]); ([| 7 |], [| 9; 7; 1 |]);
    ([| 2; 2; 900 |], [| 2; 900; 5 |]); ([| 3; 1; 20; 8 |], [| 5; 8; 24 |]);
    ([| 7 |], [| 2; 7; 3 |]); ([| 4; 1; 7 |], [| 7 |]);
    ([| 2; 5; 0 |], [| 0; 3 |]); ([| 0; 5; 2 |], [| 2; 3 |]) ]
  |> List.iter @@ fun (left, right) ->
     for _ = 1 to few 10 do
       let sample shape =
         let is_plain = Random.State.bool random || Array.mem 0 shape in
         Inputs.small_integers random Float32
           (if is_plain then Layout.contiguous shape else Sample.layout random
           shape)
       in
       let a = sample left and b = sample right in
       let terms =
         if Nx.rank b = 1 then Nx.unsqueeze ~axis:(-1) (Ops.mul a b)
         else if Nx.rank a = 1 then Ops.mul (Nx.unsqueeze ~axis:(-1) a) b
         else Ops.mul (Nx.unsqueeze ~axis:(-1) a) (Nx.unsqueeze ~axis:(-3) b)
       in
       let sums = Ops.sum ~axes:[ -2 ] Int32 terms in
       let expected =
         if Nx.rank b = 1 then Nx.index ~axis:(-1) 0 sums else sums
       in
       Twin.fresh ~expected:(Ops.cast Float32 expected)
         Ops.Infix.(Twin.up a *@ Twin.up b)
     done

(* A GPU gives the one sum to all of a group's threads. *)
let long_dot _ =
  let ones dtype = Twin.up (Nx.full dtype [| 1 lsl 15 |] 1.) in
  Twin.fresh ~expected:(Nx.scalar Float32 32768.)
    (Ops.matmul Float32 (ones Float32) (Nx.slice ~axis:0 ~step:(-1) (ones Float16)))

let scales_of_batches random =
  let b =
    Inputs.small_integers random Int8 (Layout.contiguous [| 6; 32; 4 |])
  in
  let scales = Nx.of_array Float32 [| 2; 1; 1 |] [| 1.; 10. |] in
  let a = Nx.full Float32 [| 32 |] 1. in
  let expected =
    Ops.sum ~axes:[ 1 ] Float32 (Ops.mul (wide b) (spread scales (Nx.shape b)))
  in
  Twin.fresh ~rule:(Within (fun _ -> 0.)) ~expected
    (Ops.matmul ~scales:(Any (Twin.up scales)) Float32 (Twin.up a) (Twin.up b))

let refusals _ =
  let zeros shape = Nx.zeros ~device:Target.device Float32 shape in
  let mismatch saying ?scales a b =
    let scales = Option.map (fun shape -> Nx.Any (zeros shape)) scales in
    Check.refused ~saying Shape_mismatch (fun () ->
        Ops.matmul ?scales Float32 (zeros a) (zeros b))
  in
  mismatch [ "3 columns"; "2 rows" ] [| 4; 3 |] [| 2 |];
  mismatch [ "batch axes" ] [| 2; 1; 1 |] [| 3; 1; 1 |];
  mismatch [ "use mul" ] [||] [| 1 |];
  mismatch [ "~scales is [4; 1]" ] ~scales:[| 4; 1 |] [| 6 |] [| 6; 2 |];
  mismatch [ "rank" ] ~scales:[| 2 |] [| 6 |] [| 6; 2 |];
  let a = zeros [| 3; 3 |] in
  Check.refused Overlapping (fun () ->
      Ops.matmul ~out:a Float32 a (zeros [| 3; 3 |]));
  Check.invalid ~saying:[ "~scales is float32"; "int32" ] (fun () ->
      Ops.matmul ~scales:(Any a) Int32 a a);
  Check.invalid ~saying:[ "bool" ] (fun () -> Ops.matmul Bool a a)

let narrow : Dtype.any list =
  [
    Any Bfloat16;
    Any Float16;
    Any Float8_e4m3fn;
    Any Float8_e5m2;
    Any Float4_e2m1fn;
    Any Int8;
    Any Uint8;
    Any Int4;
    Any Uint4;
  ]

let register () =
  floats Float32 0x1p-24;
  floats Float64 0x1p-52;
  List.iter exact
    [
      Any Int64;
      Any Uint32;
      Any Int16;
      Any Int8;
      Any Int4;
      Any Bfloat16;
      Any Complex64;
    ];
  Target.sampled "a product of complex vectors" complex;
  List.iter quantised (Any Float32 :: narrow);
  List.iter few_rows (Any Float32 :: narrow);
  List.iter halves [ Any Float16; Any Bfloat16 ];
  List.iter every_code narrow;
  Target.always "a long dot product" long_dot;
  Target.always "products of matrices far into their buffers" far_into_buffers;
  Target.always "batches of products" batches;
  Target.sampled "scales that cover several batches" scales_of_batches;
  Target.always "what a product refuses" refusals
