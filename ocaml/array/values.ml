(* The function to name in an error. *)
type reader = To_array | Iter | Fold | Map

external read : reader -> ('v, 's) Strided.t -> int -> 'v array -> unit
  = "nx_ml_read_block"

external write : ('v, 's) Strided.t -> int -> 'v array -> unit
  = "nx_ml_write_block"

let blank a length = Array.make length (Dtype.zero (Strided.dtype a))

let to_array a =
  let values =
    try blank a (Strided.numel a)
    with Out_of_memory ->
      Device.release_cache Device.host;
      blank a (Strided.numel a)
  in
  read To_array a 0 values;
  values

(* The longest array of the minor heap, where stores cost least. *)
let block = 256

(* An empty array is one empty block, so that it passes the door too. *)
let fold_blocks reader f init a =
  let numel = Strided.numel a in
  let rec from first total values =
    let length = Int.min block (numel - first) in
    let values =
      if length = Array.length values then values else blank a length
    in
    read reader a first values;
    let total = f total first values in
    if first + length = numel then total else from (first + length) total values
  in
  from 0 init [||]

let iter f a = fold_blocks Iter (fun () _ values -> Array.iter f values) () a

let fold f init a =
  fold_blocks Fold (fun total _ values -> Array.fold_left f total values) init a

let map dtype f a =
  let result = Strided.create dtype (Strided.shape a) in
  let store () first values = write result first (Array.map f values) in
  fold_blocks Map store () a;
  result
