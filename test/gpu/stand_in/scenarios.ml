(* Uses of GPU 0, one for each argument. An exception ends the program. *)

module Nx = Nx_array
module K = Nx_array_kernel

let device () = Nx.Device.cuda 0
let zeros dtype shape = Nx.zeros ~device:(device ()) dtype shape

(* Launches nothing. *)
let round_trip () =
  let host = Sample.iota Int32 [| 100 |] in
  let back = Nx.to_device Nx.Device.host (Nx.to_device (device ()) host) in
  Check.that "the same elements" (Nx.equal host back);
  let odd = Nx.create ~device:(device ()) Uint4 [| 3 |] in
  Check.string ~expected:"\255\000" (Nx.Buffer.to_string odd.buffer)

let add () =
  let a = zeros Float32 [| 8 |] in
  ignore (Nx.Ops.add a a)

(* Compiles on the way of a transfer, whose own failures are Lost. *)
let strided_copy () = ignore (Nx.copy (Nx.transpose (zeros Int8 [| 3; 5 |])))

(* Leaves most of the card to the pool. *)
let fill_pool () = Nx.Buffer.free (zeros Uint8 [| 60 lsl 20 |]).buffer

let casts () =
  let wide = zeros Float32 [| 8 |] in
  Nx.Dtype.all
  |> List.iter @@ fun (Nx.Dtype.Any dtype) ->
     ignore (Nx.Ops.cast Float64 (Nx.Ops.cast dtype wide))

let records () =
  let pair = K.(record "pair" (member "is" boolean ** member "x" f64)) in
  let kernel =
    K.(
      kernel "copy" (output "out" pair @-> input "a" pair @-> nil)
      @@ fun out a -> out.%(global_id X) <- a.%(global_id X))
  in
  let bytes () = K.Array (zeros Uint8 [| 32 |]) in
  K.launch kernel ~grid:[| 2 |] [ bytes (); bytes () ]

let () =
  Array.to_list Sys.argv |> List.tl
  |> List.iter @@ function
     | "count" -> Check.int ~expected:1 (Nx.Device.cuda_count ())
     | "round_trip" -> round_trip ()
     | "add" -> add ()
     | "strided_copy" -> strided_copy ()
     | "fill_pool" -> fill_pool ()
     | "casts" -> casts ()
     | "records" -> records ()
     | other -> invalid_arg other
