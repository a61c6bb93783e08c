(* Maps with reductions, written the obvious way. *)

open Timing
module K = Nx_array_kernel
module Nx = Nx_array
module Ops = Nx.Ops

let softmax =
  let open K in
  map "softmax" (element "x" f32 @-> nil) @@ fun x ->
  let* e = exp (x -. Along.max x) in
  e /. Along.sum e

let layer_norm =
  let open K in
  map "layer_norm"
    (element "x" f32 @-> element "scale" f32 @-> element "bias" f32 @-> nil)
  @@ fun x scale bias ->
  let* d = x -. Along.mean x in
  (d /. sqrt (Along.mean (d *. d) +. float 1e-5) *. scale) +. bias

let matvec =
  K.(map "matvec" (element "a" f32 @-> element "x" f32 @-> nil))
    K.(fun a x -> Along.sum (a *. x))

let is_near bound a b =
  Nx.get (Nx.to_device Nx.Device.host Ops.(max (abs (sub a b)))) [||] <= bound

let sample shape seed = Nx.to_device device (sample shape seed)

let against_ops name map (rows, columns, axis) others theirs =
  let name = Printf.sprintf "%s, %dx%d, axis %d" name rows columns axis in
  let x = sample [| rows; columns |] 1 and elements = rows * columns in
  let ours = Nx.copy x and out = Nx.copy x in
  let times =
    race
      [
        repeated ~elements (fun () ->
            K.Maps.apply map ~axes:[ axis ] ~out:[ Any ours ]
              (Array x :: others));
        repeated ~elements (fun () -> ignore (theirs ~out ~axis x : _ Nx.t));
      ]
  in
  check name (is_near 1e-4 ours out);
  row name (List.nth times 0) "Ops" (List.nth times 1)

let product (rows, columns, is_transposed) =
  let name =
    Printf.sprintf "matvec, %dx%d%s" rows columns
      (if is_transposed then ", transposed" else "")
  in
  let a =
    if is_transposed then
      Nx.transpose (sample [| columns; rows |] 1) else sample
        [| rows; columns |] 1
  in
  let x = sample [| columns |] 2 and y = Nx.zeros ~device Float32 [| rows |] in
  let ours () =
    K.Maps.apply matvec ~axes:[ 1 ] ~out:[ Any y ] [ Array a; Array x ]
  in
  let question =
    Printf.sprintf "matvec %d %d %d" rows columns (Bool.to_int is_transposed)
  in
  let elements = rows * columns and sums = Nx.copy y in
  let against, theirs =
    if is_host then ("NumPy", numpy [ question ])
    else
      ("Ops.sum",
      [ repeated ~elements
      (fun () -> ignore (Ops.sum ~out:sums ~axes:[ 1 ] Float32 a)) ])
  in
  let times = race (repeated ~elements ours :: theirs) in
  check name (is_near 1e-3 y (Ops.sum ~axes:[ 1 ] Float32 (Ops.mul a x)));
  List.iter (row name (List.hd times) against) (List.tl times)

let run () =
  let shapes =
    [
      (128, 512, 1);
      (4096, 1024, 1);
      (65536, 64, 1);
      (64, 50257, 1);
      (1024, 4096, 0);
    ]
  in
  shapes
  |> List.iter (fun shape ->
      against_ops "softmax" softmax shape [] (fun ~out ~axis x ->
          Ops.softmax ~out ~axis x));
  shapes
  |> List.iter (fun ((_, columns, _) as shape) ->
         let scale = sample [| columns |] 2 and bias = sample [| columns |] 3 in
         against_ops "layer norm" layer_norm shape [ Array scale; Array bias ]
           (fun ~out ~axis x ->
             Ops.layer_norm ~out ~axis ~scale ~bias ~epsilon:1e-5 x));
  List.iter product
    [
      (4096, 4096, false);
      (4096, 4096, true);
      (1024, 1024, false);
      (256, 512, false);
    ]
