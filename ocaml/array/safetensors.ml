external read : Load_mode.load_mode -> string -> (string * Strided.any) list
  = "nx_ml_safetensors_load"

external metadata : string -> (string * string) list
  = "nx_ml_safetensors_metadata"

external store :
  (string * string) array -> string -> string array -> Strided.any array -> unit
  = "nx_ml_safetensors_save"

let load ?(mode = Load_mode.Copy) path = read mode path

let save ?(metadata = []) path tensors =
  let names, arrays = Array.split (Array.of_list tensors) in
  store (Array.of_list metadata) path names arrays
