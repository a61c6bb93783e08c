(* A matrix product by the matrixmultiply crate, checked against plain loops. *)

module Nx = Nx_array

type matrix = (float, Bigarray.float32_elt) Nx.t

external matmul : matrix -> matrix -> matrix -> Nx.answer = "matmul_f32"

let matmul ~out a b =
  Nx.check "matmul" (matmul out a b) [ Any out; Any a; Any b ]

let naive a b =
  let sa = Nx.shape a and sb = Nx.shape b in
  Nx.init Float32 [| sa.(0); sb.(1) |] @@ fun i ->
  Seq.init sa.(1) (fun k -> Nx.get a [| i.(0); k |] *. Nx.get b [| k; i.(1) |])
  |> Seq.fold_left ( +. ) 0.

(* Small integers, so that sums are exact in any order. *)
let random rows columns =
  Nx.init Float32 [| rows; columns |] (fun _ -> float (Random.int 19 - 9))

let layouts =
  [
    random;
    (fun r c -> Nx.transpose (random c r));
    (fun r c -> Nx.slice ~axis:0 ~step:(-1) (random r c));
    (fun r c -> Nx.slice ~axis:1 ~step:3 (random r (3 * c)));
  ]

let broadcast r c = Nx.broadcast [| r; c |] (random 1 c)

let check_layouts (m, k, n) =
  let each layouts f = List.iter f layouts in
  each (broadcast :: layouts) @@ fun left ->
  each (broadcast :: layouts) @@ fun right ->
  each layouts @@ fun result ->
  let a = left m k and b = right k n and out = result m n in
  matmul ~out a b;
  assert (Nx.to_array out = Nx.to_array (naive a b))

let check_refused answer ~out a b =
  match matmul ~out a b with
  | () -> assert false
  | exception Nx.Refused refusal ->
      assert (refusal.answer = answer);
      print_endline refusal.message

let () =
  List.iter check_layouts [ (19, 23, 17); (1, 5, 1); (3, 0, 2); (0, 4, 2) ];
  print_endline "Every layout gives the right product.";
  let a = random 3 3 in
  check_refused Overlapping ~out:a a (random 3 3);
  check_refused Shape_mismatch ~out:a (random 3 2) (random 3 3)
