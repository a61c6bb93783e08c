(* The stubs build and read these. *)
type t = Host | Cuda of int | File of { number : int; path : string }
[@@warning "-unused-constructor"]

let host = Host

let name = function
  | Host -> "host"
  | Cuda index -> "cuda:" ^ string_of_int index
  | File { path; _ } -> "file:" ^ path

let equal a b =
  match (a, b) with File a, File b -> a.number = b.number | _ -> a = b

external cuda_count : unit -> int = "nx_ml_cuda_count"
external cuda : int -> t = "nx_ml_cuda"

let cuda_index = function Cuda index -> Some index | Host | File _ -> None
