(* The kernel language's speed, on one thread. The arguments, if any,
   are the command that times NumPy, or else "cuda" for the rows on a GPU. *)

open Timing
module K = Nx_array_kernel
module Ops = Nx_array.Ops

type floats =
  (float, Bigarray.float32_elt, Bigarray.c_layout) Bigarray.Genarray.t

external memmove : floats -> floats -> unit = "bench_memmove"
external diffuse_in_c : floats -> floats -> float -> unit = "bench_diffuse"

let bigarray a = Nx_array.to_bigarray Bigarray.float32 a
let filled shape x = Nx_array.full Float32 shape x

let products =
  K.(
    map "products"
      (element "a" f32 @-> element "b" f32 @-> element "c" f32
       @-> element "d" f32 @-> nil)
      (fun a b c d -> (a *. b) +. (c *. d)))

let fused () =
  let n = 1 lsl 24 and name = "a*b + c*d, 16M float32" in
  let input = sample [| n |] and out = filled [| n |] 1. in
  let a, b, c, d = (input 1, input 2, input 3, input 4) in
  (* Half of the bytes that five arrays move. *)
  let half () = bigarray (filled [| n * 5 / 2 |] 1.) in
  let into, from = (half (), half ()) in
  let ours () = K.apply products ~out [ Array a; Array b; Array c; Array d ] in
  let times =
    let peers = numpy (List.map (Printf.sprintf "products %d %d" n) [ 0; 1 ]) in
    race (timed ours :: timed (fun () -> memmove into from) :: peers)
  in
  check name (Nx_array.equal out (Ops.add (Ops.mul a b) (Ops.mul c d)));
  List.tl times
  |> List.iteri @@ fun k time ->
     let against = [| "floor"; "NumPy"; "NumPy, scratch" |].(k) in
     row name (List.hd times) against time

let diffuse =
  let open K in
  kernel "diffuse"
    (output "next" f32 @-> input "heat" f32 @-> value "rate" f32 @-> nil)
  @@ fun next heat rate ->
  let width = grid_size X and height = grid_size Y in
  let x = global_id X and y = global_id Y in
  let* i = (y * width) + x in
  if_
    (x > int 0 && x < width - int 1 && y > int 0 && y < height - int 1)
    (let* around =
       heat.%(i - width) +. heat.%(i + width) +. heat.%(i - int 1)
       +. heat.%(i + int 1)
     in
     let* here = heat.%(i) in
     next.%(i) <- here +. (rate *. (around -. (float 4. *. here))))
    (next.%(i) <- heat.%(i))

let stencil side =
  let grid = [| side; side |]
  and name = Printf.sprintf "5-point stencil, %dx%d" side side in
  let heat = sample grid 1 and next = filled grid 1. in
  let ours () =
    K.launch diffuse ~grid [ Array next; Array heat; Float 0.125 ]
  in
  ours ();
  let result = Nx_array.copy next
  and into, from = (bigarray next, bigarray heat) in
  let times =
    race [ timed ours; timed (fun () -> diffuse_in_c into from 0.125) ]
  in
  check name (Nx_array.equal result next);
  row name (List.nth times 0) "C" (List.nth times 1)

let cached name run =
  let calls = 20_000 in
  let loop run () =
    for _ = 1 to calls do
      run ()
    done
  in
  let a = filled [| 4; 4 |] 3. and out = filled [| 4; 4 |] 0. in
  let add () = ignore (Nx_array.Ops.add ~out a a) in
  let times = race [ timed (loop run); timed (loop add) ] in
  let each k = List.nth times k /. float calls in
  row name (each 0) "Ops.add" (each 1)

let launches () =
  let a = filled [| 4; 4 |] 3. and out = filled [| 4; 4 |] 0. in
  cached "cached launch, 4x4" (fun () ->
      K.launch diffuse ~grid:[| 4; 4 |] [ Array out; Array a; Float 0.125 ]);
  check "launch" (Nx_array.equal out a);
  cached "cached apply, 4x4" (fun () ->
      K.apply products ~out [ Array a; Array a; Array a; Array a ]);
  check "apply" (Nx_array.equal out (filled [| 4; 4 |] 18.))

let () =
  Nx_array.set_threads 1;
  Printf.printf "%-36s %9s  %-24s %6s\n" "case" "ours" "against" "ratio";
  if is_host then (
    fused ();
    stencil 4096;
    stencil 1024;
    launches ();
    Cliffs.run ());
  Rows.run ()
