type writer

external read : Load_mode.load_mode -> string -> (string * Strided.any) list
  = "nx_ml_safetensors_load"

external metadata : string -> (string * string) list
  = "nx_ml_safetensors_metadata"

external store :
  (string * string) array -> string -> string array -> Strided.any list -> unit
  = "nx_ml_safetensors_save"

external start :
  Scope.t ->
  (string * string) array ->
  string ->
  (string * Dtype.any * int array) array ->
  writer * (string * Strided.any) list = "nx_ml_safetensors_begin"

external commit : writer -> unit = "nx_ml_safetensors_commit"

let load ?(mode = Load_mode.Copy) path = read mode path

let save ?(metadata = []) path tensors =
  let names, arrays = Array.split (Array.of_list tensors) in
  store (Array.of_list metadata) path names (Array.to_list arrays)

let write ?(metadata = []) path tensors f =
  Scope.run (fun scope ->
      let writer, arrays =
        start scope (Array.of_list metadata) path (Array.of_list tensors)
      in
      let result = f arrays in
      commit writer;
      result)
