(* The stubs build and read these. *)
type t = Host | Gpu of int | File of { number : int; path : string }
[@@warning "-unused-constructor"]

external gpu_name : t -> string = "nx_ml_gpu_name"

let host = Host

let name = function
  | Host -> "host"
  | Gpu _ as gpu -> gpu_name gpu
  | File { path; _ } -> "file:" ^ path

let equal a b =
  match (a, b) with File a, File b -> a.number = b.number | _ -> a = b

external cuda_count : unit -> int = "nx_ml_cuda_count"
external cuda : int -> t = "nx_ml_cuda"
external cuda_index : t -> int option = "nx_ml_cuda_index"
external release_cache : t -> unit = "nx_ml_release_cache"
