(* Files made byte by byte, and what the suites of this folder share. *)

module Nx = Nx_array

let modes = Nx.[ Copy; Map; Map_private; Open; Open_in_place ]
let elements dtype any = Nx.to_array (Nx.copy (Nx.expect dtype any))
let listing path = Array.to_list (Sys.readdir (Filename.dirname path))

let little_endian width n =
  String.init width (fun i -> Char.chr ((n lsr (8 * i)) land 255))

let safetensors header data =
  little_endian 8 (String.length header) ^ header ^ data

let tensor name dtype shape first last =
  Printf.sprintf {|"%s":{"dtype":"%s","shape":[%s],"data_offsets":[%d,%d]}|}
    name dtype shape first last

let header entries = "{" ^ String.concat "," entries ^ "}"

let npy_of_text ?(version = 1) text data =
  let width = if version = 1 then 2 else 4 in
  let length = little_endian width (String.length text) in
  "\x93NUMPY" ^ little_endian 2 version ^ length ^ text ^ data

let npy ?version ?(fortran = "False") descr shape data =
  let text =
    Printf.sprintf "{'descr': %s, 'fortran_order': %s, 'shape': %s, }\n" descr
      fortran shape
  in
  npy_of_text ?version text data

let same_array (Nx.Any a) any =
  let b = Nx.expect (Nx.dtype a) any in
  Check.ints ~expected:(Nx.shape a) (Nx.shape b);
  Check.that "the same elements" (Sample.codes a = Sample.codes b)

(* Any layout; the last extent is even, so that it fills whole bytes. *)
let sample random (Nx.Dtype.Any dtype) =
  let shape = Array.append (Sample.shape ~axes:3 random) [| 2 |] in
  Nx.Any (Sample.array random dtype (Sample.layout random shape))

let dtypes_but names =
  List.filter
    (fun (Nx.Dtype.Any d) -> not (List.mem (Nx.Dtype.name d) names))
    Nx.Dtype.all
