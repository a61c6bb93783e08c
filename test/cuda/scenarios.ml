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

(* Leaves most of the card to the cache of idle blocks. *)
let fill_cache () = Nx.Buffer.free (zeros Uint8 [| 60 lsl 20 |]).buffer

(* Two processes: the second has not started the GPU that the first names. *)
let send_device () = Marshal.to_channel stdout (device ()) []

let receive_device () =
  let device : Nx.Device.t = Marshal.from_channel stdin in
  Check.string ~expected:"cuda:0" (Nx.Device.name device);
  Check.int ~expected:8
    (Nx.Buffer.length (Nx.create ~device Int64 [| 1 |]).buffer)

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

(* Each primitive of the definitions, at each kind of number. *)
let operations () =
  let open Nx.Ops in
  let arithmetic a = ignore (abs (div (neg a) (mul a (sub a a)))) in
  let ordered a = ignore (where (less a a) (maximum a a) a) in
  let floats = zeros Float32 [| 8 |] and bytes = zeros Int8 [| 8 |] in
  arithmetic floats;
  arithmetic bytes;
  arithmetic (zeros Complex128 [| 8 |]);
  ordered floats;
  ordered (zeros Uint64 [| 8 |]);
  ordered (zeros Bit [| 8 |]);
  ignore (sqrt (round (zeros Float64 [| 8 |])));
  fill (zeros Complex64 [| 8 |]) Complex.one

(* Strided, tiled, and tiled with rows that do not start on a sector. *)
let walks () =
  [ [| 3; 5 |]; [| 20; 20 |]; [| 301; 67 |] ]
  |> List.iter (fun shape ->
         ignore (Nx.copy (Nx.transpose (zeros Float32 shape))))

(* One pass, and then several. *)
let reductions () =
  ignore (Nx.Ops.min ~axes:[ 0 ] (zeros Int4 [| 3; 5 |]));
  ignore (Nx.Ops.sum Complex64 (zeros Bfloat16 [| 100_000 |]));
  ignore (Nx.Ops.argmax (zeros Bool [| 100_000 |]))

(* Between them, these use every primitive of the maths. *)
let maths () =
  let both a = Nx.Ops.(ignore (pow (sin a) (atan2 (erf a) (log a)))) in
  both (zeros Float32 [| 8 |]);
  both (zeros Float64 [| 8 |]);
  let words = zeros Int64 [| 8 |] in
  ignore Nx.Ops.(shift_left (rem words words) (Nx.scalar Int64 1L));
  ignore (Nx.linspace ~device:(device ()) Float16 0. 1. 5)

(* A row in registers, and one of several segments. *)
let rows () =
  let short = zeros Float16 [| 9; 32 |]
  and long = zeros Float32 [| 100_000 |] in
  ignore (Nx.Ops.layer_norm ~epsilon:1e-5 short);
  ignore (Nx.Ops.softmax long);
  ignore (Nx.Ops.cumsum ~axis:0 Float64 long)

(* A scatter checks, sorts and merges. *)
let indexing () =
  let a = zeros Float16 [| 5000; 8 |] and indices = zeros Int64 [| 5000; 1 |] in
  let src = Nx.Ops.take_along ~axis:0 ~indices a in
  Nx.Ops.scatter ~combine:`Add ~axis:0 ~indices ~src a;
  (* The stand-in runs no kernel, so the count is its junk. *)
  Check.invalid ~saying:[ "-1" ] (fun () -> Nx.Ops.nonzero a);
  ignore (Nx.Ops.search_sorted ~sorted:(zeros Float16 [| 3 |]) a)

let user_kernels () =
  let tiled =
    K.(
      kernel "tiled" (output "out" i64 @-> input "a" f16 @-> nil)
      @@ fun out a ->
      threadgroup_array "tile" i32 8 @@ fun tile ->
      let& n = cast i32 (exp a.%(global_id X)) in
      seq
        [
          while_ (!n > int 0) (n := atomic Sub (at tile !n) (int 1));
          barrier;
          (let* _ = compare_and_swap (at out !n) ~seen:(int64 0L) (int64 1L) in
           unit);
        ])
  and lookup =
    K.(
      map "lookup" (element "i" i32 @-> nil) @@ fun i ->
      private_array "table" f32 4 @@ fun table -> table.%(i))
  in
  K.launch tiled ~grid:[| 8 |] ~group:[| 8 |]
    [ Array (zeros Int64 [| 8 |]); Array (zeros Float16 [| 8 |]) ];
  K.apply lookup ~out:(zeros Uint4 [| 8 |]) [ Array (zeros Int16 [| 8 |]) ]

let () =
  Array.to_list Sys.argv |> List.tl
  |> List.iter @@ function
     | "count" -> Check.int ~expected:1 (Nx.Device.cuda_count ())
     | "round_trip" -> round_trip ()
     | "add" -> add ()
     | "strided_copy" -> strided_copy ()
     | "fill_cache" -> fill_cache ()
     | "send_device" -> send_device ()
     | "receive_device" -> receive_device ()
     | "casts" -> casts ()
     | "records" -> records ()
     | "operations" -> operations ()
     | "walks" -> walks ()
     | "reductions" -> reductions ()
     | "maths" -> maths ()
     | "indexing" -> indexing ()
     | "rows" -> rows ()
     | "user_kernels" -> user_kernels ()
     | other -> invalid_arg other
