type writer

external read : Load_mode.load_mode -> Dtype.any option -> string -> Strided.any
  = "nx_ml_npy_load"

external store : string -> _ Strided.t -> unit = "nx_ml_npy_save"

external start :
  Scope.t ->
  string ->
  ('v, 's) Dtype.t ->
  int array ->
  writer * ('v, 's) Strided.t = "nx_ml_npy_begin"

external commit : writer -> unit = "nx_ml_npy_commit"
external load_npz : string -> (string * Strided.any) list = "nx_ml_npz_load"

external store_npz : bool -> string -> string array -> Strided.any list -> unit
  = "nx_ml_npz_save"

let load ?(mode = Load_mode.Copy) ?dtype path = read mode dtype path
let save path a = store path a

let write path dtype shape f =
  Scope.run (fun scope ->
      let writer, a = start scope path dtype shape in
      let result = f a in
      commit writer;
      result)

let save_npz ?(compress = false) path arrays =
  let names, arrays = Array.split (Array.of_list arrays) in
  store_npz compress path names (Array.to_list arrays)
