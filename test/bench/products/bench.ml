open Timing
module Nx = Nx_array
module Ops = Nx.Ops

let sample shape seed = Nx.to_device device (sample shape seed)

(* One row of a product, as a sum. *)
let is_right a b out =
  let wide a = Ops.cast Float64 a in
  let last a = Nx.index ~axis:(-2) (-1) a in
  let terms = Ops.mul (Nx.unsqueeze ~axis:(-1) (wide (last a))) (wide b) in
  let errors = Ops.sub (Ops.sum ~axes:[ -2 ] Float64 terms) (wide (last out)) in
  Nx.get (Nx.to_device Nx.Device.host Ops.(max (abs errors))) [||] < 1e-2

let dense dtype ?(count = 1) (m, k, n) transposed =
  let operand rows columns bit =
    let stored shape = Ops.cast dtype (sample shape bit) in
    if transposed land bit = 0 then stored [| count; rows; columns |]
    else Nx.swap_axes 1 2 (stored [| count; columns; rows |])
  in
  let a = operand m k 1 and b = operand k n 2 and bits = Nx.Dtype.bits dtype in
  let out = Nx.zeros ~device dtype [| count; m; n |] in
  let name =
    Printf.sprintf "f%d, %d of %dx%dx%d, %s" bits count m k n
      [| "NN"; "TN"; "NT"; "TT" |].(transposed)
  in
  let ours =
    repeated ~elements:(count * m * k * n / 50) (fun () ->
        ignore (Ops.matmul ~out dtype a b))
  in
  let times =
    race
      (ours :: numpy
      [ Printf.sprintf "matmul %d %d %d %d %d %d" count m k n transposed bits ])
  in
  check name (is_right a b out);
  let peer = if is_host then "OpenBLAS" else "PyTorch" in
  row name (List.nth times 0) peer (List.nth times 1)

let side, all_bytes = if is_host then (2048, 256 lsl 20) else (16384, 2 lsl 30)

(* A vector by so many matrices that no cache holds them, and reading them: on
   a GPU, by a copy of half. *)
let by_weights ?(has_scales = false) ~is_transposed dtype =
  let count = all_bytes / Nx.Dtype.bytes dtype (side * side) in
  let oriented a = if is_transposed then Nx.transpose a else a in
  let one = Ops.cast dtype Ops.Infix.(sample [| side; side |] 1 *$ 6.) in
  let all = Nx.copy (Nx.broadcast [| count; side; side |] one) in
  let blocks =
    if is_transposed then
      [| count; side; side / 32 |] else [| count; side / 32; side |]
  in
  let scales = Nx.full ~device Bfloat16 blocks 1. in
  let x = sample [| 1; side |] 2 in
  let out = Nx.zeros ~device Float32 [| 1; side |] in
  let run () =
    for k = 0 to count - 1 do
      let own a = oriented (Nx.index ~axis:0 k a) in
      let scales = if has_scales then Some (Nx.Any (own scales)) else None in
      ignore (Ops.matmul ~out ?scales Float32 x (own all))
    done
  in
  run ();
  check (Nx.Dtype.name dtype) (is_right x (oriented one) out);
  let words =
    Nx.v Int64 (Nx.Layout.contiguous [| all_bytes / 8 |]) (Nx.buffer all)
  in
  let half k = Nx.index ~axis:0 k (Nx.reshape [| 2; -1 |] words) in
  let spare = if is_host then half 1 else Nx.copy (half 1) in
  let read () =
    if is_host then ignore (Ops.sum Int64 words)
    else Nx.transfer ~src:(half 0) ~dst:spare
  in
  let for_each f () = timed f () /. float count in
  (for_each run, for_each read)

let thin is_transposed =
  let name dtype =
    Printf.sprintf "vector by %s, %s" (Nx.Dtype.name dtype)
      (if is_transposed then "NT" else "NN")
  in
  let against_reading ?has_scales (Nx.Dtype.Any dtype) =
    Nx.tidy_all @@ fun () ->
    let ours, reading = by_weights ?has_scales ~is_transposed dtype in
    let times = race [ ours; reading ] in
    row (name dtype) (List.nth times 0) "reading" (List.nth times 1)
  in
  List.iter (fun dtype -> against_reading dtype)
    [ Any Float32; Any Bfloat16; Any Float16; Any Int8; Any Float8_e4m3fn;
      Any Float8_e5m2 ];
  let halves, _ = by_weights ~is_transposed Bfloat16 in
  let against_halves (Nx.Dtype.Any dtype) =
    let times =
      race [ fst (by_weights ~has_scales:true ~is_transposed dtype); halves ]
    in
    row (name dtype) (List.nth times 0) "bfloat16" (List.nth times 1)
  in
  List.iter
    (if is_host then against_halves else against_reading ~has_scales:true)
    [ Any Int4; Any Float4_e2m1fn ]

let () =
  List.iter (dense Float32 (1024, 1024, 1024)) [ 0; 1; 2; 3 ];
  List.iter (dense Float64 (1024, 1024, 1024)) [ 0; 3 ];
  [ (4096, 384, 1536); (777, 333, 555); (16, 384, 1536) ]
  |> List.iter (fun shape ->
         dense Float32 shape 2;
         dense Float64 shape 0);
  List.iter (dense Float32 ~count:384 (128, 32, 128)) [ 0; 2 ];
  List.iter thin [ true; false ]
