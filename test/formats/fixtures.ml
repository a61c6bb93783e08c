(* Files made byte by byte, and what the suites of this folder share. *)

module Nx = Nx_array

let modes = Nx.[ Copy; Map; Map_private; Open; Open_in_place ]
let elements dtype any = Nx.to_array (Nx.copy (Nx.expect dtype any))
let listing path = Array.to_list (Sys.readdir (Filename.dirname path))

(* [path] still holds "old", and is alone in its folder. *)
let is_untouched path =
  Check.string ~expected:"old" (System.read path);
  Check.int ~expected:1 (List.length (listing path))

let little_endian width n =
  String.init width (fun i -> Char.chr ((n lsr (8 * i)) land 255))

let safetensors header data =
  little_endian 8 (String.length header) ^ header ^ data

let tensor name dtype shape first last =
  Printf.sprintf {|"%s":{"dtype":"%s","shape":[%s],"data_offsets":[%d,%d]}|}
    name dtype shape first last

let header entries = "{" ^ String.concat "," entries ^ "}"

(* One tensor, "w", of three bytes. *)
let small_safetensors =
  safetensors (header [ tensor "w" "F4" "2,3" 0 3 ]) "\x21\x43\x65"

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

(* Transfers any layout to any offset of a file, so that elements may be
   misaligned. *)
let writes_only_its_elements () =
  Sample.repeat 300 @@ fun random ->
  let (Nx.Dtype.Any dtype) = Sample.pick random Nx.Dtype.all in
  let shape = Sample.shape ~axes:3 ~longest:12 random in
  let src = Sample.array random dtype (Sample.layout random shape) in
  let target = Sample.array random dtype (Sample.distinct random shape) in
  let before = Sample.bytes random (Sample.pick random [ 0; 3; 4093 ]) in
  System.with_file (before ^ Nx.Buffer.to_string target.buffer) @@ fun path ->
  let buffer =
    Nx.Buffer.view
      (Nx.Buffer.open_file ~access:Read_write path)
      ~first:(String.length before)
      ~length:(Nx.Buffer.length target.buffer)
  in
  Nx.transfer ~src ~dst:(Nx.v dtype target.layout buffer);
  Check.string (System.read path)
    ~expected:(before ^ Sample.after_storing (Sample.codes src) target)
