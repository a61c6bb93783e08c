module Dtype = Nx_array.Dtype
module Layout = Nx_array.Layout

let repeat n f =
  let random = Random.State.make [| n |] in
  for _ = 1 to n do
    f random
  done

let between random min max = Random.State.int_in_range random ~min ~max
let one_in random n = Random.State.int random n = 0

let pick random choices =
  List.nth choices (Random.State.int random (List.length choices))

let shape ?(axes = 4) ?(longest = 6) random =
  Array.init (between random 0 axes) (fun _ -> between random 1 longest)

let placed random shape strides =
  let below =
    Array.map2 (fun n stride -> (n - 1) * min stride 0) shape strides
  in
  let offset = Array.fold_left ( - ) (between random 0 8) below in
  Layout.v ~offset ~strides shape

let distinct random shape =
  let rank = Array.length shape in
  let order = Array.init rank (fun i -> rank - 1 - i) in
  if one_in random 2 then Array.shuffle ~rand:(Random.State.int random) order;
  let strides = Array.make rank 0 and pitch = ref 1 in
  let place axis =
    if one_in random 8 then pitch := !pitch * between random 2 3;
    strides.(axis) <- (if one_in random 5 then - !pitch else !pitch);
    pitch := !pitch * shape.(axis);
    if one_in random 4 then pitch := !pitch + between random 1 3
  in
  Array.iter place order;
  placed random shape strides

let layout random shape =
  Layout.strides (distinct random shape)
  |> Array.map (fun s -> if one_in random 6 then between random 0 2 else s)
  |> placed random shape

let bytes random n =
  String.init n (fun _ -> Char.chr (Random.State.bits random land 255))

let array random dtype layout =
  let size = Dtype.bytes dtype (snd (Layout.span layout)) + 16 in
  Nx_array.v dtype layout (Nx_array.Buffer.of_string (bytes random size))

let iota dtype shape =
  let count = Layout.numel (Layout.contiguous shape) in
  Nx_array.of_array dtype shape
    (Array.init count (fun i -> Dtype.of_float dtype (float i)))

let positions layout =
  let along outer (extent, stride) =
    Array.init
      (Array.length outer * extent)
      (fun i -> outer.(i / extent) + (i mod extent * stride))
  in
  Array.combine (Layout.shape layout) (Layout.strides layout)
  |> Array.fold_left along [| Layout.offset layout |]

let codes (a : _ Nx_array.t) =
  let data = Nx_array.Buffer.to_string a.buffer and bits = Dtype.bits a.dtype in
  let at p =
    if bits >= 8 then String.sub data (p * bits / 8) (bits / 8)
    else
      let shifted = String.get_uint8 data (p * bits / 8) lsr (p * bits mod 8) in
      String.make 1 (Char.chr (shifted land ((1 lsl bits) - 1)))
  in
  Array.map at (positions a.layout)

let after_storing codes (a : _ Nx_array.t) =
  let data = Bytes.of_string (Nx_array.Buffer.to_string a.buffer) in
  let bits = Dtype.bits a.dtype in
  let store p code =
    let byte = p * bits / 8 and shift = p * bits mod 8 in
    if bits >= 8 then Bytes.blit_string code 0 data byte (bits / 8)
    else
      let mask = ((1 lsl bits) - 1) lsl shift in
      let others = Bytes.get_uint8 data byte land lnot mask in
      Bytes.set_uint8 data byte (others lor (Char.code code.[0] lsl shift))
  in
  Array.iter2 store (positions a.layout) codes;
  Bytes.to_string data
