module Nx = Nx_array
module Ops = Nx.Ops

type format =
  | Stored
  | Floats : (float, 's) Nx.Dtype.t -> format
  | Blocks : ('v, 's) Nx.Dtype.t -> format

let formats =
  [
    ("float32", Floats Float32);
    ("bfloat16", Floats Bfloat16);
    ("int8", Blocks Int8);
    ("int4", Blocks Int4);
    ("float4", Blocks Float4_e2m1fn);
  ]

let block = 32

(* A block's scale takes its weight of greatest magnitude to the least code,
   since integers have one more code below zero than above it. *)
let quantize (type v s) (dtype : (v, s) Nx.Dtype.t) matrix =
  let rows = Nx.dim matrix 0 and columns = Nx.dim matrix 1 in
  if columns mod block <> 0 then
    Printf.ksprintf failwith "rows of %d weights are not whole blocks of %d"
      columns block;
  let blocks = Nx.reshape [| rows; -1; block |] matrix in
  let indices = Ops.argmax ~axis:2 ~keep_dims:true (Ops.abs blocks) in
  let peaks = Ops.take_along ~axis:2 ~indices blocks in
  let least = Ops.cast Float32 (Nx.scalar dtype (Nx.Dtype.min_value dtype)) in
  let scales = Ops.cast Bfloat16 (Ops.div peaks least) in
  (* Any code will do in a block of zeros, but for a NaN. *)
  let divisors = Ops.cast Float32 scales and one = Nx.scalar Float32 1. in
  let divisors = Ops.where (Ops.cast Bool divisors) divisors one in
  let scaled = Ops.div blocks divisors in
  (* A cast to a float rounds, but one to an integer truncates. *)
  let rounded =
    match Nx.Dtype.kind dtype with Float -> scaled | _ -> Ops.round scaled
  in
  ( Nx.reshape [| rows; columns |] (Ops.cast dtype rounded),
    Nx.reshape [| rows; -1 |] scales )

let linear ~device format matrices =
  Nx.tidy_all @@ fun () ->
  let joined dtype =
    Ops.concat ~axis:0 (List.map (fun (Nx.Any a) -> Ops.cast dtype a) matrices)
  in
  let kept a = Nx.transpose (Nx.keep (Nx.to_device device a)) in
  let by ?scales weights x = Ops.matmul ?scales Float32 x weights in
  match (format, List.hd matrices) with
  | Stored, Any first -> by (kept (joined (Nx.dtype first)))
  | Floats dtype, _ -> by (kept (joined dtype))
  | Blocks dtype, _ ->
      let codes, scales = quantize dtype (joined Float32) in
      by ~scales:(Any (kept scales)) (kept codes)
