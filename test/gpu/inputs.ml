(* The layouts and values that the cases run on. *)

module Nx = Nx_array
module Dtype = Nx.Dtype
module Layout = Nx.Layout

(* These need no kernel but the contiguous one, so every case runs them. *)
let flat =
  [
    Layout.contiguous [| 37; 67 |];
    Layout.v ~offset:3 ~strides:[| 1 |] [| 1029 |];
    Layout.contiguous [| 3; 0 |];
    Layout.v ~offset:1 ~strides:[||] [||];
  ]

let strided =
  [
    ("broadcast", Layout.v ~strides:[| 0; 1 |] [| 33; 70 |]);
    ("reversed", Layout.v ~offset:1030 ~strides:[| -1 |] [| 1029 |]);
    ("transposed", Layout.v ~strides:[| 1; 128 |] [| 128; 72 |]);
    ("transposed odd", Layout.v ~offset:1 ~strides:[| 1; 67 |] [| 67; 131 |]);
    ("windowed", Layout.v ~strides:[| 21; 2; 21; 1 |] [| 9; 10; 3; 3 |]);
  ]

(* Successive numbers go through the strided layouts in turn. *)
let strided_at n = List.nth strided (n mod List.length strided)

let writable layout =
  if Layout.is_distinct layout then layout
  else Layout.contiguous (Layout.shape layout)

let edges =
  [| 0.; -0.; 1.; -1.; 0.5; 1.5; 2.5; -2.5; 3.; 1e-40; 1e-310; 448.; 65504. |]
  |> Array.append [| nan; infinity; neg_infinity |]

let pick random values = values.(Random.State.int random (Array.length values))

(* Random bits, but where [replace] gives a number. *)
let with_values random dtype layout replace =
  let a = Sample.array random dtype layout in
  let length = snd (Layout.span layout) in
  let all = Nx.v dtype (Layout.contiguous [| length |]) a.buffer in
  for i = 0 to length - 1 do
    Option.iter
      (fun x -> Nx.set all [| i |] (Dtype.of_float dtype x))
      (replace ())
  done;
  a

(* A third each of random bits, edge cases and ordinary numbers. *)
let mixed random dtype layout =
  with_values random dtype layout @@ fun () ->
  match Random.State.int random 3 with
  | 0 -> None
  | 1 -> Some (pick random edges)
  | _ -> Some (Random.State.float random 40. -. 20.)

(* Their sums are exact in any order. *)
let small_integers random dtype layout =
  with_values random dtype layout @@ fun () ->
  Some (float (Random.State.int random 7 - 3))

let between random low high dtype layout =
  with_values random dtype layout @@ fun () ->
  Some (low +. Random.State.float random (high -. low))

let words add values =
  let buffer = Buffer.create 4096 in
  Seq.iter (add buffer) values;
  Buffer.contents buffer

let all_16_bits = Seq.init 65536 Fun.id
let around x = List.to_seq Int64.[ pred x; x; succ x ]

(* Every exponent, on and beside the ties of each narrower float. *)
let float32_ties =
  let lows = List.to_seq [ 0; 0x1000; 0x3000; 0x8000 ] in
  Seq.filter (fun high -> high land 7 < 2) all_16_bits
  |> Seq.concat_map (fun high ->
         Seq.map (fun low -> Int64.of_int ((high lsl 16) lor low)) lows)

let float64_ties =
  let widen x = Int64.bits_of_float (Int32.float_of_bits (Int64.to_int32 x)) in
  let with_half_a_float32 x = List.to_seq [ x; Int64.add x 0x1000_0000L ] in
  Seq.concat_map with_half_a_float32 (Seq.map widen float32_ties)

let integer_ties =
  let powers = Seq.init 64 (Int64.shift_left 1L) in
  Seq.map_product Int64.logor powers powers
  |> Seq.concat_map (fun x -> List.to_seq [ x; Int64.neg x ])

let beside bits ties =
  let add buffer x =
    if bits = 64 then Buffer.add_int64_le buffer x
    else Buffer.add_int32_le buffer (Int64.to_int32 x)
  in
  words add (Seq.concat_map around ties)

(* Every code of a narrow dtype, or a wide one's ties, NaNs and random bits. *)
let for_casts (type v s) (dtype : (v, s) Dtype.t) =
  let bits = Dtype.bits dtype in
  let chosen =
    match dtype with
    | _ when bits <= 16 -> words Buffer.add_uint16_le all_16_bits
    | Float32 | Complex64 -> beside 32 float32_ties
    | Float64 | Complex128 -> beside 64 float64_ties
    | _ -> beside bits integer_ties
  in
  let data = chosen ^ Sample.bytes (Random.State.make [| bits |]) 65536 in
  let count = (String.length data * 8 / bits) - 1 in
  Nx.v dtype (Layout.contiguous [| count |]) (Nx.Buffer.of_string data)
